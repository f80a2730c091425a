//! Launching a kernel.

use std::io::Write;

use machine::{Fault, first_lane};

use crate::{Device, Error, Kernel};

pub const MAX_THREADS_PER_BLOCK: u32 = 1024;
pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
/// Static and dynamic together, for a kernel that has opted in to the most.
pub const MAX_SHARED_BYTES: u32 = 227 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The size of the dynamic shared array.
    pub shared_bytes: u32,
    pub cooperative: bool,
    /// The kernel's parameters, each at its offset.
    pub arguments: Vec<u8>,
}

impl Device {
    /// Then a kernel that waits for ever for global memory may only be waiting for work that has yet to be issued.
    pub fn set_has_other_streams(&mut self, has_other_streams: bool) {
        self.engine.set_has_other_streams(has_other_streams);
    }

    /// Runs the kernel to its end. What it prints goes to standard output.
    pub fn launch(&mut self, kernel: &Kernel, launch: &Launch) -> Result<(), Error> {
        let Launch { grid, block, shared_bytes, .. } = *launch;
        let mut run =
            machine::Launch { grid, block, shared_bytes, arguments: launch.arguments.clone(), ..Default::default() };
        validate(kernel, &run).map_err(Error::InvalidConfiguration)?;
        if launch.cooperative {
            // Cooperative groups expect two words: the workspace's size, and their barrier.
            run.grid_workspace = self.allocate(8)?;
            self.write(run.grid_workspace, &8u64.to_le_bytes())?;
        }
        let launched = self.engine.launch(&kernel.0, &run, &mut self.memory);
        if launch.cooperative {
            self.free(run.grid_workspace)?;
        }
        // As with a GPU, a closed stream is no reason to fail the launch.
        let mut stdout = std::io::stdout();
        _ = stdout.write_all(&launched.output).and_then(|()| stdout.flush());
        match launched.end.map_err(Error::NoVerdict)? {
            None => Ok(()),
            Some(Fault::Assertion { warp, group, condition, file, line, function }) => {
                let [block, thread] = [
                    run.block_index(warp.block.index),
                    run.thread_index(32 * warp.index + first_lane(group.lanes) as u32),
                ]
                .map(|[x, y, z]| format!("[{x},{y},{z}]"));
                _ = writeln!(
                    std::io::stderr(),
                    "{file}:{line}: {function}: block: {block}, thread: {thread} Assertion `{condition}` failed."
                );
                Err(Error::Assertion)
            }
            Some(Fault::Trap { .. }) => Err(Error::Trap),
            Some(Fault::BadAccess(_) | Fault::Deadlock(_) | Fault::DivergentMask { .. }) => Err(Error::Fault),
        }
    }
}

fn validate(kernel: &Kernel, launch: &machine::Launch) -> Result<(), String> {
    for (what, sizes, limits) in [("grid", launch.grid, MAX_GRID), ("block", launch.block, MAX_BLOCK)] {
        if sizes.iter().zip(limits).any(|(size, limit)| !(1..=limit).contains(size)) {
            return Err(format!("a {what} of {sizes:?} is not between [1, 1, 1] and {limits:?}"));
        }
    }
    let attributes = kernel.attributes();
    let threads = launch.threads_per_block();
    if threads > attributes.max_threads {
        return Err(format!(
            "a block of {threads} threads is more than the {} that the kernel allows",
            attributes.max_threads
        ));
    }
    let shared_bytes = attributes.shared_bytes.saturating_add(launch.shared_bytes);
    if shared_bytes > MAX_SHARED_BYTES {
        return Err(format!(
            "{shared_bytes} bytes of shared memory are more than the {MAX_SHARED_BYTES} that a block can have"
        ));
    }
    let given = launch.arguments.len();
    let needed = kernel.0.kernel.parameter_bytes() as usize;
    if given < needed {
        return Err(format!("the kernel takes {needed} bytes of arguments, not {given}"));
    }
    Ok(())
}
