//! What a context knows of the process that it serves.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use report::{Frame, NoVerdict, Site};

use super::{CaptureMode, Handle};
use crate::Error;

/// The process that a context serves.
pub trait Host: Send + Sync {
    /// Where the program makes the current call.
    fn origin(&self) -> Origin;

    /// Kernels print straight to the descriptor, so what the host has printed must go first.
    fn flush_output(&self);

    /// `None` if they cannot be counted.
    fn threads(&self) -> Option<Threads>;

    /// Ends the process for an error that is no answer to a call.
    fn stop(&self, error: Error) -> !;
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
    /// Stands for the thread, and for its own default stream.
    pub thread: Handle,
    pub default_stream: DefaultStream,
    pub capture_mode: CaptureMode,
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
        frames.first().filter(|frame| frame.line > 0)?;
        frames.retain(|frame| frame.line > 0);
        Some(Site::new(frames, String::new(), label))
    }

    /// Points `gap` at this call: by its line, or else by its function's name.
    pub fn blame(&self, mut gap: NoVerdict) -> NoVerdict {
        gap.site = self.site(format!("`{}` is called here", self.0.call())).map(Box::new);
        if gap.site.is_none() {
            gap.message.extend(self.function().map(|function| format!(" (called from `{function}`)")));
        }
        gap
    }

    fn function(&self) -> Option<String> {
        self.0.frames().into_iter().next().map(|frame| frame.function).filter(|name| !name.is_empty())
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
