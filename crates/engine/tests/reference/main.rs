//! Holds the race detector against a plain one, on random kernels.
//!
//! A kernel grows one statement at a time. Both detectors must agree on whether each new statement brings a race;
//! one that does is taken out again. So kernels get long and full of synchronisation, and stay on the edge of racing.
//!
//! The plain detector sees every instruction on one thread, so it also says what the fast paths must leave in memory.

mod detector;

mod kernels;

use std::num::NonZero;
use std::sync::{Arc, mpsc};

use fastrand::Rng;
use machine::{Executable, Launch, Memory, Plan};
use report::{Event, Kind, Mode};
use warpcheck_engine::{Engine, FastPaths, Search, Settings, Statistics};

const STATEMENTS: usize = 80;

/// How the engine is asked to run a kernel: a mode, and a number of threads.
type Way = (Mode, usize, FastPaths);

/// Whether a kernel races, and how often the engine took each fast path; or how it disagrees with the reference.
type Verdict = Result<(bool, Vec<Statistics>), String>;

fn races(text: &str, blocks: u32, ways: &[Way]) -> Verdict {
    let unit = ir::Unit::new("random.ptx".into(), text.into(), ptx::parse(text).unwrap());
    let kernel = ir::Program::link(vec![unit]).unwrap().kernel("random").unwrap().unwrap();
    let executable = Arc::new(Executable::new(kernel));
    let fresh = || {
        let mut memory = Memory::default();
        let array = memory.allocate(kernels::MEMORY_BYTES.into()).unwrap();
        let arguments = array.base.to_le_bytes().into();
        (
            Launch { grid: [blocks, 1, 1], block: [kernels::THREADS, 1, 1], arguments, ..Launch::default() },
            memory,
            array,
        )
    };

    let (launch, mut expected, _) = fresh();
    let mut reference = detector::Reference::new(&executable.kernel, &launch);

    let steps = machine::launch(&executable, &launch, Plan::default(), &mut expected, &mut reference).warp_instructions;

    let mut statistics = Vec::new();
    for &(mode, threads, fast_paths) in ways {
        let (launch, mut memory, array) = fresh();
        let (sender, events) = mpsc::channel();
        let settings =
            Settings { search: Search::None, threads: NonZero::new(threads), fast_paths, ..Settings::new(mode) };
        let mut engine = Engine::new(settings, Arc::new(move |event| sender.send(event).unwrap()));
        engine.written_by_host(array, 0..array.size as usize);
        assert!(matches!(engine.launch(&executable, &launch, &mut memory).end, Ok(None)), "{text}");

        let mut found_race = false;
        let mut counted = 0;
        for event in events.try_iter() {
            match event {
                Event::Finding { finding, .. } => {
                    found_race |= matches!(finding.kind, Kind::LockstepRace | Kind::DataRace)
                }
                Event::LaunchEnded { warp_instructions } => counted = warp_instructions,
                _ => {}
            }
        }
        let has_same_memory = memory.view(array.id).to_vec() == expected.view(array.id).to_vec();
        let ours = (found_race, counted, has_same_memory);
        let theirs = (reference.found_race && mode == Mode::Check, steps, true);
        if ours != theirs {
            return Err(format!(
                "{mode:?}, {blocks} blocks, {threads} threads: {ours:?}, and the reference {theirs:?}\n{text}"
            ));
        }
        statistics.push(engine.statistics());
    }
    Ok((reference.found_race, statistics))
}

/// Returns the statistics of each kernel that did not race.
fn grow(
    seeds: u64,
    statement: fn(&mut Rng, &mut u32) -> String,
    races: impl Fn(&[String], u32) -> Verdict,
) -> Vec<Vec<Statistics>> {
    let mut statistics = Vec::new();
    let mut racing = 0;
    let mut kept = 0;
    for seed in 0..seeds {
        let mut random = Rng::with_seed(seed);
        let blocks = random.u32(1..=3);
        let mut body = Vec::new();
        let mut next_name = 1;
        for _ in 0..STATEMENTS {
            body.push(statement(&mut random, &mut next_name));
            match races(&body, blocks) {
                Ok((true, _)) => {
                    body.pop();
                    racing += 1;
                }
                Ok((false, own)) => statistics.push(own),
                Err(_) => panic!("seed {seed}: {}", shrink(body, |body| races(body, blocks))),
            }
        }
        kept += body.len();
    }
    assert!(racing > kept / 10 && kept > racing, "{racing} races and {kept} safe statements do not test both answers");
    statistics
}

/// The disagreement, on as few statements as show it.
fn shrink(mut body: Vec<String>, races: impl Fn(&[String]) -> Verdict) -> String {
    for index in (0..body.len()).rev() {
        let shorter = [&body[..index], &body[index + 1..]].concat();
        if races(&shorter).is_err() {
            body = shorter;
        }
    }
    races(&body).unwrap_err()
}

#[test]
fn the_detector_agrees_with_plain_vector_clocks() {
    let ways = [(Mode::Check, 1, FastPaths::Never)];
    let statistics = grow(60, kernels::statement, |body, blocks| races(&kernels::module(body), blocks, &ways));
    assert!(statistics.iter().flatten().all(|own| *own == Statistics::default()));
}

#[test]
fn parallel_blocks_give_what_they_give_in_turn() {
    let ways =
        [(Mode::Check, 1), (Mode::Check, 3), (Mode::Run, 3)].map(|(mode, threads)| (mode, threads, FastPaths::Always));
    let statistics = grow(12, kernels::statement, |body, blocks| races(&kernels::module(body), blocks.max(2), &ways));
    for (index, way) in ways.iter().enumerate() {
        // Blocks that share a flag run serially after all.
        let parallel = statistics.iter().filter(|own| own[index].parallel_launches == 1).count();
        assert!(parallel > statistics.len() / 10, "{way:?}: {parallel} of {} ran in parallel", statistics.len());
    }
}
