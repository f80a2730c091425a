//! Holds gangs and their screen against the plain step and the full checks, on random kernels.
//!
//! A kernel grows one statement at a time. Both must give the same findings, memory and count of instructions. A
//! statement that brings a finding is taken out again, so kernels get long and stay on the edge of being faulty.

mod kernels;

use std::num::NonZero;
use std::sync::{Arc, mpsc};

use fastrand::Rng;
use machine::{Executable, Launch, Memory};
use report::{Event, Mode};
use warpcheck_engine::{Engine, FastPaths, Search, Settings};

const BLOCKS: u32 = 3;
const STATEMENTS: usize = 30;
const SHAPES: [[u32; 3]; 5] = [[256, 1, 1], [80, 1, 1], [16, 18, 1], [32, 1, 1], [8, 4, 4]];

/// All that a launch leaves.
#[derive(PartialEq)]
struct Run {
    findings: Vec<String>,
    warp_instructions: u64,
    memory: Vec<u8>,
}

/// Also says whether gangs ran it.
fn run(executable: &Arc<Executable>, block: [u32; 3], threads: usize, fast_paths: FastPaths) -> (Run, bool) {
    let mut memory = Memory::default();
    let array = memory.allocate(((BLOCKS + 1) * kernels::BYTES_PER_BLOCK).into()).unwrap();
    let launch =
        Launch { grid: [BLOCKS, 1, 1], block, arguments: array.base.to_le_bytes().into(), ..Launch::default() };
    let (sender, events) = mpsc::channel();
    let settings =
        Settings { search: Search::None, threads: NonZero::new(threads), fast_paths, ..Settings::new(Mode::Check) };
    let mut engine = Engine::new(settings, Arc::new(move |event| sender.send(event).unwrap()));
    // The last block's part has a gap.
    let gap = (BLOCKS * kernels::BYTES_PER_BLOCK + 256) as usize;
    engine.written_by_host(array, 0..gap);
    engine.written_by_host(array, gap + 64..array.size as usize);
    engine.launch(executable, &launch, &mut memory).end.unwrap();
    engine.read_by_host(array, 0..gap + 32);

    let mut run = Run { findings: Vec::new(), warp_instructions: 0, memory: memory.view(array.id).to_vec() };
    for event in events.try_iter() {
        match event {
            Event::Finding { finding, .. } => run.findings.push(finding.message),
            Event::LaunchEnded { warp_instructions } => run.warp_instructions = warp_instructions,
            _ => {}
        }
    }
    (run, engine.statistics().gang_launches == 1)
}

/// Whether the kernel is faulty, and whether gangs ran it; or how they disagree with the plain step.
fn compare(body: &[String], block: [u32; 3]) -> Result<(bool, bool), String> {
    let text = kernels::module(body);
    let unit = ir::Unit::new("random.ptx".into(), text.clone(), ptx::parse(&text).unwrap());
    let kernel = ir::Program::link(vec![unit]).unwrap().kernel("random").unwrap().unwrap();
    let executable = Arc::new(Executable::new(kernel));
    let (plain, _) = run(&executable, block, 1, FastPaths::Never);
    let mut have_run = true;
    for threads in [1, 2] {
        let (fast, has_run) = run(&executable, block, threads, FastPaths::Always);
        if fast != plain {
            let differs_at = fast.memory.iter().zip(&plain.memory).position(|(a, b)| a != b);
            let [fast, plain] = [fast, plain].map(|run| (run.findings, run.warp_instructions));
            return Err(format!("{block:?}, {threads} threads: {fast:?}, not {plain:?}; byte {differs_at:?}\n{text}"));
        }
        have_run &= has_run;
    }
    // The block that writes nothing in the gap leaves a warning about it.
    let is_faulty = plain.findings.iter().any(|message| !message.contains("copied"));
    Ok((is_faulty, have_run))
}

/// The disagreement, on as few statements as show it.
fn shrink(mut body: Vec<String>, block: [u32; 3]) -> String {
    for index in (0..body.len()).rev() {
        let shorter = [&body[..index], &body[index + 1..]].concat();
        if compare(&shorter, block).is_err() {
            body = shorter;
        }
    }
    compare(&body, block).unwrap_err()
}

#[test]
fn gangs_give_what_the_plain_step_gives() {
    let seeds = std::env::var("SEEDS").map_or(25, |seeds| seeds.parse().unwrap());
    let [mut faulty, mut doubted, mut kept] = [0; 3];
    for seed in 0..seeds {
        let mut generator = kernels::Generator::new(Rng::with_seed(seed));
        let block = SHAPES[seed as usize % SHAPES.len()];
        let mut body = Vec::new();
        for _ in 0..STATEMENTS {
            body.push(generator.statement(0));
            let (is_faulty, have_run) =
                compare(&body, block).unwrap_or_else(|_| panic!("seed {seed}: {}", shrink(body.clone(), block)));
            *(if have_run {
                &mut kept
            } else if is_faulty {
                &mut faulty
            } else {
                &mut doubted
            }) += 1;
            if !have_run {
                body.pop();
            }
        }
    }
    println!("{kept} kept, {faulty} faulty, {doubted} doubted needlessly");
    assert!(
        kept > faulty && faulty > kept / 10,
        "{faulty} faulty and {kept} sound statements do not test both answers"
    );
    assert!(doubted < kept / 4, "gangs doubt {doubted} sound statements, and run {kept}");
}
