//! A copy of the source in which each test passes through a register whose name says which test it is.
//!
//! The compiler cannot see through a mark, so it neither folds a test nor unrolls a loop. Lines keep their numbers.

use rustc_hash::FxHashSet;

use crate::fix::source::{Code, File, Project};

/// What the name of a mark's register begins with. Its number follows.
pub const REGISTER: &str = "warpcheck_mark_";

const MACROS: &str = r#"#ifndef WARPCHECK_TEST
#ifdef __CUDA_ARCH__
#define WARPCHECK_MARK(n, word) asm volatile("{ .reg .b32 warpcheck_mark_" #n "; mov.b32 warpcheck_mark_" #n ", %0; }" :: "r"(word))
#define WARPCHECK_TEST(n, ...) ({ int warpcheck_test = (__VA_ARGS__) ? 1 : 0; WARPCHECK_MARK(n, warpcheck_test); asm volatile("mov.b32 %0, %0;" : "+r"(warpcheck_test)); warpcheck_test != 0; })
#define WARPCHECK_CASE(n, ...) ({ auto warpcheck_case = (__VA_ARGS__); WARPCHECK_MARK(n, (int)warpcheck_case ^ (int)((long long)warpcheck_case >> 32)); warpcheck_case; })
#else
#define WARPCHECK_MARK(n, word)
#define WARPCHECK_TEST(n, ...) (__VA_ARGS__)
#define WARPCHECK_CASE(n, ...) (__VA_ARGS__)
#endif
#endif
#line 1
"#;

/// Returns the files that change, and the test or the block that each number marks.
pub fn functions<'a>(project: &Project<'a>, functions: &FxHashSet<Code<'a>>) -> (Vec<File>, Vec<Code<'a>>) {
    let mut files = Vec::new();
    let mut marks = Vec::new();
    for source in project.sources {
        let mut insertions = Vec::new();
        let ours = functions.iter().filter(|function| source.root().contains(**function) && !is_constexpr(**function));
        let mut ours: Vec<Code<'a>> = ours.copied().collect();
        ours.sort_by_key(|function| function.range().start);
        for function in ours {
            let parts = function.field("body").into_iter().flat_map(Code::descendants);
            for part in parts.filter(|part| part.function() == Some(function)) {
                mark(part, &mut marks, &mut insertions);
            }
        }
        if !insertions.is_empty() {
            let start = if source.file.text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
            insertions.push((start, MACROS.into()));
            insertions.sort_by_key(|(at, _)| *at);
            let mut file = source.file.clone();
            insertions.into_iter().rev().for_each(|(at, text)| _ = file.text.splice(at..at, text.bytes()));
            files.push(file);
        }
    }
    (files, marks)
}

fn mark<'a>(code: Code<'a>, marks: &mut Vec<Code<'a>>, insertions: &mut Vec<(usize, String)>) {
    let mut number = |marked: Code<'a>| {
        marks.push(marked);
        marks.len() - 1
    };
    if let Some(test) = test_of(code).filter(|test| test.kind() != "declaration" && !test.node.has_error()) {
        let name = if code.kind() == "switch_statement" { "CASE" } else { "TEST" };
        insertions.push((test.range().start, format!(" WARPCHECK_{name}({}, ", number(test))));
        insertions.push((test.range().end, ")".into()));
    }
    let Some(outer) = code.parent().filter(|_| code.kind() == "compound_statement") else { return };
    // These are the blocks that no test in the text leads to.
    if matches!(outer.kind(), "function_definition" | "lambda_expression" | "for_range_loop") || outer.is_block() {
        insertions.push((code.range().start + 1, format!(" WARPCHECK_MARK({}, 0);", number(code))));
    }
    // Lanes that pass over a kernel's last `if` have not left it yet, as those that return have.
    if outer.is_kernel() && code.text_of(code.range().end - 1..code.range().end) == "}" {
        insertions.push((code.range().end - 1, format!(" WARPCHECK_MARK({}, 0); ", number(outer))));
    }
}

/// A test within an expression is marked only if it guards an intrinsic, since another may have to stay a constant.
fn test_of(code: Code) -> Option<Code> {
    let guards_intrinsic = || code.descendants().any(|part| part.callee().is_some_and(|name| name.starts_with("__")));
    match code.kind() {
        "if_statement" if code.is_constexpr_if() => None,
        "if_statement" | "switch_statement" | "for_statement" | "while_statement" | "do_statement" => code.condition(),
        "conditional_expression" if guards_intrinsic() => code.condition(),
        "binary_expression" if matches!(code.operator(), "&&" | "||") && guards_intrinsic() => {
            code.field("left").map(Code::bare)
        }
        _ => None,
    }
}

/// Such a function may hold no assembly. A macro that stands for the word mostly has it in its name.
fn is_constexpr(function: Code) -> bool {
    let end = function.field("body").unwrap_or(function).range().start;
    let head = function.text_of(function.range().start..end).to_lowercase();
    head.contains("constexpr") || head.contains("consteval")
}
