//! Launching a kernel.

use std::io::Write;

use engine::{Accessed, LaunchOptions, Meanwhile, Waiting};
use machine::{AllocationId, Fault, Limits, first_lane};

use crate::{ClusterAttributes, Code, Device, Error, Gpu, Kernel, Result};

const SMALLER_BLOCKS: &str = "use smaller blocks, and more of them; the grid comes first in `<<<grid, block>>>`";

/// The shape and the arguments of one launch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The size of the dynamic shared array.
    pub shared_bytes: u32,
    pub cooperative: bool,
    /// How many blocks make a cluster, if the launch says so.
    pub cluster: Option<[u32; 3]>,
    /// It may start before the kernel before it in its stream has ended.
    pub starts_early: bool,
    /// The kernel's parameters, each at its offset.
    pub arguments: Vec<u8>,
}

/// What a launch has done since it started or last went on.
pub(crate) struct Step {
    pub progress: Progress,
    pub touches: Touches,
    pub has_changed_memory: bool,
}

/// How far a launch has come.
pub(crate) enum Progress {
    Ended(Result),
    Waiting(Box<Paused>),
}

/// The global memory that a launch has used.
pub(crate) enum Touches {
    Bytes(Vec<Accessed>),
    /// Only the allocations are known, and only once it has ended.
    Allocations(Vec<AllocationId>),
}

/// A launch that polls memory, and has paused so that others can write it.
pub(crate) struct Paused {
    waiting: Waiting,
    launch: machine::Launch,
    lists_accesses: bool,
}

impl Paused {
    /// Whether it is proved that it cannot end unless they do.
    pub fn is_stuck(&self) -> bool {
        self.waiting.is_stuck
    }
}

impl Device {
    /// Runs the kernel to its end, with nothing beside it. What it prints goes to standard output.
    pub fn launch(&mut self, kernel: &Kernel, launch: &Launch) -> Result {
        self.validate(kernel, launch)?;
        let cluster =
            ClusterAttributes::default().shape_of(kernel, launch, self.gpu_for(kernel.attributes().target))?;
        let launch = &Launch { cluster, ..launch.clone() };
        match self.start(kernel, launch, Limits::default(), LaunchOptions::default()).progress {
            Progress::Ended(outcome) => outcome,
            Progress::Waiting(_) => unreachable!("it may not wait"),
        }
    }

    /// For a launch that is valid. The GPU decides how many blocks are resident, and `limits` the rest.
    pub(crate) fn start(&mut self, kernel: &Kernel, launch: &Launch, limits: Limits, options: LaunchOptions) -> Step {
        let Launch { grid, block, shared_bytes, cluster, starts_early, .. } = *launch;
        let arguments = launch.arguments.clone();
        let mut run =
            machine::Launch { grid, block, cluster, starts_early, shared_bytes, arguments, ..Default::default() };
        let attributes = kernel.attributes();
        let gpu = self.gpu_for(attributes.target);
        if !self.replays_w1 && !kernel.0.kernel.is_machine_code() {
            let resident = gpu.resident_blocks(run.threads_per_block(), attributes.shared_bytes + shared_bytes);
            run.limits =
                Limits { resident_blocks: Some(resident), multiprocessors: Some(gpu.multiprocessors), ..limits };
        }
        if launch.cooperative {
            // Cooperative groups expect two words: the workspace's size, and their barrier.
            run.grid_workspace = self.allocate(8).expect("there is room for a few bytes");
            self.write(run.grid_workspace, &8u64.to_le_bytes()).expect("they were just allocated");
        }
        let progress = self.engine.start(&kernel.0, &run, options, &mut self.memory);
        self.step(progress, run, options.records_accesses, None)
    }

    pub(crate) fn resume(&mut self, Paused { waiting, launch, lists_accesses }: Paused, meanwhile: Meanwhile) -> Step {
        let changes = waiting.changes;
        let progress = self.engine.resume(waiting, meanwhile, &mut self.memory);
        self.step(progress, launch, lists_accesses, Some(changes))
    }

    /// Ends a launch that nothing will help.
    pub(crate) fn give_up(&mut self, Paused { waiting, launch, lists_accesses }: Paused) -> Step {
        let launched = self.engine.give_up(waiting, &mut self.memory);
        self.step(engine::Progress::Ended(launched), launch, lists_accesses, None)
    }

    /// `changes` is the launch's count of them when it last paused.
    fn step(
        &mut self,
        progress: engine::Progress,
        launch: machine::Launch,
        lists_accesses: bool,
        changes: Option<u64>,
    ) -> Step {
        let touches =
            |accesses, touched| if lists_accesses { Touches::Bytes(accesses) } else { Touches::Allocations(touched) };
        match progress {
            engine::Progress::Waiting(mut waiting) => Step {
                touches: touches(std::mem::take(&mut waiting.accesses), Vec::new()),
                has_changed_memory: changes != Some(waiting.changes),
                progress: Progress::Waiting(Box::new(Paused { waiting, launch, lists_accesses })),
            },
            engine::Progress::Ended(launched) => {
                if launch.grid_workspace != 0 {
                    _ = self.free(launch.grid_workspace);
                }
                // As with a GPU, a closed stream is no reason to fail the launch.
                let mut stdout = std::io::stdout();
                _ = stdout.write_all(&launched.output).and_then(|()| stdout.flush());
                let outcome = launched.end.map_err(Error::from).and_then(|fault| outcome_of(fault, &launch));
                let touches = touches(launched.accesses, launched.touched);
                Step { progress: Progress::Ended(outcome), touches, has_changed_memory: true }
            }
        }
    }

    /// Fails, with the reason, if the GPU would reject the launch.
    pub(crate) fn validate(&mut self, kernel: &Kernel, launch: &Launch) -> Result {
        for (what, shape, limits) in [("grid", launch.grid, Gpu::MAX_GRID), ("block", launch.block, Gpu::MAX_BLOCK)] {
            for ((axis, size), limit) in ['x', 'y', 'z'].into_iter().zip(shape).zip(limits) {
                if !(1..=limit).contains(&size) {
                    let reason = format!("its {what} has size {size} in {axis}, outside 1 to {limit}");
                    let help = match (size, what) {
                        (0, _) => "round the size up, as in `(n + 255) / 256`, and skip the launch if there is no work",
                        (_, "grid") => "launch fewer blocks along that axis, and let each loop over several parts",
                        _ => SMALLER_BLOCKS,
                    };
                    return Err(Code::InvalidConfiguration.because(reason).with_help(help));
                }
            }
        }
        let attributes = kernel.attributes();
        let threads = launch.block.iter().product();
        if threads > attributes.max_threads {
            let fits_no_kernel = threads > Gpu::MAX_THREADS_PER_BLOCK;
            let code = if fits_no_kernel { Code::InvalidConfiguration } else { Code::InvalidValue };
            let reason = format!("a block has {threads} threads, and may have {}", attributes.max_threads);
            let help =
                if fits_no_kernel { SMALLER_BLOCKS } else { "keep to the kernel's `__launch_bounds__`, or raise them" };
            return Err(code.because(reason).with_help(help));
        }
        let gpu = self.gpu_for(attributes.target);
        let shared_bytes = attributes.shared_bytes.saturating_add(launch.shared_bytes);
        if shared_bytes > gpu.max_shared_bytes() {
            let most = gpu.max_shared_bytes();
            let reason = format!("a block needs {shared_bytes} bytes of shared memory, and may have {most} on {gpu}");
            let help = "use less shared memory in a block, or choose a GPU that has more with `--gpu`";
            return Err(Code::InvalidValue.because(reason).with_help(help));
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

fn outcome_of(fault: Option<Fault>, launch: &machine::Launch) -> Result {
    match fault {
        None => Ok(()),
        Some(Fault::Assertion { warp, group, condition, file, line, function }) => {
            let thread = launch.thread_index(32 * warp.index + first_lane(group.lanes) as u32);
            let [block, thread] =
                [launch.block_index(warp.block.index), thread].map(|[x, y, z]| format!("[{x},{y},{z}]"));
            _ = writeln!(
                std::io::stderr(),
                "{file}:{line}: {function}: block: {block}, thread: {thread} Assertion `{condition}` failed."
            );
            Err(Error::Assertion)
        }
        Some(Fault::Trap { .. }) => Err(Error::Trap),
        Some(_) => Err(Error::Fault),
    }
}
