//! What each generation of GPUs does with lanes that part.

use ir::{Kernel, Pc};
use serde::{Deserialize, Serialize};

/// A generation of GPUs, as far as scheduling goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Model {
    Tesla,
    Fermi,
    Pascal,
    /// Code compiled for Pascal or older, on Volta or later.
    OptIn,
    #[default]
    Volta,
}

impl Model {
    /// From the oldest to the newest.
    pub const ALL: [Model; 5] = [Model::Tesla, Model::Fermi, Model::Pascal, Model::OptIn, Model::Volta];

    pub fn name(self) -> &'static str {
        ["tesla", "fermi", "pascal", "opt-in", "volta"][self as usize]
    }

    pub fn named(name: &str) -> Option<Model> {
        Model::ALL.into_iter().find(|model| model.name() == name)
    }

    /// Whether a warp has one program counter and a stack. Then lanes meet only if they are at one instruction together,
    /// and any of them stands for the warp at a barrier.
    pub fn has_stack(self) -> bool {
        matches!(self, Model::Tesla | Model::Fermi | Model::Pascal)
    }

    /// Whether lanes may be parted anywhere, and those in a loop let the rest of their warp run.
    pub fn is_independent(self) -> bool {
        self == Model::Volta
    }

    pub(crate) fn rejoin(self, kernel: &Kernel, branch: Pc) -> Option<Pc> {
        let points = if self == Model::Fermi { &kernel.strict_rejoin } else { &kernel.rejoin };
        points[branch.index()]
    }
}
