//! What a context knows of the process that it serves.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use report::{Frame, NoVerdict, Site};

use super::{CaptureMode, Handle};
use crate::Error;

/// The size of the host's pages.
pub const PAGE_BYTES: u64 = 4096;

/// The process that a context serves.
pub trait Host: Send + Sync {
    /// Where the program makes the current call.
    fn origin(&self) -> Origin;

    /// Kernels print straight to the descriptor, so what the host has printed must go first.
    fn flush_output(&self);

    /// `None` if they cannot be counted.
    fn threads(&self) -> Option<Threads>;

    /// From now on the host's accesses to these pages, and to no others, are to be sighted. They are ascending and apart.
    fn guard(&self, guards: &[Guard]);

    /// While the device works, no access is the host's.
    fn set_working(&self, is_working: bool);

    /// What the guards have shown since the last call, in order.
    fn take_sightings(&self) -> Vec<Sighting>;

    /// Whether the process goes on after an error that is no answer to a call, having reported it. Then only the
    /// work that met it is lost.
    fn outlives(&self, _error: &Error) -> bool {
        false
    }

    /// Ends the process for an error that is no answer to a call.
    fn stop(&self, error: Error) -> !;

    /// Ends the process because it has made as many launches as the settings allow.
    fn stop_early(&self) -> !;
}

/// Pages that work in flight uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guard {
    pub pages: Range<u64>,
    /// The work only reads them, so only stores matter.
    pub allows_reads: bool,
}

/// What a guard has shown.
pub enum Sighting {
    Access(HostAccess),
    /// A page has been open for a while, and accesses may have gone unseen.
    Gap,
    /// The same, because the program makes more of them than can be followed.
    TooMany,
}

/// Loads or stores that one place in the host's code has made.
pub struct HostAccess {
    pub bytes: Range<u64>,
    pub deed: Deed,
    pub origin: Origin,
    pub is_in_host_function: bool,
}

/// What the host does to some bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deed {
    Read,
    /// It reads them in a loop that waits for a change.
    Poll,
    /// It may read them too.
    Write,
}

/// The program's own threads.
#[derive(Clone, Copy, Default)]
pub struct Threads {
    pub count: usize,
    /// Those that neither sleep nor wait.
    pub awake: usize,
}

/// The thread that makes a call, and the modes that it makes it in.
#[derive(Clone, Copy, Default)]
pub struct Caller {
    /// Stands for the thread, and for its own default stream. It is null for our own threads.
    pub thread: Handle,
    pub default_stream: DefaultStream,
    pub capture_mode: CaptureMode,
    /// The context of the driver API that is current in the thread, or null.
    pub context: Handle,
}

/// Which stream a call means if it names none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum DefaultStream {
    #[default]
    Legacy,
    PerThread,
}

/// A place in the host's code. Finding its lines is slow, and is left until a report needs them.
pub trait CallSite: Send + Sync {
    /// The function of the API that is called there.
    fn call(&self) -> &str;

    /// The program's frames, innermost first. Those with no line table have the line 0.
    fn frames(&self) -> Vec<Frame>;
}

/// A shared [`CallSite`]. Two are equal if they share it, so the host should give the same one for the same place.
#[derive(Clone)]
pub struct Origin(pub Arc<dyn CallSite>);

impl Origin {
    /// `None` if the host code has no line tables.
    pub fn site(&self, label: String) -> Option<Site> {
        let mut frames = self.0.frames();
        frames.retain(|frame| frame.line > 0);
        frames.iter().any(Frame::is_users).then(|| Site::new(frames, String::new(), label))
    }

    /// Whether it is one of the calls that nvcc writes for `<<<...>>>`, whose names the program's author never sees.
    pub(super) fn is_launch(&self) -> bool {
        matches!(self.0.call(), "cudaLaunchKernel" | "__cudaLaunchKernel" | "__cudaGetKernel")
    }

    /// Points `gap` at this call: by its line, or else by its function's name.
    pub fn blame(&self, mut gap: NoVerdict) -> NoVerdict {
        let label = match self.0.call() {
            _ if self.is_launch() => "the kernel is launched here".into(),
            call if call.is_empty() || call.starts_with("__") => "reached here".into(),
            call => format!("`{call}` is called here"),
        };
        gap.site = self.site(label).map(Box::new);
        if gap.site.is_none() {
            gap.message.extend(self.function().map(|function| format!(" (called from `{function}`)")));
        }
        gap
    }

    pub(super) fn function(&self) -> Option<String> {
        // Names with two underscores are the compiler's and the C library's.
        let name = self.0.frames().into_iter().map(|frame| frame.function).find(|name| !name.starts_with("__"))?;
        (!name.is_empty()).then(|| report::short(&name))
    }
}

impl PartialEq for Origin {
    fn eq(&self, other: &Origin) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Origin {}

impl Hash for Origin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).cast::<()>().hash(state);
    }
}
