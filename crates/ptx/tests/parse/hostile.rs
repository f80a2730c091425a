//! Damaged and oversized input gives an error: never a panic, a stack overflow or a huge allocation.

use warpcheck_ptx::parse;

use crate::{SAMPLE, module, refusal};

/// Parses the text, and holds either outcome to what callers rely on. Returns whether it was accepted.
fn accepts(text: &str) -> bool {
    match parse(text) {
        Ok(module) => {
            let mut calls = module.locations.iter().map(|location| location.inlined_at).zip(0..);
            assert!(calls.all(|(call, index)| call.is_none_or(|call| call < index)), "{text}");
            true
        }
        Err(error) => {
            let line = text.split('\n').nth(error.position.line as usize - 1).expect("the line should exist");
            assert!((1..=line.chars().count() + 1).contains(&(error.position.column as usize)), "{error}\n{text}");
            false
        }
    }
}

#[test]
fn every_truncation_is_handled() {
    let inside_kernel = SAMPLE.find(".entry").unwrap() + 1..=SAMPLE.find("\n}\n").unwrap();
    for length in 0..SAMPLE.len() {
        let accepted = accepts(&SAMPLE[..length]);
        let ends_as_declaration = SAMPLE[..length].trim_end().ends_with(';') && !SAMPLE[..length].contains("\n{");
        assert!(!accepted || !inside_kernel.contains(&length) || ends_as_declaration, "{}", &SAMPLE[..length]);
    }
}

#[test]
fn random_damage_is_handled() {
    const ROUNDS: usize = 30_000;
    const SPLINTERS: &str = "{ } [ ] ( ) < > , ; : :: . .5 - % | \" \\ /* // # \n \0 é \u{feff} 0 0x 0f 1e 4294967295 \
                             9223372036854775808 WARP_SZ .loc .b8 .v8 = _ [] [999999999]";
    let splinters: Vec<_> = SPLINTERS.split(' ').collect();
    let mut state = 1u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    };
    let mut accepted = 0;
    for _ in 0..ROUNDS {
        let mut text = SAMPLE.as_bytes().to_vec();
        for _ in 0..=below(3) {
            let start = below(text.len() - 8);
            let source = below(SAMPLE.len() - 40);
            let patch = if below(2) == 0 { splinters[below(splinters.len())] } else { &SAMPLE[source..][..below(40)] };
            text.splice(start..start + below(8), patch.bytes());
        }
        accepted += usize::from(accepts(&String::from_utf8_lossy(&text)));
    }
    assert!((ROUNDS / 100..ROUNDS / 2).contains(&accepted), "the damage should reach both outcomes: {accepted}");
}

#[test]
fn deep_nesting_is_refused_even_on_a_small_stack() {
    let check = || {
        let constant = ".global .b64 x = ";
        for (start, level) in
            [(".entry k()", "{"), (constant, "("), (constant, "-"), (constant, "1?1:"), (constant, "1+(.s64)(")]
        {
            let message = refusal(&format!("{start}{}", level.repeat(100_000)));
            assert!(message.ends_with("nested deeper than the limit of 128 levels"), "{message}");
        }
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(check).unwrap().join().unwrap();
}

#[test]
fn short_text_cannot_ask_for_much_memory() {
    let locations: String =
        (0..9000).map(|line| format!(".loc 1 {line} 1, function_name F, inlined_at 1 1 1\n")).collect();
    for text in [
        ".global .b8 x[2][1000000000] = {{1}, {1}};".into(),
        ".global .b8 x[4294967296][4294967296];".into(),
        ".global .b8 x[][1099511627776] = {{}, {}};".into(),
        format!(".global .b8 x{};", "[1]".repeat(33)),
        ".reg .b32 r<4000000000>;".into(),
        ".entry k() { t: .branchtargets L<16000000>; }".into(),
        format!("{locations} .section .debug_str {{ F: .b8 {}0 }}", "65,".repeat(50_000)),
    ] {
        let message = refusal(&text);
        assert!(message.contains("limit"), "{message}");
    }
}

#[test]
fn a_huge_array_with_few_values_is_fine() {
    assert_eq!(module(".global .b8 x[1000][1000000000] = {{1, 2}};").variables[0].initializer.len(), 2);
}
