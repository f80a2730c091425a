//! What a view is about is whole and readable in any window from 800 pixels on.

use serde_json::json;

use crate::browser::Browser;
use crate::open;

/// Lists what is cut off at a side, by the window or by a pane, and text of under 10 pixels.
const FLAWS: &str = "{
  const flaws = [];
  const wanted = '.track svg, .track h3, .gist, svg text, #values td, #comparison th, #comparison td, #lead, #stack li';
  for (const it of document.querySelectorAll(wanted)) {
    const box = it.getBoundingClientRect();
    if (box.width === 0) continue;
    for (let pane = it.parentElement; pane; pane = pane.parentElement) {
      const room = pane.getBoundingClientRect();
      const clips = getComputedStyle(pane).overflowX !== 'visible' || pane === document.body;
      if (clips && (box.right > room.right + 1 || box.left < room.left - 1)) flaws.push('cut off: ' + it.textContent.slice(0, 60));
    }
    const size = parseFloat(getComputedStyle(it).fontSize) * (it.getScreenCTM?.().a ?? 1);
    if (size < 9.9) flaws.push(size + ' pixels: ' + it.textContent.slice(0, 60));
  }
  const inspector = document.getElementById('inspector');
  if (inspector.scrollHeight > inspector.clientHeight + 1) flaws.push('the inspector overflows');
  flaws.slice(0, 5)
}";

#[test]
fn nothing_is_cut_off_or_too_small() {
    let browser = &mut Browser::start();
    let compare = "compare tests/programs/core/early_return_prev.cu";
    for line in ["check examples/reduce.cu", compare, "check tests/page/numbers.cu"] {
        open(browser, line, 1);
        for width in [800, 900, 1024, 1180, 1280, 1920] {
            browser.resize(width, 800);
            assert_eq!(browser.evaluate(FLAWS), json!([]), "`{line}` at {width} pixels");
            assert_eq!(browser.texts(".track:not([hidden])").len(), 2);
        }
    }
}
