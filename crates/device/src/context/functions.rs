//! Kernels as a program sees them: their attributes, their occupancy, and calls of them.

use machine::Limits;

use super::task::{State, Task};
use super::{Context, Handle, Limit, Work};
use crate::launch::Step;
use crate::{ClusterAttributes, Code, Error, Gpu, Kernel, Launch, Refusal, Result, demangle, require};

/// A kernel, with the attributes that the program has set for it.
pub struct Function {
    pub kernel: Kernel,
    gpu: Gpu,
    max_dynamic_shared_bytes: u32,
    pub shared_carveout: i32,
    pub clusters: ClusterAttributes,
    has_run: bool,
}

/// A launch that has been found valid, with its own copy of the arguments.
#[derive(Clone)]
pub struct KernelCall {
    pub function: Handle,
    pub kernel: Kernel,
    pub launch: Launch,
}

impl Function {
    pub(super) fn new(kernel: Kernel, gpu: Gpu) -> Function {
        let max_dynamic_shared_bytes = Gpu::DEFAULT_SHARED_BYTES.saturating_sub(kernel.attributes().shared_bytes);
        Function {
            kernel,
            gpu,
            max_dynamic_shared_bytes,
            shared_carveout: -1,
            clusters: ClusterAttributes::default(),
            has_run: false,
        }
    }

    /// The most that leave room for a multiprocessor's full count of threads.
    pub fn registers_per_thread(&self) -> u32 {
        Gpu::REGISTERS_PER_MULTIPROCESSOR / self.gpu.threads_per_multiprocessor.next_power_of_two()
    }

    pub fn max_dynamic_shared_bytes(&self) -> u32 {
        self.max_dynamic_shared_bytes
    }

    pub fn allow_dynamic_shared(&mut self, bytes: u32) -> Result {
        require(bytes.saturating_add(self.static_shared_bytes()) <= self.gpu.max_shared_bytes(), Code::InvalidValue)?;
        self.max_dynamic_shared_bytes = bytes;
        Ok(())
    }

    /// How many blocks one multiprocessor holds.
    pub fn occupancy(&self, threads: u32, dynamic_shared_bytes: u64) -> u32 {
        match u32::try_from(dynamic_shared_bytes) {
            Ok(bytes) if bytes <= self.max_dynamic_shared_bytes => {
                self.gpu.occupancy(threads, bytes + self.static_shared_bytes())
            }
            _ => 0,
        }
    }

    /// The largest block of at most `limit` threads that lets the most threads share a multiprocessor, and how many such
    /// blocks fill the GPU. `shared_bytes` gives the dynamic shared memory for a size of block.
    pub fn best_block(&self, limit: u32, shared_bytes: impl Fn(u32) -> u64) -> (u32, u32) {
        let limit = limit.min(self.kernel.attributes().max_threads);
        let sizes = (1..=limit.div_ceil(Gpu::WARP_SIZE)).map(|warps| limit.min(warps * Gpu::WARP_SIZE));
        let choices = sizes.map(|threads| (threads, self.occupancy(threads, shared_bytes(threads))));
        let best = choices.filter(|(_, blocks)| *blocks > 0).max_by_key(|(threads, blocks)| threads * blocks);
        best.map_or((0, 0), |(threads, blocks)| (threads, blocks * self.gpu.multiprocessors))
    }

    /// The most dynamic shared memory that still lets `blocks` share a multiprocessor.
    pub fn available_shared_bytes(&self, blocks: u32, threads: u32) -> Result<u32> {
        require((1..=self.occupancy(threads, 0)).contains(&blocks), Code::InvalidValue)?;
        let spare = self.gpu.shared_bytes_for_each_of(blocks) - self.static_shared_bytes();
        Ok(spare.min(self.max_dynamic_shared_bytes))
    }

    /// How many of the clusters of `launch` the GPU holds at once.
    pub fn resident_clusters(&self, launch: &Launch) -> Result<u32> {
        let Some(shape) = self.clusters.shape_of(&self.kernel, launch, self.gpu)? else { return Ok(0) };
        let blocks =
            self.occupancy(launch.block.iter().product(), launch.shared_bytes.into()) * self.gpu.multiprocessors;
        Ok(blocks / shape.iter().product::<u32>())
    }

    fn static_shared_bytes(&self) -> u32 {
        self.kernel.attributes().shared_bytes
    }

    fn require_opt_in(&self, launch: &Launch) -> Result {
        if launch.shared_bytes <= self.max_dynamic_shared_bytes {
            return Ok(());
        }
        let reason = format!(
            "it asks for {} bytes of dynamic shared memory, and may have {}",
            launch.shared_bytes, self.max_dynamic_shared_bytes
        );
        Err(Code::InvalidValue
            .because(reason)
            .with_help("first call `cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)`"))
    }
}

impl Context {
    /// Fails, with the reason, if the GPU would reject the launch.
    pub fn prepare_call(&mut self, handle: Handle, launch: Launch) -> Result<KernelCall> {
        let function = self.function(handle)?;
        let kernel = function.kernel.clone();
        let opted_in = function.require_opt_in(&launch);
        let cluster = function.clusters.shape_of(&kernel, &launch, function.gpu);
        match self.device.validate(&kernel, &launch).and(opted_in).and(cluster) {
            Err(Error::Refused(refusal)) => {
                Err(Error::Refused(Refusal { kernel: Some(demangle(self.function_name(handle)?)), ..refusal }))
            }
            outcome => {
                outcome.map(|cluster| KernelCall { function: handle, kernel, launch: Launch { cluster, ..launch } })
            }
        }
    }

    /// Ends the process if it has made all the launches that it may. A kernel that waits is first allowed to end.
    fn count_launch(&mut self) {
        let is_waiting = |task: &Task| matches!(task.state, State::Waiting { .. });
        if self.launches_left == Some(0) && !self.queue.tasks.iter().any(is_waiting) {
            self.findings.flush();
            self.host.stop_early();
        }
        self.launches_left = self.launches_left.map(|left| left.saturating_sub(1));
    }

    pub(super) fn start_kernel(&mut self, task: &Task) -> Step {
        self.count_launch();
        let Work::Kernel(call) = &task.operation.work else { unreachable!("the task is a kernel") };
        if self.function(call.function).is_ok_and(|function| !std::mem::replace(&mut function.has_run, true)) {
            self.limits.note_first_launch(&call.kernel);
        }
        self.findings.note_launch(&call.kernel, &task.operation.origin);
        let limits = Limits {
            stack_bytes: Some(self.limit(Limit::StackBytes)),
            heap_bytes: Some(self.limit(Limit::HeapBytes)),
            ..Limits::default()
        };
        self.device.engine.set_has_other_streams(self.streams.live.len() > 1);
        let options = self.launch_options(call);
        self.device.start(&call.kernel, &call.launch, limits, options)
    }
}
