//! All the suspects of a library, grouped by source line, and what a run has to say about each.

use std::collections::{BTreeMap, BTreeSet};

use report::{Coverage, Finding, Kind, Line, NoVerdict, RaceScope, Report, Severity, Site, Suppressions, Verdict};
use serde::Serialize;

use super::{Doubt, Rule, Scanned, Suspect};

/// What a check's report says about a suspect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Confirmed,
    /// It ran, and the check found nothing there, for the inputs of that run.
    Cleared,
    /// Its lines ran, but it may take more turns of a loop than that run made.
    Undecided,
    NeverReached,
}

/// Suspects of one kind that share lines, in whatever kernels.
#[derive(Serialize)]
pub struct Group {
    #[serde(flatten)]
    pub finding: Finding,
    pub kernels: BTreeSet<String>,
    /// The same, each after its file.
    #[serde(skip)]
    pub homes: BTreeSet<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// That of the suspect whose words it has.
    #[serde(skip)]
    gravity: (u8, RaceScope),
    #[serde(skip)]
    takes_turns: bool,
}

impl Group {
    fn new(suspect: &Suspect, kernel: &Scanned) -> Group {
        Group {
            finding: suspect.finding(&kernel.name),
            kernels: BTreeSet::new(),
            homes: BTreeSet::new(),
            status: None,
            gravity: suspect.gravity(),
            takes_turns: false,
        }
    }

    fn add(&mut self, suspect: &Suspect, kernel: &Scanned) {
        let mut sites = own_sites(suspect).to_vec();
        if suspect.gravity() > self.gravity {
            self.gravity = suspect.gravity();
            let graver = suspect.finding(&kernel.name);
            // The kind says what is sure, and a kernel may be meant for one warp.
            let kind =
                if kernel.expects_warps || suspect.scope == RaceScope::Warp { graver.kind } else { self.finding.kind };
            let notes = std::mem::take(&mut self.finding.notes);
            let graver = Finding { kind, severity: self.finding.severity, notes, ..graver };
            sites = std::mem::replace(&mut self.finding, graver).sites;
        }
        for site in sites {
            if !self.finding.sites.iter().any(|known| known.same_line(&site)) {
                self.finding.sites.push(Site { label: String::new(), ..site });
            }
        }
        self.kernels.insert(kernel.name.clone());
        self.homes.insert((kernel.file.clone(), kernel.name.clone()));
        self.finding.count = self.homes.len() as u64;
        self.takes_turns |= suspect.takes_turns;
    }
}

/// All that a scan found, and all that it left out.
#[derive(Default, Serialize)]
pub struct ScanReport {
    /// Errors first, then by file and line.
    #[serde(rename = "findings")]
    pub groups: Vec<Group>,
    #[serde(flatten)]
    pub suppressions: Suppressions,
    /// The files that could not be read.
    pub gaps: Vec<NoVerdict>,
    /// Each has its reason as its label.
    pub not_analysed: Vec<Site>,
    /// The names of the kernels that were scanned, by file.
    pub kernels: BTreeMap<String, BTreeSet<String>>,
}

fn line(site: &Site) -> (&str, u32) {
    (&site.frame.file, site.frame.line)
}

/// The sites that say where a suspect is. The others only say where it shows.
fn own_sites(suspect: &Suspect) -> &[Site] {
    if matches!(suspect.rule, Rule::AbsentLane | Rule::HeldBack) { &suspect.sites[..1] } else { &suspect.sites }
}

impl ScanReport {
    pub fn new(kernels: &[Scanned], gaps: Vec<NoVerdict>) -> ScanReport {
        let mut scan = ScanReport { gaps, ..ScanReport::default() };
        for kernel in kernels {
            scan.kernels.entry(kernel.file.clone()).or_default().insert(kernel.name.clone());
        }
        let skipped = kernels.iter().flat_map(|kernel| &kernel.skipped).map(|site| ((line(site), &site.label), site));
        scan.not_analysed = BTreeMap::from_iter(skipped).into_values().cloned().collect();

        let mut suspects: Vec<(&Suspect, &Scanned)> =
            kernels.iter().flat_map(|kernel| kernel.suspects.iter().map(move |one| (one, kernel))).collect();
        suspects.sort_by_key(|(suspect, _)| (suspect.severity(), suspect.scope, line(&suspect.sites[0])));
        let mut owners: BTreeMap<(Rule, Severity, (&str, u32)), usize> = BTreeMap::new();
        for (suspect, kernel) in suspects {
            let family = if suspect.rule.is_race() { Rule::Race } else { suspect.rule };
            let key = |severity, site| (family, severity, line(site));
            let owners_as = |severity| own_sites(suspect).iter().map(move |site| key(severity, site));
            // A warning that has nothing to add to an error's lines is part of that error.
            let as_error: Option<Vec<usize>> =
                owners_as(Severity::Error).map(|key| owners.get(&key).copied()).collect();
            let known = as_error.and_then(|all| all.first().copied());
            let sharing = |severity| owners_as(severity).find_map(|key| owners.get(&key).copied());
            // So is a race between warps that shares a line with it, since it needs a wider sync there.
            let known = known.or_else(|| sharing(Severity::Error).filter(|_| suspect.doubt == Some(Doubt::Launch)));
            let index = known.or_else(|| sharing(suspect.severity())).unwrap_or_else(|| {
                scan.groups.push(Group::new(suspect, kernel));
                scan.groups.len() - 1
            });
            let group = &mut scan.groups[index];
            group.add(suspect, kernel);
            for site in own_sites(suspect) {
                owners.entry(key(group.finding.severity, site)).or_insert(index);
            }
        }
        scan.groups.sort_by(|one, other| {
            let [one, other] = [one, other].map(|it| (it.finding.severity, line(&it.finding.sites[0])));
            one.cmp(&other)
        });
        scan
    }

    /// Marks each group with what the check that made `report` saw of it.
    pub fn mark(&mut self, report: &Report) {
        let suppressed = report.suppressions.findings.iter().map(|suppressed| &suppressed.finding);
        let found: Vec<&Finding> = report.findings.iter().chain(suppressed).collect();
        for group in &mut self.groups {
            let ours = &group.finding;
            let confirms = |theirs: &Finding| {
                theirs.severity == Severity::Error
                    && is_same_fault(ours.kind, theirs.kind)
                    && theirs.sites.iter().any(|site| ours.sites.iter().any(|our| is_same_line(our, site)))
            };
            group.status = Some(if found.iter().copied().any(confirms) {
                Status::Confirmed
            } else if group.kernels.iter().any(|kernel| has_run(report, kernel, &ours.sites)) {
                if group.takes_turns { Status::Undecided } else { Status::Cleared }
            } else {
                Status::NeverReached
            });
        }
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.groups.iter().filter(|group| group.finding.severity == severity).count()
    }

    /// A scan is never `clean`.
    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct Document<'a> {
            schema: u32,
            mode: &'a str,
            verdict: Verdict,
            #[serde(flatten)]
            scan: &'a ScanReport,
        }
        let verdict = if self.count(Severity::Error) > 0 { Verdict::Faulty } else { Verdict::Incomplete };
        let document = Document { schema: 1, mode: "scan", verdict, scan: self };
        serde_json::to_string_pretty(&document).expect("every key is a string") + "\n"
    }
}

/// Whether a check ran all these lines of a kernel.
pub fn has_run(report: &Report, kernel: &str, sites: &[Site]) -> bool {
    let Coverage { reached, accessed, .. } = &report.coverage;
    let is_reached = |site: &Site| {
        let is_it = |ran: &Line| ran.line == site.frame.line && file_name(&ran.file) == file_name(&site.frame.file);
        reached.iter().chain(accessed).any(is_it)
    };
    report.launches.contains_key(kernel) && sites.iter().all(is_reached)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A run may name a fault by what comes of it.
fn is_same_fault(ours: Kind, theirs: Kind) -> bool {
    ours == theirs
        || matches!(
            (ours, theirs),
            (Kind::InvalidMask | Kind::BarrierDivergence, Kind::Deadlock)
                | (Kind::LockstepRace, Kind::DataRace)
                | (Kind::DataRace, Kind::LockstepRace)
                | (Kind::ConvergenceAssumed, Kind::InactiveLaneRead | Kind::LockstepRace)
        )
}

/// The run may have been of a build in another folder, so the file's name and the function stand for its path.
fn is_same_line(one: &Site, other: &Site) -> bool {
    let name = |site: &Site| file_name(&site.frame.file).to_owned();
    let function = |site: &Site| site.frame.function.split('<').next().map(String::from);
    one.same_line(other)
        || (one.frame.line, name(one), function(one)) == (other.frame.line, name(other), function(other))
}
