//! What an instruction is about to do, as far as its lanes' registers tell.

use ir::{CollectiveKind, Handshake, Kernel, Op, Space, StackEntryKind};
use machine::{Mask, Memory, MemoryObject, Registers, Row, Traced, first_lane, lanes, route};
use report::recording::{Action, Route};

use super::capture::Rows;
use checks::LaunchContext;
use checks::intrinsic;

/// An address that is further than this from every place is shown as it is.
const NEAR: u64 = 1 << 20;

/// Where everything lies that a kernel can reach.
pub(super) struct MemoryMap<'a> {
    context: LaunchContext<'a>,
    /// By address.
    regions: Vec<Region>,
}

/// The addresses of one memory object.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub object: MemoryObject,
    pub base: u64,
    size: u64,
}

impl<'a> MemoryMap<'a> {
    pub fn new(context: LaunchContext<'a>, memory: &Memory) -> MemoryMap<'a> {
        let window = |space: Space| u64::from(space.window().unwrap_or(0)) << 32;
        let global =
            memory.allocations().map(|it| Region { object: MemoryObject::Global(it.id), base: it.base, size: it.size });
        let shared = (0..).zip(&context.kernel().shared).map(|(index, variable)| Region {
            object: MemoryObject::Shared(index),
            base: window(Space::Shared) | u64::from(variable.address),
            size: variable.size.unwrap_or(context.launch.shared_bytes).into(),
        });
        let private = [(MemoryObject::Local, Space::Local), (MemoryObject::Arguments, Space::Param)]
            .map(|(object, space)| Region { object, base: window(space), size: 1 << 32 });
        let mut regions: Vec<Region> = global.chain(shared).chain(private).collect();
        regions.sort_by_key(|region| region.base);
        MemoryMap { context, regions }
    }

    pub fn containing(&self, address: u64) -> Option<Region> {
        let region = self.regions[..self.regions.partition_point(|region| region.base <= address)].last()?;
        Some(*region).filter(|region| address - region.base < region.size)
    }

    pub fn is_bad(&self, address: u64, size: u32) -> bool {
        let fits = |region: Region| address - region.base + u64::from(size) <= region.size;
        !address.is_multiple_of(size.into()) || !self.containing(address).is_some_and(fits)
    }

    fn nearest(&self, address: u64) -> Option<Region> {
        let distance =
            |region: &&Region| region.base.abs_diff(address).min((region.base + region.size).abs_diff(address));
        self.regions.iter().min_by_key(distance).filter(|region| distance(region) < NEAR).copied()
    }

    /// `None` if it only computes.
    pub fn action(&self, step: &Traced, rows: &mut Rows) -> Option<Action> {
        let kernel = self.context.kernel();
        let registers = step.registers;
        let op = &kernel[step.group.position.pc].op;
        let doers = performers(kernel, step);
        let other = |name: &str| Some(Action::Other { name: name.into() });
        match op {
            Op::Compute(_) | Op::Push { .. } => None,
            Op::Branch(_) => Some(Action::Branch { taken: doers }),
            _ if doers == 0 => None,
            Op::Load(_) => self.access("read", step, rows),
            Op::Store(_) => self.access("write", step, rows),
            Op::Atomic(_) => self.access("atomic", step, rows),
            Op::Collective(collective) => {
                let mut row = |row: &Row| rows.add(doers, doers, |lane| row[lane].into());
                let members = collective.members.map(|members| row(&registers[members]));
                let route =
                    routes(op, registers).zip(collective.route).map(|((sources, in_range), (_, clamp))| Route {
                        sources: row(&sources),
                        clamped: lanes(doers).filter(|lane| in_range[*lane] == 0).fold(0, |all, lane| all | 1 << lane),
                        width: 32 - (registers[clamp][first_lane(doers)] >> 8 & 31),
                    });
                let name = intrinsic(collective.kind);
                let name = if members.is_some() { name } else { name.trim_end_matches("_sync") };
                Some(Action::Collective { name: name.into(), members, route })
            }
            Op::Barrier(barrier) => Some(Action::Barrier { waits: barrier.waits }),
            Op::ActiveMask(_) => other("activemask"),
            Op::Fence(_) => other("fence"),
            Op::Copies(_) => other("copies"),
            Op::Bulk(copy) if copy.has_tensor() => Some(Action::Begin { work: "tensor copy".into() }),
            Op::Bulk(_) => Some(Action::Begin { work: "bulk copy".into() }),
            Op::Product(_) => Some(Action::Begin { work: "wgmma".into() }),
            Op::Handshake(handshake) => other(match handshake {
                Handshake::ClusterArrive { .. } => "cluster arrive",
                Handshake::ClusterWait { .. } => "cluster wait",
                Handshake::CommitBulk | Handshake::CommitProducts => "commit",
                Handshake::WaitBulk { .. } | Handshake::WaitProducts { .. } | Handshake::AwaitPredecessor => "wait",
                Handshake::MeetWarpgroup { .. } => "meet the warpgroup",
                Handshake::ResizeRegisters { .. } => "resize registers",
                Handshake::FenceProducts => "wgmma fence",
                Handshake::ProxyFence(_) => "proxy fence",
                Handshake::ReleaseDependents => "launch dependents",
            }),
            Op::BranchIndexed { .. } => other("switch"),
            Op::Call(_) | Op::CallIndirect(_) => other("call"),
            Op::Return | Op::Pop { entry: StackEntryKind::Return, .. } => other("return"),
            Op::Pop { .. } => other("rejoin"),
            Op::Exit => other("exit"),
            Op::Trap | Op::AssertionFailed { .. } => other("abort"),
            Op::Print { .. } => other("printf"),
            Op::Clock(_) | Op::Malloc { .. } | Op::Free(_) | Op::Unsupported(_) => None,
        }
    }

    fn access(&self, verb: &str, step: &Traced, rows: &mut Rows) -> Option<Action> {
        let kernel = self.context.kernel();
        let op = &kernel[step.group.position.pc].op;
        let doers = performers(kernel, step);
        let operand = op.address()?;
        let size = bytes_accessed(op);
        let address = |lane| as_owner_knows_it(kernel, step.registers.address(operand, lane));
        let region = lanes(doers).find_map(|lane| self.containing(address(lane)));
        let region = region.or_else(|| self.nearest(address(first_lane(doers))));
        let base = region.map_or(0, |region| region.base);
        Some(Action::Access {
            verb: verb.into(),
            place: region.map_or("the address space".into(), |region| self.context.object(region.object, base)),
            is_private: region
                .is_some_and(|region| matches!(region.object, MemoryObject::Local | MemoryObject::Arguments)),
            offsets: rows.add(doers, doers, |lane| address(lane).wrapping_sub(base)),
            size,
            bad: lanes(doers).filter(|lane| self.is_bad(address(*lane), size)).fold(0, |all, lane| all | 1 << lane),
        })
    }
}

/// An address in another block's shared memory is shown as the same place in the warp's own.
fn as_owner_knows_it(kernel: &Kernel, address: u64) -> u64 {
    let may_be_peers = kernel.cluster.reaches_peers && Space::Shared.window() == Some((address >> 32) as u32);
    if may_be_peers { address & !u64::from(!ir::WITHIN_BLOCK) } else { address }
}

/// The lanes of `step` whose guard holds.
pub(super) fn performers(kernel: &Kernel, step: &Traced) -> Mask {
    step.group.lanes & step.registers.lanes_passing(kernel[step.group.position.pc].guard)
}

/// By each lane.
pub(super) fn bytes_accessed(op: &Op) -> u32 {
    match op {
        Op::Load(transfer) | Op::Store(transfer) => transfer.bytes(),
        Op::Atomic(atomic) => atomic.bytes(),
        _ => 0,
    }
}

/// For a shuffle, the lane that each reads, and whether the one it names is in range.
pub(super) fn routes(op: &Op, registers: &Registers) -> Option<(Row, Row)> {
    let Op::Collective(ir::Collective { kind: CollectiveKind::Shuffle(mode), route: Some((lane, clamp)), .. }) = op
    else {
        return None;
    };
    Some(route(*mode, &registers[*lane], &registers[*clamp]))
}
