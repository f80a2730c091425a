//! Holds hardened kernels against the `pascal` model, on random kernels.
//!
//! A kernel grows one statement at a time, and keeps those with which it is still right: in lockstep, or for the second
//! property, with independent lanes.

mod kernels;
mod outcomes;

use std::sync::{Arc, mpsc};

use engine::{Engine, Scheduling, Search, Settings};
use kernels::{Generator, Style};
use machine::{Executable, Launch, Memory, Model};
use report::{Event, Kind, Mode, Severity};
use warpcheck_rewrite::{Delay, Outcome, harden, provoke};

const STATEMENTS: usize = 14;
const SCHEDULES: [&str; 6] = ["lockstep", "split", "split-down", "lowest-ahead", "seed-1", "seed-2"];

/// What a launch leaves in memory, and the errors that a check finds.
#[derive(Debug, PartialEq)]
struct Run {
    memory: Vec<u8>,
    errors: Vec<Kind>,
}

struct Kernel {
    executable: Arc<Executable>,
    block: [u32; 3],
}

impl Kernel {
    fn new(text: &str, block: [u32; 3]) -> Kernel {
        let module = ptx::parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        let program = ir::Program::link(vec![ir::Unit::new("random.ptx".into(), text.into(), module)]);
        let kernel = program.unwrap().kernel("random").unwrap().unwrap_or_else(|error| panic!("{error}\n{text}"));
        Kernel { executable: Arc::new(Executable::new(kernel)), block }
    }

    fn run(&self, model: Model, fallthrough_first: bool, schedule: &str) -> Run {
        let mut memory = Memory::default();
        let array = memory.allocate(kernels::MEMORY_BYTES).unwrap();
        let arguments = array.base.to_le_bytes().into();
        let launch = Launch { grid: [1; 3], block: self.block, arguments, ..Launch::default() };
        let scheduling = Scheduling { model, fallthrough_first, token: Some(schedule.parse().unwrap()) };
        let (sender, events) = mpsc::channel();
        let settings = Settings { scheduling, search: Search::None, ..Settings::new(Mode::Check) };
        let mut engine = Engine::new(settings, Arc::new(move |event| sender.send(event).unwrap()));
        engine.written_by_host(array, 0..array.size as usize);
        engine.launch(&self.executable, &launch, &mut memory).end.unwrap();
        let errors = events.try_iter().filter_map(|event| match event {
            Event::Finding { finding, .. } if finding.severity == Severity::Error => Some(finding.kind),
            _ => None,
        });
        Run { errors: errors.collect(), memory: memory.view(array.id).to_vec() }
    }

    fn on_volta(&self) -> impl Iterator<Item = (&str, Run)> {
        SCHEDULES.into_iter().map(|schedule| (schedule, self.run(Model::Volta, false, schedule)))
    }

    /// What it does in lockstep, if that is right whichever side of a branch goes first.
    fn in_lockstep(&self) -> Option<Run> {
        let run = Some(self.run(Model::Pascal, false, "lockstep")).filter(|run| run.errors.is_empty())?;
        (run == self.run(Model::Pascal, true, "lockstep")).then_some(run)
    }

    fn ends_on_volta(&self) -> bool {
        let mut runs = self.on_volta().take(3);
        runs.all(|(_, run)| !run.errors.iter().any(|kind| matches!(kind, Kind::Deadlock | Kind::InvalidMask)))
    }
}

/// The text of a kernel of which `holds` holds, and the shape of its block.
fn grow(seed: u64, style: Style, holds: impl Fn(&Kernel) -> bool) -> (String, [u32; 3]) {
    let mut generator = Generator::new(seed, style);
    let mut body = Vec::new();
    for _ in 0..STATEMENTS {
        body.push(generator.statement(3));
        if !holds(&Kernel::new(&generator.module(&body), generator.shape)) {
            body.pop();
        }
    }
    (generator.module(&body), generator.shape)
}

/// `None` if it is left alone.
fn hardened(text: &str) -> Option<String> {
    let hardened = harden(text, |_| true).unwrap();
    (!matches!(hardened.kernels[0].outcome, Outcome::LeftAlone(..))).then_some(hardened.text)
}

fn seeds(default: u64) -> u64 {
    std::env::var("WARPCHECK_SEEDS").map_or(default, |count| count.parse().unwrap())
}

#[test]
fn under_hostile_schedules_a_hardened_kernel_gives_what_it_gave_in_lockstep() {
    let mut mended = 0;
    for seed in 0..seeds(50) {
        let (text, block) = grow(seed, Style::Lockstep, |kernel| kernel.in_lockstep().is_some());
        let original = Kernel::new(&text, block);
        let expected = original.in_lockstep().unwrap();
        let Some(hardened) = hardened(&text) else { continue };
        for (schedule, run) in Kernel::new(&hardened, block).on_volta() {
            assert!(run == expected, "seed {seed}, {schedule}: {:?}\n{hardened}", run.errors);
        }
        mended += u64::from(original.on_volta().any(|(_, run)| run.memory != expected.memory));
    }
    assert!(mended > seeds(50) * 2 / 3, "only {mended} kernels went wrong until they were hardened");
}

#[test]
fn a_kernel_whose_lanes_wait_for_each_other_across_branches_still_ends() {
    let mut not_for_lockstep = 0;
    for seed in 0..seeds(20) {
        let (text, block) = grow(seed, Style::Independent, Kernel::ends_on_volta);
        let Some(hardened) = hardened(&text) else { continue };
        assert!(Kernel::new(&hardened, block).ends_on_volta(), "seed {seed}:\n{hardened}");
        let in_lockstep = Kernel::new(&text, block).run(Model::Pascal, false, "lockstep");
        not_for_lockstep += u64::from(in_lockstep.errors.contains(&Kind::InvalidMask));
    }
    assert!(not_for_lockstep > seeds(20) / 4, "only {not_for_lockstep} kernels needed independent lanes");
}

#[test]
fn delays_change_nothing_in_a_kernel_that_is_right() {
    for seed in 0..seeds(4) {
        let (text, block) = grow(seed, Style::Lockstep, |kernel| kernel.in_lockstep().is_some());
        let Some(hardened) = hardened(&text) else { continue };
        let delays = [("st.shared.u32", 0x0f0f_3355, None), ("@%p ld.u32", 0xffff, Some(([0; 3], 0)))];
        let delays = delays.map(|(it, lanes, warp)| Delay { chain: Vec::new(), instruction: it.into(), lanes, warp });
        let provoked = provoke(&hardened, &delays, |_, _| true).unwrap().text;
        assert!(provoked.contains("nanosleep"));
        let expected = Kernel::new(&text, block).in_lockstep().unwrap();
        assert!(Kernel::new(&provoked, block).on_volta().all(|(_, run)| run == expected), "seed {seed}:\n{provoked}");
    }
}
