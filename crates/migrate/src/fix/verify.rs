//! Makes a patch, has it built and run, and makes it again until all that it touches is mended.

use report::{Finding, Kind, NoVerdict, Site};

use super::edits::Patched;
use super::outcome::{Declined, Evidence, Mended, Outcome, first_line};
use super::problem::Problem;
use super::repair::{Need, Repair};
use super::source::Project;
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
}

/// Why a patch failed, with no telling which of its problems is to blame.
type Rejection = String;

struct Verifier<'v, 'a> {
    builder: &'v mut dyn Builder,
    project: &'v Project<'a>,
    original: &'v Observation,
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
    problems: Vec<Problem>,
    keep_cuda8: bool,
) -> Result<Outcome, NoVerdict> {
    let mut expected = None;
    if !problems.is_empty() && original.report.is_some() {
        let output = builder.run_in_lockstep()?;
        let is_repeatable = output == builder.run_in_lockstep()?;
        expected = Some((output, is_repeatable));
    }
    let known = problems.iter().cloned().chain(gather::hazards_in(original)).collect();
    let mut verifier = Verifier {
        builder,
        project,
        original,
        keep_cuda8,
        known,
        expected,
        best: Success::default(),
        declined: Vec::new(),
    };
    verifier.add(problems)?;

    let Verifier { mut best, mut declined, .. } = verifier;
    best.problems.sort_by(|one, other| first_line(&one.finding).cmp(&first_line(&other.finding)));
    declined.sort_by(|one, other| first_line(&one.finding).cmp(&first_line(&other.finding)));
    let mended = best.problems.into_iter().map(|problem| Mended {
        evidence: match problem.has_run {
            false => Evidence::Static,
            true if best.differing.iter().any(|kernel| problem.kernels.contains(kernel)) => Evidence::CleanRun,
            true => Evidence::SameOutput,
        },
        finding: problem.finding,
    });
    Ok(Outcome {
        mended: mended.collect(),
        declined,
        gaps: original.report.iter().flat_map(|report| report.gaps.clone()).collect(),
        files: best.files.into_iter().map(|patched| (patched.old, patched.new)).collect(),
    })
}

impl Verifier<'_, '_> {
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
            let files = match self.patch(problems) {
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
                    return Ok(compared.map(|differing| self.best = Success { problems, files, differing }));
                }
            }
        }
        Ok(Ok(()))
    }

    fn patch(&self, problems: &[Problem]) -> Result<Vec<Patched>, (usize, String)> {
        let tagged =
            problems.iter().enumerate().flat_map(|(tag, problem)| problem.needs.iter().map(move |need| (tag, need)));
        let needs: Vec<(usize, &Need)> = tagged.collect();
        let repair = Repair::new(self.project, &needs, self.keep_cuda8)?;
        Ok(self.project.sources.iter().filter_map(|source| repair.edits.apply(source, self.keep_cuda8)).collect())
    }

    /// Revises the problems by what is wrong with their patch. Returns whether anything was.
    fn learn(&mut self, seen: &Observation, problems: &mut Vec<Problem>, settled: usize) -> Result<bool, Rejection> {
        let gaps = |observation: &Observation| {
            observation.report.iter().flat_map(|report| report.gaps.first().cloned()).next()
        };
        if let (None, Some(gap)) = (gaps(self.original), gaps(seen)) {
            return Err(format!("its check does not finish: {}", gap.message));
        }
        let mut is_revised = false;
        let hazards = gather::hazards_in(seen).filter(|hazard| {
            hazard.finding.kind == Kind::InactiveLaneRead || !self.known.iter().any(|known| known.overlaps(hazard))
        });
        for left in gather::all_in(seen).into_iter().chain(Vec::from_iter(hazards)) {
            let is_old = self.known.iter().any(|known| known.overlaps(&left));
            // One race can hide another, and mending it brings that to light.
            let in_kernel = |problem: &Problem| {
                !is_old && left.is_race() && problem.is_race() && !problem.kernels.is_disjoint(&left.kernels)
            };
            let owner =
                problems.iter().position(|problem| problem.overlaps(&left)).or(problems.iter().position(in_kernel));
            let failed_before = self.expected.as_ref().is_some_and(|(output, _)| !output.passed);
            match owner {
                None if is_old || left.finding.kind == Kind::ProgramFailed && failed_before => {}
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
