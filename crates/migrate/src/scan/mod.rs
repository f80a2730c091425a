//! Finds reliance on lockstep in kernels that nobody launches.
//!
//! A `probe` walks one warp through a kernel on a made-up `sample` launch, with the machine's arithmetic. Thread
//! indices are exact; arguments and loaded values are invented, and each register's `provenance` says which of those
//! it owes something to.
//! The `search` varies the sample until each comparison on an argument has gone both ways. What a probe sees is
//! certain only if no invented value made it so; otherwise the suspect carries a [`Doubt`].
//!
//! It can miss what lies behind a comparison that the search cannot solve, what takes more turns of a loop than a probe
//! makes, and races between warps that flags, or values in memory, have a part in.

mod accesses;
mod barriers;
mod candidate;
mod conflict;
mod describe;
mod explain;
mod flow;
mod intrinsics;
mod probe;
mod provenance;
mod sample;
mod scan_report;
mod search;
mod shapes;
mod slice;
mod table;
mod turning;
mod warps;

use machine::Executable;
use rayon::prelude::*;
use report::{AccessKind, NoVerdict, RaceScope, Site};

pub use candidate::{Doubt, Rule};
pub use scan_report::{ScanReport, Status, has_run};
pub use table::aligned;

/// One breach of a rule at one place, in one kernel.
#[derive(Clone, Debug)]
pub struct Suspect {
    pub rule: Rule,
    /// For a race, the smallest group that holds both threads.
    pub scope: RaceScope,
    /// It may take a second turn of a loop to show.
    pub takes_turns: bool,
    /// `None` if the fault follows from the code alone.
    pub doubt: Option<Doubt>,
    /// A race's two sides in lockstep order, and likewise the two places where threads wait; otherwise one.
    pub sites: Vec<Site>,
    /// What each side of a race does.
    pub accesses: [AccessKind; 2],
    /// The memory or the mask that it is about.
    pub subject: String,
    /// It is a race on shared memory.
    pub is_in_shared: bool,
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
    /// It has a barrier or a launch bound that only a block of several warps would need.
    pub expects_warps: bool,
    /// The parts of it that were not analysed, each with the reason as its label.
    pub skipped: Vec<Site>,
}

/// Scans every kernel in one PTX file, for which `name` stands in messages.
pub fn module(name: &str, text: String) -> Result<Vec<Scanned>, NoVerdict> {
    kernels(name, text, |_| true)
}

/// The same, for the kernels whose mangled names are wanted.
pub fn kernels(name: &str, text: String, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Scanned>, NoVerdict> {
    let program = crate::link::program(name, text, |_| ())?;

    let scan = |kernel_name| match program.kernel(kernel_name)? {
        Ok(kernel) => {
            let executable = Executable::new(kernel);
            Some(describe::scanned(&executable.kernel, program.globals(), search::explore(&executable)))
        }
        Err(error) => Some(describe::malformed(name, kernel_name, &error)),
    };
    Ok(Vec::from_iter(program.kernel_names().filter(|name| is_wanted(name))).into_par_iter().filter_map(scan).collect())
}
