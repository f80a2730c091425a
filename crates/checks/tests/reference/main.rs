//! Holds the race detector against a plain one, on random kernels.
//!
//! A kernel grows one statement at a time. Both detectors must agree on whether each new statement brings a race;
//! one that does is taken out again. So kernels get long and full of synchronisation, and stay on the edge of racing.
//!
//! The plain detector sees every instruction on one thread, so it also says what the fast paths must leave in memory.

mod detector;
mod hot;
mod kernels;

use std::num::NonZero;
use std::sync::{Arc, mpsc};

use fastrand::Rng;
use machine::{Executable, Launch, Memory};
use report::{Event, Kind, Mode};
use warpcheck_checks::{Checker, Search, Settings};

const STATEMENTS: usize = 80;

/// Whether the kernel races. The real detector must agree with the reference in each of the `ways`: a mode, and a number of threads.
fn races(text: &str, blocks: u32, ways: &[(Mode, usize)]) -> bool {
    let unit = ir::Unit { name: "random.ptx".into(), text: text.into(), module: ptx::parse(text).unwrap() };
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
    let steps =
        machine::launch(&executable, &launch, Default::default(), &mut expected, &mut reference).warp_instructions;

    for &(mode, threads) in ways {
        let ((launch, mut memory, array), (sender, events)) = (fresh(), mpsc::channel());
        let settings = Settings { search: Search::None, threads: NonZero::new(threads), ..Settings::new(mode) };
        let mut checker = Checker::new(settings, Arc::new(move |event| sender.send(event).unwrap()));
        checker.written_by_host(array, 0..array.size as usize);
        assert!(matches!(checker.launch(&executable, &launch, &mut memory).end, Ok(None)), "{text}");

        let (mut found_race, mut counted) = (false, 0);
        for event in events.try_iter() {
            match event {
                Event::Finding { finding, .. } => {
                    found_race |= matches!(finding.kind, Kind::LockstepRace | Kind::DataRace)
                }
                Event::LaunchEnded { warp_instructions } => counted = warp_instructions,
                _ => {}
            }
        }
        let case = || format!("{mode:?}, {blocks} blocks, {threads} threads: the reference is on the right\n{text}");
        assert_eq!((found_race, counted), (reference.found_race && mode == Mode::Check, steps), "{}", case());
        assert!(memory.bytes(array.id) == expected.bytes(array.id), "{}", case());
    }
    reference.found_race
}

fn grow(seeds: u64, statement: fn(&mut Rng, &mut u32) -> String, races: impl Fn(&[String], u32) -> bool) {
    let (mut racing, mut kept) = (0, 0);
    for seed in 0..seeds {
        let mut random = Rng::with_seed(seed);
        let (blocks, mut body, mut next_name) = (random.u32(1..=3), Vec::new(), 1);
        for _ in 0..STATEMENTS {
            body.push(statement(&mut random, &mut next_name));
            if races(&body, blocks) {
                body.pop();
                racing += 1;
            }
        }
        kept += body.len();
    }
    assert!(racing > kept / 10 && kept > racing, "{racing} races and {kept} safe statements do not test both answers");
}

#[test]
fn the_detector_agrees_with_plain_vector_clocks() {
    grow(60, kernels::statement, |body, blocks| races(&kernels::module(body), blocks, &[(Mode::Check, 1)]));
}

#[test]
fn blocks_that_run_apart_give_what_they_give_in_turn() {
    // A loop and a long text make the launch look worth several threads, although neither runs.
    let ballast = format!("ret; never: {} bra never;", "add.u32 x, x, x;".repeat(900));
    let with_ballast = |body: &[String]| kernels::module(&[body, std::slice::from_ref(&ballast)].concat());
    let ways = [(Mode::Check, 1), (Mode::Check, 3), (Mode::Run, 3)];
    grow(4, kernels::statement, |body, blocks| races(&with_ballast(body), blocks.max(2), &ways));
}

#[test]
fn stretches_give_what_single_steps_give() {
    grow(3, hot::statement, |body, _| races(&hot::module(body), 1, &[(Mode::Check, 1), (Mode::Run, 1)]));
}
