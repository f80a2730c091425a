//! What a kernel asks of clusters, and how an address names another block's shared memory.

/// The bits of a shared address from here up are 0 in the block's own, and otherwise one more than the owner's rank.
pub const PEER_SHIFT: u32 = 24;
/// The bits of a shared address that say where it is within its block.
pub const WITHIN_BLOCK: u32 = (1 << PEER_SHIFT) - 1;

/// What a kernel's directives and code say about clusters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClusterUse {
    /// From `.reqnctapercluster`.
    pub shape: Option<[u32; 3]>,
    /// From `.explicitcluster`: a launch must have clusters.
    pub is_required: bool,
    /// From `.maxclusterrank`.
    pub max_blocks: Option<u32>,
    /// It makes addresses in other blocks' shared memory.
    pub reaches_peers: bool,
}

impl ClusterUse {
    pub(crate) fn of(function: &ptx::Function, reaches_peers: bool) -> ClusterUse {
        let directive = |wanted: &str| function.directives.iter().find(|(name, _)| name == wanted).map(|it| &it.1);
        let shape = |sizes: &Vec<u32>| [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1));
        ClusterUse {
            shape: directive("reqnctapercluster").map(shape),
            is_required: directive("explicitcluster").is_some(),
            max_blocks: directive("maxclusterrank").and_then(|sizes| sizes.first().copied()),
            reaches_peers,
        }
    }
}
