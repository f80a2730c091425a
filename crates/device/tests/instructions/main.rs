//! Replays what a real GPU computed for each instruction form. `record.rs` makes the recording.

mod form;
mod inputs;
mod tolerance;

use form::{BLOCK, Form, digest};
use report::Mode;
use warpcheck_device::{Device, Launch, Source};

#[test]
fn every_form_gives_what_a_gpu_gave() {
    let lines: Vec<&str> = include_str!("recording.txt").lines().filter(|line| !line.starts_with('#')).collect();
    assert!(!lines.is_empty(), "the recording is empty");
    let failures: Vec<String> = lines
        .iter()
        .filter_map(|line| {
            let (text, values) = line.split_once('\t').unwrap();
            let recorded: Vec<u64> = values.split(' ').map(|value| u64::from_str_radix(value, 16).unwrap()).collect();
            replay(&Form::new(text), &recorded).err().map(|why| format!("{text}: {why}"))
        })
        .collect();
    assert!(failures.is_empty(), "{} of {} forms differ:\n{}", failures.len(), lines.len(), failures.join("\n"));
}

fn replay(form: &Form, recorded: &[u64]) -> Result<(), String> {
    let cases = form.inputs();
    let results = form.results(&run(form, &cases)?);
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

fn run(form: &Form, cases: &[[u64; 4]]) -> Result<Vec<[u64; 4]>, String> {
    let mut device = Device::new(Mode::Run, Box::new(drop));
    let module = device.load(&[Source { name: "form.ptx".into(), text: form.ptx() }]).map_err(|gap| gap.message)?;
    let kernel = device.kernel(module, "form").map_err(|gap| gap.message)?;
    let mut bytes: Vec<u8> = cases.iter().flatten().flat_map(|slot| slot.to_le_bytes()).collect();
    let array = device.allocate(bytes.len() as u64).unwrap();
    device.write(array, &bytes).unwrap();
    let launch = Launch {
        grid: [cases.len() as u32 / BLOCK, 1, 1],
        block: [BLOCK, 1, 1],
        arguments: array.to_le_bytes().into(),
        ..Launch::default()
    };
    device.launch(&kernel, &launch).map_err(|error| error.to_string())?;
    device.read(array, &mut bytes).unwrap();
    let slots: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    Ok(slots.as_chunks().0.to_vec())
}
