//! A stand-in for CUDA, preloaded into the program under test.
//!
//! `runtime` and `driver` are the C ABIs of CUDA's two APIs. They only unpack arguments: all state and all rules are in the
//! one [`device::Context`] that `process` holds, and for which `watch` sees the host's loads and stores. `loader` leads
//! copies of CUDA that the program brings with it here, and `jit` gets PTX out of the compilers that it calls. The library
//! is also loaded into processes that never use CUDA, so next to nothing happens before the first call.

#[macro_use]
mod export;

mod attributes;
mod backlog;
mod call_sites;
mod channel;
mod driver;
mod foreign;
mod invocation;
mod jit;
mod libraries;
mod loader;
mod process;
mod python;
mod runtime;
mod thread;
mod watch;
