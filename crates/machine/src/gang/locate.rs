//! From a gang's addresses to objects and offsets. Any address that is out of bounds or misaligned is doubted.

use std::ops::Range;

use ir::{Address, Kernel, Order, Space};

use super::control::Context;
use super::runner::Common;
use super::shapes::{Layout, ShapeId, Shaped, Shapes};
use super::slots::{Slot, SlotSet};
use super::values::Writers;
use super::{Doubt, GANG_WARPS, GangAccess, Interest, Masks, NOBODY, Usage, active, warps_of, without};
use crate::memory::{Region, SharedLayout, Stack};
use crate::simd::Simd;
use crate::{AllocationId, Launch, Memory, MemoryObject, Position, Row, View, first_lane, lanes};

const BAD_ADDRESS: Doubt = Doubt::Other("a bad address");
/// Writes that lie further apart are likely to miss the caches.
const CACHED_BYTES: usize = 256 << 10;
/// A page is saved before its first write, so all of it must have been fetched by then.
const PREFETCH_DISTANCE: u32 = 8 << 10;

/// The memory that a runner's gangs share.
pub(super) struct Storage<'a> {
    pub memory: &'a Memory,
    arguments: Vec<u8>,
    shared_layout: SharedLayout,
    shared: Vec<u8>,
    /// Where in that a row of words lies in whole cache lines.
    shared_start: usize,
    /// By instruction.
    hints: Vec<Hint>,
    /// Those of the last access that was not regular.
    offsets: Box<[Row; GANG_WARPS]>,
}

/// The object that an instruction last reached, where in it, and how far that was from the time before.
#[derive(Clone, Copy)]
struct Hint {
    region: Region,
    start: u32,
    stride: u32,
    interest: Interest,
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
pub(super) struct Target<'t> {
    pub object: MemoryObject,
    pub masks: &'t Masks,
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

impl Hint {
    fn of(region: Region) -> Hint {
        Hint { region, start: 0, stride: 0, interest: Interest::Lasting }
    }
}

impl Opened<'_> {
    #[inline(always)]
    pub fn layout(&self, simd: impl Simd, warp: usize) -> Layout {
        match self.layouts {
            Some(layouts) => layouts[warp],
            None => Layout::of(simd, &self.rows[warp]),
        }
    }

    #[inline(always)]
    pub fn offset(&self, warp: usize, lane: usize) -> usize {
        self.rows[warp][lane].wrapping_add(self.start) as usize
    }
}

impl Context<'_, '_> {
    /// Gives `serve` the writers, one object's at a time, once the monitor has seen them.
    #[inline(always)]
    pub fn for_each_target(
        &mut self,
        simd: impl Simd,
        demand: &Demand,
        writers: Writers,
        serve: impl Fn(&mut Self, &Target, Writers) -> Result<(), Doubt>,
    ) -> Result<(), Doubt> {
        if let Some(target) = self.locate_regular(demand, writers.masks) {
            self.announce(demand, &target)?;
            return serve(self, &target, writers);
        }
        simd.outlined(
            #[inline(always)]
            move || {
                let mut pending = *writers.masks;
                while pending != NOBODY {
                    let mut masks = NOBODY;
                    let target = self.locate_lanes(simd, demand, &pending, &mut masks)?;
                    self.announce(demand, &target)?;
                    let kept = if target.masks == writers.masks { writers.kept } else { &SlotSet::ALL };
                    serve(self, &target, Writers { masks: target.masks, kept })?;
                    pending = without(&pending, &masks);
                }
                Ok(())
            },
        )
    }

    /// The usual case: the addresses have a shape, which keeps all lanes of these warps in one object.
    #[inline(always)]
    fn locate_regular<'t>(&mut self, demand: &Demand, masks: &'t Masks) -> Option<Target<'t>> {
        let Address { space, base, offset } = *demand.address;
        let slots = &self.common.program.slots;
        let values = &self.gang.values;
        let low = values.form(slots.of_register(base.reg)).as_shaped()?;
        let (origin, unwrapped) = match space.window() {
            Some(window) => {
                let low = low.offset.wrapping_add_signed(offset);
                (u64::from(window) << 32 | u64::from(low), low)
            }
            None => {
                let high = values.form(slots.of_register(base.reg.high())).as_uniform()?;
                ((u64::from(high) << 32 | u64::from(low.offset)).wrapping_add_signed(offset.into()), low.offset)
            }
        };
        let shape = self.common.calculator.shapes.get(low.shape);
        if (origin as u32 | shape.bits) & (demand.size - 1) != 0 {
            return None;
        }
        let mut region = self.common.storage.hints[demand.position.pc.index()].region;
        let mut least = 0;
        let mut most = shape.extent;
        if !region.holds(origin, 1) || !region.holds(origin.wrapping_add(most.into()), demand.size) {
            let ranges = active(masks).map(|(warp, _)| shape.ranges[warp]);
            (least, most) = ranges.fold((u32::MAX, 0), |all, own| (all.0.min(own.0), all.1.max(own.1)));
            region = self.region(demand, origin.wrapping_add(least.into())).ok()?;
            if !region.holds(origin.wrapping_add(most.into()), demand.size) {
                return None;
            }
        }
        unwrapped.checked_add(most)?;
        let start = origin.wrapping_sub(region.base) as u32;
        if let MemoryObject::Global(allocation) = region.object {
            self.prefetch(demand.position, allocation, low.shape, start);
        }
        let reach = start.wrapping_add(least)..start.wrapping_add(most) + demand.size;
        Some(Target {
            object: region.object,
            masks,
            shaped: Some(Shaped { shape: low.shape, offset: start }),
            is_regular: true,
            reach,
        })
    }

    /// A gang's accesses come in bursts, which the processor does not foresee. One that has twice moved on by the
    /// same stride is likely to again.
    #[inline(always)]
    fn prefetch(&mut self, position: Position, allocation: AllocationId, shape: ShapeId, start: u32) {
        let storage = &mut self.common.storage;
        let hint = &mut storage.hints[position.pc.index()];
        let stride = start.wrapping_sub(std::mem::replace(&mut hint.start, start));
        if std::mem::replace(&mut hint.stride, stride) == stride && stride >= 64 {
            let memory = storage.memory.view(allocation);
            let shape = self.common.calculator.shapes.get(shape);
            let is_streaming = shape.step.is_some() && stride < PREFETCH_DISTANCE;
            let ahead =
                start.wrapping_add(if is_streaming { stride * (PREFETCH_DISTANCE >> stride.ilog2()) } else { stride });
            for line in &shape.lines {
                memory.prefetch(ahead.wrapping_add(*line) as usize);
            }
        }
    }

    /// The lanes of `pending` that share an object with the first of them, which it leaves in `masks`.
    #[inline(always)]
    fn locate_lanes<'t>(
        &mut self,
        simd: impl Simd,
        demand: &Demand,
        pending: &Masks,
        masks: &'t mut Masks,
    ) -> Result<Target<'t>, Doubt> {
        let Address { space, base, offset } = *demand.address;
        let slots = &self.common.program.slots;
        let low_slot = slots.of_register(base.reg);
        let high_slot = if space.window().is_some() { slots.zero } else { slots.of_register(base.reg.high()) };
        let warp = warps_of(pending).trailing_zeros() as usize;
        let word =
            |slot| self.gang.values.word(&self.common.calculator.shapes, slot, (warp, first_lane(pending[warp])));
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
        let low_place = gang.values.place(simd, &common.calculator.shapes, low_slot, Slot(0), pending);
        let high_place = gang.values.place(simd, &common.calculator.shapes, high_slot, Slot(1), pending);
        let mut least = Row::splat(u32::MAX);
        let mut most = Row::splat(0);
        for (warp, mask) in active(pending) {
            let low = &gang.values.rows[low_place.of(warp)];
            let high = &gang.values.rows[high_place.of(warp)];
            let offsets = Row::from_fn(
                #[inline(always)]
                |lane| low[lane].wrapping_sub(origin_low),
            );
            let inside = mask
                & simd.mask(&Row::from_fn(
                    #[inline(always)]
                    |lane| {
                        let is_inside = (is_narrow
                            | (high[lane] == origin_high.wrapping_add((low[lane] < origin_low).into())))
                            & (offsets[lane] <= last)
                            & (offsets[lane].wrapping_add(skew) & alignment == 0);
                        u32::from(is_inside).wrapping_neg()
                    },
                ));
            masks[warp] = inside;
            let own = simd.select(inside, &offsets, &Row::splat(0));
            let lowest = simd.select(inside, &offsets, &least);
            least = Row::from_fn(|lane| least[lane].min(lowest[lane]));
            most = Row::from_fn(|lane| most[lane].max(own[lane]));
            common.storage.offsets[warp] = own;
        }
        if masks[warp] & 1 << first_lane(pending[warp]) == 0 {
            return Err(BAD_ADDRESS);
        }
        let reach = reduce(&least, u32::min)..reduce(&most, u32::max) + demand.size;
        if let MemoryObject::Global(allocation) = region.object
            && demand.usage != Usage::Load
            && reach.len() > CACHED_BYTES
        {
            // The processor would wait for one write's line after the other.
            let memory = common.storage.memory.view(allocation);
            for (warp, mask) in active(masks) {
                lanes(mask).for_each(|lane| memory.prefetch(common.storage.offsets[warp][lane] as usize));
            }
        }
        let shaped = gang.values.form(low_slot).as_shaped().map(|low| low.plus(origin_low.wrapping_neg()));
        Ok(Target { object: region.object, masks, shaped, is_regular: false, reach })
    }

    #[inline(always)]
    fn region(&mut self, demand: &Demand, address: u64) -> Result<Region, Doubt> {
        let region = self.common.storage.hints[demand.position.pc.index()].region;
        if region.holds(address, 1) { Ok(region) } else { self.find_region(demand, address) }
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
        self.common.storage.hints[demand.position.pc.index()] = Hint::of(region);
        Ok(region)
    }

    /// Shows the monitor an access that other threads could see.
    #[inline(always)]
    fn announce(&mut self, demand: &Demand, target: &Target) -> Result<(), Doubt> {
        let Common { calculator, storage: Storage { offsets, memory, hints, .. }, .. } = &mut *self.common;
        let interest = &mut hints[demand.position.pc.index()].interest;
        let memory = match target.object {
            _ if *interest == Interest::Spent => return Ok(()),
            MemoryObject::Global(id) => memory.view(id),
            MemoryObject::Shared(_) => View::default(),
            MemoryObject::Local | MemoryObject::Arguments => return Ok(()),
        };

        let warps = self.gang.values.warps;
        let (rows, start, shape): (&[Row], u32, Option<ShapeId>) = match target.shaped {
            Some(Shaped { shape, offset }) => (&calculator.shapes.get(shape).rows, offset, Some(shape)),
            None => (&offsets[..], 0, None),
        };
        let regular = shape.filter(|_| target.is_regular).map(|shape| calculator.shapes.get(shape));
        let ranges = regular.map(|shape| &shape.ranges[..]);
        let is_whole = *target.masks == self.gang.whole_warps;
        let is_dense = regular.is_some_and(|shape| shape.extent == 0 || shape.step == Some(demand.size) && is_whole);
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
            reach: target.reach.start..target.reach.end,
            ranges,
            is_dense,
        };
        *interest = self.monitor.access(&access, memory)?;
        Ok(())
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
            hints: vec![Hint::of(Region { object: MemoryObject::Local, base: 0, size: 0 }); kernel.code.len()],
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

/// Halves the row again and again, which the compiler does in vectors.
#[inline(always)]
fn reduce(row: &Row, combine: impl Fn(u32, u32) -> u32) -> u32 {
    let mut words = row.0;
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            words[lane] = combine(words[lane], words[lane + half]);
        }
    }
    words[0]
}
