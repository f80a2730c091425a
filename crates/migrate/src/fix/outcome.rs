//! What `fix` came to, for people and for programs.

use std::path::Path;

use report::{Finding, Mode, NoVerdict, RaceScope, Report, Terminal, Verdict, counted, printable};
use serde::Serialize;

use super::{File, diff};

/// How far a repair was verified. Each one compiles, and a scan finds the fault gone and no new one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    /// So does a check, and device memory after each launch is as the original's in lockstep.
    SameOutput,
    /// So does a check, but the original's output was wrong or could vary.
    CleanRun,
    /// No run came to it.
    Static,
}

/// A fault that the patch mends, and how far that was verified.
#[derive(Serialize)]
pub struct Mended {
    #[serde(flatten)]
    pub finding: Finding,
    pub evidence: Evidence,
    /// Set if every launch had only one warp or one block, and a wider one would race on these lines on any GPU.
    #[serde(skip)]
    pub limit: Option<RaceScope>,
}

/// A fault that is left to the user. Its help is the advice.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Declined {
    pub finding: Finding,
    /// Whether its last note says why a patch was dropped.
    #[serde(skip)]
    pub was_tried: bool,
}

pub(super) fn first_line(finding: &Finding) -> Option<(&String, u32)> {
    finding.sites.iter().map(|site| (&site.frame.file, site.frame.line)).min()
}

/// The patch, with the faults that it mends and those that it leaves.
#[derive(Default)]
pub struct Outcome {
    pub mended: Vec<Mended>,
    pub declined: Vec<Declined>,
    pub gaps: Vec<NoVerdict>,
    /// Before and after.
    pub files: Vec<(File, File)>,
}

impl Outcome {
    /// The folder that the diff's paths start from: `here`, or the nearest above it that holds all the files.
    pub fn base<'a>(&self, here: &'a Path) -> &'a Path {
        here.ancestors().find(|folder| self.files.iter().all(|(old, _)| old.path.starts_with(folder))).unwrap_or(here)
    }

    pub fn diff(&self, base: &Path) -> Vec<u8> {
        let one = |(old, new): &(File, File)| {
            diff::unified(old.path.strip_prefix(base).unwrap_or(&old.path), &old.text, &new.text)
        };
        self.files.iter().flat_map(one).collect()
    }

    pub fn render(&self, terminal: &Terminal) -> String {
        let mut report = Report::new(Mode::Run);
        report.gaps.clone_from(&self.gaps);
        for Declined { finding, was_tried } in &self.declined {
            let message = format!("not mended: {}", finding.message);
            let notes = finding.notes.last().filter(|_| *was_tried).into_iter().cloned().collect();
            let mut shown = Finding { message, notes, kernel: String::new(), ..finding.clone() };
            shown.sites.iter_mut().skip(2).for_each(|site| site.chain.clear());
            report.findings.push(shown);
        }
        let mut text = terminal.render(&report);
        for Mended { finding, evidence, limit } in &self.mended {
            let place =
                first_line(finding).map(|(file, line)| format!("{}:{line}", terminal.path(file))).unwrap_or_default();
            let evidence = match evidence {
                Evidence::SameOutput => "verified by a run, with the same output as in lockstep",
                Evidence::CleanRun => "verified by a run; the original's output is no measure",
                Evidence::Static => "checked statically only",
            };
            text += &format!("mended {place}: {} ({evidence})\n", printable(&finding.kind.name()));
            if let Some(limit) = limit {
                let group = if *limit == RaceScope::Warp { "warp" } else { "block" };
                text += &format!(
                    "  note: the kernel ran with one {group}. With more, these lines race on any GPU, as they did before\n"
                );
            }
        }
        let count = |count: usize, one, many| counted(count as u64, one, many);
        text + &match (self.mended.len(), self.declined.len()) {
            (0, 0) if self.gaps.is_empty() => "nothing to mend\n".into(),
            (0, 0) => "nothing was mended\n".into(),
            (mended, left) => {
                format!(
                    "{} mended in {}, {left} left to you\n",
                    count(mended, "fault", "faults"),
                    count(self.files.len(), "file", "files")
                )
            }
        }
    }

    /// The verdict is of what the patch leaves, and `clean` is for a check to say.
    pub fn to_json(&self, base: &Path) -> String {
        let document = serde_json::json!({
            "schema": 1,
            "mode": "fix",
            "verdict": if self.declined.is_empty() { Verdict::Incomplete } else { Verdict::Faulty },
            "findings": self.declined,
            "mended": self.mended,
            "gaps": self.gaps,
            "diff": String::from_utf8_lossy(&self.diff(base)),
        });
        format!("{document:#}\n")
    }
}
