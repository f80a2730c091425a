//! Times `check` beside PoCL's compiled code, on the kernels of `kernels.h`. Arguments name those to take.

#[path = "../../tests/common/mod.rs"]
mod common;

use std::path::Path;
use std::process::Command;

const ROUNDS: usize = 5;

/// What a host prints.
struct Figures {
    seconds: f64,
    sum: f64,
}

fn main() {
    let wanted = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    let folder = tempfile::tempdir().unwrap();
    let host = &folder.path().join("host");
    let built = Command::new("c++").args(["-O2", "benches/speed/opencl_host.cpp", "-lOpenCL", "-o"]).arg(host).status();
    assert!(built.unwrap().success(), "this needs OpenCL's headers and loader");

    println!("| Kernel | PoCL, ms | `check`, ms | times PoCL | Two threads, speed-up |\n|---|--:|--:|--:|--:|");
    let mut ratios = Vec::new();
    for (kernel, blocks) in launches().filter(|(kernel, _)| wanted.is_empty() || wanted.iter().any(|it| it == kernel)) {
        // They take turns, so that a busy moment of the machine harms all alike.
        let mut least = [f64::INFINITY; 3];
        for _ in 0..ROUNDS {
            let round = [pocl(host, kernel, blocks), check(kernel, 1), check(kernel, 2)];
            for (least, figures) in least.iter_mut().zip(&round) {
                assert!((figures.sum / round[0].sum - 1.0).abs() < 1e-3, "`{kernel}` has another result than PoCL's");
                *least = figures.seconds.min(*least);
            }
        }
        let [pocl, one, two] = least;
        println!("| {kernel} | {:.0} | {:.0} | {:.2} | {:.2} |", pocl * 1e3, one * 1e3, one / pocl, one / two);
        ratios.push(one / pocl);
    }
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    println!("geometric mean {mean:.2}, worst {:.1}", ratios.into_iter().fold(0.0, f64::max));
}

/// Each kernel's name and number of blocks.
fn launches() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("kernels.h").split("LAUNCH(").skip(1).filter_map(|call| call.split_once(')')?.0.split_once(", "))
}

fn pocl(host: &Path, kernel: &str, blocks: &str) -> Figures {
    let mut command = Command::new(host);
    command.args([kernel, blocks]).current_dir("benches/speed").env("POCL_MAX_PTHREAD_COUNT", "1");
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    parse(&String::from_utf8_lossy(&output.stdout))
}

fn check(kernel: &str, threads: usize) -> Figures {
    let arguments = format!("benches/speed/cuda_host.cu --no-rerun --threads {threads} -- {kernel}");
    let outcome = common::warpcheck("check", arguments.split(' '));
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
    parse(&outcome.stdout)
}

fn parse(line: &str) -> Figures {
    let (seconds, sum) = line.trim().split_once(' ').unwrap();
    Figures { seconds: seconds.parse().unwrap(), sum: sum.parse().unwrap() }
}
