//! What is kept for each host thread.
//!
//! None of it has a destructor, because programs call CUDA from `atexit` handlers and static destructors, after those of
//! thread-locals have run.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use device::context::{Caller, CaptureMode, DefaultStream, Handle};

thread_local! {
    static CALL: Cell<Export> = const { Cell::new(Export::named("")) };
    pub static CAPTURE_MODE: Cell<CaptureMode> = const { Cell::new(CaptureMode::Global) };
    /// The contexts of the driver API, of which the last is current.
    pub static CONTEXTS: RefCell<ManuallyDrop<Vec<Handle>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
    static IDENTITY: Handle = Handle::fresh();
}

/// A function that this library exports.
#[derive(Clone, Copy)]
pub struct Export {
    pub symbol: &'static str,
    default_stream: DefaultStream,
}

impl Export {
    /// Code that is compiled with `--default-stream per-thread` calls twins of the functions, which have a suffix.
    pub const fn named(symbol: &'static str) -> Export {
        let default_stream = match symbol.as_bytes() {
            [.., b'_', b'p', b't', b's', b'z'] | [.., b'_', b'p', b't', b'd', b's'] => DefaultStream::PerThread,
            _ => DefaultStream::Legacy,
        };
        Export { symbol, default_stream }
    }

    /// The one that this thread is in.
    pub fn current() -> Export {
        CALL.get()
    }

    pub fn enter(self) {
        CALL.set(self);
    }

    /// Whether it is of the driver API. The libraries' functions count as the runtime's, on which they are built.
    pub fn is_drivers(self) -> bool {
        matches!(self.symbol.as_bytes(), [b'c', b'u', b'A'..=b'Z', ..])
    }

    pub fn is_per_thread(self) -> bool {
        self.default_stream == DefaultStream::PerThread
    }

    /// As the program's author wrote it, without the suffixes that the headers add.
    pub fn name(self) -> &'static str {
        ["_ptsz", "_ptds", "_v2", "_v3", "_v4"].iter().fold(self.symbol, |name, suffix| name.trim_end_matches(suffix))
    }
}

pub fn caller() -> Caller {
    let thread = IDENTITY.with(|identity| *identity);
    let default_stream = CALL.get().default_stream;
    Caller { thread, default_stream, capture_mode: CAPTURE_MODE.get(), context: current_context() }
}

/// Null if there is none.
pub fn current_context() -> Handle {
    CONTEXTS.with_borrow(|stack| stack.last().copied().unwrap_or(Handle::NULL))
}

/// Replaces the current one. Null only takes that away.
pub fn set_current_context(context: Handle) {
    CONTEXTS.with_borrow_mut(|stack| {
        stack.pop();
        stack.extend((context != Handle::NULL).then_some(context));
    });
}
