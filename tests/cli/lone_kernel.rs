//! One kernel of a `.ptx` file, with its arguments on the command line.

use serde_json::json;

use crate::common::Outcome;
use crate::{Project, assert_clean, assert_no_verdict, assert_says};

/// `add(int *v, int n)` adds `n` and its index to each element; `keep` leaves its array alone.
const PTX: &str = ".version 8.0
.target sm_75
.address_size 64
.visible .entry _Z3addPii(.param .u64 v, .param .u32 n) {
  .reg .b32 %r<7>;
  .reg .b64 %rd<4>;
  ld.param.u64 %rd1, [v];
  ld.param.u32 %r1, [n];
  mov.u32 %r2, %tid.x;
  mov.u32 %r3, %ntid.x;
  mov.u32 %r4, %ctaid.x;
  mad.lo.u32 %r5, %r4, %r3, %r2;
  mul.wide.u32 %rd2, %r5, 4;
  add.u64 %rd3, %rd1, %rd2;
  ld.global.u32 %r6, [%rd3];
  add.u32 %r6, %r6, %r1;
  add.u32 %r6, %r6, %r5;
  st.global.u32 [%rd3], %r6;
  ret;
}
.visible .entry keep(.param .u8 pad, .param .u64 v) {
  ret;
}
";

fn check(project: &Project, arguments: &str) -> Outcome {
    project.write("k.ptx", PTX).check(["k.ptx"].into_iter().chain(arguments.split_whitespace()))
}

/// A file in version 1.0 of NumPy's format.
fn npy(dtype: &str, length: usize, data: &[u8]) -> Vec<u8> {
    let header = format!("{:117}\n", format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({length},), }}"));
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()
}

#[test]
fn arrays_are_printed_and_put_in_the_json() {
    for name in ["add", "_Z3addPii"] {
        let arguments = format!("--kernel {name} --grid 2 --block 2,1 --arg i32[4] --arg i32=-2 --print-buffers");
        let outcome = check(&Project::new(), &arguments);
        assert_clean(&outcome, "[-2, -1, 0, 1]\n");
        assert_eq!(outcome.json["buffers"], json!([[-2, -1, 0, 1]]));
    }
}

#[test]
fn numpy_files_keep_their_type() {
    let floats = [0.1, f32::NEG_INFINITY, f32::NAN].map(f32::to_le_bytes).concat();
    for (file, printed) in [
        (npy("<f4", 3, &floats), "[0.1, -inf, NaN]\n"),
        (npy(">i2", 2, &[1, 2, 255, 254]), "[258, -2]\n"),
        (npy("<u8", 1, &[255; 8]), "[18446744073709551615]\n"),
    ] {
        let outcome =
            check(Project::new().write("in.npy", file), "--kernel keep --arg u8=0 --arg @in.npy --print-buffers");
        assert_clean(&outcome, printed);
    }
}

#[test]
fn a_fault_is_shown_on_its_line_of_ptx() {
    let outcome = check(&Project::new(), "--kernel add --arg i32[4] --arg i32=0");
    assert_eq!(outcome.status, 1, "{}", outcome.stderr);
    assert!(outcome.error_kinds().contains(&"out-of-bounds"));
    assert_says(&outcome.stderr, &["k.ptx:15", "ld.global.u32 %r6, [%rd3];"]);
}

#[test]
fn launches_that_do_not_fit_the_kernel() {
    let project = Project::new();
    project.write("short.npy", npy("<i4", 9, &[0; 4])).write("complex.npy", npy("<c8", 1, &[0; 8]));
    let cases: [(&str, &[&str]); 11] = [
        ("", &["2 kernels", "--kernel keep"]),
        ("--kernel sub", &["no kernel named `sub`", "_Z3addPii"]),
        ("--kernel add --arg i32[32]", &["takes 2, not 1"]),
        ("--kernel add --arg i32=1 --arg i32=1", &["argument 1 has 4 bytes, but its parameter has 8"]),
        ("--kernel add --arg i32[32] --arg i8=300", &["`300` is not a value of type i8"]),
        ("--kernel add --arg i32[32] --arg i32=1 --block 0", &["positive"]),
        ("--kernel add --arg i32[32] --arg i32=1 --block 2048", &["launch"]),
        ("--kernel add --arg i32[1000000000000000] --arg i32=1", &["argument 1"]),
        ("--kernel add --arg @short.npy --arg i32=1", &["should hold 9 elements"]),
        ("--kernel add --arg @complex.npy --arg i32=1", &["`c64` is not one of"]),
        ("--kernel add --arg @k.ptx --arg i32=1", &["as a NumPy array"]),
    ];
    for (arguments, words) in cases {
        assert_no_verdict(&check(&project, arguments), words);
    }
}

#[test]
fn malformed_ptx_gets_its_line_and_column() {
    let outcome = Project::new().write("bad.ptx", PTX.replace("%r2, %tid.x", "%r2, ]")).check(["bad.ptx"]);
    assert_no_verdict(&outcome, &["bad.ptx", "bad.ptx:9:16"]);
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let project = Project::new();
    project.write("saved.ptx", format!("\u{feff}{}", PTX.replace('\n', "\r\n")));
    let arguments = "saved.ptx --kernel add --block 2 --arg u32[2] --arg u32=5 --print-buffers";
    assert_clean(&project.check(arguments.split(' ')), "[5, 6]\n");
}

#[test]
fn an_instruction_that_we_lack_is_the_one_reason_given() {
    let project = Project::new();
    project.write("new.ptx", PTX.replace("mov.u32 %r2, %tid.x", "tcgen05.fence::before_thread_sync"));
    let outcome = project.check("new.ptx --kernel add --arg u32[32] --arg u32=5".split(' '));
    assert_no_verdict(&outcome, &["tcgen05", "new.ptx:9"]);
    assert_eq!(outcome.json["gaps"].as_array().unwrap().len(), 1, "{}", outcome.stderr);
}

/// Each block puts a number in its place, and after the grid's barrier reads the other's.
const GRID: &str = "#include <cooperative_groups.h>
struct Span { char tag; struct { short scale; int *data; } inner; };
__global__ void swap(Span in, int *out) {
  in.inner.data[blockIdx.x] = in.tag + in.inner.scale * blockIdx.x;
  cooperative_groups::this_grid().sync();
  out[blockIdx.x] = in.inner.data[1 - blockIdx.x];
}";

#[test]
fn a_kernel_may_take_a_struct_and_sync_its_grid() {
    let project = Project::new();
    project.write("k.cu", GRID).build(crate::common::nvcc(), "k.cu -arch=sm_75 -ptx");
    let check = |first: &str, grid: &str| {
        project.check(["k.ptx", "--grid", grid, "--block", "1", "--arg", first, "--arg", "i32[2]", "--print-buffers"])
    };
    assert_clean(&check("{i8=7, {i16=100, i32[2]}}", "2"), "[7, 107]\n[107, 7]\n");
    assert_no_verdict(&check("{i8=7,i16=100,i32[2]}", "2"), &["argument 1 has 16 bytes, but its parameter has 24"]);
    assert_no_verdict(&check("{i8=7,{i16=100,i32[2]}", "2"), &["must end with `}`"]);
    assert_no_verdict(&check("{i8=7,{i16=100,i32[2]}}", "100000"), &["cooperative with 100000 blocks"]);
}
