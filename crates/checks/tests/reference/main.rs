//! Holds the race detector against a plain one, on random kernels.
//!
//! A kernel grows one statement at a time. Both detectors must agree on whether each new statement brings a race;
//! one that does is taken out again. So kernels get long and full of synchronisation, and stay on the edge of racing.

mod detector;
mod kernels;

use std::sync::{Arc, mpsc};

use machine::{Executable, Launch, Memory};
use report::{Event, Kind};
use warpcheck_checks::{Checker, Search, Settings};

const SEEDS: u64 = 60;
const STATEMENTS: usize = 80;

/// Whether the real detector finds a race, and whether the reference does.
fn verdicts(text: &str, blocks: u32) -> (bool, bool) {
    let unit = ir::Unit { name: "random.ptx".into(), text: text.into(), module: ptx::parse(text).unwrap() };
    let kernel = ir::Program::link(vec![unit]).unwrap().kernel("random").unwrap().unwrap();
    let executable = Arc::new(Executable::new(kernel));
    let fresh = || {
        let mut memory = Memory::default();
        let arguments = memory.allocate(kernels::MEMORY_BYTES.into()).unwrap().base.to_le_bytes().into();
        (Launch { grid: [blocks, 1, 1], block: [kernels::THREADS, 1, 1], arguments, ..Launch::default() }, memory)
    };

    let (sender, events) = mpsc::channel();
    let (launch, mut memory) = fresh();
    let mut checker = Checker::new(
        Settings { search: Search::None, ..Settings::default() },
        Arc::new(move |event| sender.send(event).unwrap()),
    );
    assert!(matches!(checker.launch(&executable, &launch, &mut memory).end, Ok(None)), "{text}");
    let is_race = |event| matches!(event, Event::Finding { finding, .. } if matches!(finding.kind, Kind::LockstepRace | Kind::DataRace));

    let (launch, mut memory) = fresh();
    let mut reference = detector::Reference::new(&executable.kernel, &launch);
    machine::launch(&executable, &launch, Default::default(), &mut memory, &mut reference);
    (events.try_iter().any(is_race), reference.found_race)
}

#[test]
fn the_detector_agrees_with_plain_vector_clocks() {
    let (mut races, mut kept) = (0, 0);
    for seed in 0..SEEDS {
        let mut random = fastrand::Rng::with_seed(seed);
        let (blocks, mut body, mut next_barrier) = (random.u32(1..=3), Vec::new(), 1);
        for _ in 0..STATEMENTS {
            body.push(kernels::statement(&mut random, &mut next_barrier));
            let text = kernels::module(&body);
            let (fast, reference) = verdicts(&text, blocks);
            assert_eq!(fast, reference, "seed {seed}, {blocks} blocks: the reference is on the right\n{text}");
            if reference {
                body.pop();
                races += 1;
            }
        }
        kept += body.len();
    }
    assert!(races > kept / 10 && kept > races, "{races} races and {kept} safe statements do not test both answers");
}
