//! Whatever the user wrote stays text, and a page is written whatever the outcome.

use std::fmt::Write;
use std::fs;

use crate::browser::Browser;
use crate::open_in;

const MARKUP: &str = "</script><script>alert(1)</script><!-- <img src=x onerror=alert(2)> &amp; /*data*/";

/// Every lane stores its index to one word. The name is that of `k<Tag<int>>`, and the lines are in another file.
const PTX: &str = r#".version 8.0
.target sm_75
.address_size 64
.visible .entry _Z1kI3TagIiEEvPi(.param .u64 out) {
  .reg .b32 %r1;
  .reg .b64 %rd1;
  .loc 1 1 1
  ld.param.u64 %rd1, [out];
  mov.u32 %r1, %tid.x;
  .loc 1 2 12
  st.global.u32 [%rd1], %r1;
  ret;
}
.file 1 "<b>my k.cu"
"#;

#[test]
fn source_text_and_names_stay_text_however_the_file_was_saved() {
    let browser = &mut Browser::start();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.ptx"), PTX).unwrap();
    let plain = format!("void k(int *out) {{  // {MARKUP}\n  /* é */ *out = threadIdx.x;\n}}\n");
    let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    let latin_1: Vec<u8> = plain.replace('é', "éé").chars().map(|c| c as u8).collect();
    for (bytes, accent) in [(plain.as_bytes(), "é"), (windows.as_bytes(), "é"), (&latin_1, "\u{fffd}\u{fffd}")] {
        fs::write(folder.path().join("<b>my k.cu"), bytes).unwrap();
        open_in(folder.path(), browser, "check", &["k.ptx", "--arg", "i32[1]"], 1);
        assert_eq!(browser.texts("#source .line code"), plain.replace('é', accent).lines().collect::<Vec<_>>());
        assert_eq!(browser.texts("#source mark").concat(), "*out = threadIdx.x");
        browser.shows("#source h3", "<b>my k.cu");
        browser.shows("#card", "k<Tag<int>");
        assert_eq!((browser.texts("script").len(), browser.texts("img").len()), (2, 0));
    }

    fs::remove_file(folder.path().join("<b>my k.cu")).unwrap();
    for (verb, status) in [("check", 1), ("run", 0), ("compare", 1)] {
        open_in(folder.path(), browser, verb, &["k.ptx", "--arg", "i32[1]"], status);
        browser.shows("#source", "st.global.u32 [%rd1], %r1;");
    }

    open_in(folder.path(), browser, "check", &["k.ptx", "--kernel", MARKUP], 2);
    browser.shows("#verdict", "no verdict");
    browser.shows("#card", MARKUP);
}

#[test]
fn a_flood_of_findings_in_a_huge_source_still_fits() {
    let browser = &mut Browser::start();
    let folder = tempfile::tempdir().unwrap();
    let mut ptx = String::from(".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry k(.param .u64 out) {\n");
    ptx += ".reg .b32 %r1;\n.reg .b64 %rd1;\nld.param.u64 %rd1, [out];\nmov.u32 %r1, %tid.x;\n";
    // Each of these characters takes six bytes in the page.
    let comment = format!("// {}\n", "<".repeat(300)).repeat(45);
    for index in 0..70 {
        write!(ptx, "st.global.u32 [%rd1+{}], %r1;\n{comment}", 4096 + 4 * index).unwrap();
    }
    fs::write(folder.path().join("k.ptx"), ptx + "}\n").unwrap();
    open_in(folder.path(), browser, "check", &["k.ptx", "--arg", "i32[1]", "--print-limit", "1"], 1);
    assert_eq!(browser.texts("#entries .error").len(), 70);
    browser.press("]");
    browser.shows("#instruction", "[%rd1+4100]");
    // The last has no timeline any more, but it has its line and its lanes.
    browser.evaluate("[...document.querySelectorAll('#entries .error')].at(-1).click()");
    browser.shows("#source .here", "[%rd1+4372]");
    browser.shows("#tracks", "######## ######## ######## ########");
}
