//! `harden` and `provoke`: the user's own build, with its PTX rewritten as the compiler writes it.
//!
//! The command leaves an [`Order`] in a folder, and runs the build with a toolkit whose `cicc` is warpcheck. That carries
//! out the order on each module, and leaves a record of it in the folder, from which the command makes its report.

pub mod harden;
pub mod provoke;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Args;
use device::Filter;
use report::NoVerdict;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::build::tree::BuildTree;
use super::build::{is_probe, lines};
use crate::error::{Context, Result};
use crate::nvcc::wrapper::home::{self, Home};
use crate::nvcc::wrapper::rewriting::{self, Compiled};
use crate::nvcc::{Architecture, toolchain, wrapper};
use crate::output::say;
use crate::{cache, input, process};

const ORDER: &str = "order.json";
const RECORD_SUFFIX: &str = ".record";

/// The build that a command is to run.
#[derive(Args)]
pub struct Build {
    /// If nvcc is missing, first do what `warpcheck toolchain install` does
    #[arg(long)]
    install_toolchain: bool,
    /// The build's command: any that calls nvcc, such as `make`, `cmake --build build` or nvcc itself
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// What is to be done to each module of a build.
#[derive(Serialize, Deserialize)]
enum Order {
    Harden(Filter),
    Provoke(Vec<provoke::Hold>),
}

/// What an order came to in one module.
#[derive(Serialize, Deserialize)]
struct Record<T> {
    source: String,
    result: T,
}

impl Build {
    /// Returns a record for each module, or none if the command only configured a build.
    fn run<T: DeserializeOwned>(&self, order: &Order, verb: &str) -> Result<Vec<Record<T>>> {
        let named = self.command.first().filter(|program| Path::new(program).ends_with("nvcc"));
        let nvcc = named.and_then(|program| which::which(program).ok()).map(toolchain::through_links);
        let nvcc = nvcc.map_or_else(|| toolchain::find(self.install_toolchain), Ok)?;
        let home = Home::for_rewriting(&home::unwrapped(nvcc))?;
        home.vet_path()?;
        let scratch = cache::scratch()?;
        let folder = scratch.path();
        let trace = folder.join("bypassed");
        // File times come from a coarser clock than ours, so the start is read from a file.
        let written = fs::write(folder.join(ORDER), serde_json::to_vec(order).expect("every key is a string"));
        let started = written.and_then(|()| folder.join(ORDER).metadata()?.modified());
        let started = started.context(|| "cannot write to a temporary folder".into())?;
        let folders = self.command.iter().map(PathBuf::from).filter(|word| word.is_dir()).chain([".".into()]);
        let tree = || BuildTree::new(folders.clone(), &home.path, started);

        // Under `env` the command is looked for on the new PATH.
        let mut command = Command::new("env");
        command.args(named.map(|_| "nvcc")).args(&self.command[named.iter().len()..]);
        command.envs(home.variables(tree().owns_cuda_dir()));
        command.envs(rewriting::variables(folder, &trace, matches!(order, Order::Provoke(_))));
        let status = process::wait(command.spawn().context(|| "cannot start the build".into())?)?;

        let blamed = |gap| Err(tree().blame_under(gap, verb));
        if !status.success() {
            let how = status.code().map_or_else(|| status.to_string(), |code| format!("status {code}"));
            return blamed(NoVerdict::new(format!("the build failed with {how}")));
        }
        if let Some(source) = wrapper::bypassing_source(&lines(&trace)) {
            return blamed(NoVerdict::new(format!("`{source}` was compiled by an nvcc that is not warpcheck's")));
        }
        let (probes, records): (Vec<_>, Vec<_>) = records(folder)?.into_iter().partition(|it| is_probe(&it.source));
        if records.is_empty() && probes.is_empty() && !tree().has_recorded_home() {
            return blamed(NoVerdict::new("no CUDA was compiled").with_help(format!(
                "if the build is up to date, clean it; if it was configured without `warpcheck {verb}`, configure it \
                 afresh under that"
            )));
        }
        let replaced = Vec::from_iter(BTreeSet::from_iter(lines(&folder.join(rewriting::REPLACED_LOG))));
        if records.is_empty() {
            say(&format!("configured: run the build itself under `warpcheck {verb}` too\n"));
        } else if !replaced.is_empty() {
            let newer = Architecture::OLDEST_COMMON;
            say(&format!(
                "note: built for {newer} and later in place of {}, which cannot be had\n",
                replaced.join(", ")
            ));
        }
        Ok(records)
    }
}

fn records<T: DeserializeOwned>(folder: &Path) -> Result<Vec<Record<T>>> {
    let paths = fs::read_dir(folder).context(|| "cannot read a temporary folder".into())?.flatten().map(|it| it.path());
    paths.filter(|path| path.to_string_lossy().ends_with(RECORD_SUFFIX)).map(|path| read_json(&path)).collect()
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let cannot_read = || format!("cannot read `{}`", path.display());
    serde_json::from_str(&input::read_text(path).context(cannot_read)?).context(cannot_read)
}

/// Carries out the orders of all the commands that the build runs under. Delays go in last, so that they test hardening.
pub fn rewrite_module(Compiled { source, ptx }: Compiled) -> Result<()> {
    let folders = rewriting::folders();
    let orders = folders.iter().map(|folder| Ok((read_json(&folder.join(ORDER))?, folder)));
    let mut orders = orders.collect::<Result<Vec<(Order, _)>>>()?;
    orders.sort_by_key(|(order, _)| matches!(order, Order::Provoke(_)));
    let original = input::read_text(&ptx).context(|| format!("cannot read the PTX of `{source}`"))?;
    let mut text = original.clone();
    for (order, folder) in orders {
        text = match order {
            Order::Harden(filter) => recorded(folder, &source, harden::module(&source, &text, &filter)?)?,
            Order::Provoke(holds) => recorded(folder, &source, provoke::module(&source, &text, &holds)?)?,
        };
    }
    if text != original {
        fs::write(&ptx, text).context(|| format!("cannot write the PTX of `{source}`"))?;
    }
    Ok(())
}

/// Returns the text.
fn recorded<T: Serialize>(folder: &Path, source: &str, (text, result): (String, T)) -> Result<String> {
    let cannot_write = || "cannot write to a temporary folder".to_owned();
    let file = tempfile::Builder::new().suffix(RECORD_SUFFIX).disable_cleanup(true).tempfile_in(folder);
    let record = serde_json::to_vec(&Record { source: source.into(), result }).expect("every key is a string");
    fs::write(file.context(cannot_write)?, record).context(cannot_write).and(Ok(text))
}

fn unreadable(source: &str) -> String {
    format!("cannot read the PTX of `{source}`")
}
