//! Runs a command with the stand-in in place of the CUDA runtime, and gathers what its processes report.

mod absent;
mod events;
pub mod executable;
mod stand_in;

use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use report::{EVENTS_VARIABLE, Finding, Gap, Kind, MODE_VARIABLE, Mode, Report, Severity, Verdict};
use signal_hook::low_level::signal_name;

use crate::cache;
use crate::error::{Context, Result};
use crate::interrupt::Watch;
use events::Listener;

/// Returns the program's exit status, as a shell would give it.
pub fn run(program: &OsStr, arguments: &[OsString], report: &mut Report) -> Result<u8> {
    let path = executable::locate(program)?;
    executable::vet(&path)?;

    let scratch = cache::scratch()?;
    let socket = scratch.path().join("events");
    let mut command = Command::new(&path);
    command
        .args(arguments)
        .env("LD_PRELOAD", stand_in::preload_list(&path, scratch.path())?)
        .env(EVENTS_VARIABLE, &socket);
    command.env(MODE_VARIABLE, if report.mode == Mode::Check { "check" } else { "run" });

    let listener = Listener::bind(&socket).context(|| "cannot listen for the program's reports".into())?;
    let watch = Watch::new()?;
    let status =
        command.spawn().context(|| format!("cannot start `{}`", program.display())).and_then(|c| watch.wait(c));
    listener.finish()?.into_iter().for_each(|transcript| report.add_transcript(transcript));

    let status = status?;
    if report.mode == Mode::Check {
        judge(status, report);
    }
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or_default() as u8)
}

/// A failure counts against the program only when nothing else explains it.
fn judge(status: ExitStatus, report: &mut Report) {
    if report.verdict() == Verdict::Faulty || !report.gaps.is_empty() {
        return;
    }
    let ending = match status.signal() {
        Some(signal) => format!("was killed by {}", signal_name(signal).unwrap_or("a signal")),
        None => format!("exited with status {}", status.code().unwrap_or_default()),
    };
    if report.launches.is_empty() {
        report.add_gap(Gap::new(format!("no kernel was launched before the program {ending}")).with_help(
            "if it should have launched one, see that it has the input it needs, and that it is built with \
             `-cudart shared`: warpcheck cannot see into a statically linked runtime",
        ));
    } else if !status.success() {
        report.add_finding(Finding {
            kind: Kind::ProgramFailed,
            severity: Severity::Error,
            kernel: String::new(),
            message: format!("the program {ending}"),
            sites: Vec::new(),
            notes: vec!["no fault was found in its kernels; its own output may say what went wrong".into()],
            help: None,
            count: 1,
        });
    }
}
