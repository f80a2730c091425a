//! A stand-in for the CUDA runtime, preloaded into the program under test.
//!
//! `api` is the C ABI: it unpacks arguments and hands them to `runtime`, which keeps the state of one
//! simulated device. The library is also loaded into processes that never use CUDA, so nothing happens
//! before the first call.

mod api;
mod caller;
mod channel;
mod foreign;
mod properties;
mod runtime;
mod status;
mod thread;
mod version;
