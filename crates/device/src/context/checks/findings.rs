//! The findings of a context, and what it adds to those of its kernels.

use std::sync::{Arc, Mutex, PoisonError};

use machine::KernelId;
use report::{Event, Finding, Kind, Site, short};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::context::Origin;
use crate::{Kernel, Sink, demangle};

/// The engine numbers its own findings from zero.
const FIRST_ID: usize = 1 << 32;

/// What the checks between launches have found.
pub(crate) struct Findings {
    sink: Sink,
    all: Vec<Finding>,
    /// Those whose count has grown since they were sent.
    recounted: FxHashSet<usize>,
    left_out: FxHashSet<&'static str>,
    launches: Arc<Mutex<Launches>>,
}

/// Where kernels were launched from, and copies issued.
#[derive(Default)]
struct Launches {
    /// The last launch of each, with its mangled name.
    last: FxHashMap<KernelId, (String, Origin)>,
    /// For each of the engine's findings, the launch that first showed it.
    sites: FxHashMap<usize, Option<Site>>,
    /// The call that issued the last copy.
    copy: Option<Origin>,
}

impl Findings {
    pub fn new(sink: Sink) -> Findings {
        Findings {
            sink,
            all: Vec::new(),
            recounted: FxHashSet::default(),
            left_out: FxHashSet::default(),
            launches: Arc::default(),
        }
    }

    /// A sink for the engine. It gives each finding in a library's kernel the user's line that launched it, and one of
    /// unwritten memory that is copied out the line of that copy.
    pub fn sink_for_kernels(&self) -> Sink {
        let sink = self.sink.clone();
        let launches = self.launches.clone();
        Arc::new(move |mut event| {
            if let Event::Finding { id, finding } = &mut event
                && finding.sites.iter().any(|site| site.chain.last().is_some_and(|kernel| !kernel.is_users()))
            {
                let Launches { last, sites, .. } = &mut *launches.lock().unwrap_or_else(PoisonError::into_inner);
                let site = sites.entry(*id).or_insert_with(|| {
                    let (_, origin) = last.values().find(|(name, _)| demangle(name) == finding.kernel)?;
                    launch_site(origin, &finding.kernel, "").filter(|site| site.frame.is_users())
                });
                finding.sites.extend(site.clone());
            } else if let Event::Finding { id, finding } = &mut event
                && finding.kind == Kind::UninitializedRead
                && finding.sites.is_empty()
            {
                let Launches { sites, copy, .. } = &mut *launches.lock().unwrap_or_else(PoisonError::into_inner);
                let site = sites.entry(*id).or_insert_with(|| {
                    Some(Site { is_launch: true, ..copy.as_ref()?.site("it is first copied here".into())? })
                });
                finding.sites.extend(site.clone());
            }
            sink(event)
        })
    }

    pub fn note_launch(&mut self, kernel: &Kernel, origin: &Origin) {
        let mut launches = self.launches.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = launches.last.entry(kernel.0.id).or_insert_with(|| (kernel.0.kernel.name.clone(), origin.clone()));
        entry.1 = origin.clone();
    }

    pub fn note_copy(&mut self, origin: &Origin) {
        self.launches.lock().unwrap_or_else(PoisonError::into_inner).copy = Some(origin.clone());
    }

    pub fn send(&self, event: Event) {
        (self.sink)(event);
    }

    /// Says, once, what the verdict does not cover.
    pub fn leave_out(&mut self, what: &'static str) {
        if self.left_out.insert(what) {
            self.send(Event::LeftOut(what.into()));
        }
    }

    /// Returns its index.
    pub fn add(&mut self, finding: Finding) -> usize {
        self.all.push(finding);
        self.publish(self.all.len() - 1);
        self.all.len() - 1
    }

    pub fn count_again(&mut self, index: usize) {
        self.all[index].count += 1;
        self.recounted.insert(index);
    }

    /// Sends it again, if `change` says that it has changed it.
    pub fn revise(&mut self, index: usize, change: impl FnOnce(&mut Finding) -> bool) {
        if change(&mut self.all[index]) {
            self.publish(index);
        }
    }

    pub fn flush(&mut self) {
        std::mem::take(&mut self.recounted).into_iter().for_each(|index| self.publish(index));
    }

    fn publish(&self, index: usize) {
        self.send(Event::Finding { id: FIRST_ID + index, finding: self.all[index].clone() });
    }
}

/// `whereabouts` ends the label.
pub(super) fn launch_site(origin: &Origin, kernel: &str, whereabouts: &str) -> Option<Site> {
    let site = origin.site(format!("`{}` is launched here{whereabouts}", short(kernel)))?;
    Some(Site { is_launch: true, ..site })
}
