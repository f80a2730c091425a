//! `harden` and `provoke`, as a library's maintainer meets them. `record.sh` runs their output on a GPU.

#[path = "../common/mod.rs"]
mod common;

use std::fs;
use std::path::Path;

use common::manual::{copy_files, follow, shell};
use tempfile::TempDir;

/// PTX alone spares running ptxas.
const NVCC: &str = "nvcc -w -cudart shared -lineinfo -arch=compute_80";

/// A user's folder, with a space in its path.
struct Project(TempDir);

impl Project {
    fn new() -> Project {
        Project(TempDir::with_prefix("my work ").unwrap())
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    /// Runs a command line that must end with `status` and print each of `words`. `$TESTS` is this crate's `tests`.
    #[track_caller]
    fn expect(&self, command: &str, status: u8, words: &[&str]) {
        let tests = Path::new("tests").canonicalize().unwrap();
        let script = format!("TESTS='{}'; {command}; echo \"status $?\"", tests.display());
        let (_, printed) = shell(&script, self.0.path());
        assert!(printed.ends_with(&format!("status {status}\n")), "`{command}` printed:\n{printed}");
        for word in words {
            assert!(printed.contains(word), "`{word}` is missing from what `{command}` printed:\n{printed}");
        }
    }
}

#[test]
fn programs_that_are_right_in_lockstep_are_clean_once_hardened() {
    let (_, labelled) = shell("grep -l '^// also:.*harden' */*.cu", "tests/programs".as_ref());
    assert!(labelled.lines().count() > 10, "{labelled}");
    for name in labelled.lines() {
        let command = format!("warpcheck harden -- {NVCC} \"$TESTS/programs/{name}\" && warpcheck check ./a.out");
        Project::new().expect(&command, 0, &["hardened 1 of 1 kernel", "PASS"]);
    }
}

#[test]
fn the_mask_is_carried_through_loops_tables_and_calls_and_ptxas_takes_it() {
    let build = format!("{NVCC} -code=sm_80,compute_80 \"$TESTS/rewrite/programs/old_habits.cu\"");
    let command = format!("warpcheck harden -- {build} && warpcheck check ./a.out");
    Project::new().expect(&command, 0, &["hardened 9 of 9 kernels", "PASS"]);
}

#[test]
fn code_that_needs_independent_lanes_is_not_made_to_hang() {
    let command =
        format!("warpcheck harden -- {NVCC} \"$TESTS/rewrite/programs/new_habits.cu\" && warpcheck check ./a.out");
    Project::new().expect(&command, 0, &["new_habits.cu:5: `warp_lock` is left alone", "hardened 2 of 3", "PASS"]);
}

#[test]
fn a_suspect_that_is_left_alone_fails_the_command_until_it_is_excluded() {
    let project = Project::new();
    project.write(
        "lock.cu",
        "__global__ void both(int *lock) { while (atomicCAS(lock, 0, 1)) {} atomicExch(lock, __ballot(1) & 0); }",
    );
    project.expect("warpcheck harden -- nvcc -w -arch=sm_80 -cubin lock.cu", 1, &["`both` is left alone", "a suspect"]);
    let command = "warpcheck harden --kernel-name-exclude both -- nvcc -w -arch=sm_80 -cubin lock.cu";
    project.expect(command, 0, &["1 not chosen"]);

    project.write("use.cu", "__device__ int count(); __global__ void caller(int *out) { *out = count(); }");
    project.write("count.cu", "__device__ int count() { return __popc(__ballot(1)); }");
    let command = "warpcheck harden -- nvcc -w -arch=sm_80 -rdc=true -ptx use.cu count.cu";
    project.expect(command, 1, &["it calls `count`, which is in another file", "a suspect"]);
}

#[test]
fn a_file_of_ptx_is_hardened_into_another() {
    let project = Project::new();
    let kernel = |name, offset| {
        format!(
            ".entry {name}(.param .u64 p) {{ .reg .b32 t; .reg .b64 a, b; ld.param.u64 a, [p]; mov.u32 t, %tid.x;\r\n\
             mad.wide.u32 b, t, 4, a; ld.global.u32 t, [b+{offset}]; st.global.u32 [b], t; ret; }} // é\r\n"
        )
    };
    let header = "\u{feff}.version 8.0\r\n.target sm_80\r\n.address_size 64\r\n";
    project.write("in.ptx", format!("{header}{}{}", kernel("shift", 4), kernel("own", 0)));
    let check = "--kernel shift --block 32 --arg 'i32[33]'";
    project.expect(&format!("warpcheck check in.ptx {check}"), 1, &["lockstep-race"]);
    let command = format!("warpcheck harden in.ptx -o out.ptx && warpcheck check out.ptx {check}");
    project.expect(&command, 0, &["hardened 1 of 2 kernels, with 1 barrier; 1 needed nothing"]);
    project.expect("warpcheck harden --kernel-name own in.ptx -o out.ptx && cmp in.ptx out.ptx", 0, &[]);

    project.expect("warpcheck harden --kernel-name none in.ptx -o out.ptx", 2, &["chose no kernel"]);
    project.expect("warpcheck harden in.ptx -o ./in.ptx", 2, &["would overwrite `in.ptx`"]);
    project.write("bad.ptx", ".version 8.0\nnonsense");
    project.expect("warpcheck harden bad.ptx -o out.ptx", 2, &["cannot read the PTX of `bad.ptx`", "line 2"]);
    project.expect("cmp in.ptx out.ptx", 0, &[]);
}

#[test]
fn a_build_that_fails_or_compiles_nothing_is_an_error() {
    let project = Project::new();
    project.write("bad.cu", "__global__ void k() { missing(); }");
    project.expect("warpcheck harden -- nvcc -ptx bad.cu", 2, &["missing", "the build failed with status"]);
    project.expect("warpcheck harden -- true", 2, &["no CUDA was compiled"]);
    project.write("good.cu", "__global__ void k() {}");
    let command = "warpcheck harden -- sh -c \"$(command -v nvcc) -w -ptx good.cu\"";
    project.expect(command, 2, &["compiled by an nvcc that is not warpcheck's"]);
}

#[test]
fn the_page_on_hardening_and_provoking_works_on_the_examples() {
    let project = Project::new();
    copy_files("examples", project.0.path());
    follow(&fs::read_to_string("docs/harden.md").unwrap(), project.0.path());

    // The delay is before the racing stores, and only there.
    let command = "warpcheck provoke report.json -- nvcc -ptx reduce.cu && grep -A3 nanosleep reduce.ptx | grep -o 'st[.a-z]*' | uniq";
    project.expect(command, 0, &["\nst.volatile.shared.u\nstatus"]);
    project.write("other.cu", "__global__ void other(int *out) { *out = 1; }");
    project.expect(
        "warpcheck provoke report.json -- nvcc -ptx other.cu",
        2,
        &["report of another program", "block_sum"],
    );
    project.expect("warpcheck provoke report.json --finding 9 -- true", 2, &["no finding 9"]);
    project.expect("warpcheck provoke reduce.cu -- true", 2, &["not a report"]);
}

#[test]
fn the_page_has_the_figures_of_the_recording() {
    let (_, figures) = shell("tests/rewrite/record.sh count tests/rewrite/recording.txt", ".".as_ref());
    let page = fs::read_to_string("docs/harden.md").unwrap();
    assert_eq!(figures.lines().count(), 4, "{figures}");
    for figure in figures.lines() {
        assert!(page.contains(&format!("| {figure} |")), "`{figure}` is not on the page");
    }
}
