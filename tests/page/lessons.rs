//! Pages of correct kernels. The expected lanes and values are worked out from the PTX ISA's rules for `shfl`.

use serde_json::json;

use crate::browser::Browser;
use crate::{numbers, open};

#[test]
fn a_run_shows_what_mask_and_width_do() {
    let browser = &mut Browser::start();
    let outcome = open(browser, "run examples/shuffles.cu", 0);
    assert_eq!(outcome.stdout, crate::common::warpcheck("run", ["examples/shuffles.cu"]).stdout);

    browser.shows("#line", "__shfl_sync(0xffffffff, value, 2, 8)");
    browser.shows("#instruction", "shfl.sync.idx.b32");
    browser.shows("#meaning", "Width 8 cuts the warp into 4 segments");
    assert_eq!(browser.values("from lane"), numbers((0..32).map(|lane| lane / 8 * 8 + 2)));
    assert_eq!(browser.values("after")[..16], numbers((0..16).map(|lane| 100 + lane / 8 * 8 + 2)));

    browser.press_until("n", "#instruction", "shfl.sync.down");
    browser.shows("#meaning", "Lanes 13-15, 29-31 reach out of the segment");
    let source = |lane: u32| if lane % 16 < 13 { (lane + 3).to_string() } else { "own".into() };
    assert_eq!(browser.values("from lane"), (0..32).map(source).collect::<Vec<_>>());

    browser.press_until("n", "#instruction", "shfl.sync.bfly");
    browser.shows("#mask", "0x00000fff");
    browser.shows("#mask", "######## ####.... ........ ........");
    browser.shows("#meaning", "0x00000fff names lanes 0-11");
    assert_eq!(browser.values("from lane")[..12], numbers((0..12).map(|lane| lane ^ 1)));
    // An arrow for each lane that reads another, or itself by name.
    assert_eq!(browser.count_strokes(".track .arrow"), 32 + 26 + 12);

    let here = browser.text("#step");
    browser.press("ArrowDown");
    assert_ne!(browser.text("#step"), here);
    browser.press("ArrowUp");
    assert_eq!(browser.text("#step"), here);
    browser.press("Home");
    browser.shows("#step", "1, under volta");
    browser.press("End");
    browser.shows("#instruction", "ret");
    assert_eq!(browser.count_strokes(".track .absent"), 0);

    // The page follows the system's theme until a key overrides it.
    for (scheme, is_dark) in [("light", false), ("dark", true)] {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        browser.call("Emulation.setEmulatedMedia", features);
        assert_eq!(is_dark_on_light(browser), !is_dark);
    }
    browser.press("d");
    assert!(is_dark_on_light(browser));
}

fn is_dark_on_light(browser: &mut Browser) -> bool {
    let [ink, paper] = ["color", "backgroundColor"].map(|property| {
        let green = format!("Number(getComputedStyle(document.body).{property}.split(',')[1])");
        browser.evaluate(&green).as_i64().unwrap()
    });
    assert!(ink.abs_diff(paper) > 180, "{ink} on {paper}");
    ink < paper
}

#[test]
fn old_machine_code_shows_its_stack() {
    let browser = &mut Browser::start();
    open(browser, "run tests/listings/tesla_paths.sass --block 8 --arg i32[8]", 0);
    // The even lanes have taken the branch, and the odd ones wait on the stack above the point that `SSY` named.
    browser.press_until("ArrowDown", "#instruction", "@0x60");
    browser.shows("#mask", "0x00000055");
    browser.shows("#stack h3", "Reconvergence stack");
    let stack = browser.texts("#stack li");
    let has = |entry: &str, mask: &str, address: &str| entry.contains(mask) && entry.contains(address);
    assert!(has(&stack[1], "0x000000aa", "@0x40") && has(&stack[2], "0x000000ff", "@0x68"), "{stack:?}");
    browser.shows("#source .here", "R2G.U32.U32 g [A1+0x8], R1;");

    open(browser, "check tests/listings/tesla_paths.sass --block 8 --arg i32[8] --model volta", 1);
    browser.shows("#card h2", "lockstep-race");
    assert_eq!(browser.texts(".track").len(), 2);
}
