//! The options that leave launches unchecked.

use std::num::NonZero;

use clap::Args;
use device::{Filter, KernelNames};

/// The options that choose which launches are checked.
#[derive(Args)]
#[group(id = "filters")]
pub struct Options {
    /// Check only this kernel: its name, or kne=NAME, kns=SUBSTRING or regex=REGEX for the mangled name. Others only run
    #[arg(long, value_name = "NAME")]
    kernel_name: Vec<KernelNames>,
    /// Only run this kernel; the forms are the same
    #[arg(long, value_name = "NAME")]
    kernel_name_exclude: Vec<KernelNames>,
    /// Only run the first N launches of the chosen kernels, in each process
    #[arg(long, value_name = "N", default_value_t = 0)]
    launch_skip: u64,
    /// Then check N of them; 0 checks all
    #[arg(long, value_name = "N", default_value_t = 0)]
    launch_count: u64,
    /// End each process when it comes to the launch after its first N, and give the verdict for those
    #[arg(long, value_name = "N")]
    pub stop_after: Option<NonZero<u64>>,
}

impl Options {
    pub fn is_empty(&self) -> bool {
        self.filter().is_empty() && self.stop_after.is_none()
    }

    pub fn filter(&self) -> Filter {
        let kernels = self.kernel_name.clone();
        let excluded = self.kernel_name_exclude.clone();
        Filter { kernels, excluded, skip: self.launch_skip, count: self.launch_count }
    }
}
