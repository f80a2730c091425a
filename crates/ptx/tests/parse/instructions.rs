//! Instructions, operands, labels and blocks.

use warpcheck_ptx::{Guard, Instruction, Literal, Operand, Position, Statement};

use crate::{body, instructions, module};

fn instruction(text: &str) -> Instruction {
    instructions(&module(&format!(".entry k() {{\n{text}\n}}"))).next().unwrap().clone()
}

fn name(text: &str) -> Operand {
    Operand::Name(text.into())
}

#[test]
fn an_instruction_is_split_into_guard_opcode_and_modifiers() {
    let load = instruction("  @!%p1 ld.shared::cta.L2::128B .v2.f32 {a, b}, [c];");
    assert_eq!(load.guard, Some(Guard { predicate: "%p1".into(), negated: true }));
    assert_eq!((load.opcode.as_str(), load.position), ("ld", Position { line: 3, column: 3 }));
    assert_eq!(load.modifiers, ["shared::cta", "L2::128B", "v2", "f32"]);
    assert_eq!(instruction("tex.2d.v4.f32.s32 a, b;").modifiers, ["2d", "v4", "f32", "s32"]);
}

#[test]
fn every_form_of_operand_is_read_whatever_the_opcode() {
    let integer = |value| Operand::Literal(Literal::Integer(value));
    let address = |base: Option<&str>, offset| Operand::Address { base: base.map(Into::into), offset };
    let vector = || Operand::Vector(vec![name("x"), name("y")]);
    for (text, expected) in [
        ("%tid.x", name("%tid.x")),
        ("$L__BB0_1", name("$L__BB0_1")),
        ("table+8", Operand::Offset("table".into(), 8)),
        ("table[2]", Operand::Offset("table".into(), 2)),
        ("-1", integer(-1)),
        ("!0", integer(1)),
        ("-WARP_SZ", integer(-32)),
        ("(1 << 4) | 1", integer(17)),
        ("!p", Operand::Not("p".into())),
        ("-a.b0", Operand::Minus("a.b0".into())),
        ("_|p", Operand::Pair(Operand::Sink.into(), name("p").into())),
        ("{x,y}|p", Operand::Pair(vector().into(), name("p").into())),
        ("{_, 0}", Operand::Vector(vec![Operand::Sink, integer(0)])),
        ("[a]", address(Some("a"), 0)),
        ("[a+-4]", address(Some("a"), -4)),
        ("[a - 4 + 1]", address(Some("a"), -3)),
        ("[0x10]", address(None, 16)),
        ("[t, s, {x, y}]", Operand::Coordinates(vec![name("t"), name("s"), vector()])),
    ] {
        assert_eq!(instruction(&format!("unheard.of {text}, z;")).operands, [expected, name("z")], "{text}");
    }
}

#[test]
fn a_call_has_lists_in_parentheses() {
    let expected = [Operand::List(vec![name("r")]), name("f"), Operand::List(vec![]), name("prototype")];
    assert_eq!(instruction("call.uni (r),\nf,\n(\n),\nprototype;").operands, expected);
}

#[test]
fn inline_assembly_keeps_its_scopes_and_labels() {
    let outer = body("{.reg .pred p;UPPER:{bra UPPER;}}");
    let [Statement::Block(block)] = &outer[..] else { panic!("{outer:?}") };
    let [Statement::Variable(p), Statement::Label(label), Statement::Block(inner)] = &block[..] else {
        panic!("{block:?}")
    };
    assert_eq!((p.name.as_str(), label.as_str(), inner.len()), ("p", "UPPER", 1));
}

#[test]
fn branch_targets_are_kept_and_hints_are_dropped() {
    let labels = ["L0", "L1", "END"].map(Into::into).to_vec();
    assert_eq!(body("t: .branchtargets L<2>, END;"), [Statement::BranchTargets { name: "t".into(), labels }]);
    let hints = r#"p : .callprototype ()_ (.param .align 4 .b8 _[8]) .noreturn; q: .calltargets f, g; .pragma "x";"#;
    assert_eq!(body(hints), []);
}
