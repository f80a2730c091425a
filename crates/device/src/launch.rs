//! Launching a kernel.

use std::io::Write;

use machine::{Fault, first_lane};

use crate::{Code, Device, Error, Gpu, Kernel, Result};

/// The shape and the arguments of one launch.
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
    pub fn launch(&mut self, kernel: &Kernel, launch: &Launch) -> Result {
        self.validate(kernel, launch)?;
        let Launch { grid, block, shared_bytes, .. } = *launch;
        let mut run =
            machine::Launch { grid, block, shared_bytes, arguments: launch.arguments.clone(), ..Default::default() };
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
        match launched.end? {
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
            Some(
                Fault::StackOverflow { .. } | Fault::BadAccess(_) | Fault::Deadlock(_) | Fault::DivergentMask { .. },
            ) => Err(Error::Fault),
        }
    }

    /// Fails, with the reason, if the GPU would reject the launch.
    pub(crate) fn validate(&mut self, kernel: &Kernel, launch: &Launch) -> Result {
        for (what, shape, limits) in [("grid", launch.grid, Gpu::MAX_GRID), ("block", launch.block, Gpu::MAX_BLOCK)] {
            for ((axis, size), limit) in ['x', 'y', 'z'].into_iter().zip(shape).zip(limits) {
                if !(1..=limit).contains(&size) {
                    let reason = format!("its {what} has size {size} in {axis}, outside 1 to {limit}");
                    return Err(Code::InvalidConfiguration.because(reason));
                }
            }
        }
        let attributes = kernel.attributes();
        let threads = launch.block.iter().product();
        if threads > attributes.max_threads {
            let fits_no_kernel = threads > Gpu::MAX_THREADS_PER_BLOCK;
            let code = if fits_no_kernel { Code::InvalidConfiguration } else { Code::InvalidValue };
            return Err(code.because(format!("a block has {threads} threads, and may have {}", attributes.max_threads)));
        }
        let gpu = self.gpu_for(attributes.target);
        let shared_bytes = attributes.shared_bytes.saturating_add(launch.shared_bytes);
        if shared_bytes > gpu.max_shared_bytes() {
            let most = gpu.max_shared_bytes();
            let reason = format!("a block needs {shared_bytes} bytes of shared memory, and may have {most} on {gpu}");
            return Err(Code::InvalidValue.because(reason));
        }
        let blocks: u64 = launch.grid.into_iter().map(u64::from).product();
        let resident = gpu.resident_blocks(threads, shared_bytes);
        if launch.cooperative && blocks > resident.into() {
            let reason = format!("it is cooperative with {blocks} blocks, and an {gpu} GPU holds {resident}");
            return Err(Code::CooperativeLaunchTooLarge.because(reason));
        }
        let given = launch.arguments.len();
        let needed = kernel.0.kernel.parameter_bytes() as usize;
        if given < needed {
            return Err(
                Code::InvalidValue.because(format!("the kernel takes {needed} bytes of arguments, not {given}"))
            );
        }
        Ok(())
    }
}
