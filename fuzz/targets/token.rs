//! Schedule tokens. One that is accepted must print as a text that means the same.
#![no_main]

use engine::Token;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(token) = text.parse::<Token>() {
        assert_eq!(token.to_string().parse(), Ok(token));
    }
});
