//! The edits that `fix` makes, those that it declines, and how it treats the user's files.

use serde_json::Value;

use crate::{Project, assert_says, items};

#[test]
fn each_habit_gets_its_repair_or_its_advice() {
    let project = Project::new();
    project.write("habits.cu", include_str!("habits.cu"));
    let outcome = project.warpcheck("fix", &["habits.cu", "--write"]);
    assert_eq!(outcome.status, 1, "{}", outcome.stderr);
    assert_eq!(String::from_utf8(project.read("habits.cu")).unwrap(), include_str!("habits.mended.cu"));

    let of = |list: &str, kernel: &str, field: &str| {
        let entry = items(&outcome.json[list]).iter().find(|entry| entry["kernel"] == kernel);
        entry.unwrap_or_else(|| panic!("`{kernel}` is not in `{list}`:\n{}", outcome.stderr))[field].to_string()
    };
    assert_says(&of("findings", "in_a_macro", "help"), &["macro `STEP`"]);
    assert_says(&of("findings", "absent_lanes", "help"), &["neutral value"]);
    assert_says(&of("findings", "tagged", "help"), &["atomicAdd"]);
    assert_says(&of("mended", "untested", "evidence"), &["static"]);
    assert_says(&of("mended", "half_a_warp", "evidence"), &["same-output"]);
}

/// A BOM, CRLF, tabs, a Latin-1 comment, no last line end, a path with a space, and no `main`.
#[test]
fn a_diff_keeps_every_other_byte_and_a_second_run_changes_nothing() {
    let header = |guard: &str, body: &str| {
        let start = ["\u{feff}", guard, "// caf"].concat();
        [start.as_bytes(), b"\xe9\r\n__device__ void shift(int *a)\r\n{\r\n", body.as_bytes(), b"}"].concat()
    };
    let original = header("", "\ta[threadIdx.x] = a[threadIdx.x ^ 1]; // left\r\n");
    let mended = header(
        "#if defined(__CUDACC__) && __CUDACC_VER_MAJOR__ < 9\r\n#define __syncwarp(...) ((void)0)\r\n#endif\r\n",
        "\tint next = a[threadIdx.x ^ 1]; // left\r\n\t__syncwarp();\r\n\ta[threadIdx.x] = next;\r\n",
    );
    let project = Project::new();
    project.write("my headers/shift.h", &original);
    project.write("a.cu", "#include \"shift.h\"\n__global__ void kernel(int *a) { shift(a); }\n");
    let include = format!("-I{}", project.path("my headers").display());

    let outcome = project.warpcheck("fix", &["a.cu", &include, "--keep-cuda8"]);
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
    assert_says(&outcome.stderr, &["checked statically only"]);
    assert_eq!(project.read("my headers/shift.h"), original);
    project.write("patch", &outcome.raw_stdout);
    project.tool("git", "apply patch");
    assert_eq!(project.read("my headers/shift.h"), mended);

    let outcome = project.warpcheck("fix", &["a.cu", &include, "--keep-cuda8"]);
    assert_eq!((outcome.status, outcome.stdout.as_str()), (0, ""), "{}", outcome.stderr);
}

#[test]
fn a_tile_loop_gets_both_barriers_and_a_guarded_test_stays_behind_its_guard() {
    let source = "\
__global__ void tiles(int *out) {
  __shared__ int s[64];
  int t = threadIdx.x, sum = 0;
  for (int round = 0; round < out[64]; round++) {
    s[t] = t + round;
    sum += s[63 - t];
  }
  out[t] = sum;
}
__global__ void guarded(int *out, const int *in, int n) {
  int t = threadIdx.x;
  out[t] = t < n ? (in[t] > 0 ? __ballot(t > 3) : 0) : 1;
}
int main() {
  int *out;
  cudaMallocManaged(&out, 65 * sizeof(int));
  out[64] = 3;
  tiles<<<1, 64>>>(out);
  cudaDeviceSynchronize();
  return out[0] != 3 * 63 + 3;
}
";
    let project = Project::new();
    project.write("a.cu", source);
    let outcome = project.warpcheck("fix", &["a.cu", "--write"]);
    assert_eq!(outcome.status, 1, "{}", outcome.stderr);
    let barriers = "round;\n    __syncthreads();\n    sum += s[63 - t];\n    __syncthreads();\n  }";
    let untouched = "threadIdx.x;\n  out[t] = t < n ? (in[t] > 0 ? __ballot(t > 3) : 0) : 1;";
    assert_says(&String::from_utf8(project.read("a.cu")).unwrap(), &[barriers, untouched]);
}

#[test]
fn a_patch_holds_for_inputs_and_blocks_that_did_not_run() {
    let project = Project::new();
    project.write("a.cu", include_str!("varying.cu"));
    let outcome = project.warpcheck("fix", &["a.cu", "--extended-lambda", "--write"]);
    let left = kernels(&outcome.json["findings"]);
    assert!(left.len() == 7 && left.iter().all(|kernel| kernel.starts_with("left_")), "{}", outcome.stderr);
    assert_says(&String::from_utf8(project.read("a.cu")).unwrap(), &["__ballot_sync(0xffffffffu, i >= 0)"]);

    let outcome = project.warpcheck("check", &["a.cu", "--extended-lambda", "--", "varied"]);
    assert_eq!((outcome.status, outcome.stdout.as_str()), (0, "PASS\n"), "{}", outcome.stderr);
}

#[test]
fn with_no_run_a_race_gets_the_widest_sync_or_none() {
    let source = include_str!("advice.cu");
    let project = Project::new();
    project.write("a.cu", source);
    let outcome = project.warpcheck("fix", &["a.cu", "--arch", "sm_80", "--write"]);
    assert_eq!(kernels(&outcome.json["findings"]), ["other_buffer", "atomic", "wait"], "{}", outcome.stderr);
    let mended = source.replacen("in[threadIdx.x];\n", "in[threadIdx.x];\n  __syncthreads();\n", 1);
    assert_eq!(String::from_utf8(project.read("a.cu")).unwrap(), mended);
}

/// The second race is volatile, and shows as an error only in what comes of it once the first is gone.
#[test]
fn two_races_are_mended_together_and_the_status_is_0_only_if_the_program_then_passes() {
    let source = "\
__global__ void twice(int *out) {
  __shared__ volatile int a[64], b[64];
  int t = threadIdx.x;
  a[t] = t;
  int x = a[t ^ 1];
  b[t] = x;
  int y = b[63 - t];
  out[t] = y;
}
int main(int argc, char **) {
  int *out;
  cudaMallocManaged(&out, 64 * sizeof(int));
  twice<<<1, 64>>>(out);
  cudaDeviceSynchronize();
  return out[0] != 62 || out[63] != 1 || argc > 1;
}
";
    let project = Project::new();
    project.write("a.cu", source);
    let outcome = project.warpcheck("fix", &["a.cu", "--threads", "1", "--max-memory", "4G"]);
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
    assert_says(&outcome.stdout, &["+  __syncwarp();", "+  __syncthreads();"]);

    let outcome = project.warpcheck("fix", &["a.cu", "--", "fails anyway"]);
    assert_eq!((outcome.status, outcome.error_kinds()), (1, vec!["program-failed"]), "{}", outcome.stderr);
}

fn kernels(findings: &Value) -> Vec<&str> {
    items(findings).iter().map(|finding| finding["kernel"].as_str().unwrap()).collect()
}
