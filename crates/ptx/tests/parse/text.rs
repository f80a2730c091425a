//! Text as editors save it, and the messages for text that is not PTX.

use warpcheck_ptx::parse;

use crate::{SAMPLE, module, refusal};

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let clean = parse(SAMPLE).unwrap();
    assert_eq!(parse(&format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))).unwrap(), clean);
    assert_eq!(parse(SAMPLE.trim_end()).unwrap(), clean);
}

#[test]
fn markers_of_the_preprocessor_are_skipped() {
    assert_eq!(module("# 1 \"a.ptx\"\n#line 7\n.global .b8 x;").variables[0].position.line, 4);
}

#[test]
fn an_error_names_the_place_what_was_expected_and_what_was_found() {
    for (text, expected) in [
        (".entry k() { ret }", "line 2, column 18: expected `;`, found `}`"),
        (".entry k() {\nmov.b32 a, b\n.loc 1 2 3\n}", "line 4, column 1: expected `;`, found `.loc`"),
        (".entry k() { add.s32 a, , b; }", "line 2, column 25: expected an operand, found `,`"),
        (".entry k() { ret;", "line 2, column 18: expected an instruction or `}`, found the end of the file"),
        (".entry k() ret;", "line 2, column 12: expected `{` or `;`, found `ret`"),
        (".global .int x;", "line 2, column 9: expected a type, found `.int`"),
        (".global .align 3 .b8 x;", "line 2, column 16: the alignment 3 is not a power of two"),
        (".global .b8 x[-1];", "line 2, column 15: this length of the array must be given, and be positive"),
        (".file 1 \"a.cu\n", "line 2, column 9: expected a string, found a string that never ends"),
        (".global /* .b8", "line 2, column 9: expected a type, found a comment that never ends"),
        ("/*\néé */ .global €", "line 3, column 15: expected a type, found `€`"),
        (".global \x1b[0m", "line 2, column 9: expected a type, found `\\u{1b}`"),
        ("#define N 4", "line 2, column 1: expected a function, a variable or a directive, found `#`"),
    ] {
        assert_eq!(refusal(text), expected);
    }
}

#[test]
fn a_long_token_is_cut_short_in_a_message() {
    assert!(refusal(&"x".repeat(10_000)).len() < 200);
}
