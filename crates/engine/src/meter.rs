//! Keeps an eye on a launch while it runs: tells of its progress, and stops it past the limit on memory.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use report::{Event, Progress};

use checks::LaunchContext;
use checks::Sink;

const FIRST_PROGRESS: Duration = Duration::from_secs(1);
const BETWEEN_PROGRESS: Duration = Duration::from_millis(200);
const BETWEEN_WEIGHINGS: Duration = Duration::from_millis(5);

/// The clock and the scales of one launch.
pub(crate) struct Meter {
    sink: Sink,
    max_memory: Option<u64>,
    is_rerun: AtomicBool,
    due: Mutex<Due>,
}

struct Due {
    progress: Instant,
    weighing: Instant,
}

impl Meter {
    pub fn start(sink: Sink, max_memory: Option<u64>) -> Meter {
        let now = Instant::now();
        Meter {
            sink,
            max_memory,
            is_rerun: false.into(),
            due: Mutex::new(Due { progress: now + FIRST_PROGRESS, weighing: now }),
        }
    }

    pub fn reruns_begin(&self) {
        self.is_rerun.store(true, Relaxed);
    }

    pub fn poll(&self, context: LaunchContext, block: u32) -> Result<(), String> {
        let now = Instant::now();
        let mut due = self.due.lock().unwrap_or_else(PoisonError::into_inner);
        if now >= due.progress {
            due.progress = now + BETWEEN_PROGRESS;
            let kernel = context.kernel_name();
            let blocks = context.launch.blocks();
            (self.sink)(Event::Progress(Progress {
                kernel,
                block: block.into(),
                blocks,
                is_rerun: self.is_rerun.load(Relaxed),
            }));
        }
        if now >= due.weighing {
            self.weigh()?;
            due.weighing = now + BETWEEN_WEIGHINGS;
        }
        Ok(())
    }

    /// What counts is the most that the process has had resident, its own data included.
    pub fn weigh(&self) -> Result<(), String> {
        let Some(limit) = self.max_memory else { return Ok(()) };
        let status = std::fs::read("/proc/self/status")
            .map_err(|error| format!("cannot tell how much memory is in use: {error}"))?;
        let status = String::from_utf8_lossy(&status);
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse::<u64>().ok());
        match peak.ok_or("cannot tell how much memory is in use")? << 10 {
            peak if peak > limit => Err(format!(
                "the process has used {} MiB, past the {} MiB of `--max-memory`",
                peak.div_ceil(1 << 20),
                limit >> 20
            )),
            _ => Ok(()),
        }
    }
}
