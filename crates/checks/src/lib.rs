//! Observers that turn the machine's events into findings, and the search for schedules that prove them.
//!
//! Each check has a file or a folder, whose header says how it works and what it can miss.

mod apart;
mod barriers;
mod bounds;
mod checker;
mod coverage;
mod deadlock;
mod describe;
mod filter;
mod findings;
mod journal;
mod masks;
mod meter;
mod observer;
mod pages;
mod races;
mod record;
mod repeats;
mod search;
mod settings;
mod taint;
mod trace;
mod traps;
mod unchecked;
mod writable;

pub use checker::{Checked, Checker};
pub use describe::demangle;
pub use filter::{Filter, KernelNames};
pub use findings::Sink;
pub use search::Token;
pub use settings::{Budget, Exploring, Record, Scheduling, Search, Settings, answers_to};

/// The item at `index`, with defaults added as far as that.
#[inline(always)]
fn grown<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    #[cold]
    fn grow<T: Default>(items: &mut Vec<T>, len: usize) {
        items.resize_with(len, T::default);
    }
    if index >= items.len() {
        grow(items, index + 1);
    }
    &mut items[index]
}
