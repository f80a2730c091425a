//! What a scan finds, and in what.

use crate::{Project, assert_says, common, items, lines};

const SUSPECTS: &str = include_str!("suspects.cu");
const SHIFT: &str = "__global__ void shift(int *a) { a[threadIdx.x] = a[threadIdx.x + STEP]; }\n";

#[test]
fn each_marked_line_is_found_at_its_severity_and_right_kernels_are_left_alone() {
    let outcome = common::warpcheck("scan", ["tests/migrate/suspects.cu"]);
    assert_eq!(outcome.status, 1, "{}", outcome.stderr);
    let findings = items(&outcome.json["findings"]);
    for (number, line) in (1..).zip(SUSPECTS.lines()) {
        let Some((severity, kind)) =
            line.split_once(";  // ").or(line.split_once("}  // ")).and_then(|(_, mark)| mark.split_once(": "))
        else {
            let starts_an_error = outcome.errors().iter().any(|error| lines(error)[0] == number);
            assert!(!starts_an_error, "line {number} is blamed:\n{}", outcome.stderr);
            continue;
        };
        let mut here = findings.iter().filter(|finding| lines(finding).contains(&number));
        let first = here.next().unwrap_or_else(|| panic!("line {number} is missed:\n{}", outcome.stderr));
        assert_eq!((&first["severity"], &first["kind"]), (&severity.into(), &kind.into()), "line {number}");
    }
    assert!(!outcome.json["findings"].to_string().contains("right_"), "{}", outcome.stderr);
    assert_eq!(items(&findings[0]["kernels"]).len(), 2, "the instances of a template make one finding");
}

#[test]
fn a_file_that_does_not_compile_is_listed_and_the_rest_are_scanned() {
    let project = Project::new();
    project.write("my src/shift.cu", format!("#include \"step.h\"\n{SHIFT}"));
    project.write("my src/broken.cu", "__global__ void broken( {");
    project.write("include/step.h", "#define STEP SIZE\n");
    project.write("out/paths.rsp", "-I../include");
    let entry = |file: &str| {
        let command = format!("/no/nvcc --options-file paths.rsp -DSIZE=1 -arch=sm_20 -c '{file}' -o a.o");
        serde_json::json!({"directory": project.path("out"), "file": file, "command": command})
    };
    let database = ["../my src/broken.cu", "../my src/shift.cu", "host.cpp"].map(entry);
    project.write("compile_commands.json", serde_json::to_string(&database).unwrap());

    let outcome = project.warpcheck("scan", &["compile_commands.json"]);
    assert_eq!((outcome.status, outcome.error_kinds()), (1, vec!["lockstep-race"]), "{}", outcome.stderr);
    assert_says(&outcome.json["gaps"].to_string(), &["broken.cu"]);

    // A whole warp's distance is no race within one.
    let outcome = project.warpcheck("scan", &["my src", "-I", "include", "-DSIZE=32"]);
    assert_eq!((outcome.status, &outcome.json["verdict"]), (2, &"incomplete".into()), "{}", outcome.stderr);
    assert_says(&outcome.stderr, &["broken.cu", "scanned 1 kernel: 0 errors"]);
}

#[test]
fn built_files_are_scanned_whatever_their_runtime() {
    let project = Project::new();
    project.write("shift.cu", SHIFT);
    project.tool(common::nvcc(), "-DSTEP=1 -arch=sm_75 -lineinfo -Xcompiler -fPIC -c shift.cu");
    project.tool(common::nvcc(), "-arch=sm_75 -shared -cudart static shift.o -o libshift.so");
    project.tool("ar", "rcs libshift.a shift.o");
    for file in ["libshift.so", "libshift.a"] {
        let outcome = project.warpcheck("scan", &[file]);
        assert_eq!((outcome.status, lines(outcome.errors()[0])), (1, vec![1, 1]), "{}", outcome.stderr);
        assert_eq!(outcome.json["not_analysed"], serde_json::json!([]));
    }
}

#[test]
fn what_cannot_be_analysed_is_listed_and_bad_input_is_refused() {
    let project = Project::new();
    project.write("odd.ptx", ".version 8.0\n.target sm_90\n.address_size 64\n.entry odd() {\nfrobnicate;\nret;\n}\n");
    let outcome = project.warpcheck("scan", &["odd.ptx"]);
    assert_eq!((outcome.status, &outcome.json["verdict"]), (0, &"incomplete".into()), "{}", outcome.stderr);
    assert_says(&outcome.stderr, &["not analysed: odd.ptx:5", "frobnicate"]);

    project.write("notes.txt", "hello");
    for (arguments, cause) in [
        (&["notes.txt"][..], "cannot scan"),
        (&["absent.so"], "cannot read"),
        (&[], "nothing to scan"),
        (&["odd.ptx", "--report", "notes.txt"], "not a report"),
    ] {
        let outcome = project.warpcheck("scan", arguments);
        assert_eq!(outcome.status, 2);
        assert_says(&outcome.stderr, &[cause]);
    }
}

#[test]
fn a_race_is_one_finding_with_the_advice_that_mends_it() {
    let outcome = common::warpcheck("scan", ["tests/migrate/advice.cu", "--arch", "sm_80"]);
    let findings = items(&outcome.json["findings"]);
    let advice = [
        ("barrier", "`__syncthreads()`"),
        ("other_buffer", "another buffer"),
        ("atomic", "atomicAdd"),
        ("wait", "wait for it"),
    ];
    assert_eq!((findings.len(), outcome.errors().len()), (advice.len(), advice.len()), "{}", outcome.stderr);
    for (finding, (kernel, help)) in findings.iter().zip(advice) {
        assert_eq!(finding["kernel"], kernel);
        assert_says(&finding["help"].to_string(), &[help]);
    }
}

#[test]
fn a_run_does_not_clear_a_suspect_whose_loop_ran_once() {
    let source = "\
__global__ void rounds(int *out, int n) {
  __shared__ volatile int s[32];
  for (int i = 0; i < n; i++) {
    s[threadIdx.x] = i;
    __syncwarp();
    out[threadIdx.x] += s[threadIdx.x ^ 1];
  }
}
__global__ void shift(int *out) { out[threadIdx.x] = out[threadIdx.x + 1]; }
int main(int turns, char **) {
  int *out;
  cudaMallocManaged(&out, 32 * sizeof(int));
  cudaMemset(out, 0, 32 * sizeof(int));
  rounds<<<1, 32>>>(out, turns);
  shift<<<1, 1>>>(out);
  return cudaDeviceSynchronize();
}
";
    let project = Project::new();
    project.write("a.cu", source);
    for (arguments, expected) in [(&["a.cu"][..], "undecided"), (&["a.cu", "--", "again"], "confirmed")] {
        project.write("run.json", project.warpcheck("check", arguments).json.to_string());
        let outcome = project.warpcheck("scan", &["a.cu", "--report", "run.json"]);
        let statuses = Vec::from_iter(items(&outcome.json["findings"]).iter().map(|finding| &finding["status"]));
        assert_eq!(statuses, [expected, "cleared"], "{}", outcome.stderr);
    }
}
