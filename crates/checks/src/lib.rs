//! Observers that turn the machine's events into findings.
