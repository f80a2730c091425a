//! Each finding has an address and a command, and all that looks like a link is one.

use std::fs;

use crate::browser::Browser;
use crate::common::manual::shell;
use crate::open_in;

/// The first kernel would stop `run` before the second's launch.
const PROGRAM: &str = r#"#include <cstdio>
__global__ void overrun(int *v) {
  v[threadIdx.x + 1] = 0;
}
__global__ void swap(volatile int *v) {
  v[threadIdx.x] = threadIdx.x + 1;
  v[threadIdx.x] = v[threadIdx.x ^ 1];
}
int main(int, char **words) {
  int *v, host[32];
  cudaMalloc(&v, sizeof host);
  cudaMemset(v, 0, sizeof host);
  overrun<<<1, 32>>>(v);
  swap<<<1, 32>>>(v);
  cudaMemcpy(host, v, sizeof host, cudaMemcpyDeviceToHost);
  int wrong = 0;
  for (int i = 0; i < 32; i++) wrong += host[i] != (i ^ 1) + 1;
  printf("%s: %s\n", words[1], wrong ? "FAIL" : "PASS");
}
"#;

#[test]
fn a_finding_survives_a_reload_and_its_command_replays_it() {
    let browser = &mut Browser::start();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("two kernels.cu"), PROGRAM).unwrap();
    open_in(folder.path(), browser, "check", &["two kernels.cu", "--print-limit", "9", "--", "it's $HOME"], 1);
    browser.shows("#card h2", "out-of-bounds");
    browser.click("#entries a[href^='#lockstep-race-two-kernels.cu-']");
    browser.reload();
    browser.shows("#card h2", "lockstep-race");

    let command = browser.text(".command code");
    let (_, printed) = shell(&command, folder.path());
    assert!(printed.contains("it's $HOME: FAIL"), "`{command}` printed:\n{printed}");
    let (_, printed) = shell(&command.replacen(" check ", " run ", 1), folder.path());
    assert!(printed.contains("two kernels.cu:3") && printed.contains("`check` in place of `run`"), "{printed}");

    for selector in [".track.chosen circle", "#source .label", "#card .site", "#source .line.ran:not(.here)"] {
        browser.press("End");
        let before = browser.text("#step");
        browser.click(selector);
        assert_ne!(browser.text("#step"), before, "{selector}");
    }
}
