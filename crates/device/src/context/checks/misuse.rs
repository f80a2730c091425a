//! Calls that fail for misuse, and memory that is never freed.
//!
//! A launch that is rejected or a copy that fails leaves the rest of the program on wrong data, unchecked. A program that
//! fetches the error may have meant it, so then it is only a warning.

use std::collections::BTreeMap;

use report::{Finding, Kind, MAX_LEAK_SITES, Mode, Severity, counted, short};
use rustc_hash::FxHashMap;

use crate::context::{Context, Origin};
use crate::{Code, Gpu, Refusal};

/// One way in which one call has failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Misuse(usize);

/// The calls that have failed.
#[derive(Default)]
pub(crate) struct Misuses {
    by_cause: FxHashMap<(Origin, Code), Misuse>,
    /// How often the program has not fetched each.
    unfetched: FxHashMap<usize, u64>,
}

impl Code {
    /// False for the answers that programs probe for, and for what follows from an earlier failure.
    pub fn is_misuse(self) -> bool {
        use Code::*;
        !matches!(
            self,
            OutOfMemory | NotReady | NotSupported | CaptureInvalidated | Assert | LaunchFailure | DeviceUnavailable
        )
    }

    /// Whether the call has spoilt a capture, whatever else it was for.
    pub fn spoils_capture(self) -> bool {
        use Code::*;
        matches!(self, CaptureUnsupported | CaptureMerge | CaptureIsolation | CapturedEvent)
    }

    /// The reason where there is no more to say, and what to do about it.
    fn explanation(self) -> (&'static str, &'static str) {
        use Code::*;
        match self {
            CaptureUnsupported => (
                "it is not allowed during a stream capture",
                "make the call before the capture begins or after it ends, or use its stream-ordered form",
            ),
            CaptureImplicit => (
                "the default stream would have to wait for a stream that is being captured",
                "issue the work to the stream that is being captured",
            ),
            CaptureIsolation => (
                "a capture cannot wait for work outside it",
                "wait before the capture begins, or pass `cudaEventWaitExternal`",
            ),
            CaptureUnjoined => (
                "a stream that the capture forked has not been joined",
                "record an event in that stream, and let the capturing stream wait for it",
            ),
            CaptureMerge => ("two captures cannot be merged", "fork the second stream from the first, in one capture"),
            CaptureUnmatched | CaptureWrongThread => (
                "the capture began in another stream or thread",
                "end the capture in the stream and the thread that began it",
            ),
            CapturedEvent => ("the event was recorded during a capture", "wait for the graph's launch instead"),
            NotPermitted => ("it is not permitted here", "let the function tell another thread to make the call"),
            CooperativeLaunchTooLarge => (
                "the GPU cannot hold all its blocks",
                "size the grid by `cudaOccupancyMaxActiveBlocksPerMultiprocessor`, or choose a larger GPU with `--gpu`",
            ),
            NotInitialized => ("the driver has not been initialized", "call `cuInit` first"),
            InvalidContext | ContextDestroyed => {
                ("the thread's context has been destroyed", "make a context current with `cuCtxSetCurrent`")
            }
            InvalidHandle => {
                ("a handle is invalid", "create it before this call, and destroy it only after its last use")
            }
            InvalidSymbol => (
                "the symbol is no variable on the device",
                "pass the `__device__` or `__constant__` variable itself: not its address, its name or a pointer",
            ),
            IllegalState => ("the stream's capture is not in a state that allows it", "pair each begin with one end"),
            _ => ("an argument is invalid", "correct the call, and check what each call returns"),
        }
    }
}

impl Context {
    /// Reports that the current call has failed. `name` is the API's for the code. `unfetched` is the failure that this
    /// thread's last error stood for until now.
    pub fn report_misuse(&mut self, refusal: &Refusal, name: &str, unfetched: Option<Misuse>) -> Misuse {
        let origin = self.origin();
        let cause = (origin.clone(), refusal.code);
        let misuse = match self.misuses.by_cause.get(&cause) {
            Some(&misuse) => {
                self.findings.count_again(misuse.0);
                misuse
            }
            None => {
                let gpu = self.gpu();
                let finding = explain(&origin, refusal, name, gpu);
                let finding = Finding { severity: self.severity_of_misuse(1), ..finding };
                let misuse = Misuse(self.findings.add(finding));
                *self.misuses.by_cause.entry(cause).or_insert(misuse)
            }
        };
        // One fetch after a loop of failures is enough.
        if unfetched != Some(misuse) {
            self.count_unfetched(misuse, 1);
        }
        misuse
    }

    /// The program has fetched the error.
    pub fn excuse_misuse(&mut self, misuse: Misuse) {
        self.count_unfetched(misuse, -1);
    }

    fn count_unfetched(&mut self, misuse: Misuse, change: i64) {
        let unfetched = self.misuses.unfetched.entry(misuse.0).or_default();
        *unfetched = unfetched.saturating_add_signed(change);
        let unfetched = *unfetched;
        let severity = self.severity_of_misuse(unfetched);
        self.findings.revise(misuse.0, |finding| std::mem::replace(&mut finding.severity, severity) != severity);
    }

    /// What a reset has freed, destructors often free again.
    fn severity_of_misuse(&self, unfetched: u64) -> Severity {
        let is_harmless = unfetched == 0 || self.memory.is_untouched_since_reset;
        if is_harmless || self.mode == Mode::Run { Severity::Warning } else { Severity::Error }
    }

    pub(crate) fn report_leaks(&mut self) {
        let mut by_origin: FxHashMap<&Origin, (u64, u64)> = FxHashMap::default();
        for (bytes, origin) in self.memory.held_on_device() {
            let (count, total) = by_origin.entry(origin).or_default();
            *count += 1;
            *total += bytes;
        }
        if by_origin.is_empty() || self.mode == Mode::Run || self.sticky_error.is_some() {
            return;
        }
        let mut by_line = BTreeMap::new();
        for (origin, (count, bytes)) in &by_origin {
            if let Some(site) = origin.site(String::new()) {
                let totals = by_line.entry((site.frame.file.clone(), site.frame.line)).or_insert((site, 0, 0));
                totals.1 += count;
                totals.2 += bytes;
            }
        }
        let mut lines: Vec<_> = by_line.into_values().collect();
        lines.sort_by_key(|(_, _, bytes)| std::cmp::Reverse(*bytes));
        let amount = |count, bytes| {
            format!("{} in {}", counted(bytes, "byte", "bytes"), counted(count, "allocation", "allocations"))
        };
        let sites = lines.into_iter().take(MAX_LEAK_SITES).map(|(mut site, count, bytes)| {
            site.label = amount(count, bytes);
            site.chain.truncate(0);
            site
        });
        let mut finding = Finding::new(Kind::ApiError, String::new(), "device memory is never freed", sites.collect());
        let count = by_origin.values().map(|totals| totals.0).sum();
        finding.severity = Severity::Note;
        finding.notes =
            vec![format!("a process ends with {}", amount(count, by_origin.values().map(|totals| totals.1).sum()))];
        self.findings.add(finding);
    }
}

fn explain(origin: &Origin, Refusal { code, reason, help, kernel }: &Refusal, name: &str, gpu: Gpu) -> Finding {
    let (usual_reason, usual_help) = code.explanation();
    let reason = reason.as_deref().unwrap_or(usual_reason);
    let message = match kernel {
        Some(kernel) => format!("a launch of `{}` was rejected: {reason}", short(kernel)),
        None if origin.is_launch() => format!("a launch was rejected: {reason}"),
        None => format!("`{}` fails: {reason}", origin.0.call()),
    };
    let sites: Vec<_> = origin.site(format!("this gives `{name}`")).into_iter().collect();
    let mut notes = vec![match kernel.is_some() {
        true => format!("the kernel did not run, and was not checked; the GPU is an {gpu}, which `--gpu` can change"),
        false => "the call did nothing".into(),
    }];
    if sites.is_empty() {
        let caller = origin.function().map(|function| format!(", in `{function}`")).unwrap_or_default();
        notes.push(format!("the program got `{name}`{caller}"));
    }
    Finding {
        notes,
        help: Some(help.unwrap_or(usual_help).into()),
        ..Finding::new(Kind::ApiError, String::new(), message, sites)
    }
}
