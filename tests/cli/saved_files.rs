//! Files as users save them give the same findings at the same lines, or a message that names the cause.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use crate::{Project, assert_no_verdict, common};

const SOURCE: &str = "__global__ void swap(volatile int *v) {
  v[threadIdx.x] = v[threadIdx.x ^ 1];
}
int main() {
  int *v;
  cudaMalloc(&v, 128);
  cudaMemset(v, 0, 128);
  swap<<<1, 32>>>(v);
}
";
const PTX: &str = ".version 8.0
.target sm_75
.address_size 64
.entry k(.param .u64 v) { .reg .b32 t; .reg .b64 p; ld.param.u64 p, [v]; mov.u32 t, %tid.x;
  st.global.u32 [p], t; }
";
const LISTING: &str = "code for sm_20
Function : k
/*0000*/ S2R R0, SR_TID.X;
/*0008*/ MOV R4, c[0x0][0x20];
/*0010*/ ST [R4], R0;
/*0018*/ EXIT;
";

#[test]
fn a_bom_crlf_latin_1_and_odd_paths_move_no_finding() {
    let project = Project::new();
    for (name, text, options, line) in [
        (&b"l'\xe9t\xe9 (2) & #1.cu"[..], SOURCE, "--no-rerun", 3),
        (b"l'\xe9t\xe9 $\"1\".PTX", PTX, "--arg u32[1]", 6),
        (b"l'\xe9t\xe9 $\"1\".SASS", LISTING, "--arg u32[1] --model volta", 6),
    ] {
        let name = OsStr::from_bytes(name);
        let text = text.replace('\n', "\r\n");
        fs::write(project.path("").join(name), [b"\xef\xbb\xbf// caf\xe9\r\n", text.as_bytes()].concat()).unwrap();
        let outcome = project.check([name].into_iter().chain(options.split(' ').map(OsStr::new)));
        assert_eq!(outcome.error_kinds(), ["lockstep-race"], "{}", outcome.stderr);
        assert_eq!(outcome.errors()[0]["sites"][0]["line"], line, "{}", outcome.stderr);
    }
}

#[test]
fn utf_16_is_refused_by_name() {
    let project = Project::new();
    project.write("k.ptx", format!("\u{feff}{PTX}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    for verb in ["check", "scan"] {
        assert_no_verdict(&common::outcome(project.command(), verb, ["k.ptx"]), &["UTF-16"]);
    }
}
