//! A line on the terminal that says how far a long launch has come. Elsewhere it shows nothing.

use std::sync::{Arc, Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use report::{Event, Progress};

use crate::process::program::Announcer;

/// Shows the progress of one run, and passes each event on to `next`.
pub fn announcer(next: impl Fn(&Event) + Send + Sync + 'static) -> Announcer {
    let line = Line::default();
    Arc::new(move |event| {
        line.follow(event);
        next(event);
    })
}

/// The progress line, while there is one.
#[derive(Default)]
struct Line(Mutex<Option<ProgressBar>>);

impl Line {
    /// Any other event clears the line, since words may follow it.
    fn follow(&self, event: &Event) {
        let mut bar = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Event::Progress(Progress { kernel, block, blocks, is_rerun }) = event else { return *bar = None };
        let bar = bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} [{bar:20}] block {pos} of {len}{prefix}: {wide_msg}");
            let style = style.expect("the template is valid").progress_chars("=> ");
            ProgressBar::new(*blocks).with_style(style).with_finish(ProgressFinish::AndClear)
        });
        bar.update(|state| {
            state.set_len(*blocks);
            state.set_pos(block + 1);
        });
        bar.set_prefix(if *is_rerun { ", under another schedule" } else { "" });
        bar.set_message(kernel.replace(char::is_control, " "));
    }
}
