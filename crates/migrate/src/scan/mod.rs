//! Finds reliance on lockstep in kernels that nobody launches.
//!
//! A `probe` walks one warp through a kernel on a made-up `sample` launch, with the machine's arithmetic. Thread
//! indices are exact; arguments and loaded values are invented, and each register's `provenance` says which of those
//! it owes something to.
//! The `search` varies the sample until each comparison on an argument has gone both ways. What a probe sees is
//! certain only if no invented value made it so; otherwise the suspect carries a [`Doubt`].
//!
//! It can miss what lies behind a comparison that the search cannot solve, what takes more turns of a loop than a probe
//! makes, and all that happens between warps except at barriers.

mod accesses;
mod barriers;
mod candidate;
mod describe;
mod explain;
mod flow;
mod intrinsics;
mod probe;
mod provenance;
mod sample;
mod scan_report;
mod search;
mod table;
mod turning;

use std::convert::Infallible;

use ir::{Program, Unit};
use machine::Executable;
use rayon::prelude::*;
use report::{AccessKind, NoVerdict, Site};

pub use candidate::{Doubt, Rule};
pub use scan_report::{ScanReport, Status, has_run};

/// One breach of a rule at one place, in one kernel.
#[derive(Clone, Debug)]
pub struct Suspect {
    pub rule: Rule,
    /// `None` if the fault follows from the code alone.
    pub doubt: Option<Doubt>,
    /// A race's two sides in lockstep order, and likewise the two places where threads wait; otherwise one.
    pub sites: Vec<Site>,
    /// What each side of a race does.
    pub accesses: [AccessKind; 2],
    /// The memory or the mask that it is about.
    pub subject: String,
}

/// What a scan found in one kernel.
#[derive(Clone, Debug)]
pub struct Scanned {
    pub name: String,
    /// Where the kernel is defined.
    pub file: String,
    pub suspects: Vec<Suspect>,
    /// Its output may change with the order in which warps run, even if it is right.
    pub depends_on_order: bool,
    /// The parts of it that were not analysed, each with the reason as its label.
    pub skipped: Vec<Site>,
}

/// Scans every kernel in one PTX file, for which `name` stands in messages.
pub fn module(name: &str, text: String) -> Result<Vec<Scanned>, NoVerdict> {
    let unreadable =
        |line: u32, cause: &str| NoVerdict::new(format!("cannot read the PTX of `{name}`: line {line}: {cause}"));
    let module = ptx::parse(&text).map_err(|error| unreadable(error.position.line, &error.message))?;
    let mut program = Program::link(vec![Unit { name: name.into(), text, module }])
        .map_err(|error| unreadable(error.position.line, &error.message))?;
    let mut addresses = sample::variable_addresses();
    let Ok(()) = program.place(|_| Ok::<_, Infallible>(addresses.next().unwrap_or_default()));

    let scan = |kernel_name| match program.kernel(kernel_name)? {
        Ok(kernel) => {
            let executable = Executable::new(kernel);
            Some(describe::scanned(&executable.kernel, program.globals(), search::explore(&executable)))
        }
        Err(error) => Some(describe::malformed(name, kernel_name, &error)),
    };
    Ok(Vec::from_iter(program.kernel_names()).into_par_iter().filter_map(scan).collect())
}
