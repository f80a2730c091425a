//! Files, lines and inline chains.

use warpcheck_ptx::Module;

use crate::{instructions, module};

/// The names `f`, `g` and `h`, the last in the middle of a list.
const NAMES: &str = ".section .debug_str {\nF:\n.b8 102\n.b8 0\nG:\n.b8 103,0,104,0\n}";

/// For each instruction, its lines from the innermost outwards: `f:4 10`.
fn chains(module: &Module) -> Vec<String> {
    let frame = |index: u32| &module.locations[index as usize];
    let chain = |innermost: Option<u32>| {
        let frames = std::iter::successors(innermost.map(frame), |inner| inner.inlined_at.map(frame));
        let texts = frames.map(|frame| match &frame.function {
            Some(function) => format!("{function}:{}", frame.line),
            None => frame.line.to_string(),
        });
        texts.collect::<Vec<_>>().join(" ")
    };
    instructions(module).map(|instruction| chain(instruction.location)).collect()
}

fn kernel(body: &str) -> Module {
    module(&format!(".entry k() {{\n{body}\n}}\n{NAMES}"))
}

#[test]
fn a_location_holds_until_the_next_or_the_end_of_the_function() {
    let module = module(".func a() { .loc 1 5 1\n x; x; .loc 1 6 1\n x; .loc 1 5 1\n x; } .func b() { x; }");
    assert_eq!(chains(&module), ["5", "5", "6", "5", ""]);
    assert_eq!(module.locations.len(), 2);
}

#[test]
fn a_call_is_the_latest_location_at_its_place() {
    let module = kernel(
        ".loc 1 20 1
         .loc 1 8 1, function_name F, inlined_at 1 20 1
         .loc 1 3 1, function_name G, inlined_at 1 8 1
         x;
         .loc 1 21 1
         .loc 1 8 1, function_name F, inlined_at 1 21 1
         .loc 1 3 1, function_name G, inlined_at 1 8 1
         x;
         .loc 1 4 1, function_name G+2, inlined_at 1 8 1
         x;
         .loc 1 9 1, function_name .debug_str+2, inlined_at 1 30 1
         x;",
    );
    assert_eq!(chains(&module), ["g:3 f:8 20", "g:3 f:8 21", "h:4 f:8 21", "g:9 30"]);
}

#[test]
fn returning_to_a_level_of_a_recursive_template_does_not_deepen_the_chain() {
    let module = kernel(
        ".loc 1 20 1
         .loc 1 7 1, function_name F, inlined_at 1 20 1
         .loc 1 7 1, function_name G, inlined_at 1 7 1
         .loc 1 7 1, function_name G+2, inlined_at 1 7 1
         x;
         .loc 1 7 1, function_name G, inlined_at 1 7 1
         x;",
    );
    assert_eq!(chains(&module), ["h:7 g:7 f:7 20", "g:7 f:7 20"]);
}

#[test]
fn a_missing_name_costs_only_the_name() {
    let body =
        ".loc 1 3 1, function_name NONE, inlined_at 1 9 1\n x; .loc 1 4 1, function_name G+99, inlined_at 1 9 1\n x;";
    assert_eq!(chains(&kernel(body)), ["3 9", "4 9"]);
}

#[test]
fn paths_are_unescaped() {
    let text = r#".file 1 "/caf\303\251/a b.cu", 1700000000, 12 .file 2 "é\\\"q\".cu" .file 3 "/src" "c.cu""#;
    let files: Vec<_> = module(text).files.into_iter().collect();
    assert_eq!(files, [(1, "/café/a b.cu".into()), (2, r#"é\"q".cu"#.into()), (3, "/src/c.cu".into())]);
}

#[test]
fn other_sections_are_skipped_with_their_lines_counted() {
    let module = module(".section .debug_info {\n.b8 1 // }\n.b64 $L__end-$L__start /* } */ \"}\"\n}\n.global .b8 x;");
    assert_eq!(module.variables[0].position.line, 6);
}
