//! An input past each limit. The tests see that it is refused by name, and `benches/refusals.rs` what that costs.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

pub const HEADER: &str = ".version 8.0\n.target sm_75\n.address_size 64\n";

/// A command line that is past a limit, and the words that must refuse it.
pub struct Excess {
    /// warpcheck's arguments, with a space between each two.
    pub line: String,
    pub reason: &'static str,
}

/// Writes the inputs into `folder`, where the lines are to be run.
pub fn prepare(folder: &Path) -> Vec<Excess> {
    fs::write(folder.join("k.ptx"), format!("{HEADER}.entry k(.param .u64 v) {{ ret; }}")).unwrap();
    let all = [files(folder), packed(folder), short_ptx(folder), arguments(folder)].concat();
    all.into_iter().map(|(line, reason)| Excess { line, reason }).collect()
}

type Cases = Vec<(String, &'static str)>;

fn files(folder: &Path) -> Cases {
    for extension in ["ptx", "sass", "npy", "json", "so", "cu"] {
        let path = |stem: &str| folder.join(format!("{stem}.{extension}"));
        let huge = File::create(path("huge")).unwrap();
        huge.set_len(5 << 30).and_then(|()| huge.set_permissions(Permissions::from_mode(0o755))).unwrap();
        symlink("/dev/zero", path("zero")).unwrap();
        assert!(Command::new("mkfifo").arg(path("fifo")).status().unwrap().success());
    }
    let mut cases: Cases = vec![
        ("check ./huge.so".into(), "limit of 4096 MiB"),
        ("check huge.cu".into(), "limit of 1024 MiB"),
        ("scan huge.cu".into(), "limit of 1024 MiB"),
        ("check fifo.cu".into(), "not a file"),
        ("scan fifo.so".into(), "not a regular file"),
        ("audit fifo.so".into(), "not a regular file"),
    ];
    for line in [
        "check *.ptx",
        "check *.sass",
        "check k.ptx --arg @*.npy",
        "scan *.ptx",
        "scan *.json",
        "scan k.ptx --report *.json",
    ] {
        cases.push((line.replace('*', "huge"), "larger than the limit"));
        cases.extend(["zero", "fifo"].map(|stem| (line.replace('*', stem), "not a regular file")));
    }
    cases
}

/// Fat binaries whose one entry is 8 GiB of zeros under zstd. One owns up to that, and one claims a kilobyte.
fn packed(folder: &Path) -> Cases {
    // A frame with a window of 128 KiB, in which each block is a run of that length.
    let mut frame = [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x38][..], &[2, 0, 0x10, 0].repeat(1 << 16)].concat();
    frame.extend([1, 0, 0]);
    let length = frame.len() as u64;
    let pack = |(name, claim, reason): (&str, u64, _)| {
        let container = [0x0010_0001_ba55_ed50, 64 + length];
        let entry = [64 << 32 | 0x0101_0001, length, length, 75 << 32, 0, 0x8000, 0, claim];
        let headers = container.into_iter().chain(entry).flat_map(u64::to_le_bytes);
        fs::write(folder.join(name), headers.chain(frame.iter().copied()).collect::<Vec<_>>()).unwrap();
        (format!("scan {name}"), reason)
    };
    [("bomb.fatbin", 8 << 30, "past the limit of 1073741824"), ("liar.fatbin", 1024, "is damaged")].map(pack).into()
}

fn short_ptx(folder: &Path) -> Cases {
    let call = "{ .param .b8 a[200001]; call f, (a); }";
    let arrays: String = (0..9).map(|index| format!(".global .b8 x{index}[2147483648];")).collect();
    let cases = [
        ("range", ".entry k() { .reg .b32 %r<4000000000>; }", "limit of 16777216"),
        (
            "registers",
            ".func f() { .reg .b32 %r<16000000>; call f; } .entry k() { call f; }",
            "limit of 1048576 registers",
        ),
        ("vectors", ".entry k() { .reg .v4 .b32 %v<1000000>; }", "limit of 1048576 registers"),
        ("blocks", &format!(".entry k() {}", "{".repeat(100_000)), "limit of 128 levels"),
        ("brackets", &format!(".global .b32 x = {};", "(-".repeat(100_000)), "limit of 128 levels"),
        ("variable", ".global .b8 x[4000000000]; .entry k() {}", "limit of 2 GiB"),
        ("variables", &format!("{arrays} .entry k() {{}}"), "limit of 16 GiB"),
        ("frame", ".entry k() { .local .b8 x[2000000000]; }", "limit of 16 MiB"),
        ("shared", ".entry k() { .shared .b8 x[2147483648], y[2147483648]; }", "ptxas allows 49152"),
        (
            "argument",
            ".func f(.param .b8 a[9000000]) {} .entry k() { .param .b8 a[9000000]; call f, (a); }",
            "limit of 256 KiB",
        ),
        ("code", &format!(".func f(.param .b8 a[200001]) {{}} .entry k() {{ {} }}", call.repeat(99)), "instructions"),
        ("depth", ".func f() { call f; } .entry k() { call f; }", "limit of 4096 levels"),
        (
            "stack",
            ".func f() { .local .b32 x[2000]; st.local.b32 [x], 1; call f; } .entry k() { call f; }",
            "256 KiB of stack",
        ),
        (
            "output",
            r#".extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a);
               .global .b8 wide[] = {37, 57, 57, 57, 57, 100, 0}; .global .b32 n, turns;
               .entry k() { .reg .b64 f, a; .reg .b32 r; mov.u64 f, wide; mov.u64 a, n;
                            L: red.global.add.u32 [turns], 1; call (r), vprintf, (f, a); bra L; }"#,
            "prints more than the limit of 64 MiB",
        ),
    ];
    let write = |(name, ptx, reason): (&str, &str, _)| {
        fs::write(folder.join(format!("{name}.ptx")), format!("{HEADER}{ptx}")).unwrap();
        (format!("check {name}.ptx --block 1024"), reason)
    };
    cases.map(write).into()
}

fn arguments(folder: &Path) -> Cases {
    let write = |name, bytes: &[u8]| fs::write(folder.join(name), bytes).unwrap();
    let npy = |header: &str| [b"\x93NUMPY\x02\0", &(header.len() as u32).to_le_bytes()[..], header.as_bytes()].concat();
    let shaped = |shape: &str| npy(&format!("{{'descr': '<i4', 'fortran_order': False, 'shape': ({shape})}}\n"));
    write("long.npy", b"\x93NUMPY\x02\0\xff\xff\xff\xff");
    write("deep.npy", &npy(&"(".repeat(9000)));
    write("vast.npy", &shaped("1000000000000,"));
    write("wraps.npy", &shaped("4294967296, 4294967296"));
    write("deep.json", &[b'['; 100_000]);
    let cases = [
        ("--arg i32[4000000000]", "limit of 4 GiB"),
        ("--arg i32[1] --grid 2000000000,65535", "limit of 2^32 warps"),
        ("--arg i32[1] --block 1024,1024", "and may have 1024"),
        ("--arg i32[1] --shared-bytes 4294967295", "bytes of shared memory, and may have"),
        ("--arg @long.npy", "limit of 10000 bytes"),
        ("--arg @deep.npy", "header is damaged"),
        ("--arg @vast.npy", "should hold 1000000000000 elements"),
        ("--arg @wraps.npy", "too large to count"),
    ];
    let lines = cases.map(|(options, reason)| (format!("check k.ptx {options}"), reason));
    lines.into_iter().chain([("scan deep.json".into(), "recursion limit")]).collect()
}
