//! How this process was started. warpcheck needs that to run it again, without the command around it.
#![allow(unsafe_code)]

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::SystemTime;
use std::{env, fs};

use report::Invocation;

/// What the program may have changed by the time of its first CUDA call.
struct Start {
    time: SystemTime,
    folder: Option<PathBuf>,
    input: Option<(OsString, u64)>,
}

static START: OnceLock<Start> = OnceLock::new();

/// The loader calls this before the program's `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = note_start;

extern "C" fn note_start() {
    START.get_or_init(|| Start { time: SystemTime::now(), folder: env::current_dir().ok(), input: input() });
}

fn input() -> Option<(OsString, u64)> {
    // SAFETY: the call moves nothing, and fails if the descriptor is closed or is a pipe.
    let offset = u64::try_from(unsafe { libc::lseek(libc::STDIN_FILENO, 0, libc::SEEK_CUR) }).ok()?;
    let path = fs::read_link("/proc/self/fd/0").ok().filter(|path| path.is_file())?;
    Some((path.into(), offset))
}

/// The first line of a connection to warpcheck.
pub fn line() -> Vec<u8> {
    let mut line = serde_json::to_vec(&describe()).unwrap_or("null".into());
    line.push(b'\n');
    line
}

fn describe() -> Option<Invocation> {
    let start = START.get()?;
    Some(Invocation {
        executable: env::current_exe().ok()?.into(),
        arguments: words("/proc/self/cmdline")?,
        folder: start.folder.clone()?.into(),
        environment: words("/proc/self/environ")?,
        input: start.input.clone(),
        started: start.time,
    })
}

fn words(file: &str) -> Option<Vec<OsString>> {
    let bytes = fs::read(file).ok()?;
    Some(bytes.strip_suffix(&[0])?.split(|&byte| byte == 0).map(|word| OsStr::from_bytes(word).into()).collect())
}
