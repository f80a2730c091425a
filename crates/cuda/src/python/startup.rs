//! Has each Python interpreter load the adapters, through `python/sitecustomize.py`.
//!
//! `PYTHONPATH` is set here and not by warpcheck, since Makefiles, tox and scripts replace it on the way.

use std::sync::Once;
use std::{env, fs};

use report::{Event, NoVerdict, PYTHON_VARIABLE};

use super::places;
use crate::{channel, loader};

/// The loader calls this before the program's `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = extend_python_path;

fn is_python() -> bool {
    // SAFETY: the name is a C string, and the result is only compared.
    loader::found(unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"Py_IsInitialized".as_ptr()) }).is_some()
}

extern "C" fn extend_python_path() {
    if let Some(ours) = env::var_os(PYTHON_VARIABLE).filter(|_| is_python()) {
        let theirs = env::var_os("PYTHONPATH").filter(|path| !path.is_empty());
        let path = Vec::from_iter([ours].into_iter().chain(theirs)).join(":".as_ref());
        // SAFETY: the program has started no thread yet.
        unsafe { env::set_var("PYTHONPATH", path) };
    }
}

/// Without its adapter, a client's pool would hide faults.
pub fn require_adapters() {
    static CHECK: Once = Once::new();
    CHECK.call_once(|| {
        if places::is_attached() || !is_python() {
            return;
        }
        let maps = String::from_utf8_lossy(&fs::read("/proc/self/maps").unwrap_or_default()).into_owned();
        if let Some(client) = maps.lines().find_map(report::python_client_of) {
            let gap = NoVerdict::new(format!("Python has imported `{client}` without warpcheck's adapter for it"));
            let help = "use Python 3.9 or later, and leave out its options `-I`, `-E` and `-S`";
            channel::send(Event::NoVerdict(gap.with_help(help)));
        }
    });
}
