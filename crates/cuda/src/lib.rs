//! A stand-in for CUDA, preloaded into the program under test.
//!
//! `runtime` is the C ABI of the runtime API. It only unpacks arguments: all state and all rules are in the one
//! [`device::Context`] that `process` holds, and for which `watch` sees the host's loads and stores. The library is also
//! loaded into processes that never use CUDA, so next to nothing happens before the first call.

mod attributes;
mod call_sites;
mod channel;
mod foreign;
mod invocation;
mod process;
mod runtime;
mod thread;
mod watch;
