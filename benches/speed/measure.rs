//! One run of one workload, under warpcheck or an OpenCL implementation.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use crate::common;

#[derive(Clone, Copy)]
pub struct Figures {
    pub seconds: f64,
    pub megabytes: u64,
    pub instructions: f64,
}

impl Figures {
    fn parse(line: &str, instructions: f64) -> Figures {
        let (seconds, megabytes) = line.trim().split_once(' ').unwrap();
        Figures { seconds: seconds.parse().unwrap(), megabytes: megabytes.parse().unwrap(), instructions }
    }

    /// Millions of warp instructions a second.
    pub fn rate(&self) -> f64 {
        self.instructions / self.seconds / 1e6
    }
}

/// The median run of each. They take turns, so that a busy moment of the machine harms all alike.
pub fn medians<const N: usize>(count: usize, contestants: [&dyn Fn() -> Figures; N]) -> [Figures; N] {
    let mut rounds: Vec<_> = (0..count).map(|_| contestants.map(|measure| measure())).collect();
    std::array::from_fn(|index| {
        rounds.sort_by(|a, b| a[index].seconds.total_cmp(&b[index].seconds));
        rounds[count / 2][index]
    })
}

/// `words` are the command and its options.
pub fn warpcheck(words: &str, workload: &str, elements: u32) -> Figures {
    limited_to("", words, workload, elements)
}

pub fn limited_to(instruction_set: &str, words: &str, workload: &str, elements: u32) -> Figures {
    let (verb, options) = words.split_once(' ').unwrap();
    let arguments = format!("benches/speed/workloads.cu --no-rerun {options} -- {workload} {elements}");
    let mut command = common::command();
    command.env("WARPCHECK_SIMD", instruction_set);
    let outcome = common::outcome(command, verb, arguments.split(' '));
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
    Figures::parse(&outcome.stdout, outcome.json["warp_instructions"].as_f64().unwrap())
}

pub fn build_twins(executable: &Path) {
    let built =
        Command::new("cc").args(["-O2", "benches/speed/twins.c", "-lOpenCL", "-lm", "-o"]).arg(executable).status();
    assert!(built.unwrap().success(), "the twins need OpenCL's headers and loader");
}

/// The first launch compiles the kernel, so the second is timed.
pub fn pocl(twins: &Path, workload: &str, elements: u32) -> Figures {
    twin(Command::new(twins).env("POCL_MAX_PTHREAD_COUNT", "1"), workload, elements, 2)
}

pub fn oclgrind(twins: &Path, workload: &str, elements: u32) -> Figures {
    twin(Command::new("oclgrind").args(["--num-threads", "1", "--data-races"]).arg(twins), workload, elements, 1)
}

fn twin(command: &mut Command, workload: &str, elements: u32, launches: u32) -> Figures {
    command.arg(workload).args([elements, launches].map(|number| number.to_string()));
    let output = command.stdin(File::open("benches/speed/twins.cl").unwrap()).output();
    let output = output.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Figures::parse(&String::from_utf8_lossy(&output.stdout), 0.0)
}
