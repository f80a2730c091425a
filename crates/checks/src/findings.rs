//! One cause, one finding: folds what the checks see, again and again, into few findings with counts.

use std::sync::Arc;

use machine::{Executable, KernelId, Mask, Position};
use report::{Detail, Event, Finding, Kind, MissingOrder, Severity, Site, Witness};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::context::{LaunchContext, ObjectKey};
use crate::races::{Suspect, Suspects, Usage};

/// Takes each event as it happens.
pub type Sink = Arc<dyn Fn(Event) + Send + Sync>;

/// Tells repeats apart cheaply, before any words are spent on them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Cause {
    kind: Kind,
    severity: Severity,
    kernel: KernelId,
    positions: [Position; 2],
    detail: Detail,
    /// One instruction may go wrong on several, and a baseline may know only one.
    object: Option<ObjectKey>,
}

impl Cause {
    pub fn new(executable: &Executable, kind: Kind, severity: Severity, positions: [Position; 2]) -> Cause {
        Cause { kind, severity, kernel: executable.id, positions, detail: Detail::None, object: None }
    }

    pub fn with_detail(self, detail: Detail) -> Cause {
        Cause { detail, ..self }
    }

    pub fn on(self, object: Option<ObjectKey>) -> Cause {
        Cause { object, ..self }
    }

    pub fn with_severity(self, severity: Severity) -> Cause {
        Cause { severity, ..self }
    }

    pub fn error(context: LaunchContext, kind: Kind, position: Position) -> Cause {
        Cause::new(context.executable, kind, Severity::Error, [position; 2])
    }
}

/// Lanes whose delay may show a finding's harm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lead {
    /// A block and a warp in it, or `None` for any.
    pub warp: Option<(u32, u32)>,
    pub position: Position,
    pub lanes: Mask,
    /// For a race, the access that is to come first instead.
    pub overtaker: Option<Position>,
}

/// A finding of one kind and severity joins another in its kernel that is about the same subject and shares
/// a line with it. So an unrolled reduction is one finding with all its lines.
#[derive(Clone)]
pub struct Draft {
    pub finding: Finding,
    pub subject: String,
    /// Whether it joins one that it shares no line with.
    pub joins_any: bool,
}

impl Draft {
    pub fn new(kind: Kind, kernel: String, message: impl Into<String>, sites: Vec<Site>) -> Draft {
        Draft { finding: Finding::new(kind, kernel, message, sites), subject: String::new(), joins_any: false }
    }

    pub fn detail(mut self, detail: Detail) -> Draft {
        self.finding.detail = detail;
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Draft {
        self.finding.notes.push(note.into());
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Draft {
        self.finding.help = Some(help.into());
        self
    }

    pub fn joins(&self, other: &Draft) -> bool {
        let ours = &self.finding;
        let theirs = &other.finding;
        let is_known = |site: &Site| theirs.sites.iter().any(|known| known.same_line(site));
        (ours.kind, ours.severity, &ours.kernel) == (theirs.kind, theirs.severity, &theirs.kernel)
            && (ours.sites.iter().all(is_known)
                || self.subject == other.subject && (self.joins_any || ours.sites.iter().any(is_known)))
            || self.is_same_race(other)
    }

    /// Whether one of the errors among `all` would speak for it.
    fn adds_to_an_error(&self, all: &[Draft]) -> bool {
        let mut errors = all.iter().filter(|known| known.finding.severity == Severity::Error);
        errors.any(|known| self.rank() <= known.rank() && self.joins(known))
    }

    /// One race shows between lanes and between warps, as an error and as something milder.
    fn is_same_race(&self, other: &Draft) -> bool {
        let is_within =
            |some: &Finding, all: &Finding| some.sites.iter().all(|site| all.sites.iter().any(|it| it.same_line(site)));
        let ours = &self.finding;
        let theirs = &other.finding;
        let (milder, worse) = if self.rank() < other.rank() { (ours, theirs) } else { (theirs, ours) };
        matches!((ours.detail, theirs.detail), (Detail::Race(_), Detail::Race(_)))
            && (&ours.kernel, &self.subject) == (&theirs.kernel, &other.subject)
            && (is_within(milder, worse) || milder.severity == worse.severity && is_within(worse, milder))
    }

    /// Of the drafts that join, the highest speaks for all, since its advice also mends the others.
    fn rank(&self) -> impl Ord {
        let race = if let Detail::Race(race) = self.finding.detail { Some(race) } else { None };
        let needs = |race: report::Race| {
            (race.missing == MissingOrder::Atomic, race.missing == MissingOrder::CopyWait, race.scope)
        };
        (std::cmp::Reverse(self.finding.severity), race.map(needs))
    }
}

/// All that a device has found, by cause.
pub struct Findings {
    drafts: Vec<Draft>,
    by_cause: FxHashMap<Cause, usize>,
    /// Those whose count has grown since they were sent.
    recounted: Vec<usize>,
    /// The accesses, by kernel, that are one side of a race.
    raced: FxHashSet<(KernelId, Position)>,
    /// Those that a race found later in the launch may yet explain, in the order they were seen.
    withheld: Vec<(Cause, Draft)>,
    pub suspects: Suspects,
    /// Of what has shown since the last flush.
    summary: Summary,
    sink: Sink,
}

/// What has shown in one stage of a launch, whether it was new or not.
#[derive(Default)]
pub struct Summary {
    pub has_error: bool,
    /// However harmless.
    pub has_race: bool,
    /// A racing read has steered an atomic, so the result may rightly vary.
    pub has_optimistic_read: bool,
    /// The leads of new errors, each with the id of its finding.
    pub leads: Vec<(usize, Lead)>,
}

impl Findings {
    pub fn new(sink: Sink) -> Findings {
        Findings {
            drafts: Vec::new(),
            by_cause: FxHashMap::default(),
            recounted: Vec::new(),
            raced: FxHashSet::default(),
            withheld: Vec::new(),
            suspects: Suspects::default(),
            summary: Summary::default(),
            sink,
        }
    }

    pub fn into_errors(self) -> Vec<Draft> {
        self.drafts.into_iter().filter(|draft| draft.finding.severity == Severity::Error).collect()
    }

    pub fn all(&self) -> impl Iterator<Item = &Finding> {
        self.drafts.iter().map(|draft| &draft.finding)
    }

    pub fn has_witness(&self, id: usize) -> bool {
        self.drafts[id].finding.witness.is_some()
    }

    /// The first witness stands, and later ones are its alternatives.
    pub fn prove(&mut self, id: usize, witness: Witness) {
        match &mut self.drafts[id].finding.witness {
            Some(first) => first.alternatives.push(witness),
            none => *none = Some(witness),
        }
        self.publish(id);
    }

    pub fn sink(&self) -> Sink {
        self.sink.clone()
    }

    pub fn send(&self, event: Event) {
        (self.sink)(event);
    }

    /// Counts one more showing of `cause`, and asks for its explanation if it is new.
    pub(crate) fn record(&mut self, cause: Cause, explain: impl FnOnce() -> Draft) {
        self.summary.has_error |= cause.severity == Severity::Error;
        self.summary.has_race |= matches!(cause.kind, Kind::LockstepRace | Kind::DataRace);
        match self.by_cause.get(&cause) {
            Some(&id) => {
                self.drafts[id].finding.count += 1;
                if !self.recounted.contains(&id) {
                    self.recounted.push(id);
                }
            }
            None => {
                let id = self.merge(explain());
                self.by_cause.insert(cause, id);
            }
        }
    }

    pub(crate) fn record_with_lead(&mut self, cause: Cause, lead: Lead, explain: impl FnOnce() -> Draft) {
        let is_new = !self.by_cause.contains_key(&cause);
        self.record(cause, explain);
        if is_new && cause.severity == Severity::Error {
            self.raced.extend(cause.positions.map(|position| (cause.kernel, position)));
            self.summary.leads.push((self.by_cause[&cause], lead));
            if !self.withheld.is_empty() || !self.suspects.is_empty() {
                self.publish_withheld();
            }
        }
    }

    /// For a race whose read may not be used.
    pub(crate) fn suspect(&mut self, cause: Cause, make: impl FnOnce() -> Suspect) {
        if self.by_cause.contains_key(&cause) {
            self.record(cause, || unreachable!("it is known"));
        } else if self.suspects.count(cause, make) {
            self.publish_withheld();
        }
    }

    /// Settles the suspects whose read `usage` knows about, and those that would only add to an error.
    pub fn settle(&mut self, usage: impl Fn(Position) -> Option<Usage>) {
        if self.suspects.is_empty() {
            return;
        }
        let readers = self.suspects.readers();
        for race in self.suspects.take_where(|race| usage(race.read).is_some()) {
            match usage(race.read) {
                Some(Usage::Dropped) => {}
                Some(usage) if usage < readers[&race.read] => {
                    let (cause, draft) = race.into_warning();
                    self.summary.has_optimistic_read = true;
                    self.record(cause, || draft);
                }
                _ => self.record_with_lead(race.cause, race.lead, || race.draft),
            }
        }
        loop {
            let adding = self.suspects.take_where(|race| race.draft.adds_to_an_error(&self.drafts));
            if adding.is_empty() {
                break;
            }
            adding.into_iter().for_each(|race| self.record_with_lead(race.cause, race.lead, || race.draft));
        }
        self.publish_withheld();
    }

    /// What no replay has cleared stands.
    pub fn uphold_suspects(&mut self) {
        self.settle(|_| Some(Usage::Kept));
    }

    /// The pairs of accesses that have raced, each in the order that they ran.
    pub fn races(&self) -> Vec<[Position; 2]> {
        let causes = self.by_cause.keys().chain(self.suspects.races.iter().map(|race| &race.cause));
        causes.filter(|cause| matches!(cause.detail, Detail::Race(_))).map(|cause| cause.positions).collect()
    }

    /// For a cause whose first position may have read too early. Then the race is the fault, and this follows from it.
    pub(crate) fn record_unless_raced(&mut self, cause: Cause, explain: impl FnOnce() -> Draft) {
        if cause.kind != Kind::UninitializedRead || self.by_cause.contains_key(&cause) {
            return self.record(cause, explain);
        }
        match self.withheld.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, draft)) => draft.finding.count += 1,
            None => {
                self.withheld.push((cause, explain()));
                self.publish_withheld();
            }
        }
    }

    /// Returns the id of the finding.
    pub fn add(&mut self, draft: Draft) -> usize {
        self.summary.has_error |= draft.finding.severity == Severity::Error;
        self.merge(draft)
    }

    /// Ends a stage: sends all that is held back, and says what the stage showed.
    pub fn flush(&mut self) -> Summary {
        self.uphold_suspects();
        self.suspects = Suspects::default();
        if !self.withheld.is_empty() {
            for (cause, draft) in std::mem::take(&mut self.withheld) {
                if !self.is_explained(&cause) {
                    self.record(cause, || draft);
                }
            }
            self.publish_withheld();
        }
        for id in std::mem::take(&mut self.recounted) {
            self.publish(id);
        }
        std::mem::take(&mut self.summary)
    }

    fn merge(&mut self, mut draft: Draft) -> usize {
        let routes = draft.finding.trace_routes(&draft.subject);
        let id = self.drafts.iter().position(|known| draft.joins(known)).unwrap_or(self.drafts.len());
        match self.drafts.get_mut(id) {
            Some(known) => {
                if draft.rank() > known.rank() {
                    std::mem::swap(known, &mut draft);
                    known.finding.add_routes(std::mem::take(&mut draft.finding.routes));
                }
                let finding = &mut known.finding;
                finding.count += draft.finding.count;
                for site in draft.finding.sites {
                    if !finding.sites.iter().any(|known| known.same_line(&site)) {
                        finding.sites.push(Site { label: "the same here".into(), lanes: None, ..site });
                    }
                }
            }
            None => self.drafts.push(draft),
        }
        self.drafts[id].finding.add_routes(routes);
        self.publish(id);
        id
    }

    fn is_explained(&self, cause: &Cause) -> bool {
        self.raced.contains(&(cause.kernel, cause.positions[0]))
    }

    /// The process may be killed before the launch ends. So many are enough, and all are sent each time.
    fn publish_withheld(&self) {
        const MAX_SENT: usize = 64;
        if self.withheld.len() + self.suspects.races.len() <= MAX_SENT {
            let is_suspected = |cause: &Cause| self.suspects.races.iter().any(|race| race.read == cause.positions[0]);
            let standing = self
                .withheld
                .iter()
                .filter(|(cause, _)| !self.is_explained(cause) && !is_suspected(cause))
                .map(|(_, draft)| draft);
            let mut races = Vec::from_iter(self.suspects.races.iter().map(|race| &race.draft));
            races.retain(|draft| !draft.adds_to_an_error(&self.drafts));
            races.sort_by(|one, other| other.rank().cmp(&one.rank()));
            let mut drafts: Vec<&Draft> = Vec::new();
            for draft in races.into_iter().chain(standing) {
                if !drafts.iter().any(|known| draft.joins(known)) {
                    drafts.push(draft);
                }
            }
            self.send(Event::Withheld(drafts.into_iter().map(|draft| draft.finding.clone()).collect()));
        }
    }

    fn publish(&mut self, id: usize) {
        self.send(Event::Finding { id, finding: self.drafts[id].finding.clone() });
    }
}
