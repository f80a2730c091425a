//! Bulk and tensor copies. Each is done at once and as a whole, so only an observer can tell what waiting is good for.

use ir::{AtomicOperation, BULK_GRANULE, BulkCopy, BulkEnd, Reg, Space, TensorMap, Type, Value};

use super::atomic::combine;
use super::tensor_box::{self, Global, Run};
use super::{WarpContext, unsupported};
use crate::outcome::Stop;
use crate::{BadAccess, Group, MemoryObject, Observer, Piece, Place, Transfer, View, first_lane, lanes};

/// What a box's address in shared memory is a multiple of.
const BOX_ALIGNMENT: u32 = 128;

/// Why a copy or a product is not done.
pub(super) enum Failure {
    BadAccess(BadAccess),
    Stop(Stop),
}

/// How a copy treats its elements.
#[derive(Clone, Copy)]
struct Elements {
    ty: Type,
    flushes: bool,
    /// What stands for an element outside the tensor.
    fill: u64,
}

impl<O: Observer> WarpContext<'_, '_, O> {
    #[inline(never)]
    pub(super) fn bulk(&mut self, group: Group, copy: &BulkCopy) -> Result<(), Stop> {
        for lane in lanes(group.lanes) {
            let alone = Group { lanes: 1 << lane, ..group };
            let planned = match (&copy.to, &copy.from) {
                (BulkEnd::Linear(to), BulkEnd::Linear(from)) => self.plan_linear(alone, copy, [to, from]),
                (BulkEnd::Linear(shared), BulkEnd::Tensor { map, coordinates })
                | (BulkEnd::Tensor { map, coordinates }, BulkEnd::Linear(shared)) => {
                    self.plan_tensor(alone, copy, [shared, map], coordinates)
                }
                _ => unreachable!("one end is in shared memory"),
            };
            match planned {
                Ok((transfer, elements)) => self.carry_out(alone, copy, &transfer, elements),
                Err(failure) => self.fail(failure)?,
            }
        }
        Ok(())
    }

    pub(super) fn fail(&mut self, failure: Failure) -> Result<(), Stop> {
        match failure {
            Failure::BadAccess(access) => self.report_bad_access(access),
            Failure::Stop(stop) => Err(stop),
        }
    }

    fn plan_linear(
        &mut self,
        alone: Group,
        copy: &BulkCopy,
        ends: [&ir::Address; 2],
    ) -> Result<(Transfer, Elements), Failure> {
        let lane = first_lane(alone.lanes);
        let bytes = self.warp.registers[copy.bytes][lane];
        let [to, from] = ends.map(|end| self.warp.registers.address(end, lane));
        let elements = Elements { ty: copy.reduction.and_then(|it| it.1).unwrap_or(Type::U8), flushes: false, fill: 0 };
        if bytes == 0 {
            return Ok((Transfer { from: None, to: None, map: None, pieces: Vec::new() }, elements));
        }
        require_aligned(self, alone, from, BULK_GRANULE)?;
        require_aligned(self, alone, to, BULK_GRANULE)?;
        if !bytes.is_multiple_of(BULK_GRANULE) {
            return Err(Failure::BadAccess(BadAccess { misaligned: true, ..self.bad_access(alone, to, bytes, false) }));
        }
        let (source, from) = self.place(alone, ends[1].space, from, bytes, false)?;
        let (destination, to) = self.place(alone, ends[0].space, to, bytes, true)?;
        let pieces = vec![Piece { from: Some(from), to, bytes }];
        Ok((Transfer { from: Some(source), to: Some(destination), map: None, pieces }, elements))
    }

    fn plan_tensor(
        &mut self,
        alone: Group,
        copy: &BulkCopy,
        addresses: [&ir::Address; 2],
        coordinates: &[Reg],
    ) -> Result<(Transfer, Elements), Failure> {
        let lane = first_lane(alone.lanes);
        let stores = copy.writes_global();
        let [shared, map] = addresses.map(|address| self.warp.registers.address(address, lane));
        let (map, map_place) = self.fetch_map(alone, map)?;
        let corner: Vec<i32> = coordinates.iter().map(|reg| self.warp.registers[*reg][lane] as i32).collect();
        if let Some(reason) = tensor_box::objection(&map, &corner, stores) {
            return Err(Failure::Stop(self.trap(alone, reason)));
        }
        self.warp.registers.set(Value::word(copy.bytes), lane, map.box_bytes());
        require_aligned(self, alone, shared, BOX_ALIGNMENT)?;
        let (tile, offset) = self.place(alone, Space::Shared, shared, tensor_box::spanned_bytes(&map), !stores)?;

        let mut tensor: Option<Place> = None;
        let mut pieces = Vec::new();
        for Run { global, shared: within, bytes } in tensor_box::runs(&map, &corner, shared as u32) {
            let in_tile = offset + within;
            let mut locate = |address: u64| match tensor {
                Some(known) if known.offset_of(address, bytes).is_some() => Ok((address - known.base) as u32),
                Some(_) => Err(Failure::BadAccess(self.bad_access(alone, address, bytes, stores))),
                None => self.place(alone, Space::Global, address, bytes, stores).map(|(place, offset)| {
                    tensor = Some(place);
                    offset
                }),
            };
            match (global, stores) {
                (Global::Inside(address), false) => {
                    pieces.push(Piece { from: Some(locate(address)?), to: in_tile, bytes })
                }
                (Global::Inside(address), true) => {
                    pieces.push(Piece { from: Some(in_tile), to: locate(address)?, bytes })
                }
                (_, false) => pieces.push(Piece { from: None, to: in_tile, bytes }),
                // Past the end of its allocation, it lands in the padding that every allocation has on a GPU.
                (Global::Overhang(address), true) => {
                    let room = tensor.map_or(0, |it| (it.base + u64::from(it.size)).saturating_sub(address));
                    let bytes = room.min(bytes.into()) as u32;
                    let to = tensor.and_then(|it| it.offset_of(address, bytes)).filter(|_| bytes > 0);
                    pieces.extend(to.map(|to| Piece { from: Some(in_tile), to, bytes }));
                }
                (Global::Outside, true) => {}
            }
        }
        let (ty, flushes) = map.element_type();
        let elements = Elements { ty, flushes, fill: if map.fills_with_nan { tensor_box::FILLED_NAN } else { 0 } };
        let (to, from) = if stores { (tensor, Some(tile)) } else { (Some(tile), tensor) };
        Ok((Transfer { from, to, map: Some(map_place), pieces }, elements))
    }

    fn fetch_map(&mut self, alone: Group, address: u64) -> Result<(TensorMap, (Place, u32)), Failure> {
        let (place, offset) = self.place(alone, Space::Generic, address, TensorMap::BYTES as u32, false)?;
        if matches!(place.object, MemoryObject::Local | MemoryObject::Shared(_)) {
            let reason = "a tensor map that is neither in global or constant memory nor a `__grid_constant__` argument";
            return Err(Failure::Stop(self.trap(alone, reason.into())));
        }
        require_aligned(self, alone, address, TensorMap::ALIGNMENT)?;
        let mut bytes = [0; TensorMap::BYTES];
        self.view_of(place).read(offset as usize, &mut bytes);
        match TensorMap::decode(&bytes) {
            Some(map) if map.interleave == 0 => Ok((map, (place, offset))),
            Some(_) => Err(Failure::Stop(unsupported(alone.position, "a tensor with an interleaved layout"))),
            None => Err(Failure::Stop(self.trap(alone, "a copy whose tensor map is not valid".into()))),
        }
    }

    fn carry_out(&mut self, alone: Group, copy: &BulkCopy, transfer: &Transfer, elements: Elements) {
        let source = transfer.from.map_or(View::default(), |place| self.view_of(place));
        let mut data = Vec::new();
        for piece in &transfer.pieces {
            let start = data.len();
            data.resize(start + piece.bytes as usize, 0);
            match piece.from {
                Some(from) => source.read(from as usize, &mut data[start..]),
                None => data[start..]
                    .iter_mut()
                    .zip(elements.fill.to_le_bytes().iter().cycle())
                    .for_each(|(to, from)| *to = *from),
            }
            if elements.ty == Type::Tf32 && !copy.writes_global() && piece.from.is_some() {
                data[start..].as_chunks_mut().0.iter_mut().for_each(tensor_box::round_to_tf32);
            }
        }
        let destination = match transfer.to {
            Some(Place { object: MemoryObject::Global(id), .. }) => self.grid.memory.view(id),
            Some(Place { object: MemoryObject::Shared(variable), peer, .. }) => {
                self.grid.peers.view(self.shared, &self.grid.shared_layout, peer, variable)
            }
            _ => View::default(),
        };
        self.grid.observer.bulk_copy(&self.warp.active(alone), transfer, destination);
        let mut rest = &data[..];
        for piece in &transfer.pieces {
            let bytes = rest.split_off(..piece.bytes as usize).expect("each piece has been read");
            match copy.reduction {
                None => destination.write(piece.to as usize, bytes),
                Some((operation, _)) => reduce(operation, elements, bytes, destination, piece.to as usize),
            }
        }
        self.grid.changes += 1;
    }

    pub(super) fn view_of(&mut self, place: Place) -> View<'_> {
        match place.object {
            MemoryObject::Global(id) => self.grid.memory.view(id),
            MemoryObject::Shared(variable) => {
                self.grid.peers.view(self.shared, &self.grid.shared_layout, place.peer, variable)
            }
            MemoryObject::Arguments => View::from(&mut self.grid.arguments[..]),
            MemoryObject::Local => View::default(),
        }
    }
}

impl Place {
    /// `None` unless all the bytes are in it.
    pub(super) fn offset_of(self, address: u64, bytes: u32) -> Option<u32> {
        let offset = u32::try_from(address.checked_sub(self.base)?).ok()?;
        (offset.checked_add(bytes)? <= self.size).then_some(offset)
    }
}

fn require_aligned<O: Observer>(
    context: &mut WarpContext<O>,
    alone: Group,
    address: u64,
    alignment: u32,
) -> Result<(), Failure> {
    if address.is_multiple_of(alignment.into()) {
        return Ok(());
    }
    Err(Failure::BadAccess(BadAccess { misaligned: true, ..context.bad_access(alone, address, alignment, false) }))
}

fn reduce(operation: AtomicOperation, elements: Elements, operands: &[u8], memory: View, start: usize) {
    let ty = if elements.ty == Type::Tf32 { Type::F32 } else { elements.ty };
    let size = ty.bytes();
    let keeps_subnormals = ty == Type::F32 && !elements.flushes;
    for (at, operand) in (start..).step_by(size as usize).zip(operands.chunks(size as usize)) {
        let operand = operand.iter().rfold(0, |high, byte| high << 8 | u64::from(*byte));
        memory.update(at, size, |old| {
            combine(operation, ty, old, operand, keeps_subnormals) & u64::MAX >> (64 - 8 * size)
        });
    }
}
