//! Values are shown in the type that the source gives them.

use crate::browser::Browser;
use crate::{numbers, open};

#[test]
fn unsigned_double_and_bf16_values_read_as_in_the_source() {
    let browser = &mut Browser::start();
    let outcome = open(browser, "check tests/page/numbers.cu", 1);
    assert!(outcome.stderr.contains("is -0.25, in lockstep "), "{}", outcome.stderr);
    assert!(browser.texts("#values .differs").iter().eq(["-0.25"]));

    browser.press_until("]", "#card h2", "large");
    assert_eq!(browser.values("after"), numbers((0..32).map(|lane| 3_000_000_000 + (lane ^ 1))));
    for (format, first) in [("hex", "0xb2d05e01"), ("signed", "-1294967295"), ("unsigned", "3000000001")] {
        browser.press("x");
        assert_eq!((browser.text("#format"), &*browser.values("after")[0]), (format.into(), first));
    }
    browser.press_until("x", "#format", "by type");

    browser.press_until("]", "#card h2", "wide");
    let doubles = Vec::from_iter((0..32).map(|lane| format!("{}.125", lane ^ 1)));
    assert_eq!(browser.values("both halves"), doubles);

    browser.press("Home");
    browser.shows("#source .here", "__global__ void wide(");
}
