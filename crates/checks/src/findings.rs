//! One cause, one finding: folds what the checks see, again and again, into few findings with counts.

use std::sync::Arc;

use machine::Position;
use report::{Event, Finding, Kind, Severity, Site};
use rustc_hash::FxHashMap;

use crate::describe::Scene;

pub type Sink = Box<dyn FnMut(Event) + Send>;

/// Tells repeats apart cheaply, before any words are spent on them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Cause {
    kind: Kind,
    severity: Severity,
    /// The address of the executable, which lives as long as the device.
    kernel: usize,
    positions: [Position; 2],
}

impl Cause {
    pub fn new(scene: Scene, kind: Kind, severity: Severity, positions: [Position; 2]) -> Cause {
        Cause { kind, severity, kernel: Arc::as_ptr(scene.executable) as usize, positions }
    }

    pub fn error(scene: Scene, kind: Kind, position: Position) -> Cause {
        Cause::new(scene, kind, Severity::Error, [position; 2])
    }
}

/// A finding of one kind and severity joins another in its kernel that is about the same subject and shares
/// a line with it. So an unrolled reduction is one finding with all its lines.
pub(crate) struct Draft {
    pub finding: Finding,
    pub subject: String,
    /// Whether it joins one that it shares no line with.
    pub joins_any: bool,
}

impl Draft {
    pub fn new(kind: Kind, kernel: String, message: impl Into<String>, sites: Vec<Site>) -> Draft {
        let finding = Finding {
            kind,
            severity: Severity::Error,
            kernel,
            message: message.into(),
            sites,
            notes: Vec::new(),
            help: None,
            count: 1,
        };
        Draft { finding, subject: String::new(), joins_any: false }
    }

    pub fn note(mut self, note: impl Into<String>) -> Draft {
        self.finding.notes.push(note.into());
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Draft {
        self.finding.help = Some(help.into());
        self
    }

    fn joins(&self, other: &Draft) -> bool {
        let (ours, theirs) = (&self.finding, &other.finding);
        let is_known = |site: &Site| theirs.sites.iter().any(|known| known.same_line(site));
        (ours.kind, ours.severity, &ours.kernel) == (theirs.kind, theirs.severity, &theirs.kernel)
            && (ours.sites.iter().all(is_known)
                || self.subject == other.subject && (self.joins_any || ours.sites.iter().any(is_known)))
    }
}

pub(crate) struct Findings {
    drafts: Vec<Draft>,
    by_cause: FxHashMap<Cause, usize>,
    /// Those whose count has grown since they were sent.
    recounted: Vec<usize>,
    sink: Sink,
}

impl Findings {
    pub fn new(sink: Sink) -> Findings {
        Findings { drafts: Vec::new(), by_cause: FxHashMap::default(), recounted: Vec::new(), sink }
    }

    pub fn send(&mut self, event: Event) {
        (self.sink)(event);
    }

    /// Counts one more showing of `cause`, and asks for its explanation if it is new.
    pub fn record(&mut self, cause: Cause, explain: impl FnOnce() -> Draft) {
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

    pub fn add(&mut self, draft: Draft) {
        self.merge(draft);
    }

    pub fn flush(&mut self) {
        for id in std::mem::take(&mut self.recounted) {
            self.publish(id);
        }
    }

    fn merge(&mut self, draft: Draft) -> usize {
        let id = self.drafts.iter().position(|known| draft.joins(known)).unwrap_or(self.drafts.len());
        match self.drafts.get_mut(id) {
            Some(Draft { finding, .. }) => {
                finding.count += 1;
                for site in draft.finding.sites {
                    if !finding.sites.iter().any(|known| known.same_line(&site)) {
                        finding.sites.push(Site { label: "the same here".into(), ..site });
                    }
                }
            }
            None => self.drafts.push(draft),
        }
        self.publish(id);
        id
    }

    fn publish(&mut self, id: usize) {
        self.send(Event::Finding { id, finding: self.drafts[id].finding.clone() });
    }
}
