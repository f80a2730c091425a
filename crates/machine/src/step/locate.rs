//! From lanes' addresses to places. No access gets past here unless all of it lies inside one.

use std::ops::ControlFlow;

use ir::{Address, PEER_SHIFT, Space};

use super::WarpContext;
use super::bulk::Failure;
use crate::memory::{HALF, Region, Stack};
use crate::outcome::Stop;
use crate::simd::Simd;
use crate::{
    ALL_LANES, Access, AllocationId, BadAccess, BlockId, Fault, Group, Half, Mask, MemoryObject, Nearest, Observer,
    Place, Position, Registers, Row, Shape, first_lane,
};

/// One instruction's demand on memory, served one place at a time.
pub(super) struct Request {
    pub group: Group,
    pub space: Space,
    pub size: u32,
    pub writes: bool,
    /// How many of its bytes may lie past the end of their object, in the padding of its storage.
    pub overhang: u32,
    pub low: Row,
    pub high: Row,
    /// The lanes that have not been served.
    pub pending: Mask,
    /// The lanes whose address is bad.
    pub refused: Mask,
}

impl Request {
    #[inline(always)]
    pub fn new(registers: &Registers, group: Group, address: &Address, size: u32, writes: bool) -> Request {
        let base = &registers[address.base.reg];
        let offset = address.offset as u32;
        let low = Row::from_fn(|lane| base[lane].wrapping_add(offset));
        let high = match address.space.window() {
            Some(window) => Row::splat(window),
            None => {
                let base = &registers[address.base.reg.high()];
                let sign = (address.offset >> 31) as u32;
                Row::from_fn(|lane| base[lane].wrapping_add(sign).wrapping_add((low[lane] < offset).into()))
            }
        };
        Request { group, space: address.space, size, writes, overhang: 0, low, high, pending: group.lanes, refused: 0 }
    }

    /// A compare-and-swap on a whole word is how a narrower field is updated, so it and its first read may reach past
    /// the end of their object, to the end of that word.
    #[inline(always)]
    pub fn allow_whole_word(&mut self) {
        if self.size == 4 {
            self.overhang = 3;
        }
    }

    #[inline(always)]
    fn address(&self, lane: usize) -> u64 {
        u64::from(self.high[lane]) << 32 | u64::from(self.low[lane])
    }
}

impl<O: Observer> WarpContext<'_, '_, O> {
    /// The usual case in few instructions: all lanes have good addresses of words in one place, and in both halves of
    /// the warp these are contiguous, or in both the same.
    #[inline(always)]
    pub(super) fn regular_access(
        &mut self,
        simd: impl Simd,
        Group { lanes, position }: Group,
        address: &Address,
        writes: bool,
    ) -> Option<Access> {
        let low = &self.warp.registers[address.base.reg];
        let firsts = [low[0], low[HALF]];
        let stride = low[1].wrapping_sub(low[0]);
        if lanes != ALL_LANES || stride & !4 != 0 || !simd.same(low, &simd.ramp(firsts, stride)) {
            return None;
        }
        let span = 4 + (HALF as u32 - 1) * stride;
        let start = match address.space.window() {
            Some(window) => u64::from(window) << 32 | u64::from(firsts[0].wrapping_add_signed(address.offset)),
            None => {
                let high = &self.warp.registers[address.base.reg.high()];
                if !simd.is_uniform(high) {
                    return None;
                }
                (u64::from(high[0]) << 32 | u64::from(firsts[0])).wrapping_add_signed(address.offset.into())
            }
        };
        let other = start.wrapping_add(firsts[1].into()).wrapping_sub(firsts[0].into());
        let region = self.region(position, address.space, writes, start, 0)?;
        let wraps = firsts[0].max(firsts[1]) > u32::MAX - span + 1;
        if wraps || (start | other) % 4 != 0 || !region.holds(start, span) || !region.holds(other, span) {
            return None;
        }
        let offsets = [(start - region.base) as u32, (other - region.base) as u32];
        let shape = if stride == 0 { Shape::Broadcast } else { Shape::Contiguous };
        let halves =
            [Half { lanes: 0xffff, shape, offset: offsets[0] }, Half { lanes: !0xffff, shape, offset: offsets[1] }];
        Some(Access {
            object: region.object,
            base: region.base,
            peer: None,
            lanes,
            offsets: simd.ramp(offsets, stride),
            size: 4,
            halves,
        })
    }

    /// The pending lanes that share a place with the first of them.
    #[inline(always)]
    pub(super) fn next_access(&mut self, simd: impl Simd, request: &mut Request) -> Option<Access> {
        while request.pending != 0 {
            let first = first_lane(request.pending);
            let size = request.size;
            let address = request.address(first);
            let is_aligned = address as u32 & (size - 1) == 0;
            let Some(region) =
                self.requested_region(request, first).filter(|region| region.holds(address, size) && is_aligned)
            else {
                request.pending ^= 1 << first;
                request.refused |= 1 << first;
                continue;
            };
            let Request { low, high, .. } = &*request;
            let base_low = region.base as u32;
            let base_high = (region.base >> 32) as u32;
            let offsets = Row::from_fn(|lane| low[lane].wrapping_sub(base_low));
            let inside = simd.lanes_where(|lane| {
                (high[lane] == base_high.wrapping_add((low[lane] < base_low).into()))
                    & (offsets[lane] <= region.size - size)
                    & (low[lane] & (size - 1) == 0)
            });
            let lanes = request.pending & inside;
            request.pending &= !lanes;
            let mut access = Access::new(simd, region, lanes, offsets, size);
            if self.kernel().cluster.reaches_peers {
                (access.base, access.peer) = self.as_owner_knows_it(region);
            }
            return Some(access);
        }
        None
    }

    /// The region in which `lane`'s address must lie, if the instruction may use that space.
    #[inline(always)]
    fn requested_region(&mut self, request: &Request, lane: usize) -> Option<Region> {
        let region =
            self.any_region(request.group.position, request.space, request.writes, request.address(lane), lane)?;
        let room = match region.object {
            _ if request.overhang == 0 => return Some(region),
            MemoryObject::Global(id) => self.grid.memory.view(id).len(),
            MemoryObject::Shared(variable) => self.grid.shared_layout.storage(variable).len(),
            MemoryObject::Local | MemoryObject::Arguments => return Some(region),
        };
        Some(Region { size: room.min(region.size.saturating_add(request.overhang) as usize) as u32, ..region })
    }

    /// The place that holds all of `bytes` at `address`, and their offset there.
    pub(super) fn place(
        &mut self,
        group: Group,
        space: Space,
        address: u64,
        bytes: u32,
        writes: bool,
    ) -> Result<(Place, u32), Failure> {
        let region = self.any_region(group.position, space, writes, address, first_lane(group.lanes));
        let Some(region) = region.filter(|region| region.holds(address, bytes)) else {
            return Err(Failure::BadAccess(self.bad_access(group, address, bytes, writes)));
        };
        let (base, peer) = self.as_owner_knows_it(region);
        Ok((Place { object: region.object, base, size: region.size, peer }, (address - region.base) as u32))
    }

    /// It may be in the shared memory of another block of the cluster.
    #[inline(always)]
    fn any_region(
        &mut self,
        position: Position,
        space: Space,
        writes: bool,
        address: u64,
        lane: usize,
    ) -> Option<Region> {
        let tag = if self.kernel().cluster.reaches_peers { peer_tag(address) } else { 0 };
        if tag != 0 && tag > self.grid.launch.blocks_per_cluster() {
            return None;
        }
        let tag = u64::from(tag << PEER_SHIFT);
        self.region(position, space, writes, address ^ tag, lane)
            .map(|region| Region { base: region.base | tag, ..region })
    }

    /// The start of a region as its own block knows it, and that block if it is another.
    fn as_owner_knows_it(&self, region: Region) -> (u64, Option<BlockId>) {
        let tag = if self.kernel().cluster.reaches_peers { peer_tag(region.base) } else { 0 };
        let own = self.warp.id.block;
        let owner = tag.checked_sub(1).and_then(|rank| self.grid.peers.of_rank(self.grid.launch, own, rank));
        (region.base ^ u64::from(tag << PEER_SHIFT), owner.filter(|owner| *owner != own))
    }

    #[inline(always)]
    fn region(&mut self, position: Position, space: Space, writes: bool, address: u64, lane: usize) -> Option<Region> {
        let hint = &mut self.grid.hints[position.pc.index()];
        match if space == Space::Generic { space_of((address >> 32) as u32) } else { space } {
            Space::Shared => {
                let layout = &self.grid.shared_layout;
                layout.region(*hint).filter(|region| region.holds(address, 1)).or_else(|| {
                    *hint = layout.regions().position(|region| region.holds(address, 1))? as u32;
                    layout.region(*hint)
                })
            }
            Space::Local => Some(self.local_region(lane)),
            Space::Param => Some(self.arguments_region()).filter(|_| !writes),
            Space::Global | Space::Generic => {
                let hinted =
                    self.grid.memory.get(AllocationId(!*hint)).filter(|allocation| allocation.contains(address));
                let allocation = hinted.or_else(|| {
                    let allocation = self.grid.memory.containing(address)?;
                    *hint = !allocation.id.0;
                    self.grid.touched.insert(allocation.id);
                    Some(allocation)
                })?;
                let region = Region {
                    object: MemoryObject::Global(allocation.id),
                    base: allocation.base,
                    size: allocation.size as u32,
                };
                Some(region).filter(|_| !(writes && allocation.read_only))
            }
        }
    }

    #[inline(always)]
    fn local_region(&self, lane: usize) -> Region {
        let end = self.warp.registers[self.kernel().stack_pointer][lane];
        Region::in_window(Space::Local, MemoryObject::Local, 0, end.min(Stack::MAX_BYTES))
    }

    #[inline(always)]
    fn arguments_region(&self) -> Region {
        Region::in_window(Space::Param, MemoryObject::Arguments, 0, self.grid.launch.arguments.len() as u32)
    }

    /// Tells the observer of the refused lanes, and stops the launch unless it wants to go on.
    #[cold]
    pub(super) fn refuse(&mut self, request: &Request) -> Result<(), Stop> {
        let lane = first_lane(request.refused);
        let address = request.address(lane);
        let size = request.size;
        let in_bounds = self.requested_region(request, lane).is_some_and(|region| region.holds(address, size));
        let misaligned = in_bounds && !address.is_multiple_of(size.into());
        let group = Group { lanes: request.refused, ..request.group };
        let access = self.bad_access(group, address, size, request.writes);
        self.report_bad_access(BadAccess { misaligned, ..access })
    }

    /// An access that is out of bounds.
    #[cold]
    pub(super) fn bad_access(&self, group: Group, address: u64, size: u32, writes: bool) -> BadAccess {
        let tag = if self.kernel().cluster.reaches_peers { peer_tag(address) } else { 0 };
        let absent_rank = (tag > self.grid.launch.blocks_per_cluster()).then(|| tag - 1);
        let address = address ^ u64::from(tag << PEER_SHIFT);
        let near =
            |region: Region| Nearest { object: region.object, base: region.base, size: region.size, freed: false };
        let nearest = match space_of((address >> 32) as u32) {
            Space::Shared => {
                let distance = |region: &Region| {
                    let offset = i64::from((address as u32).wrapping_sub(region.base as u32) as i32);
                    offset.abs_diff(offset.clamp(0, region.size.into()))
                };
                self.grid.shared_layout.regions().min_by_key(distance).map(near)
            }
            Space::Local => Some(near(self.local_region(first_lane(group.lanes)))),
            Space::Param => Some(near(self.arguments_region())),
            Space::Global | Space::Generic => self.grid.memory.nearest(address),
        };
        let read_only = writes && self.grid.memory.containing(address).is_some_and(|it| it.read_only);
        BadAccess {
            warp: self.warp.id,
            group,
            address,
            size,
            writes,
            misaligned: false,
            nearest,
            read_only,
            absent_rank,
        }
    }

    pub(super) fn report_bad_access(&mut self, access: BadAccess) -> Result<(), Stop> {
        match self.grid.observer.bad_access(&access) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(Fault::BadAccess(access).into()),
        }
    }
}

/// The bits of a generic address that name a block of the cluster; 0 unless it is in shared memory.
#[inline(always)]
fn peer_tag(address: u64) -> u32 {
    if Space::Shared.window() == Some((address >> 32) as u32) { address as u32 >> PEER_SHIFT } else { 0 }
}

#[inline(always)]
pub(crate) fn space_of(high: u32) -> Space {
    [Space::Shared, Space::Local, Space::Param]
        .into_iter()
        .find(|space| space.window() == Some(high))
        .unwrap_or(Space::Global)
}
