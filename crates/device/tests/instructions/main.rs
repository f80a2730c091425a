//! Replays what a real GPU computed for each instruction form. `record.rs` makes the recording.

mod faults;
mod form;
mod inputs;
mod kernels;
mod tolerance;

use std::sync::{Arc, mpsc::channel};

use form::{BLOCK, Form, digest};
use kernels::{Kernel, RANDOM, digest_of};
use report::{Event, Mode};
use warpcheck_device::{Device, Launch, Search, Settings, Source};

#[test]
fn every_form_gives_what_a_gpu_gave() {
    replay_all(recorded(include_str!("recording.txt")), |text, recorded| replay(&Form::new(text), recorded));
}

#[test]
fn every_form_of_a_warp_gives_what_a_gpu_gave_and_is_clean() {
    replay_all(
        recorded(include_str!("kernels/recording.txt")).filter(|(name, _)| !name.starts_with(RANDOM)),
        replay_kernel,
    );
}

#[test]
fn every_random_kernel_gives_what_a_gpu_gave_and_is_clean() {
    replay_all(
        recorded(include_str!("kernels/recording.txt")).filter(|(name, _)| name.starts_with(RANDOM)),
        replay_kernel,
    );
}

fn recorded(recording: &str) -> impl Iterator<Item = (&str, Vec<u64>)> {
    recording.lines().filter(|line| !line.starts_with('#')).map(|line| {
        let (text, values) = line.split_once('\t').unwrap();
        (text, values.split(' ').map(|value| u64::from_str_radix(value, 16).unwrap()).collect())
    })
}

fn replay_all<'a>(lines: impl Iterator<Item = (&'a str, Vec<u64>)>, replay: fn(&str, &[u64]) -> Result<(), String>) {
    let outcomes: Vec<_> =
        lines.map(|(text, values)| replay(text, &values).map_err(|why| format!("{text}: {why}"))).collect();
    assert!(!outcomes.is_empty(), "the recording is empty");
    let failures: Vec<String> = outcomes.iter().filter_map(|outcome| outcome.clone().err()).collect();
    assert!(failures.is_empty(), "{} of {} differ:\n{}", failures.len(), outcomes.len(), failures.join("\n"));
}

fn replay_kernel(name: &str, recorded: &[u64]) -> Result<(), String> {
    let kernel = Kernel::named(name);
    for mode in [Mode::Check, Mode::Run] {
        if [digest_of(&run(&kernel, mode)?)] != recorded {
            return Err(format!("the digest differs under {mode:?}"));
        }
    }
    Ok(())
}

fn replay(form: &Form, recorded: &[u64]) -> Result<(), String> {
    let cases = form.inputs();
    let results = form.results(&run_form(form, &cases)?);
    if let [recorded_digest] = *recorded {
        return if digest(&results) == recorded_digest { Ok(()) } else { Err("the digest differs".into()) };
    }
    assert_eq!(recorded.len(), results.len(), "the recording of `{}` has other cases", form.text);
    for (index, (&theirs, &ours)) in recorded.iter().zip(&results).enumerate() {
        let inputs = cases[index / form.results_per_case()];
        if theirs != ours && !(form.is_approximate() && tolerance::agrees(form, inputs[0], theirs, ours)) {
            return Err(format!("for {inputs:x?} the GPU gave {theirs:x}, not {ours:x}"));
        }
    }
    Ok(())
}

fn run_form(form: &Form, cases: &[[u64; 4]]) -> Result<Vec<[u64; 4]>, String> {
    let memory = cases.iter().flatten().flat_map(|slot| slot.to_le_bytes()).collect();
    let kernel = Kernel { ptx: form.ptx(), blocks: cases.len() as u32 / BLOCK, threads: BLOCK, memory };
    let slots: Vec<u64> = run(&kernel, Mode::Run)?.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    Ok(slots.as_chunks().0.to_vec())
}

/// The memory that the kernel leaves. Any finding is a failure.
fn run(Kernel { ptx, blocks, threads, memory }: &Kernel, mode: Mode) -> Result<Vec<u8>, String> {
    let (sender, events) = channel();
    let mut device = Device::new(
        Settings { search: Search::None, ..Settings::new(mode) },
        Arc::new(move |event| _ = sender.send(event)),
    );
    let module = device.load(&[Source { name: "form.ptx".into(), text: ptx.clone() }]).map_err(|gap| gap.message)?;
    let kernel = device.kernel(module, "form").map_err(|gap| gap.message)?;
    let array = device.allocate(memory.len() as u64).unwrap();
    device.write(array, memory).unwrap();
    let launch = Launch {
        grid: [*blocks, 1, 1],
        block: [*threads, 1, 1],
        arguments: array.to_le_bytes().into(),
        ..Launch::default()
    };
    let end = device.launch(&kernel, &launch);
    let mut bytes = vec![0; memory.len()];
    device.read(array, &mut bytes).unwrap();
    match events.try_iter().find(|event| matches!(event, Event::Finding { .. })) {
        Some(finding) => Err(format!("{finding:?}")),
        None => end.map(|()| bytes).map_err(|error| error.to_string()),
    }
}
