//! What the runtime keeps for each host thread.
//!
//! None of it has a destructor, because programs call the runtime from `atexit` handlers and static destructors,
//! after those of thread-locals have run.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use crate::runtime::{CaptureMode, Configuration, Handle};
use crate::status::Status;

thread_local! {
    /// The exported function that the thread is in.
    pub static CALL: Cell<&'static str> = const { Cell::new("") };
    pub static LAST_ERROR: Cell<Status> = const { Cell::new(Status::SUCCESS) };
    pub static CAPTURE_MODE: Cell<CaptureMode> = const { Cell::new(CaptureMode::GLOBAL) };
    static IDENTITY: Handle = Handle::fresh();
    /// A stack, since evaluating the arguments of one `<<<...>>>` can run another.
    pub static CONFIGURATIONS: RefCell<ManuallyDrop<Vec<Configuration>>> =
        const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

/// Stands for the thread, and for its default stream.
pub fn identity() -> Handle {
    IDENTITY.with(|identity| *identity)
}

/// The current call's name as the program's author wrote it, without the suffixes that the headers add.
pub fn call_name() -> &'static str {
    ["_ptsz", "_ptds", "_v2", "_v3"].iter().fold(CALL.get(), |name, suffix| name.trim_end_matches(suffix))
}

/// Whether the caller was compiled with `--default-stream per-thread`.
pub fn defaults_to_own_stream() -> bool {
    CALL.get().ends_with("_ptsz") || CALL.get().ends_with("_ptds")
}
