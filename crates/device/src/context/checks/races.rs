//! Puts a conflict between two parties into words.

use std::path::Path;

use machine::KernelId;
use report::{Detail, Doubt, Finding, Kind, Severity, Site, Witness, counted};
use rustc_hash::FxHashMap;

use super::findings::launch_site;
use super::party::{Party, Subject};
use crate::Token;
use crate::context::{Context, Origin, Track};
use crate::order::{Actor, Conflict, Hazard, Side};

/// The index of the finding for each pair of places in the program.
pub(super) type Causes = FxHashMap<([(Origin, Option<KernelId>); 2], Hazard, Option<Doubt>), usize>;

impl Context {
    /// `reword` says what is special about it.
    pub(super) fn report_conflict(&mut self, conflict: Conflict<Party>, reword: fn(Finding) -> Finding) {
        let [first, second] = &conflict.sides;
        let doubt = match conflict.hazard {
            Hazard::Unknown => Some(Doubt::UnlistedBytes),
            // The second was queued behind something that may have waited for the host, which knew that the first was done.
            _ => self.order.host.covers(first.stamp).then_some(Doubt::HostMayHaveOrdered),
        };
        let cause = ([first.actor.key(), second.actor.key()], conflict.hazard, doubt);
        if let Some(&index) = self.order.causes.get(&cause) {
            return self.findings.count_again(index);
        }
        let finding = reword(self.explain_conflict(&conflict, doubt));
        self.send_diagram(&finding, by_issue(&conflict));
        self.order.causes.insert(cause, self.findings.add(finding));
    }

    fn explain_conflict(&self, conflict: &Conflict<Party>, doubt: Option<Doubt>) -> Finding {
        let sides = by_issue(conflict);
        let [earlier, later] = sides.map(|side| &*side.actor);
        let launches = sides.into_iter().filter_map(|side| issue_site(&side.actor));
        let sites = sides.into_iter().filter_map(access_site).chain(launches).collect();
        let kernel = later.kernel_name().or(earlier.kernel_name()).unwrap_or_default();
        let mut finding = Finding::new(Kind::StreamRace, kernel, headline(sides, conflict.hazard), sites);
        finding.detail = doubt.map_or(Detail::None, Detail::Doubtful);
        finding.notes.push(self.describe_bytes(conflict));
        finding.notes.extend(describe_tracks(&earlier.track, &later.track));
        finding.help = Some(advice(earlier, later, conflict.hazard));

        let excuse = match (conflict.hazard, doubt) {
            (_, Some(Doubt::UnlistedBytes)) => {
                "this is undecided: the launch ran before there was a second stream, and listed no bytes; to decide it, \
                 the program must be run again"
            }
            (_, Some(Doubt::HostMayHaveOrdered)) => {
                "this is right only if a host function or a kernel before the work waits for the host"
            }
            _ if matches!(earlier.subject, Subject::StagedCopy) => {
                "a copy from pageable memory may return before it lands, though it seldom loses the race"
            }
            (Hazard::Volatile, _) => "both are volatile, which makes the race defined but does not decide it",
            (Hazard::Optimistic, _) => {
                "the read only steers an atomic, which is safe if a stale value costs no more than a retry"
            }
            (Hazard::NoAcquireFence, _) => "GPUs seldom read ahead of a loop that waits, but they may",
            (Hazard::NoReleaseFence, _) if !sides[0].manner.writes => {
                "GPUs seldom let a store overtake a load, but they may"
            }
            _ => "",
        };
        if conflict.hazard == Hazard::SameValue {
            finding.severity = Severity::Note;
            finding.detail = Detail::None;
            finding.notes.push("both write the same constant, so their order cannot change the result".into());
            finding.help = None;
        } else if !excuse.is_empty() {
            finding.severity = Severity::Warning;
            finding.notes.push(excuse.into());
        } else if conflict.hazard == Hazard::Race && earlier.number == conflict.sides[0].actor.number {
            finding.witness = earlier.name.map(|name| Witness {
                schedule: Token::late(name, self.model).to_string(),
                difference: Some(format!("{} runs after {}", earlier.definite_noun(), other(later, earlier))),
                ..Witness::default()
            });
        }
        finding
    }

    /// For work that writes bytes which cannot be guarded. The program's own check is to say whether it reads them early.
    pub(super) fn doubt_unseen_loads(&mut self, writer: &Party) {
        let cause = ([writer.key(), writer.key()], Hazard::Race, Some(Doubt::UnseenLoads));
        let Some(name) = writer.name.filter(|_| !self.order.causes.contains_key(&cause)) else { return };
        let label = format!("{} writes it{}", writer.definite_noun(), writer.whereabouts());
        let message = format!("the host reads memory that {} may still be writing", writer.noun());
        let sites = Vec::from_iter(writer.origin.site(label));
        let finding = Finding {
            severity: Severity::Note,
            detail: Detail::Doubtful(Doubt::UnseenLoads),
            notes: vec![
                "the registered memory shares its page with other data, so the host's load shows only by its effect"
                    .into(),
            ],
            help: Some(format!(
                "call `cudaStreamSynchronize` on {} before the host reads the result",
                writer.track.stream()
            )),
            witness: Some(Witness {
                schedule: Token::late(name, self.model).to_string(),
                difference: Some(format!("{} runs only once the host waits for it", writer.definite_noun())),
                ..Witness::default()
            }),
            ..Finding::new(Kind::StreamRace, writer.kernel_name().unwrap_or_default(), message, sites)
        };
        self.order.causes.insert(cause, self.findings.add(finding));
    }

    fn describe_bytes(&self, Conflict { base, bytes, hazard, .. }: &Conflict<Party>) -> String {
        let object = match (self.device.variable_at(*base), self.memory.origin_of(*base).and_then(line_of)) {
            (Some(name), _) => format!("`{name}`"),
            (None, Some(line)) => format!("the memory allocated at {line}"),
            (None, None) => "one allocation".into(),
        };
        match bytes.runs() {
            _ if *hazard == Hazard::Unknown => format!("both touch {object}"),
            [run] if run.len() == 1 => format!("both touch byte {} of {object}", run.start),
            [run] => format!("both touch bytes {} to {} of {object}", run.start, run.end - 1),
            runs => format!(
                "both touch {} of {object}, from byte {} on",
                counted(bytes.count(), "byte", "bytes"),
                runs.first().map_or(0, |run| run.start)
            ),
        }
    }
}

/// The side that the program issued first, and then the other. With a flag between them, it is the order that that gives.
fn by_issue(Conflict { sides: [first, second], hazard, .. }: &Conflict<Party>) -> [&Side<Party>; 2] {
    let has_flag = matches!(hazard, Hazard::NoReleaseFence | Hazard::NoAcquireFence);
    if has_flag || first.actor.number <= second.actor.number { [first, second] } else { [second, first] }
}

/// What to call `party` once `known` has been named.
fn other(party: &Party, known: &Party) -> String {
    match (party.noun() == known.noun(), &party.subject) {
        (true, Subject::Kernel(_)) => "another launch of it".into(),
        (true, Subject::Computation) => "another call of it".into(),
        (true, _) => party.noun().replacen("a ", "another ", 1),
        (false, _) => party.noun(),
    }
}

fn headline([earlier, later]: [&Side<Party>; 2], hazard: Hazard) -> String {
    let [verb, _] = later.actor.verbs(later.manner.writes);
    let [_, doing] = earlier.actor.verbs(earlier.manner.writes);
    let subject = later.actor.noun();
    let object = other(&earlier.actor, &later.actor);
    match (&earlier.actor.subject, hazard) {
        (_, Hazard::Unknown) => format!("{subject} and {object} use one allocation, and nothing orders them"),
        (Subject::Allocation, _) => format!("{subject} {verb} memory that may not be allocated yet"),
        _ => format!("{subject} {verb} memory that {object} may still be {doing}"),
    }
}

fn access_site(Side { actor, manner, position, .. }: &Side<Party>) -> Option<Site> {
    let [verb, _] = actor.verbs(manner.writes);
    let label = format!("{} {verb} it{}", actor.definite_noun(), actor.whereabouts());
    match &actor.subject {
        Subject::Kernel(kernel) => Some(engine::site(&kernel.0, (*position)?, label)),
        Subject::HostBeforeCall => actor.origin.site("the host has written it by the time of this call".into()),
        _ => actor.origin.site(label),
    }
}

/// For work that has code of its own, the call that issued it.
fn issue_site(party: &Party) -> Option<Site> {
    if let Some(kernel) = party.kernel_name() {
        return launch_site(&party.origin, &kernel, &party.whereabouts());
    }
    let site =
        party.issue.as_ref()?.site(format!("{} is queued here{}", party.definite_noun(), party.whereabouts()))?;
    Some(Site { is_launch: true, ..site })
}

/// Such as "a.cu:12".
pub(super) fn line_of(origin: &Origin) -> Option<String> {
    let frame = origin.site(String::new())?.frame;
    Some(format!("{}:{}", Path::new(&frame.file).file_name()?.to_string_lossy(), frame.line))
}

fn describe_tracks(earlier: &Track, later: &Track) -> Option<String> {
    let describe = |(track, beside): (&Track, &Track)| match track {
        Track::Stream { non_blocking: true, created, .. } if matches!(beside, Track::Legacy) => {
            let line = line_of(created).map(|line| format!(", created at {line},")).unwrap_or_default();
            Some(format!("{track}{line} is non-blocking, so it and the default stream do not wait for each other"))
        }
        Track::Stream { created, .. } => Some(format!("{track} is created at {}", line_of(created)?)),
        Track::Graph { launched, .. } => Some(format!("{track} is launched at {}", line_of(launched)?)),
        Track::Host | Track::Legacy | Track::PerThread { .. } => None,
    };
    let mut clauses: Vec<String> = [(earlier, later), (later, earlier)].into_iter().filter_map(describe).collect();
    clauses.dedup();
    (!clauses.is_empty()).then(|| clauses.join(", and "))
}

fn advice(earlier: &Party, later: &Party, hazard: Hazard) -> String {
    let at = |party: &Party| match line_of(party.issue.as_ref().unwrap_or(&party.origin)) {
        Some(line) => format!("{} at {line}", party.definite_noun()),
        None => party.definite_noun(),
    };
    let first = at(earlier);
    let second = at(later);
    let source = earlier.track.stream();
    match (hazard, &earlier.track, &later.track) {
        (Hazard::NoReleaseFence, _, Track::Host) => {
            "call `__threadfence_system()` between the kernel's access and its write of the flag".into()
        }
        (Hazard::NoReleaseFence, ..) => "call `__threadfence()` between the access and the write of the flag".into(),
        (Hazard::Optimistic, ..) => {
            "read with a relaxed atomic load, such as `cuda::atomic_ref<T>(x).load(cuda::memory_order_relaxed)`".into()
        }
        (Hazard::NoAcquireFence, ..) => "call `__threadfence()` between the read of the flag and the access".into(),
        (_, _, Track::Host) => {
            let place = line_of(&later.origin).unwrap_or("that".into());
            format!(
                "wait for {first} before {place}: call `cudaStreamSynchronize` on {source}, or `cudaEventSynchronize` on an \
                 event that is recorded there after it"
            )
        }
        (_, Track::Graph { launch: one, .. }, Track::Graph { launch: another, .. }) if one == another => format!(
            "add an edge from {first} to {second}: with `cudaGraphAddDependencies`, or in a capture with `cudaEventRecord` \
             and `cudaStreamWaitEvent`"
        ),
        _ => {
            let target = later.track.stream();
            format!(
                "make {target} wait for {source}, or put both in one stream\n\
                 cudaEventRecord(done, /* {source} */);      // after {first}\n\
                 cudaStreamWaitEvent(/* {target} */, done);  // before {second}"
            )
        }
    }
}
