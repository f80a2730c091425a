//! Finds the host code that made the current call.
#![allow(unsafe_code)]

use std::ffi::c_void;

use device::demangle;
use report::{Frame, Site};

/// The caller's source line, if the host code has line tables. If not, words that name its function, to be
/// appended to a message.
pub fn locate(label: String) -> (Option<Site>, String) {
    let mut frames = program_frames();
    // `<<<...>>>` calls a function with the kernel's name, which calls a generated stub, which calls us.
    if let Some(stub) = frames.iter().rposition(|frame| frame.function.contains("__device_stub_")) {
        frames.drain(..frames.len().min(stub + 2));
    }
    // The toolkit's C++ overloads bear the names of the calls they wrap.
    let is_wrapper = |frame: &&Frame| frame.function.rsplit(' ').next().is_some_and(|name| name.starts_with("cuda"));
    match frames.iter().find(|frame| frame.line > 0 || !is_wrapper(frame)) {
        Some(frame) if frame.line > 0 => {
            frames.retain(|frame| frame.line > 0);
            (Some(Site::new(frames, String::new(), label)), String::new())
        }
        Some(frame) if !frame.function.is_empty() => (None, format!(" (called from `{}`)", frame.function)),
        _ => (None, String::new()),
    }
}

/// The frames outside this library, innermost first and up to `main`.
fn program_frames() -> Vec<Frame> {
    let ours = library_of(program_frames as *const c_void);
    let mut frames = Vec::new();
    backtrace::trace(|frame| {
        if library_of(frame.ip()) == ours {
            frames.clear();
            return true;
        }
        let known = frames.len();
        backtrace::resolve_frame(frame, |symbol| {
            frames.push(Frame {
                file: symbol.filename().map(|path| path.to_string_lossy().into_owned()).unwrap_or_default(),
                line: symbol.lineno().unwrap_or(0),
                column: symbol.colno().unwrap_or(0),
                function: symbol.name().and_then(|name| name.as_str()).map(demangle).unwrap_or_default(),
            });
        });
        if frames.len() == known {
            frames.push(Frame::default());
        }
        frames.last().is_none_or(|frame| frame.function != "main")
    });
    frames
}

fn library_of(code: *const c_void) -> *mut c_void {
    // SAFETY: `Dl_info` is four pointers, and `dladdr` takes any address.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(code, &mut info);
        info.dli_fbase
    }
}
