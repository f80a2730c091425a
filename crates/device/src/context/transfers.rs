//! Copies and fills. Each is a box of rows, of which a linear range is the simplest case.

use std::sync::Arc;

use super::work::Blocking;
use super::{Context, MemoryKind};
use crate::{Code, Result, require};

pub const PITCH_ALIGNMENT: u64 = 512;
pub const MAX_PITCH: u64 = i32::MAX as u64;

/// Where a call says that the two sides of a copy are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    OnHost,
    ToDevice,
    ToHost,
    OnDevice,
    Inferred,
}

/// The size of a box, with the width in bytes.
#[derive(Clone, Copy)]
pub struct Extent {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

/// Where a box lies: at a position in an array of slices of rows.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: u64,
    /// The bytes from one row to the next.
    pub pitch: u64,
    /// The rows in a slice.
    pub height: u64,
    pub position: [u64; 3],
}

/// A copy.
#[derive(Clone)]
pub struct Transfer {
    pub to: Place,
    pub from: Place,
    pub extent: Extent,
    pub direction: Direction,
    /// Its call is synchronous, and yet may return before the bytes land.
    pub(super) returns_early: bool,
    /// What `from` points into, once the program's own buffer has been read.
    staging: Option<Arc<Vec<u8>>>,
}

/// Sets each element of a box to one value.
#[derive(Clone, Copy)]
pub struct Fill {
    pub to: Place,
    pub extent: Extent,
    /// Its low `element_bytes` are repeated.
    pub value: u32,
    pub element_bytes: u32,
}

/// The kinds of a copy's memory; `None` for pageable memory of the host's.
#[derive(Clone, Copy)]
pub(super) struct Sides {
    pub to: Option<MemoryKind>,
    pub from: Option<MemoryKind>,
}

impl Extent {
    pub fn flat(width: u64, height: u64) -> Extent {
        Extent { width, height, depth: 1 }
    }

    pub(super) fn is_empty(self) -> bool {
        [self.width, self.height, self.depth].contains(&0)
    }
}

impl Place {
    pub fn flat(address: u64, pitch: u64, extent: Extent) -> Place {
        Place { address, pitch, height: extent.height, position: [0; 3] }
    }

    fn start_of(&self, row: u64, slice: u64) -> Option<u64> {
        let [x, y, z] = self.position;
        let rows_before = z.checked_add(slice)?.checked_mul(self.height)?.checked_add(y)?.checked_add(row)?;
        rows_before.checked_mul(self.pitch)?.checked_add(x)?.checked_add(self.address)
    }

    /// The address of each row of a box that has been checked.
    pub(super) fn rows(self, extent: Extent) -> impl Iterator<Item = u64> {
        let slices = if extent.is_empty() { 0 } else { extent.depth };
        (0..slices).flat_map(move |slice| (0..extent.height).filter_map(move |row| self.start_of(row, slice)))
    }
}

impl Transfer {
    pub fn new(to: Place, from: Place, extent: Extent, direction: Direction) -> Transfer {
        Transfer { to, from, extent, direction, returns_early: false, staging: None }
    }

    pub fn linear(to: u64, from: u64, bytes: u64, direction: Direction) -> Transfer {
        let extent = Extent::flat(bytes, 1);
        Transfer::new(Place::flat(to, bytes, extent), Place::flat(from, bytes, extent), extent, direction)
    }

    /// Each side is an address and a pitch.
    pub fn flat(to: (u64, u64), from: (u64, u64), extent: Extent, direction: Direction) -> Result<Transfer> {
        let [to, from] = [to, from].map(|(address, pitch)| Place::flat(address, pitch, extent));
        for Place { pitch, .. } in [to, from] {
            // One row needs no pitch, but one that is given must hold it.
            let is_unused = extent.is_empty() || extent.height == 1 && (pitch == 0 || pitch > MAX_PITCH);
            if !is_unused && !(extent.width..=MAX_PITCH).contains(&pitch) {
                let code = if extent.height == 1 { Code::InvalidValue } else { Code::InvalidPitch };
                let reason = format!("a pitch of {pitch} bytes does not suit rows of {}", extent.width);
                return Err(code.because(reason));
            }
        }
        Ok(Transfer::new(to, from, extent, direction))
    }
}

impl Fill {
    pub fn bytes(to: Place, extent: Extent, value: u32) -> Fill {
        Fill { to, extent, value, element_bytes: 1 }
    }
}

impl Context {
    /// As `locate`, for all of a box that is not empty.
    fn locate_box(&self, place: &Place, extent: Extent) -> Result<Option<MemoryKind>> {
        let [x, y, _] = place.position;
        let rows_fit = extent.height == 1 && extent.depth == 1 || x.saturating_add(extent.width) <= place.pitch;
        let slices_fit = extent.depth == 1 || y.saturating_add(extent.height) <= place.height;
        if !rows_fit || !slices_fit {
            return Err(Code::InvalidValue.because("the extent is larger than the pitch or the height of its array"));
        } else if place.address == 0 {
            return self.locate(0, extent.width);
        }
        let first = place.start_of(0, 0).ok_or(Code::InvalidValue)?;
        let last = place.start_of(extent.height - 1, extent.depth - 1).ok_or(Code::InvalidValue)?;
        self.locate(first, (last - first).saturating_add(extent.width))
    }

    /// `None` if there are no bytes to copy.
    pub(super) fn check_transfer(&self, transfer: &Transfer) -> Result<Option<Sides>> {
        if transfer.extent.is_empty() {
            return Ok(None);
        }
        let to = self.locate_box(&transfer.to, transfer.extent)?;
        let from = self.locate_box(&transfer.from, transfer.extent)?;
        // CUDA insists on what the direction calls the device, but takes any memory for the host.
        let side = match transfer.direction {
            Direction::ToDevice | Direction::OnDevice if to.is_none() => "destination",
            Direction::ToHost | Direction::OnDevice if from.is_none() => "source",
            _ => return Ok(Some(Sides { to, from })),
        };
        Err(Code::InvalidValue
            .because(format!("the direction says that the {side} is on the device, and it is not"))
            .with_help("put the destination first and the source second, and give the direction that suits them"))
    }

    pub(super) fn check_fill(&self, fill: &Fill) -> Result {
        require(matches!(fill.element_bytes, 1 | 2 | 4), Code::InvalidValue)?;
        if !fill.extent.is_empty() && self.locate_box(&fill.to, fill.extent)?.is_none() {
            return Err(Code::InvalidValue
                .because("the pointer is to ordinary host memory")
                .with_help("pass the device pointer itself, not its address; fill the host's memory with `memset`"));
        }
        Ok(())
    }

    /// These three follow the chapter "API synchronization behavior" of CUDA's reference.
    pub(super) fn blocking_of_transfer(&self, transfer: &Transfer) -> Result<Blocking> {
        Ok(match self.check_transfer(transfer)? {
            None => Blocking::No,
            Some(Sides { to: Some(to), from: None }) if to.is_on_device() => Blocking::UntilItStarts,
            Some(Sides { to: Some(to), from: Some(from) }) if to.is_on_device() && from.is_on_device() => Blocking::No,
            Some(_) => Blocking::UntilItEnds,
        })
    }

    pub(super) fn blocking_of_async_transfer(&self, transfer: &Transfer) -> Result<Blocking> {
        let is_on_host = |kind: Option<MemoryKind>| kind.is_none_or(MemoryKind::is_on_host);
        Ok(match self.check_transfer(transfer)? {
            Some(Sides { to, from }) if to.is_none() || is_on_host(to) && is_on_host(from) => Blocking::UntilItEnds,
            _ => Blocking::No,
        })
    }

    pub(super) fn blocking_of_fill(&self, fill: &Fill) -> Blocking {
        match self.memory_kind(fill.to.address) {
            Some(kind) if !kind.is_on_device() => Blocking::UntilItEnds,
            _ => Blocking::No,
        }
    }

    /// Reads a pageable source now, since the program may use it again as soon as the call returns.
    #[allow(unsafe_code, reason = "the program's own memory")]
    pub(super) fn stage(&self, transfer: &mut Transfer) -> Result {
        let Some(Sides { from: None, .. }) = self.check_transfer(transfer)? else { return Ok(()) };
        let mut bytes = Vec::new();
        for row in transfer.from.rows(transfer.extent) {
            // SAFETY: the promise that was made for this context.
            bytes.extend(unsafe { std::slice::from_raw_parts(row as *const u8, transfer.extent.width as usize) });
        }
        transfer.from = Place::flat(bytes.as_ptr() as u64, transfer.extent.width, transfer.extent);
        transfer.staging = Some(Arc::new(bytes));
        Ok(())
    }

    #[allow(unsafe_code, reason = "the program's own memory")]
    pub(super) fn transfer(&mut self, transfer: &Transfer) -> Result {
        let Some(sides) = self.check_transfer(transfer)? else { return Ok(()) };
        let bytes = transfer.extent.width as usize;
        for (to, from) in transfer.to.rows(transfer.extent).zip(transfer.from.rows(transfer.extent)) {
            // SAFETY: the promise that was made for this context.
            unsafe {
                match (sides.to, sides.from) {
                    (Some(_), Some(_)) => self.device.copy(to, from, bytes as u64)?,
                    (Some(_), None) => self.device.write(to, std::slice::from_raw_parts(from as *const u8, bytes))?,
                    (None, Some(_)) => self.device.read(from, std::slice::from_raw_parts_mut(to as *mut u8, bytes))?,
                    (None, None) => std::ptr::copy(from as *const u8, to as *mut u8, bytes),
                }
            }
        }
        Ok(())
    }

    pub(super) fn fill(&mut self, fill: &Fill) -> Result {
        let element = &fill.value.to_le_bytes()[..fill.element_bytes as usize];
        let pattern = (element.len() > 1).then(|| element.repeat(fill.extent.width as usize / element.len()));
        fill.to.rows(fill.extent).try_for_each(|to| match &pattern {
            Some(pattern) => self.device.write(to, pattern),
            None => self.device.fill(to, element[0], fill.extent.width),
        })
    }
}
