//! Holds the reduced search against brute force, on random programs of a few threads.
//!
//! The brute force knows nothing of the machine: it interleaves the same programs step by step.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, mpsc};

use fastrand::Rng;
use machine::{Executable, Launch, Memory};
use report::{Event, Exploration, Mode};
use warpcheck_engine::{Budget, Engine, Exploring, Scheduling, Search, Settings};

const SEEDS: u64 = 120;
const CELLS: usize = 2;
const THREADS: usize = 3;
/// Two lanes of one warp, and one of another.
const THREAD_INDICES: [u32; THREADS] = [0, 1, 32];

/// Each thread has one register, which ends up in a cell of its own.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    Load(usize),
    Store(usize),
    Add(usize),
    SwapIfZero(usize),
    StoreIfOdd(usize),
    Barrier,
}

type Program = [Vec<Step>; THREADS];
type Cells = [u32; CELLS + THREADS];

fn program(random: &mut Rng) -> Program {
    let has_barrier = random.u32(..3) == 0;
    std::array::from_fn(|_| {
        let kinds = [Step::Load, Step::Store, Step::Add, Step::SwapIfZero, Step::StoreIfOdd];
        let mut steps: Vec<Step> =
            (0..random.usize(1..4)).map(|_| kinds[random.usize(..5)](random.usize(..CELLS))).collect();
        if has_barrier {
            steps.insert(random.usize(..=steps.len()), Step::Barrier);
        }
        steps
    })
}

fn brute_force(program: &Program) -> BTreeSet<Cells> {
    let mut start = [0; CELLS + THREADS];
    start[CELLS..].copy_from_slice(&[1, 2, 3]);
    let mut outcomes = BTreeSet::new();
    let mut seen = HashSet::new();
    let mut pending = vec![(start, [0; THREADS])];
    while let Some((cells, done)) = pending.pop() {
        let next: Vec<Option<Step>> = (0..THREADS).map(|thread| program[thread].get(done[thread]).copied()).collect();
        if !seen.insert((cells, done)) {
            continue;
        } else if next.iter().all(Option::is_none) {
            outcomes.insert(cells);
        } else if next.iter().all(|step| *step == Some(Step::Barrier)) {
            pending.push((cells, done.map(|count| count + 1)));
        }
        for (thread, step) in next.into_iter().enumerate() {
            let mut after = cells;
            let mut done = done;
            let own = CELLS + thread;
            match step {
                None | Some(Step::Barrier) => continue,
                Some(Step::Load(cell)) => after[own] = 3 * cells[own] + cells[cell],
                Some(Step::Store(cell)) => after[cell] = cells[own],
                Some(Step::Add(cell)) => {
                    (after[own], after[cell]) = (3 * cells[own] + cells[cell], cells[cell] + cells[own])
                }
                Some(Step::SwapIfZero(cell)) if cells[cell] == 0 => {
                    (after[own], after[cell]) = (3 * cells[own], cells[own])
                }
                Some(Step::SwapIfZero(cell)) => after[own] = 3 * cells[own] + cells[cell],
                Some(Step::StoreIfOdd(cell)) if cells[own] % 2 == 1 => after[cell] = cells[own],
                Some(Step::StoreIfOdd(_)) => {}
            }
            done[thread] += 1;
            pending.push((after, done));
        }
    }
    outcomes
}

fn executable(program: &Program) -> Arc<Executable> {
    let mut text = ".version 8.0\n.target sm_75\n.address_size 64\n.entry random(.param .u64 cells) {
        .reg .b32 t, r, x; .reg .b64 a; .reg .pred p; ld.param.u64 a, [cells]; mov.u32 t, %tid.x;\n"
        .to_owned();
    for (thread, steps) in program.iter().enumerate() {
        text +=
            &format!("setp.ne.u32 p, t, {}; @p bra not{thread}; mov.u32 r, {};\n", THREAD_INDICES[thread], thread + 1);
        for step in steps {
            text += &match step {
                Step::Load(cell) => format!("ld.relaxed.gpu.u32 x, [a+{}]; mad.lo.u32 r, r, 3, x;\n", 4 * cell),
                Step::Store(cell) => format!("st.u32 [a+{}], r;\n", 4 * cell),
                Step::Add(cell) => format!("atom.add.u32 x, [a+{}], r; mad.lo.u32 r, r, 3, x;\n", 4 * cell),
                Step::SwapIfZero(cell) => format!("atom.cas.b32 x, [a+{}], 0, r; mad.lo.u32 r, r, 3, x;\n", 4 * cell),
                Step::StoreIfOdd(cell) => {
                    format!("and.b32 x, r, 1; setp.ne.u32 p, x, 0; @p st.u32 [a+{}], r;\n", 4 * cell)
                }
                Step::Barrier => "barrier.sync 0;\n".into(),
            };
        }
        text += &format!("st.u32 [a+{}], r; ret; not{thread}:\n", 4 * (CELLS + thread));
    }
    text += "ret; }";
    let unit = ir::Unit::new("random.ptx".into(), text.clone(), ptx::parse(&text).unwrap());
    Arc::new(Executable::new(ir::Program::link(vec![unit]).unwrap().kernel("random").unwrap().unwrap()))
}

fn run(executable: &Arc<Executable>, settings: Settings) -> (Cells, Option<Exploration>) {
    let mut memory = Memory::default();
    let (sender, events) = mpsc::channel();
    let cells = memory.allocate(size_of::<Cells>() as u64).unwrap();
    let launch =
        Launch { grid: [1; 3], block: [33, 1, 1], arguments: cells.base.to_le_bytes().into(), ..Launch::default() };
    let mut engine = Engine::new(settings, Arc::new(move |event| sender.send(event).unwrap()));
    engine.written_by_host(cells, 0..cells.size as usize);
    assert!(matches!(engine.launch(executable, &launch, &mut memory).end, Ok(None)));
    let exploration =
        events.try_iter().find_map(|event| if let Event::Explored(found) = event { Some(found) } else { None });
    (std::array::from_fn(|cell| memory.view(cells.id).load(4 * cell, 4) as u32), exploration)
}

/// How many schedules the search tries, and the memory that each one it lists gives when replayed.
fn search(executable: &Arc<Executable>, shard: (u32, u32)) -> (u64, BTreeSet<Cells>) {
    let exploring = Exploring { exhaustive: true, budget: Budget::Schedules(u64::MAX), seed: 0, shard };
    let found = run(executable, Settings { search: Search::Explore(exploring), ..Settings::default() }).1.unwrap();
    assert_eq!(found.bound, None);
    let replay = |outcome: &report::Outcome| {
        let scheduling = Scheduling { token: Some(outcome.schedule.parse().unwrap()), ..Scheduling::default() };
        run(executable, Settings { scheduling, ..Settings::new(Mode::Run) }).0
    };
    let outcomes: BTreeSet<Cells> = found.outcomes.iter().map(replay).collect();
    assert_eq!(outcomes.len(), found.outcomes.len(), "an outcome is listed twice");
    (found.schedules, outcomes)
}

#[test]
fn the_reduced_search_finds_the_outcomes_that_brute_force_does() {
    let mut most = 0;
    for seed in 0..SEEDS {
        let program = program(&mut Rng::with_seed(seed));
        let executable = executable(&program);
        let expected = brute_force(&program);
        let (schedules, outcomes) = search(&executable, (1, 1));
        assert_eq!(outcomes, expected, "seed {seed}");
        if seed % 4 == 0 {
            let shards: Vec<_> = (1..=3).map(|shard| search(&executable, (shard, 3))).collect();
            assert_eq!(shards.iter().map(|(count, _)| count).sum::<u64>(), schedules, "seed {seed}");
            assert_eq!(
                shards.into_iter().flat_map(|(_, outcomes)| outcomes).collect::<BTreeSet<_>>(),
                expected,
                "seed {seed}"
            );
        }
        most = most.max(expected.len());
    }
    assert!(most > 20, "no program has more than {most} outcomes");
}

#[test]
fn independent_steps_are_tried_in_one_order() {
    use Step::*;
    for (program, classes) in [
        ([vec![Add(0)], vec![Add(0)], vec![Add(0)]], 6),
        ([vec![Load(0)], vec![Load(0)], vec![Add(1)]], 1),
        ([vec![Load(0)], vec![Load(0)], vec![Add(0)]], 4),
    ] {
        assert_eq!(search(&executable(&program), (1, 1)).0, classes);
    }
}
