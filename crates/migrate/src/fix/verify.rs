//! Makes a patch, has it built and run, and makes it again until all that it touches is mended.

use report::{Finding, Kind, NoVerdict, Site};

use super::edits::Patched;
use super::gather::Spans;
use super::outcome::{Declined, Evidence, Mended, Outcome, first_line};
use super::problem::Problem;
use super::repair::{self, Need, Repair};
use super::source::{Code, Project};
use super::uniformity::Uniformities;
use super::{Builder, Observation, Output, gather};

/// How often one set of problems is patched and built.
const MAX_ROUNDS: usize = 8;

/// A patch that has passed.
#[derive(Default)]
struct Success {
    problems: Vec<Problem>,
    files: Vec<Patched>,
    /// The kernels whose output is not known to be the original's.
    differing: Vec<String>,
    /// What its check and its scan still find, and why the check did not finish.
    left: Vec<Problem>,
    gaps: Vec<NoVerdict>,
}

/// Why a patch failed, with no telling which of its problems is to blame.
type Rejection = String;

struct Verifier<'v, 'a> {
    builder: &'v mut dyn Builder,
    project: &'v Project<'a>,
    uniformities: Uniformities<'v, 'a>,
    original: &'v Observation,
    spans: Spans,
    keep_cuda8: bool,
    /// Everything that was wrong from the start.
    known: Vec<Problem>,
    /// The original's output in lockstep, and whether it is the same each time.
    expected: Option<(Output, bool)>,
    best: Success,
    declined: Vec<Declined>,
}

pub fn settle(
    builder: &mut dyn Builder,
    project: &Project,
    original: &Observation,
    keep_cuda8: bool,
) -> Result<Outcome, NoVerdict> {
    let problems_for = |spans: &Spans| {
        let mut problems = gather::all_in(original, spans);
        for source in project.sources.iter().filter(|source| original.inputs.contains(&source.file.path)) {
            gather::add_unused(&mut problems, repair::leftover_maskless(source));
        }
        problems
    };
    let mut expected = None;
    let mut spans = Spans::default();
    if original.report.is_some() && !problems_for(&spans).is_empty() {
        let output = builder.run_in_lockstep()?;
        for launch in &output.memory {
            spans.entry(launch.kernel.clone()).and_modify(|span| *span = launch.span.max(*span)).or_insert(launch.span);
        }
        let is_repeatable = output == builder.run_in_lockstep()?;
        expected = Some((output, is_repeatable));
    }
    let problems = problems_for(&spans);
    let best = Success { left: problems.clone(), gaps: gaps_of(original), ..Success::default() };
    let known = problems.iter().cloned().chain(gather::hazards_in(original)).collect();
    let mut verifier = Verifier {
        builder,
        project,
        uniformities: Uniformities::new(project),
        original,
        spans,
        keep_cuda8,
        known,
        expected,
        best,
        declined: Vec::new(),
    };
    verifier.add(problems)?;

    let Verifier { mut best, mut declined, .. } = verifier;
    // The last word is with the check of the whole patch, which may have cured a failure or uncovered one.
    let as_problem = |declined: &Declined| Problem::new(declined.finding.clone(), Vec::new(), true);
    declined
        .retain(|it| !gather::is_symptom(&it.finding) || best.left.iter().any(|left| left.overlaps(&as_problem(it))));
    for left in best.left {
        if !declined.iter().any(|known| as_problem(known).overlaps(&left)) {
            declined.push(Declined { finding: left.finding, was_tried: false });
        }
    }
    best.problems.sort_by(|one, other| first_line(&one.finding).cmp(&first_line(&other.finding)));
    declined.sort_by(|one, other| first_line(&one.finding).cmp(&first_line(&other.finding)));
    let mended = best.problems.into_iter().map(|problem| Mended {
        evidence: match problem.has_run {
            false => Evidence::Static,
            true if best.differing.iter().any(|kernel| problem.kernels.contains(kernel)) => Evidence::CleanRun,
            true => Evidence::SameOutput,
        },
        limit: problem.limit,
        finding: problem.finding,
    });
    Ok(Outcome {
        mended: mended.collect(),
        declined,
        gaps: best.gaps,
        files: best.files.into_iter().map(|patched| (patched.old, patched.new)).collect(),
    })
}

fn gaps_of(observation: &Observation) -> Vec<NoVerdict> {
    observation.report.iter().flat_map(|report| report.gaps.clone()).collect()
}

impl<'a> Verifier<'_, 'a> {
    /// Adds to the best patch as many of `candidates` as can be mended, halving them to find those that cannot.
    fn add(&mut self, mut candidates: Vec<Problem>) -> Result<(), NoVerdict> {
        let settled = self.best.problems.len();
        let mut problems: Vec<Problem> = self.best.problems.iter().cloned().chain(candidates).collect();
        let Err(rejection) = self.refine(&mut problems, settled)? else { return Ok(()) };
        candidates = problems.split_off(settled);
        if candidates.len() > 1 {
            let second_half = candidates.split_off(candidates.len() / 2);
            self.add(candidates)?;
            return self.add(second_half);
        }
        candidates.into_iter().for_each(|problem| self.decline(problem, &rejection));
        Ok(())
    }

    /// The first `settled` problems are those of the best patch. Others that prove hopeless are taken out.
    fn refine(&mut self, problems: &mut Vec<Problem>, settled: usize) -> Result<Result<(), Rejection>, NoVerdict> {
        let mut rounds = 0;
        while problems.len() > settled {
            let files = match self.patch(problems)? {
                Ok(files) => files,
                Err((index, advice)) if index < settled => return Ok(Err(advice)),
                Err((index, advice)) => {
                    let problem = problems.remove(index);
                    let advice = problem.advice.map_or(advice, String::from);
                    let finding = Finding { help: Some(advice), ..problem.finding };
                    self.declined.push(Declined { finding, was_tried: false });
                    continue;
                }
            };
            let mut seen = match self.builder.observe(&Vec::from_iter(files.iter().map(|file| &file.new)))? {
                Ok(seen) => seen,
                Err(failure) => return Ok(Err(format!("it does not build: {}", first_error(&failure.message)))),
            };
            if seen.code == self.original.code && problems.iter().any(|problem| !problem.kernels.is_empty()) {
                return Ok(Err("the device code came out the same, so the build did not use the patched copy".into()));
            }
            trace_back(&mut seen, &files);
            match self.learn(&seen, problems, settled) {
                Err(rejection) => return Ok(Err(rejection)),
                Ok(true) if rounds == MAX_ROUNDS => return Ok(Err("each edit uncovered another fault".into())),
                Ok(true) => rounds += 1,
                Ok(false) => {
                    let compared = self.compare(&seen, problems)?;
                    let problems = problems.clone();
                    let left = gather::all_in(&seen, &self.spans);
                    let gaps = gaps_of(&seen);
                    return Ok(compared.map(|differing| self.best = Success { problems, files, differing, left, gaps }));
                }
            }
        }
        Ok(Ok(()))
    }

    /// The inner error is the index of a problem that no edit mends, and the advice for it.
    fn patch(&mut self, problems: &[Problem]) -> Result<Result<Vec<Patched>, (usize, String)>, NoVerdict> {
        let tagged =
            problems.iter().enumerate().flat_map(|(tag, problem)| problem.needs.iter().map(move |need| (tag, need)));
        let needs: Vec<(usize, &Need)> = tagged.collect();
        let project = self.project;
        loop {
            let files = Repair::new(project, &self.uniformities, &needs, self.keep_cuda8).map(|repair| {
                project.sources.iter().filter_map(|source| repair.edits.apply(source, self.keep_cuda8)).collect()
            });
            let compiled = problems.iter().filter(|problem| !problem.kernels.is_empty());
            let frames = compiled.flat_map(|problem| &problem.finding.sites).flat_map(|site| &site.chain);
            let statements = frames.flat_map(|frame| project.statements(frame));
            let functions = statements.filter_map(Code::<'a>::function);
            if !self.uniformities.catch_up(self.builder, functions)? {
                return Ok(files);
            }
        }
    }

    /// Revises the problems by what is wrong with their patch. Returns whether anything was.
    fn learn(&mut self, seen: &Observation, problems: &mut Vec<Problem>, settled: usize) -> Result<bool, Rejection> {
        if let (None, Some(gap)) = (gaps_of(self.original).first(), gaps_of(seen).first()) {
            return Err(format!("its check does not finish: {}", gap.message));
        }
        let mut is_revised = false;
        let hazards = gather::hazards_in(seen).filter(|hazard| {
            hazard.finding.kind == Kind::InactiveLaneRead || !self.known.iter().any(|known| known.overlaps(hazard))
        });
        // A sync that is too narrow leaves a scan with only these to say.
        let wider = gather::races_between_warps(seen, &self.spans)
            .filter(|race| race.limit.is_none() && problems.iter().any(|problem| problem.overlaps(race)));
        let mut remaining = gather::all_in(seen, &self.spans);
        hazards.chain(wider).for_each(|problem| gather::add(&mut remaining, problem));
        let races = Vec::from_iter(remaining.iter().filter(|left| left.is_race()).map(|left| left.finding.clone()));
        let failed_before = self.expected.as_ref().is_some_and(|(output, _)| !output.passed);
        for left in remaining {
            let is_old = self.known.iter().any(|known| known.overlaps(&left));
            match problems.iter().position(|problem| problem.overlaps(&left)) {
                None if is_old || left.finding.kind == Kind::ProgramFailed && failed_before => {}
                // The patch is not to blame for what a race that is still there may have done.
                None if races.iter().any(|race| gather::may_come_of(&left.finding, race)) => {}
                // One race can hide another, and mending it brings that to light.
                None if left.is_race() => {
                    self.known.push(left.clone());
                    problems.push(left);
                    is_revised = true;
                }
                None => return Err(format!("it brings a new fault: {}", left.finding.message)),
                Some(index)
                    if left.is_race()
                        && (problems[index].absorb(left.clone()) || problems[index].try_harder(&left)) =>
                {
                    is_revised = true
                }
                Some(index) if index < settled => {
                    return Err(format!("it undoes another repair: {}", left.finding.message));
                }
                // An absent lane in an untested kernel does not speak against a function that others have tested.
                Some(index) if !left.has_run && problems[index].has_run && left.advice.is_some() => {}
                Some(index) => {
                    let mut problem = problems.remove(index);
                    problem.advice = left.advice.or(problem.advice);
                    self.known.push(left.clone());
                    self.decline(problem, &format!("a fault remains: {}", left.finding.message));
                    is_revised = true;
                }
            }
        }
        Ok(is_revised)
    }

    /// Returns the kernels after whose launches memory is not as the original left it in lockstep. That is allowed where
    /// the original's output was not right, or not defined.
    fn compare(
        &mut self,
        seen: &Observation,
        problems: &[Problem],
    ) -> Result<Result<Vec<String>, Rejection>, NoVerdict> {
        let Some((expected, is_repeatable)) = &self.expected else { return Ok(Ok(Vec::new())) };
        let output = self.builder.run_in_lockstep()?;
        let is_same = |launch: usize| expected.memory.get(launch) == output.memory.get(launch);
        let differing = || output.memory.iter().enumerate().filter(|(launch, _)| !is_same(*launch));
        let may_differ = |name: &String| {
            seen.kernels.iter().any(|kernel| kernel.name == *name && kernel.depends_on_order)
                || problems.iter().any(|problem| problem.orders_warps() && problem.kernels.contains(name))
        };
        // A launch is to blame only if memory was the same before it.
        let mut partings = differing().filter(|(launch, _)| launch.checked_sub(1).is_none_or(is_same));
        let culprit = partings.find(|(launch, after)| *launch < expected.memory.len() && !may_differ(&after.kernel));
        // A wrong mask gave no output to compare with, and the fault may be that the call stands where it does.
        let is_guess =
            |problem: &Problem| problem.has_run && problem.needs.iter().any(|need| matches!(need, Need::OtherMask(_)));
        Ok(match culprit {
            _ if !output.passed && problems.iter().any(is_guess) => Err("the program fails with it".into()),
            _ if expected.passed && !output.passed => Err("the program no longer passes in lockstep".into()),
            Some((_, after)) if expected.passed == output.passed && *is_repeatable => {
                Err(format!("`{}` no longer computes what it did in lockstep", after.kernel))
            }
            _ => {
                let unlaunched = seen
                    .kernels
                    .iter()
                    .map(|kernel| &kernel.name)
                    .filter(|name| !output.memory.iter().any(|after| after.kernel == **name));
                let cut_short =
                    unlaunched.filter(|name| seen.report.iter().any(|report| report.launches.contains_key(*name)));
                Ok(differing().map(|(_, after)| &after.kernel).chain(cut_short).cloned().collect())
            }
        })
    }

    fn decline(&mut self, problem: Problem, rejection: &str) {
        let mut finding = problem.finding;
        finding.notes.push(format!("a patch was tried and dropped, because {rejection}"));
        finding.help = problem.advice.map(String::from).or(finding.help);
        self.declined.push(Declined { finding, was_tried: true });
    }
}

fn trace_back(seen: &mut Observation, files: &[Patched]) {
    let suspects =
        seen.kernels.iter_mut().flat_map(|kernel| &mut kernel.suspects).flat_map(|suspect| &mut suspect.sites);
    let findings =
        seen.report.iter_mut().flat_map(|report| &mut report.findings).flat_map(|finding| &mut finding.sites);
    for Site { frame, chain, .. } in suspects.chain(findings) {
        chain.iter_mut().chain([frame]).for_each(|frame| files.iter().for_each(|file| file.trace_back(frame)));
    }
    for coverage in seen.report.iter_mut().map(|report| &mut report.coverage) {
        for lines in [&mut coverage.reached, &mut coverage.accessed] {
            *lines = std::mem::take(lines)
                .into_iter()
                .map(|line| files.iter().fold(line, |line, file| file.trace_line(line)))
                .collect();
        }
    }
}

fn first_error(log: &str) -> &str {
    log.lines().find(|line| line.contains("error")).or(log.lines().next()).unwrap_or_default().trim()
}
