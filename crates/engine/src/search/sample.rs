//! Tries the hostile schedules of a large launch on a few of its blocks.
//!
//! Gangs have shown that its blocks share nothing but atomics, so it is a legal start for a schedule to run any of them
//! first. The sample has the first blocks, the last, and each that was the first to come to some instruction.
//!
//! **What it can miss.** A result that changes only when blocks outside the sample take part.

use std::sync::Arc;

use checks::{Findings, Summary};
use ir::Op;

use super::classifier::OutcomeClassifier;
use super::hostile;
use super::replayer::{ReferenceRun, Replayer};
use crate::run::{Execution, Job, Shared, never_pauses};
use crate::schedules::is_site;

/// A launch of fewer warp instructions is searched whole.
const LARGE: u64 = 400_000;
const FIRST_BLOCKS: u32 = 3;
const MAX_BLOCKS: usize = 16;
/// The sample's trials may cost this part of the launch's instructions, each of which is far dearer in a trial.
const SHARE: u64 = 256;

/// Says whether the sample has settled all that the whole launch could show. It never reports an error: the search
/// of the whole launch is to find that again, with a witness for it.
pub(super) fn attack(replayer: &mut Replayer, findings: &mut Findings) -> bool {
    let Some(blocks) = blocks(&replayer.reference) else { return false };
    let job = Job { blocks: Some(&blocks), ..replayer.job() };
    let mut ignored = Findings::new(Arc::new(drop));
    let shared = Shared { memory: replayer.memory, taint: replayer.taint, findings: &mut ignored };
    let Execution { outcome, undo, .. } = job.run_checked(job.plan(), shared, &mut never_pauses);
    let undo = undo.expect("a replay does not pause");
    let mut sampler = Replayer::nested(
        ReferenceRun { job, outcome: &outcome, undo, first_blocks: &[] },
        replayer.memory,
        replayer.taint,
    );
    sampler.settles = true;
    let has_error = !matches!(outcome.end, Ok(None));
    let mut classifier = OutcomeClassifier::new(&Summary { has_error, ..Summary::default() });
    if !classifier.has_error {
        hostile::attack(&mut sampler, &mut classifier, findings, replayer.reference.outcome.warp_instructions / SHARE);
    }
    replayer.work += sampler.work;
    drop(sampler);

    // A test and the update that rests on it may meet only once many blocks have run.
    let reference = &replayer.reference;
    let sites = reference.job.context.kernel().code.iter().zip(&reference.outcome.reached);
    let has_several_sites = sites.filter(|(instruction, reached)| **reached && is_site(&instruction.op)).count() > 1;
    let reads_atomics = reference.has_run(|op| matches!(op, Op::Atomic(atomic) if atomic.result.is_some()));
    !classifier.has_error && (classifier.has_outcomes() || !(has_several_sites && reads_atomics))
}

fn blocks(reference: &ReferenceRun) -> Option<Vec<u32>> {
    let count = u32::try_from(reference.job.context.launch.blocks()).ok()?;
    let pioneers = reference.first_blocks.iter().copied().filter(|block| *block < count);
    let mut blocks: Vec<u32> = (0..FIRST_BLOCKS).chain(pioneers).chain([count - 1]).collect();
    blocks.sort();
    blocks.dedup();
    let is_large = !reference.first_blocks.is_empty() && reference.outcome.warp_instructions >= LARGE;
    (is_large && blocks.len() <= MAX_BLOCKS && 2 * blocks.len() <= count as usize).then_some(blocks)
}
