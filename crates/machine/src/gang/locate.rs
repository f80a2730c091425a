//! From a gang's addresses to objects and offsets. Any address that is out of bounds or misaligned is doubted.

use std::ops::Range;

use ir::{Address, Kernel, Order, Space};

use super::control::Context;
use super::runner::Common;
use super::shapes::{Layout, ShapeId, Shaped, Shapes};
use super::values::Form;
use super::{Doubt, GANG_WARPS, GangAccess, Masks, NOBODY, Usage, warps_of};
use crate::memory::{Region, SharedLayout, Stack};
use crate::simd::Simd;
use crate::{Launch, Mask, Memory, MemoryObject, Position, Row, View, first_lane};

const BAD_ADDRESS: Doubt = Doubt::Other("a bad address");

/// The memory that a runner's gangs share.
pub(super) struct Storage<'a> {
    pub memory: &'a Memory,
    arguments: Vec<u8>,
    shared_layout: SharedLayout,
    shared: Vec<u8>,
    /// Where in that a row of words lies in whole cache lines.
    shared_start: usize,
    /// For each instruction, the object that it last reached.
    hints: Vec<Option<Region>>,
    /// Those of the last access that was not regular.
    offsets: Box<[Row; GANG_WARPS]>,
}

/// One instruction's demand on memory.
#[derive(Clone, Copy)]
pub(super) struct Demand<'d> {
    pub position: Position,
    pub usage: Usage,
    pub address: &'d Address,
    pub order: &'d Order,
    pub size: u32,
}

/// Lanes whose addresses lie in one object.
pub(super) struct Target {
    pub object: MemoryObject,
    pub masks: Masks,
    /// The offsets, if they have a shape.
    pub shaped: Option<Shaped>,
    /// Whether the shape keeps even the idle lanes of these warps in bounds. If not, the offsets are in
    /// the storage, with 0 for such lanes.
    pub is_regular: bool,
    pub reach: Range<u32>,
}

/// The memory of a target, and each lane's place in it.
pub(super) struct Opened<'o> {
    pub memory: View<'o>,
    pub rows: &'o [Row],
    pub start: u32,
    layouts: Option<&'o [Layout]>,
}

impl Opened<'_> {
    #[inline(always)]
    pub fn layout(&self, simd: impl Simd, warp: usize) -> Layout {
        self.layouts.map_or_else(|| Layout::of(simd, &self.rows[warp]), |layouts| layouts[warp])
    }

    #[inline(always)]
    pub fn offset(&self, warp: usize, lane: usize) -> usize {
        self.rows[warp][lane].wrapping_add(self.start) as usize
    }
}

impl Context<'_, '_> {
    /// The lanes of `pending` that share an object with the first of them.
    #[inline(always)]
    pub fn locate(&mut self, simd: impl Simd, demand: &Demand, pending: &Masks) -> Result<Target, Doubt> {
        let Address { space, base, offset } = *demand.address;
        let slots = &self.common.program.slots;
        let values = &self.gang.values;
        let high = match space.window() {
            Some(window) => Some(window),
            None => values.form(slots.of_register(base.reg.high())).as_uniform(),
        };
        let mut shaped = None;
        if let (Form::Shaped(low), Some(high)) = (values.form(slots.of_register(base.reg)), high) {
            let shape = self.common.calculator.shapes.get(low.shape);
            let (mut least, mut most) = (0, shape.extent);
            if pending[..values.warps].contains(&0) {
                let ranges = values.active(pending).map(|(warp, _)| shape.ranges[warp]);
                (least, most) = ranges.fold((u32::MAX, 0), |all, own| (all.0.min(own.0), all.1.max(own.1)));
            }
            let origin = match space.window() {
                Some(_) => u64::from(high) << 32 | u64::from(low.offset.wrapping_add_signed(offset)),
                None => (u64::from(high) << 32 | u64::from(low.offset)).wrapping_add_signed(offset.into()),
            };
            let wraps = if space.window().is_some() { origin as u32 } else { low.offset }.checked_add(most).is_none();
            let is_aligned = (origin as u32 | shape.bits) & (demand.size - 1) == 0;
            let first = origin.wrapping_add(least.into());
            if let Ok(region) = self.region(demand, first)
                && region.holds(origin.wrapping_add(most.into()), demand.size)
                && is_aligned
                && !wraps
            {
                let start = origin.wrapping_sub(region.base) as u32;
                let reach = start.wrapping_add(least)..start.wrapping_add(most) + demand.size;
                let shaped = Some(Shaped { shape: low.shape, offset: start });
                return Ok(Target { object: region.object, masks: *pending, shaped, is_regular: true, reach });
            }
            shaped = Some(low);
        }
        simd.outlined(
            #[inline(always)]
            || self.locate_lanes(simd, demand, pending, shaped),
        )
    }

    /// `low` is the low word of the base register, if that has a shape.
    #[inline(always)]
    fn locate_lanes(
        &mut self,
        simd: impl Simd,
        demand: &Demand,
        pending: &Masks,
        low: Option<Shaped>,
    ) -> Result<Target, Doubt> {
        let Address { space, base, offset } = *demand.address;
        let slots = &self.common.program.slots;
        let low_slot = slots.of_register(base.reg);
        let high_slot = if space.window().is_some() { slots.zero } else { slots.of_register(base.reg.high()) };
        let warp = warps_of(pending).trailing_zeros() as usize;
        let word = |slot| self.gang.values.row(&self.common.calculator.shapes, slot, warp)[first_lane(pending[warp])];
        let first = (u64::from(word(high_slot)) << 32 | u64::from(word(low_slot))).wrapping_add_signed(offset.into());
        let first = space.window().map_or(first, |window| u64::from(window) << 32 | u64::from(first as u32));
        let region = self.region(demand, first)?;
        let last = region.size.checked_sub(demand.size).ok_or(BAD_ADDRESS)?;

        // What the base register holds at the object's start.
        let origin = region.base.wrapping_add_signed(-i64::from(offset));
        let origin_low = origin as u32;
        let origin_high = (origin >> 32) as u32;
        let is_narrow = space.window().is_some();
        let alignment = demand.size - 1;
        let skew = region.base as u32;
        let Context { gang, common, .. } = self;
        let mut masks = NOBODY;
        let mut least = Row::splat(u32::MAX);
        let mut most = Row::splat(0);
        for (warp, mask) in gang.values.active(pending) {
            let low = gang.values.row(&common.calculator.shapes, low_slot, warp);
            let high = gang.values.row(&common.calculator.shapes, high_slot, warp);
            let offsets = Row::from_fn(|lane| low[lane].wrapping_sub(origin_low));
            masks[warp] = mask
                & simd.lanes_where(|lane| {
                    (is_narrow | (high[lane] == origin_high.wrapping_add((low[lane] < origin_low).into())))
                        & (offsets[lane] <= last)
                        & (offsets[lane].wrapping_add(skew) & alignment == 0)
                });
            let own = simd.select(masks[warp], &offsets, &Row::splat(0));
            let lowest = simd.select(masks[warp], &offsets, &least);
            least = Row::from_fn(|lane| least[lane].min(lowest[lane]));
            most = Row::from_fn(|lane| most[lane].max(own[lane]));
            common.storage.offsets[warp] = own;
        }
        if masks[warp] & 1 << first_lane(pending[warp]) == 0 {
            return Err(BAD_ADDRESS);
        }
        let reach = least.0.into_iter().fold(u32::MAX, u32::min)..most.0.into_iter().fold(0, u32::max) + demand.size;
        let shaped = low.map(|low| low.plus(origin_low.wrapping_neg()));
        Ok(Target { object: region.object, masks, shaped, is_regular: false, reach })
    }

    #[inline(always)]
    fn region(&mut self, demand: &Demand, address: u64) -> Result<Region, Doubt> {
        match self.common.storage.hints[demand.position.pc.index()] {
            Some(region) if region.holds(address, 1) => Ok(region),
            _ => self.find_region(demand, address),
        }
    }

    #[inline(never)]
    fn find_region(&mut self, demand: &Demand, address: u64) -> Result<Region, Doubt> {
        let writes = demand.usage != Usage::Load;
        let space = match demand.address.space {
            Space::Generic => crate::step::space_of((address >> 32) as u32),
            space => space,
        };
        let region = match space {
            // Its end moves with every call, so it is no hint.
            Space::Local => {
                let region =
                    Region::in_window(space, MemoryObject::Local, 0, self.stack_pointer()?.min(Stack::MAX_BYTES));
                return Some(region).filter(|region| region.holds(address, 1)).ok_or(BAD_ADDRESS);
            }
            Space::Shared => self.common.storage.shared_layout.regions().find(|region| region.holds(address, 1)),
            Space::Param if writes => None,
            Space::Param => {
                Some(Region::in_window(space, MemoryObject::Arguments, 0, self.common.storage.arguments.len() as u32))
            }
            Space::Global | Space::Generic => {
                let allocation = self.common.storage.memory.containing(address).filter(|it| !(writes && it.read_only));
                allocation.map(|it| Region { object: MemoryObject::Global(it.id), base: it.base, size: it.size as u32 })
            }
        };
        let region = region.filter(|region| region.holds(address, 1)).ok_or(BAD_ADDRESS)?;
        self.common.storage.hints[demand.position.pc.index()] = Some(region);
        Ok(region)
    }

    /// Shows the monitor an access that other threads could see.
    #[inline(always)]
    pub fn announce(&mut self, demand: &Demand, target: &Target) -> Result<(), Doubt> {
        let Common { calculator, storage: Storage { offsets, memory, .. }, .. } = &*self.common;
        let memory = match target.object {
            MemoryObject::Global(id) => memory.view(id),
            MemoryObject::Shared(_) => View::default(),
            MemoryObject::Local | MemoryObject::Arguments => return Ok(()),
        };

        let warps = self.gang.values.warps;
        let (rows, start, shape): (&[Row], u32, Option<ShapeId>) = match target.shaped {
            Some(Shaped { shape, offset }) => (&calculator.shapes.get(shape).rows, offset, Some(shape)),
            None => (&offsets[..], 0, None),
        };
        let access = GangAccess {
            position: demand.position,
            usage: demand.usage,
            order: demand.order,
            object: target.object,
            size: demand.size,
            first_warp: self.gang.first_warp,
            masks: &target.masks[..warps],
            rows: &rows[..warps],
            start,
            shape,
            reach: target.reach.clone(),
            is_dense: shape.is_some_and(|shape| {
                let is_whole = || target.masks[..warps].iter().all(|mask| *mask == Mask::MAX);
                shape == ShapeId::FLAT || calculator.shapes.get(shape).step == Some(demand.size) && is_whole()
            }),
        };
        self.monitor.access(&access, memory)
    }
}

impl<'a> Storage<'a> {
    pub fn new(kernel: &Kernel, launch: &Launch, memory: &'a Memory) -> Storage<'a> {
        let shared_layout = SharedLayout::new(kernel, launch.shared_bytes);
        let shared = vec![0; shared_layout.bytes + align_of::<Row>()];
        Storage {
            memory,
            arguments: launch.arguments.clone(),
            shared_start: shared.as_ptr().align_offset(align_of::<Row>()),
            shared,
            shared_layout,
            hints: vec![None; kernel.code.len()],
            offsets: Box::default(),
        }
    }

    /// Local memory is not here.
    #[inline(always)]
    pub fn open<'o>(&'o mut self, shapes: &'o Shapes, target: &Target) -> Opened<'o> {
        let memory = match target.object {
            MemoryObject::Global(id) => self.memory.view(id),
            MemoryObject::Shared(variable) => {
                let shared = &mut self.shared[self.shared_start..];
                View::from(&mut shared[self.shared_layout.storage(variable)])
            }
            MemoryObject::Arguments => View::from(&mut self.arguments[..]),
            MemoryObject::Local => View::default(),
        };
        match target.shaped.filter(|_| target.is_regular) {
            Some(Shaped { shape, offset }) => {
                let shape = shapes.get(shape);
                Opened { memory, rows: &shape.rows, start: offset, layouts: Some(&shape.layouts) }
            }
            None => Opened { memory, rows: &self.offsets[..], start: 0, layouts: None },
        }
    }
}
