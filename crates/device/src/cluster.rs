//! The shape of a launch's clusters, and the GPU's limits on it.

use crate::{Code, Gpu, Kernel, Launch, Result};

/// How many blocks a cluster may have on any GPU that has clusters, and on an H100 if the kernel allows it.
const PORTABLE_BLOCKS: u32 = 8;
const MAX_BLOCKS: u32 = 16;

/// What the program has set of a kernel's attributes for clusters.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClusterAttributes {
    /// A size of 0 is not set.
    pub shape: [u32; 3],
    pub allows_non_portable: bool,
    pub scheduling_policy: u32,
}

impl Gpu {
    pub fn has_clusters(&self) -> bool {
        self.capability >= 90
    }
}

impl Kernel {
    /// What its code says of clusters.
    pub fn cluster_use(&self) -> ir::ClusterUse {
        self.0.kernel.cluster
    }
}

impl ClusterAttributes {
    /// The shape that every launch of `kernel` must have.
    pub fn required_shape(&self, kernel: &Kernel) -> Option<[u32; 3]> {
        kernel.cluster_use().shape.or((self.shape != [0; 3]).then_some(self.shape))
    }

    pub fn most_blocks(&self) -> u32 {
        if self.allows_non_portable { MAX_BLOCKS } else { PORTABLE_BLOCKS }
    }

    /// The clusters that `launch` gets. Fails, with the reason, if the GPU would reject them.
    pub fn shape_of(&self, kernel: &Kernel, launch: &Launch, gpu: Gpu) -> Result<Option<[u32; 3]>> {
        let refuse = |reason: String| Err(Code::InvalidClusterSize.because(reason));
        let required = self.required_shape(kernel);
        let Some(shape) = launch.cluster.or(required) else {
            let is_required = kernel.cluster_use().is_required;
            return if is_required {
                refuse("the kernel needs clusters, and the launch has none".into())
            } else {
                Ok(None)
            };
        };
        let blocks = shape.iter().fold(1, |all: u32, size| all.saturating_mul(*size));
        let most = if gpu.has_clusters() { self.most_blocks() } else { 1 };
        let most = kernel.cluster_use().max_blocks.map_or(most, |own| own.min(most));
        if let Some(required) = required.filter(|required| *required != shape) {
            refuse(format!("its clusters have the shape {shape:?}, and the kernel needs {required:?}"))
        } else if !(1..=most).contains(&blocks) {
            refuse(format!("a cluster has {blocks} blocks, and may have 1 to {most} on {gpu}"))
        } else if launch.grid.iter().zip(shape).any(|(size, part)| !size.is_multiple_of(part)) {
            refuse(format!("its grid {:?} is not made of whole clusters of {shape:?}", launch.grid))
        } else {
            Ok(Some(shape))
        }
    }
}
