//! What a superblock is made of, and the loop that carries it out.

use std::ops::Range;

use ir::{Op, Reg, Type};

use super::FixedAccess;
use super::trace::Item;
use crate::arithmetic::Lanewise;
use crate::memory::{HALF, SharedLayout};
use crate::simd::Simd;
use crate::step::common::Common;
use crate::step::decode::{Action, computation};
use crate::step::transfer::extend;
use crate::{ALL_LANES, Access, Mask, MemoryObject, Registers, Row, Shape, View};

/// Work on whole rows, for some lanes.
pub(super) struct Operation {
    lanes: Mask,
    work: Work,
}

/// Each start is where the words of half the warp lie in the block's shared memory.
enum Work {
    Common(Common),
    Lanewise(Lanewise),
    LoadHalves { to: Reg, starts: [u32; 2] },
    LoadBroadcasts { to: Reg, starts: [u32; 2] },
    StoreHalves { from: Reg, starts: [u32; 2] },
    LoadStore(Box<Part>),
}

/// One register's part in an access of any shape.
struct Part {
    access: Access,
    storage: Range<usize>,
    register: Reg,
    ty: Type,
    skip: u32,
    writes: bool,
}

pub(super) fn lower(items: Vec<Item>, layout: &SharedLayout) -> (Vec<Operation>, Vec<FixedAccess>) {
    let mut operations = Vec::new();
    let mut accesses = Vec::new();
    for Item { pc, lanes: own, keeps_other_lanes, op, access, scale, .. } in items {
        let lanes = if keeps_other_lanes { own } else { ALL_LANES };
        match (&op, access) {
            (Op::Compute(compute), _) => match scale.map_or_else(
                || computation(compute),
                |scale| {
                    let result = compute.outputs[0].reg;
                    let inputs = &compute.inputs;
                    Some(Action::Common(Common::add_scaled(result, inputs[0].reg, scale, inputs[1].reg)))
                },
            ) {
                Some(Action::Common(common)) => operations.push(Operation { lanes, work: Work::Common(common) }),
                Some(Action::Lanewise(function)) => {
                    operations.push(Operation { lanes: own, work: Work::Lanewise(function) })
                }
                _ => unreachable!("a path ends before what cannot be computed"),
            },
            (
                Op::Load(transfer) | Op::Store(transfer),
                Some(access @ Access { object: MemoryObject::Shared(variable), .. }),
            ) => {
                let writes = matches!(op, Op::Store(_));
                let ty = transfer.part;
                for (index, &register) in (0..).zip(&transfer.registers) {
                    let access = access.clone();
                    let storage = layout.storage(variable);
                    let part = Part { access, storage, register, ty, skip: index * ty.bytes(), writes };
                    operations.push(Operation { lanes, work: part.work() });
                }
                accesses.push(FixedAccess { pc, writes, access });
            }
            _ => unreachable!("a path holds nothing else"),
        }
    }
    (operations, accesses)
}

impl Part {
    fn work(self) -> Work {
        let Part { access, storage, register, ty, skip, writes } = &self;
        // A half with no lanes can be anywhere.
        let starts = |start: &dyn Fn(&crate::Half) -> Option<usize>| {
            let [low, high] = access.halves.map(|half| if half.lanes == 0 { Some(0) } else { start(&half) });
            Some([low?, high?].map(|start| (storage.start + start) as u32)).filter(|_| ty.bytes() == 4)
        };
        let room = storage.len().next_multiple_of(4 * HALF);
        let windows = starts(&|half| Some(half.window(access.size, room).filter(|_| access.size == 4)?.start));
        let broadcasts = starts(&|half| (half.shape == Shape::Broadcast).then_some((half.offset + skip) as usize));
        let is_one_half = access.halves.iter().any(|half| half.lanes == 0);
        match (writes, windows, broadcasts) {
            (false, Some(starts), _) => Work::LoadHalves { to: *register, starts },
            (false, _, Some(starts)) => Work::LoadBroadcasts { to: *register, starts },
            // Each half writes back what its absent lanes have read, which must not be the other's.
            (true, Some(starts @ [low, high]), _) if is_one_half || low.abs_diff(high) as usize >= 4 * HALF => {
                Work::StoreHalves { from: *register, starts }
            }
            _ => Work::LoadStore(self.into()),
        }
    }

    #[inline(always)]
    fn execute(&self, simd: impl Simd, lanes: Mask, registers: &mut Registers, shared: &mut [u8]) -> bool {
        let memory = View::from(&mut shared[self.storage.clone()]);
        let register = &mut registers[self.register];
        let size = self.ty.bytes();
        if !self.writes {
            simd.write(register, lanes, &extend(&self.access.read(simd, memory, self.skip, size), self.ty));
        }
        self.writes && self.access.write(memory, self.skip, size, register)
    }
}

/// Says whether they changed shared memory.
#[inline(always)]
pub(super) fn execute(simd: impl Simd, all: &[Operation], registers: &mut Registers, shared: &mut [u8]) -> bool {
    let mut changed = false;
    for Operation { lanes, work } in all {
        changed |= work.execute(simd, *lanes, registers, shared);
    }
    changed
}

impl Work {
    #[inline(always)]
    fn execute(&self, simd: impl Simd, lanes: Mask, registers: &mut Registers, shared: &mut [u8]) -> bool {
        let window = |start: u32| start as usize..start as usize + 4 * HALF;
        let halves = |shared: &[u8], [low, high]: [u32; 2]| {
            Row::of_halves([
                bytemuck::pod_read_unaligned(&shared[window(low)]),
                bytemuck::pod_read_unaligned(&shared[window(high)]),
            ])
        };
        match self {
            Work::Common(common) => common.execute(simd, registers, lanes),
            Work::LoadHalves { to, starts } => simd.write(&mut registers[*to], lanes, &halves(shared, *starts)),
            Work::LoadBroadcasts { to, starts: [low, high] } => {
                let word = |start: &u32| bytemuck::pod_read_unaligned(&shared[*start as usize..*start as usize + 4]);
                simd.write(&mut registers[*to], lanes, &simd.ramp([word(low), word(high)], 0));
            }
            Work::StoreHalves { from, starts } => {
                let old = halves(shared, *starts);
                let mut new = old;
                simd.write(&mut new, lanes, &registers[*from]);
                if lanes >> HALF != 0 {
                    shared[window(starts[1])].copy_from_slice(bytemuck::bytes_of(new.half(1)));
                }
                if lanes << HALF != 0 {
                    shared[window(starts[0])].copy_from_slice(bytemuck::bytes_of(new.half(0)));
                }
                return !simd.same(&old, &new);
            }
            Work::Lanewise(function) => function(registers, lanes),
            Work::LoadStore(part) => {
                return simd.outlined(
                    #[inline(always)]
                    || part.execute(simd, lanes, registers, shared),
                );
            }
        }
        false
    }
}
