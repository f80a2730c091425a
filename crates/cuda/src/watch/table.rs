//! The guards that are set, and the log of what they have shown. Signal handlers use both, so nothing that they call
//! here allocates.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use device::context::{Deed, Guard, PAGE_BYTES, is_in_host_function};

use super::{signals, system_calls};

const MAX_ENTRIES: usize = 1 << 16;
const MAX_FRAMES: usize = 24;
/// How many accesses of one instruction are followed. Each takes some microseconds.
const STEPS_FOR_EACH_INSTRUCTION: u32 = 1 << 14;
const MAX_FUTEX_PAGES: usize = 64;

pub static IS_WORKING: AtomicBool = AtomicBool::new(false);
pub static HAS_ENTRIES: AtomicBool = AtomicBool::new(false);
/// The start of the first guard and the end of the last.
pub static HULL: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

static TABLE: Mutex<Table> = Mutex::new(Table {
    guards: Vec::new(),
    generation: 0,
    is_disturbed: false,
    futex_pages: Vec::new(),
    entries: Vec::new(),
    steps: [0; 4096],
});

/// The state of the watch.
pub struct Table {
    guards: Vec<Guard>,
    /// Counts the times that the guards have been replaced.
    pub generation: u64,
    /// Some guarded pages have been left open.
    is_disturbed: bool,
    /// These stay open for as long as a guard covers them.
    futex_pages: Vec<u64>,
    entries: Vec<Entry>,
    /// How many accesses have been followed, by a hash of the instruction's address.
    steps: [u32; 4096],
}

/// What a handler logs for a `Sighting`.
#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "a handler cannot allocate")]
pub enum Entry {
    Access { bytes: Range<u64>, deed: Deed, trace: Trace, is_in_host_function: bool },
    Gap,
    TooMany,
}

/// Return addresses, innermost first.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Trace {
    addresses: [usize; MAX_FRAMES],
    count: usize,
}

impl Trace {
    /// From the frame that was interrupted at `instruction`, or else from here. Also gives the start of that function.
    pub fn capture(instruction: Option<usize>) -> (Trace, usize) {
        let mut trace = Trace::default();
        let mut function = 0;
        let visit = |frame: &backtrace::Frame| {
            let is_interrupted = trace.count == 0 && instruction == Some(frame.ip().addr());
            if is_interrupted {
                function = frame.symbol_address().addr();
            }
            if is_interrupted || trace.count > 0 || instruction.is_none() {
                // A return address is looked up as the instruction before it.
                trace.addresses[trace.count] = frame.ip().addr() + usize::from(is_interrupted);
                trace.count += 1;
            }
            trace.count < MAX_FRAMES
        };
        // SAFETY: on Linux, unwinding needs no lock of that crate's.
        unsafe { backtrace::trace_unsynchronized(visit) };
        (trace, function)
    }

    pub fn addresses(&self) -> &[usize] {
        &self.addresses[..self.count]
    }
}

/// Signals are blocked meanwhile, since a handler of the program's may touch a guarded page.
pub fn with<T>(action: impl FnOnce(&mut Table) -> T) -> T {
    signals::blocking_all(|| in_handler(action))
}

/// For our handlers, in which they are blocked already.
pub fn in_handler<T>(action: impl FnOnce(&mut Table) -> T) -> T {
    action(&mut TABLE.lock().unwrap_or_else(PoisonError::into_inner))
}

/// The pages that hold any of `bytes`.
pub fn pages_of(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / PAGE_BYTES * PAGE_BYTES..bytes.end.saturating_add(PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES
}

fn protect(pages: &Range<u64>, protection: i32) -> bool {
    // SAFETY: the pages hold nothing but memory that the program shares with the device, and our handler undoes this.
    pages.is_empty() || unsafe { libc::mprotect(pages.start as _, (pages.end - pages.start) as usize, protection) == 0 }
}

fn unprotect(pages: &Range<u64>) -> bool {
    protect(pages, libc::PROT_READ | libc::PROT_WRITE)
}

fn common(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}

impl Table {
    pub fn replace(&mut self, guards: &[Guard]) {
        if self.guards == guards && !self.is_disturbed {
            return;
        }
        self.entries.reserve(MAX_ENTRIES - self.entries.len());
        self.futex_pages.reserve(MAX_FUTEX_PAGES - self.futex_pages.len());
        // A system call first shows its buffer and then reads this, so one of us sees the other.
        HULL[0].store(guards.first().map_or(0, |guard| guard.pages.start), Ordering::SeqCst);
        HULL[1].store(guards.last().map_or(0, |guard| guard.pages.end), Ordering::SeqCst);
        let is_among = |guard: &Guard, all: &[Guard]| {
            all.binary_search_by_key(&guard.pages.start, |other| other.pages.start)
                .is_ok_and(|index| all[index] == *guard)
        };
        self.futex_pages.retain(|page| guards.iter().any(|guard| guard.pages.contains(page)));
        let old = std::mem::replace(&mut self.guards, guards.to_vec());
        for guard in old.iter().filter(|guard| !is_among(guard, guards)) {
            unprotect(&guard.pages);
        }
        for guard in guards.iter().filter(|guard| self.is_disturbed || !is_among(guard, &old)) {
            self.close(&guard.pages);
        }
        self.is_disturbed = false;
        self.generation += 1;
    }

    pub fn guard_at(&self, address: u64) -> Option<Guard> {
        self.meeting(&(address..address.saturating_add(1))).first().cloned()
    }

    fn meeting(&self, bytes: &Range<u64>) -> &[Guard] {
        let later = &self.guards[self.guards.partition_point(|guard| guard.pages.end <= bytes.start)..];
        &later[..later.partition_point(|guard| guard.pages.start < bytes.end)]
    }

    /// Lifts the guards from these pages, until they are closed or the guards are replaced. Says whether there were any.
    pub fn open(&self, pages: &Range<u64>) -> bool {
        for guard in self.meeting(pages) {
            // Part of a guard takes two more mappings, which the process may not have.
            _ = unprotect(&common(&guard.pages, pages)) || unprotect(&guard.pages);
        }
        !self.meeting(pages).is_empty()
    }

    /// Opens them until the device next sets its guards.
    pub fn leave_open(&mut self, pages: &Range<u64>) {
        self.open(pages);
        self.is_disturbed = true;
    }

    /// The kernel may be asked to wait on a word there, by a call that we cannot see.
    pub fn keep_open_for_futex(&mut self, page: u64) {
        if self.futex_pages.len() < MAX_FUTEX_PAGES {
            self.futex_pages.push(page);
        }
        self.leave_open(&(page..page + PAGE_BYTES));
    }

    /// Protects what is guarded of these pages, but for those that the kernel is using.
    pub fn close(&self, pages: &Range<u64>) {
        for guard in self.meeting(pages) {
            let mut left = common(&guard.pages, pages);
            while !left.is_empty() {
                let futexes = self.futex_pages.iter().map(|&page| page..page + PAGE_BYTES);
                let in_use = system_calls::pages_in_use().chain(futexes).filter(|used| !common(used, &left).is_empty());
                let used = in_use.min_by_key(|used| used.start).unwrap_or(left.end..left.end);
                protect(&(left.start..used.start), if guard.allows_reads { libc::PROT_READ } else { libc::PROT_NONE });
                left.start = used.end;
            }
        }
    }

    /// Says whether one more access of this instruction may be followed.
    pub fn take_step(&mut self, instruction: usize) -> bool {
        let steps = &mut self.steps[(instruction ^ instruction >> 12) % 4096];
        *steps = steps.saturating_add(1);
        *steps <= STEPS_FOR_EACH_INSTRUCTION
    }

    pub fn log_access(&mut self, bytes: Range<u64>, deed: Deed, trace: Trace) {
        let is_in_host_function = is_in_host_function();
        if let Some(Entry::Access { bytes: last, deed: done, trace: place, is_in_host_function: was }) =
            self.entries.last_mut()
            && (*done, *place, *was) == (deed, trace, is_in_host_function)
            && bytes.start <= last.end
            && last.start <= bytes.end
        {
            *last = last.start.min(bytes.start)..last.end.max(bytes.end);
        } else {
            self.log(Entry::Access { bytes, deed, trace, is_in_host_function });
        }
    }

    pub fn log(&mut self, entry: Entry) {
        if IS_WORKING.load(Ordering::SeqCst) {
            return;
        }
        match self.entries.capacity().min(MAX_ENTRIES) - self.entries.len() {
            0 => {}
            1 => self.entries.push(Entry::TooMany),
            _ => self.entries.push(entry),
        }
        HAS_ENTRIES.store(true, Ordering::SeqCst);
    }

    pub fn take_entries(&mut self) -> Vec<Entry> {
        let has_gaps = !self.futex_pages.is_empty();
        HAS_ENTRIES.store(has_gaps, Ordering::SeqCst);
        has_gaps.then_some(Entry::Gap).into_iter().chain(self.entries.drain(..)).collect()
    }
}
