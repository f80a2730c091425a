//! Observers that turn the machine's events into findings.
//!
//! A [`Checker`] lives as long as its device, since undefined values and findings outlast a launch.
//! Each check has a file or a folder, whose header says how it works and what it can miss.

mod barriers;
mod bounds;
mod deadlock;
mod describe;
mod findings;
mod masks;
mod observer;
mod races;
mod taint;
mod traps;

use std::sync::Arc;

use describe::Scene;
pub use describe::demangle;
use findings::Findings;
pub use findings::Sink;
use machine::{Allocation, Executable, Fault, Launch, Memory, Outcome, Unobserved};
use observer::AllChecks;
use report::{Event, Gap, Mode};
use rustc_hash::FxHashMap;
use taint::GlobalTaint;

pub struct Checker {
    mode: Mode,
    findings: Findings,
    taint: GlobalTaint,
    /// The mangled names of the program's variables, by address.
    names: FxHashMap<u64, String>,
}

/// A launch, as far as it went.
pub struct Checked {
    /// A fault that stopped it is among the findings already.
    pub end: Result<Option<Fault>, Gap>,
    /// What the kernel printed.
    pub output: Vec<u8>,
}

impl Checker {
    /// In [`Mode::Run`] it reports only the faults that stop a launch.
    pub fn new(mode: Mode, sink: Sink) -> Checker {
        Checker { mode, findings: Findings::new(sink), taint: GlobalTaint::default(), names: FxHashMap::default() }
    }

    pub fn launch(&mut self, executable: &Arc<Executable>, launch: &Launch, memory: &mut Memory) -> Checked {
        let scene = Scene { executable, launch, names: &self.names };
        self.findings.send(Event::LaunchStarted { kernel: scene.kernel_name() });
        let Outcome { mut end, warp_instructions, output } = match self.mode {
            Mode::Run => machine::launch(executable, launch, memory, &mut Unobserved),
            Mode::Check => {
                let mut checks = AllChecks::new(scene, memory, &mut self.findings, &mut self.taint);
                let mut outcome = machine::launch(executable, launch, memory, &mut checks);
                if let (Ok(None), Some(gap)) = (&outcome.end, checks.finish()) {
                    outcome.end = Err(gap);
                }
                self.taint.reach_host_directly(memory, &mut self.findings);
                outcome
            }
        };
        match &mut end {
            Ok(Some(Fault::BadAccess(access))) => bounds::report(scene, &mut self.findings, access),
            Ok(Some(Fault::Deadlock(deadlock))) => self.findings.add(deadlock::explain(scene, deadlock)),
            Ok(Some(fault)) => self.findings.add(traps::explain(scene, fault)),
            Ok(None) | Err(_) => {}
        }
        self.findings.flush();
        if matches!(end, Ok(None | Some(Fault::Assertion { .. } | Fault::Trap { .. }))) {
            self.findings.send(Event::LaunchEnded { warp_instructions });
        }
        Checked { end: end.map_err(|gap| scene.gap(gap)), output }
    }

    /// Lets findings call the allocation at `address` by a variable's mangled name.
    pub fn name(&mut self, address: u64, name: String) {
        self.names.insert(address, name);
    }

    /// The host reads these bytes.
    pub fn read_by_host(&mut self, address: u64, bytes: u64) {
        self.taint.reach_host(address..address + bytes, &mut self.findings);
        self.findings.flush();
    }

    /// The host gives these bytes a value.
    pub fn written_by_host(&mut self, address: u64, bytes: u64) {
        self.taint.clear(address..address + bytes);
    }

    pub fn copied(&mut self, to: u64, from: u64, bytes: u64) {
        self.taint.copy(to, from..from + bytes);
    }

    pub fn freed(&mut self, allocation: Allocation) {
        self.written_by_host(allocation.base, allocation.size);
    }
}
