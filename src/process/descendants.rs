//! Finds the processes that descend from this one.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use rustix::process::{Pid, Signal, getpid, kill_process};

/// Parents get it first, so that they start no successors to their children.
pub fn signal_all(signal: Signal) {
    let mut children = children_by_parent();
    let mut pending = vec![getpid()];
    while let Some(parent) = pending.pop() {
        for child in children.remove(&parent).unwrap_or_default() {
            // This fails if it has just ended, which is what we want of it.
            _ = kill_process(child, signal);
            pending.push(child);
        }
    }
}

fn children_by_parent() -> HashMap<Pid, Vec<Pid>> {
    let mut children = HashMap::<_, Vec<_>>::new();
    // The numbers in another namespace's `/proc` are not those of our processes.
    if family(Path::new("/proc/self")).is_some_and(|(own, _)| own == getpid()) {
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            if let Some((child, Some(parent))) = family(&entry.path()) {
                children.entry(parent).or_default().push(child);
            }
        }
    }
    children
}

/// A process and its parent, from `PID (NAME) STATE PARENT ...`, in which the name may hold anything.
fn family(folder: &Path) -> Option<(Pid, Option<Pid>)> {
    let stat = String::from_utf8_lossy(&fs::read(folder.join("stat")).ok()?).into_owned();
    let pid = |word: Option<&str>| Pid::from_raw(word?.parse().ok()?);
    Some((pid(stat.split(' ').next())?, pid(stat.rsplit_once(") ")?.1.split(' ').nth(1))))
}
