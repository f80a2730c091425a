//! Findings that the user accepts: by a comment in the source, in `warpcheck.toml`, or in a baseline.

mod configuration;
mod source;

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use clap::Args;
use report::{
    Baseline, Call, Finding, Frame, Known, Means, NoVerdict, Report, Repository, Route, Site, Source, Suppressed,
    Suppression, Suppressions, counted,
};

use crate::error::{Context, Result};
use crate::output::{CONFIGURATION, Destination, say};
use configuration::Rule;
use source::{Comment, SourceFile};

/// The options that say which findings are accepted.
#[derive(Args)]
#[group(id = "accepting")]
pub struct Options {
    /// Accept the findings in FILE, and fail only on new ones. `--write-baseline` or `--json` writes such a file
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Accept all that is found, and record it in FILE
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    write_baseline: Option<PathBuf>,
    /// Read suppressions from FILE [default: the nearest warpcheck.toml in the repository]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// All that the user accepts; by default, nothing.
#[derive(Default)]
pub struct Acceptance {
    repository: Repository,
    rules: Vec<Rule>,
    baseline: Vec<(Known, Suppression)>,
    new_baseline: Option<PathBuf>,
    ignores_kernels: bool,
    /// By the names that sites have for them.
    sources: Mutex<HashMap<String, Arc<SourceFile>>>,
}

impl Options {
    pub fn is_empty(&self) -> bool {
        self.baseline.is_none() && self.write_baseline.is_none() && self.config.is_none()
    }

    pub fn read(&self, repository: Repository) -> Result<Acceptance> {
        let Repository { root, here } = &repository;
        let folders = here.ancestors().take_while(|folder| folder.starts_with(root)).chain([root.as_path()]);
        let nearest = || folders.map(|folder| folder.join(CONFIGURATION)).find(|path| path.exists());
        let rules = self.config.clone().or_else(nearest).map(|path| configuration::read(&path, &repository));
        let baseline = self.baseline.as_ref().map(|path| read_baseline(path, &repository));
        // A bad path must cost no run.
        Destination::create(self.write_baseline.as_deref())?;
        Ok(Acceptance {
            rules: rules.transpose()?.unwrap_or_default(),
            baseline: baseline.transpose()?.unwrap_or_default(),
            new_baseline: self.write_baseline.clone(),
            ignores_kernels: false,
            repository,
            sources: Mutex::default(),
        })
    }
}

fn read_baseline(path: &Path, repository: &Repository) -> Result<Vec<(Known, Suppression)>> {
    let text = crate::input::read_text(path).context(|| format!("cannot read the baseline `{}`", path.display()));
    let text = text.map_err(|gap| gap.with_help("`--write-baseline FILE` records today's findings"))?;
    let Baseline(entries) = Baseline::from_json(&text).context(|| format!("`{}` is not a baseline", path.display()))?;
    let entry = |(number, known): (u32, Known)| {
        let reason = format!("entry {number} ({})", known.summary());
        (known, Suppression { means: Means::Baseline, file: repository.name(path), line: None, reason })
    };
    Ok((1..).zip(entries).map(entry).collect())
}

impl Acceptance {
    /// A suspect is about its lines, and a scan names it after whichever kernel comes first.
    pub fn for_scan(self) -> Acceptance {
        Acceptance { ignores_kernels: true, ..self }
    }

    /// While the program runs, it is too early to know which entry of the baseline another finding will need.
    pub fn may_accept(&self, finding: &Finding) -> bool {
        let mut finding = finding.clone();
        self.quote(&mut finding);
        let found = self.known(&finding);
        self.new_baseline.is_some()
            || !self.suppressions_of(&finding).is_empty()
            || self.baseline.iter().any(|(known, _)| known.covers(&found))
    }

    /// Gives each site and call the code on its line.
    pub fn quote(&self, finding: &mut Finding) {
        for site in finding.sites.iter_mut().filter(|site| site.source.is_none()) {
            site.source = self.source(&site.frame.file).code(site.frame.line).cloned();
        }
        for call in finding.routes.iter_mut().flat_map(|route| &mut route.calls).filter(|call| call.source.is_none()) {
            call.source = self.source(&call.frame.file).code(call.frame.line).cloned();
        }
    }

    /// Sets aside what is accepted of the findings so far, kernel by kernel.
    pub fn sift(&self, report: &mut Report) {
        let mut left = report.take_findings_by_kernel();
        let accepted = &mut report.suppressions;
        left.iter_mut().for_each(|finding| self.quote(finding));
        set_aside(&mut left, accepted, |finding| self.suppressions_of(finding));
        // An entry accepts one finding, so that a copy of a known fault is new. Exact matches choose first.
        let mut used = accepted.used();
        for fits in [Known::is, Known::covers] {
            set_aside(&mut left, accepted, |finding| {
                let found = self.known(finding);
                let entry = self.baseline.iter().find(|(known, by)| fits(known, &found) && used.insert(by.clone()));
                Vec::from_iter(entry.map(|(_, by)| by.clone()))
            });
        }
        if let Some(path) = &self.new_baseline {
            // The note on leaks fails nothing, and its lines change with each test that is added.
            set_aside(&mut left, accepted, |finding| Vec::from_iter((!finding.is_leak()).then(|| recording(path))));
        }
        left.iter_mut().for_each(|finding| self.say_what_is_new(finding));
        left.into_iter().for_each(|finding| report.add_finding(finding));
    }

    /// A finding shows its first route, which may be one that the baseline knows.
    fn say_what_is_new(&self, finding: &mut Finding) {
        let found = self.known(finding);
        let mut alike = self.baseline.iter().filter(|(known, _)| known.covers_lines(&found));
        let Some(index) = alike.find_map(|(known, _)| known.new_route(&found)) else { return };
        let Route { buffer, calls } = &finding.routes[index];
        let place = |Call { frame, .. }: &Call| format!(" from {}:{}", self.repository.name(&frame.file), frame.line);
        let on = if buffer.is_empty() { String::new() } else { format!(" on {buffer}") };
        let called = if calls.is_empty() { "" } else { " when called" };
        let note =
            format!("the baseline knows this fault, but not{on}{called}{}", String::from_iter(calls.iter().map(place)));
        if !finding.notes.contains(&note) {
            finding.notes.push(note);
        }
    }

    /// Ends the report. Comments count in the files that it names, and in `more_files`.
    pub fn finish(&self, report: &mut Report, more_files: impl Iterator<Item = String>) {
        self.sift(report);
        let lines = report.coverage.accessed.iter().chain(&report.coverage.synchronising);
        let mut files: BTreeSet<String> = lines.map(|line| line.file.clone()).chain(more_files).collect();
        files.extend(self.sources.lock().unwrap_or_else(PoisonError::into_inner).keys().cloned());
        let mut offered: Vec<Suppression> = self.rules.iter().map(|rule| rule.suppression.clone()).collect();
        offered.extend(self.baseline.iter().map(|(_, entry)| entry.clone()));
        for file in files {
            for comment in &self.source(&file).comments {
                match &comment.allows {
                    Ok((_, reason)) => offered.push(self.commented(&file, comment, reason)),
                    Err(cause) => report.add_gap(malformed(&file, comment, cause)),
                }
            }
        }
        // The rest of a check that did not finish might have used them.
        let has_finished = report.gaps.is_empty() && !report.halted;
        report.suppressions.offer(offered.into_iter().filter(|_| has_finished));

        if let Some(path) = &self.new_baseline
            && let Err(gap) = self.write_baseline(path, report)
        {
            let recorded = report.suppressions.findings.extract_if(.., |it| it.by == [recording(path)]);
            Vec::from_iter(recorded).into_iter().for_each(|suppressed| report.add_finding(suppressed.finding));
            report.add_gap(gap);
        }
        if report.halted && report.verdict() == report::Verdict::Clean {
            report.add_gap(
                NoVerdict::new(
                    "the program was stopped by a fault that is suppressed, so the rest of it was not checked",
                )
                .with_help("mend that fault, or leave out the test that has it"),
            );
        }
    }

    fn write_baseline(&self, path: &Path, report: &Report) -> Result<()> {
        if report.halted || !report.gaps.is_empty() {
            return Err(NoVerdict::new(format!(
                "`{}` was not written, since the check did not finish",
                path.display()
            )));
        }
        let accepted = report.suppressions.findings.iter().filter(|suppressed| suppressed.is_by(Means::Baseline));
        let baseline = Baseline(accepted.map(|it| self.known(&it.finding)).collect());
        Destination::create(Some(path))?.write(|| baseline.to_json())?;
        say(&format!("wrote {} to `{}`\n", counted(baseline.0.len() as u64, "finding", "findings"), path.display()));
        Ok(())
    }

    fn suppressions_of(&self, finding: &Finding) -> Vec<Suppression> {
        let rules = self.rules.iter().filter(|rule| rule.matches(finding, &self.repository));
        let mut all: BTreeSet<Suppression> = rules.map(|rule| rule.suppression.clone()).collect();
        let comments_at = |Frame { file, line, .. }: &Frame| {
            let source = self.source(file);
            let about_line = source.comments.iter().filter(|comment| comment.subject == *line);
            let allowed = about_line.filter_map(|comment| {
                let (kinds, reason) = comment.allows.as_ref().ok()?;
                kinds.contains(&finding.kind).then(|| self.commented(file, comment, reason))
            });
            Vec::from_iter(allowed)
        };
        all.extend(finding.sites.iter().flat_map(|site| comments_at(&site.frame)));

        // A comment at one call must not hide the same fault behind another, unless the two are its sides.
        let callers = finding.sites.iter().flat_map(|site| &site.chain).filter(|frame| frame.is_users());
        let shown = finding.trace_routes("");
        let is_shown = |route: &&Route| shown.iter().any(|own| own.has_calls_of(route));
        let further = finding.routes.iter().filter(|route| !route.calls.is_empty() && !is_shown(route));
        let at_calls =
            further.map(|route| Vec::from_iter(route.calls.iter().flat_map(|call| comments_at(&call.frame))));
        let at_calls: Vec<_> = [Vec::from_iter(callers.flat_map(comments_at))].into_iter().chain(at_calls).collect();
        if at_calls.iter().all(|comments| !comments.is_empty()) {
            all.extend(at_calls.concat());
        }
        Vec::from_iter(all)
    }

    fn commented(&self, file: &str, comment: &Comment, reason: &str) -> Suppression {
        let file = self.repository.name(file);
        Suppression { means: Means::Comment, file, line: Some(comment.line), reason: reason.into() }
    }

    fn known(&self, finding: &Finding) -> Known {
        let known = Known::new(finding, &self.repository);
        if self.ignores_kernels { known.in_any_kernel() } else { known }
    }

    /// One that cannot be read is empty.
    fn source(&self, file: &str) -> Arc<SourceFile> {
        let parse = if file.ends_with(".py") { SourceFile::parse_python } else { SourceFile::parse };
        let read = || Source::read(&self.repository.resolve(file)).map(|source| parse(&source.text()));
        let mut sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        sources.entry(file.into()).or_insert_with(|| read().unwrap_or_default().into()).clone()
    }
}

fn recording(path: &Path) -> Suppression {
    let file = path.display().to_string();
    Suppression { means: Means::Baseline, file, line: None, reason: "recorded by this run".into() }
}

/// Suppresses each finding for which `by` gives something.
fn set_aside(left: &mut Vec<Finding>, accepted: &mut Suppressions, mut by: impl FnMut(&Finding) -> Vec<Suppression>) {
    for finding in mem::take(left) {
        match by(&finding) {
            by if by.is_empty() => left.push(finding),
            by => accepted.findings.push(Suppressed { finding, by }),
        }
    }
}

fn malformed(file: &str, comment: &Comment, cause: &str) -> NoVerdict {
    let frame = Frame { file: file.into(), line: comment.line, ..Frame::default() };
    let gap = NoVerdict::new(format!("a suppression is not valid: {cause}"));
    let start = if file.ends_with(".py") { "#" } else { "//" };
    NoVerdict { site: Some(Site { frame, ..Site::default() }.into()), ..gap }
        .with_help(format!("write it as `{start} warpcheck: allow(KIND): REASON`"))
}
