//! Literals and constant expressions. The integers expected are those that ptxas 12.9 assembles.

use warpcheck_ptx::{Initializer, Literal};

use crate::{module, refusal};

fn value(expression: &str) -> Literal {
    match module(&format!(".global .b64 x = {expression};")).variables[0].initializer[..] {
        [Initializer::Literal(literal)] => literal,
        ref other => panic!("{expression} gave {other:?}"),
    }
}

fn assert_integers(cases: &[(&str, i64)]) {
    for &(expression, expected) in cases {
        assert_eq!(value(expression), Literal::Integer(expected), "{expression}");
    }
}

#[test]
fn integers_come_in_four_bases() {
    assert_integers(&[("017", 15), ("0b101", 5), ("0XfFU", 255), ("0x1e+1", 31), ("0U", 0), ("WARP_SZ*2", 64)]);
    assert_integers(&[("18446744073709551615", -1), ("-9223372036854775808", i64::MIN)]);
}

#[test]
fn floats_keep_their_bits() {
    assert_eq!(value("0f7FA00001"), Literal::Single(0x7fa0_0001));
    assert_eq!(value("0D7FF4000000000001"), Literal::Double(0x7ff4_0000_0000_0001));
    for (text, expected) in [("1.5", 1.5), ("-0.0", -0.0), ("2.", 2.0), (".5e-1", 0.05), ("1E+3/8.0", 125.0)] {
        assert_eq!(value(text), Literal::Double(f64::to_bits(expected)), "{text}");
    }
}

#[test]
fn operators_bind_as_in_c() {
    assert_integers(&[("1+2*3", 7), ("(1+2)*3", 9), ("10-4-3", 3), ("6&3|8^1", 11), ("1|2==2", 1), ("!0+!5", 1)]);
    assert_integers(&[("1&&2", 1), ("0||0", 0), ("1?2:3", 2), ("0?2:0?3:4", 4), ("1.5<2.5", 1), ("2.0/4.0==.5", 1)]);
}

#[test]
fn signedness_follows_the_operands() {
    assert_integers(&[("-7/2", -3), ("-7/2U", 0x7fff_ffff_ffff_fffc), ("-7 % 3", 0), ("(7 % 4)-5<0", 0)]);
    assert_integers(&[("-8>>1U", -4), ("-8U>>1", 0x7fff_ffff_ffff_fffc), ("1<<65", 2), ("-1>>64", -1)]);
    assert_integers(&[("(~7)>>1", 0x7fff_ffff_ffff_fffc), ("(.s64)(~7)>>1", -4), ("(.u64)-1>0", 1)]);
    assert_integers(&[("-1<0", 1), ("-1<0U", 0), ("-0x8000000000000000>0", 1), ("(-1|1)<0", 1), ("(-1|1U)<0", 0)]);
    assert_integers(&[("(0?1U:-1)<0", 1), ("(0?-1:-1U)<0", 0)]);
}

#[test]
fn bad_constants_are_refused() {
    for (expression, cause) in [
        ("1/0", "division by zero"),
        ("1 % 0", "division by zero"),
        ("1+1.0", "`+` does not apply"),
        ("1?2:1.5", "`?` does not apply"),
        ("-0f3F800000", "`-` does not apply"),
        ("08", "found `08`"),
        ("0f3F80", "found `0f3F80`"),
        ("18446744073709551616", "at most 64 bits"),
    ] {
        let message = refusal(&format!(".global .b64 x = {expression};"));
        assert!(message.contains(cause), "{expression}: {message}");
    }
}
