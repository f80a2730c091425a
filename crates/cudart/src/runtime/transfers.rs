//! Copies and fills. Each is a box of rows, of which a linear range is the simplest case.

use super::{Runtime, status_of};
use crate::properties::MAX_PITCH;
use crate::status::{Result, Status, require};

/// `cudaMemcpyKind`.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Direction(u32);

impl Direction {
    pub const TO_DEVICE: Direction = Direction(1);
    pub const TO_HOST: Direction = Direction(2);
    pub const ON_DEVICE: Direction = Direction(3);
    pub const INFERRED: Direction = Direction(4);
}

/// `cudaExtent`, with the width in bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Extent {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

/// `cudaPitchedPtr`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pitched {
    pub address: u64,
    pub pitch: u64,
    pub width: u64,
    /// The rows in a slice.
    pub height: u64,
}

/// One side of a `cudaMemcpy3DParms`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Place {
    pub array: u64,
    pub position: [u64; 3],
    pub memory: Pitched,
}

/// `cudaMemcpy3DParms`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Transfer {
    pub from: Place,
    pub to: Place,
    pub extent: Extent,
    pub direction: Direction,
}

#[derive(Clone, Copy)]
pub struct Fill {
    pub to: Place,
    pub extent: Extent,
    /// Its low `element_bytes` are repeated.
    pub value: u32,
    pub element_bytes: u32,
}

impl Extent {
    pub fn flat(width: u64, height: u64) -> Extent {
        Extent { width, height, depth: 1 }
    }

    fn is_empty(self) -> bool {
        [self.width, self.height, self.depth].contains(&0)
    }

    /// The row and slice of each row.
    fn rows(self) -> impl Iterator<Item = (u64, u64)> {
        (0..self.depth).flat_map(move |slice| (0..self.height).map(move |row| (row, slice)))
    }
}

impl From<Pitched> for Place {
    fn from(memory: Pitched) -> Place {
        Place { array: 0, position: [0; 3], memory }
    }
}

impl Place {
    pub fn flat(address: u64, pitch: u64, extent: Extent) -> Place {
        Pitched { address, pitch, width: extent.width, height: extent.height }.into()
    }

    fn start_of(&self, row: u64, slice: u64) -> Result<u64> {
        let [x, y, z] = self.position;
        let memory = self.memory;
        let address = || {
            let rows_before = z.checked_add(slice)?.checked_mul(memory.height)?.checked_add(y)?.checked_add(row)?;
            rows_before.checked_mul(memory.pitch)?.checked_add(x)?.checked_add(memory.address)
        };
        address().ok_or(Status::INVALID_VALUE)
    }
}

impl Transfer {
    pub fn linear(to: u64, from: u64, bytes: u64, direction: Direction) -> Transfer {
        let extent = Extent::flat(bytes, 1);
        Transfer { from: Place::flat(from, bytes, extent), to: Place::flat(to, bytes, extent), extent, direction }
    }

    pub fn flat(to: (u64, u64), from: (u64, u64), extent: Extent, direction: Direction) -> Result<Transfer> {
        let [to, from] = [to, from].map(|(address, pitch)| Place::flat(address, pitch, extent));
        let fits = |place: Place| extent.is_empty() || (extent.width..=MAX_PITCH).contains(&place.memory.pitch);
        require(fits(to) && fits(from), Status::INVALID_PITCH_VALUE)?;
        Ok(Transfer { from, to, extent, direction })
    }
}

impl Fill {
    pub fn bytes(to: Place, extent: Extent, value: u32) -> Fill {
        Fill { to, extent, value, element_bytes: 1 }
    }
}

impl Runtime {
    /// As `is_allocated`, for all of a box that is not empty.
    fn holds(&self, place: &Place, extent: Extent) -> Result<bool> {
        let [x, y, _] = place.position;
        let memory = place.memory;
        let rows_fit = extent.height == 1 && extent.depth == 1 || x.saturating_add(extent.width) <= memory.pitch;
        let slices_fit = extent.depth == 1 || y.saturating_add(extent.height) <= memory.height;
        require(place.array == 0 && memory.address != 0 && rows_fit && slices_fit, Status::INVALID_VALUE)?;
        let first = place.start_of(0, 0)?;
        let last = place.start_of(extent.height - 1, extent.depth - 1)?;
        self.is_allocated(first, (last - first).saturating_add(extent.width))
    }

    /// Whether the destination and the source are allocations; nothing if there are no bytes to copy.
    pub(super) fn check_transfer(&self, transfer: &Transfer) -> Result<Option<(bool, bool)>> {
        require(transfer.direction.0 <= Direction::INFERRED.0, Status::INVALID_MEMCPY_DIRECTION)?;
        if transfer.extent.is_empty() {
            return Ok(None);
        }
        let to = self.holds(&transfer.to, transfer.extent)?;
        let from = self.holds(&transfer.from, transfer.extent)?;
        // CUDA insists on what the direction calls the device, but takes any memory for the host.
        let agrees = match transfer.direction {
            Direction::TO_DEVICE => to,
            Direction::TO_HOST => from,
            Direction::ON_DEVICE => to && from,
            _ => true,
        };
        require(agrees, Status::INVALID_VALUE).and(Ok(Some((to, from))))
    }

    #[allow(unsafe_code)]
    pub(super) fn transfer(&mut self, transfer: &Transfer) -> Result {
        let Some(allocated) = self.check_transfer(transfer)? else { return Ok(()) };
        let bytes = transfer.extent.width as usize;
        for (row, slice) in transfer.extent.rows() {
            let to = transfer.to.start_of(row, slice)?;
            let from = transfer.from.start_of(row, slice)?;
            // SAFETY: an address outside the device's allocations is in host memory, as the program promises.
            let outcome = unsafe {
                match allocated {
                    (true, true) => self.device.copy(to, from, bytes as u64),
                    (true, false) => self.device.write(to, std::slice::from_raw_parts(from as *const u8, bytes)),
                    (false, true) => self.device.read(from, std::slice::from_raw_parts_mut(to as *mut u8, bytes)),
                    (false, false) => {
                        std::ptr::copy(from as *const u8, to as *mut u8, bytes);
                        Ok(())
                    }
                }
            };
            outcome.map_err(status_of)?;
        }
        Ok(())
    }

    pub(super) fn check_fill(&self, fill: &Fill) -> Result {
        require(matches!(fill.element_bytes, 1 | 2 | 4), Status::INVALID_VALUE)?;
        require(fill.extent.is_empty() || self.holds(&fill.to, fill.extent)?, Status::INVALID_VALUE)
    }

    pub(super) fn fill(&mut self, fill: &Fill) -> Result {
        self.check_fill(fill)?;
        if fill.extent.is_empty() {
            return Ok(());
        }
        let element = &fill.value.to_le_bytes()[..fill.element_bytes as usize];
        let pattern = (element.len() > 1).then(|| element.repeat(fill.extent.width as usize / element.len()));
        for (row, slice) in fill.extent.rows() {
            let to = fill.to.start_of(row, slice)?;
            let outcome = match &pattern {
                Some(pattern) => self.device.write(to, pattern),
                None => self.device.fill(to, element[0], fill.extent.width),
            };
            outcome.map_err(status_of)?;
        }
        Ok(())
    }

    /// The address `offset` bytes into a device variable, for a copy whose direction may be `expected`.
    pub fn in_symbol(
        &mut self,
        symbol: u64,
        bytes: u64,
        offset: u64,
        given: Direction,
        expected: Direction,
    ) -> Result<u64> {
        let variable = self.symbol(symbol)?;
        require(offset.saturating_add(bytes) <= variable.size, Status::INVALID_VALUE)?;
        let directions = [expected, Direction::ON_DEVICE, Direction::INFERRED];
        require(directions.contains(&given), Status::INVALID_MEMCPY_DIRECTION)?;
        Ok(variable.address + offset)
    }
}
