//! What a kernel asks of the driver: printing, assertions, the heap and traps.

use ir::{Op, Space, Value};

use super::locate::Request;
use super::{WarpContext, printf, unsupported};
use crate::memory::MemoryRef;
use crate::outcome::Stop;
use crate::simd::Portable;
use crate::{Fault, Group, Memory, Observer, Row, first_lane, is_device_address, lanes};

/// Longer strings are cut, so that one without its NUL cannot hold a launch up.
const MAX_STRING_BYTES: usize = 1 << 16;
/// What one launch may print. A GPU keeps only the last MiB or so, unless the program asks for more.
const MAX_OUTPUT_BYTES: usize = 64 << 20;

impl<O: Observer> WarpContext<'_, '_, O> {
    #[inline(never)]
    pub(super) fn system(&mut self, group: Group, op: &Op) -> Result<(), Stop> {
        match *op {
            Op::Print { format, arguments, result } => {
                for lane in lanes(group.lanes) {
                    let alone = Group { lanes: 1 << lane, ..group };
                    let format = self.string(alone, self.warp.registers.get(format, lane), MAX_STRING_BYTES)?;
                    let next = self.warp.registers.get(arguments, lane);
                    let (text, count) = printf::format(&format, &mut Arguments { context: self, alone, next })?;
                    self.grid.output.extend(text);
                    if self.grid.output.len() > MAX_OUTPUT_BYTES {
                        let message =
                            format!("the launch prints more than the limit of {} MiB", MAX_OUTPUT_BYTES >> 20);
                        return Err(crate::Unsupported { message, position: Some(group.position) }.into());
                    }
                    self.warp.registers.set(Value::word(result), lane, count.into());
                }
            }
            Op::AssertionFailed { condition, file, line, function } => {
                let lane = first_lane(group.lanes);
                let mut text = |pointer| {
                    let address = self.warp.registers.get(pointer, lane);
                    let bytes = self.string(Group { lanes: 1 << lane, ..group }, address, MAX_STRING_BYTES)?;
                    Ok::<_, Stop>(String::from_utf8_lossy(&bytes).into_owned())
                };
                let condition = text(condition)?;
                let file = text(file)?;
                let function = text(function)?;
                let warp = self.warp.id;
                let line = self.warp.registers[line][lane];
                return Err(Fault::Assertion { warp, group, condition, file, line, function }.into());
            }
            Op::Malloc { size, result } => {
                for lane in lanes(group.lanes) {
                    let size = self.warp.registers.get(size, lane);
                    let limit = self.grid.launch.limits.heap_bytes;
                    let allocation = self.heap(group)?.allocate_on_heap(size, limit);
                    allocation.iter().for_each(|allocation| self.grid.observer.allocated(allocation.id));
                    self.warp.registers.set(result, lane, allocation.map_or(0, |allocation| allocation.base));
                }
            }
            Op::Free(pointer) => {
                for lane in lanes(group.lanes) {
                    let address = self.warp.registers.get(pointer, lane);
                    let freed = if is_device_address(address) { self.heap(group)?.free(address) } else { None };
                    match freed {
                        Some(allocation) => self.grid.observer.freed(allocation.id),
                        None if address == 0 => {}
                        None => {
                            let reason = format!("`free` of {address:#x}, which is not a live allocation");
                            return Err(self.trap(Group { lanes: 1 << lane, ..group }, reason));
                        }
                    }
                }
            }
            Op::Trap => return Err(self.trap(group, "a `trap` instruction".into())),
            Op::Unsupported(ref what) => return Err(unsupported(group.position, what)),
            _ => {
                let text = self.kernel().text(group.position.pc);
                return Err(unsupported(group.position, &format!("the instruction `{text}`")));
            }
        }
        Ok(())
    }

    fn heap(&mut self, group: Group) -> Result<&mut Memory, Stop> {
        match &mut self.grid.memory {
            MemoryRef::Exclusive(memory) => Ok(memory),
            MemoryRef::Shared(_) => Err(unsupported(group.position, "a heap that parallel blocks share")),
        }
    }

    pub fn trap(&self, group: Group, reason: String) -> Stop {
        Fault::Trap { warp: self.warp.id, group, reason }.into()
    }

    /// Reads 1 or 4 bytes for the one lane of `alone`.
    fn fetch(&mut self, alone: Group, address: u64, size: u32) -> Result<u32, Stop> {
        let low = Row::splat(address as u32);
        let high = Row::splat((address >> 32) as u32);
        let mut request = Request {
            group: alone,
            space: Space::Generic,
            size,
            writes: false,
            overhang: 0,
            low,
            high,
            pending: alone.lanes,
            refused: 0,
        };
        let Some(access) = self.next_access(Portable, &mut request) else { return self.refuse(&request).map(|()| 0) };
        let mut word = 0;
        self.read(Portable, alone, &access, size, |_, _, row| word = row[first_lane(alone.lanes)]);
        Ok(word)
    }

    fn string(&mut self, alone: Group, address: u64, limit: usize) -> Result<Vec<u8>, Stop> {
        let mut bytes = Vec::new();
        while bytes.len() < limit.min(MAX_STRING_BYTES) {
            match self.fetch(alone, address.wrapping_add(bytes.len() as u64), 1)? as u8 {
                0 => break,
                byte => bytes.push(byte),
            }
        }
        Ok(bytes)
    }
}

/// One lane's variadic arguments, each aligned to its size.
struct Arguments<'r, 'c, 'a, O> {
    context: &'r mut WarpContext<'c, 'a, O>,
    alone: Group,
    next: u64,
}

impl<O: Observer> printf::Arguments for Arguments<'_, '_, '_, O> {
    type Error = Stop;

    fn next(&mut self, wide: bool) -> Result<u64, Stop> {
        let size = if wide { 8 } else { 4 };
        let address = self.next.wrapping_add(size - 1) & !(size - 1);
        self.next = address.wrapping_add(size);
        let low = self.context.fetch(self.alone, address, 4)?;
        let high = if wide { self.context.fetch(self.alone, address + 4, 4)? } else { 0 };
        Ok(u64::from(high) << 32 | u64::from(low))
    }

    fn string(&mut self, address: u64, limit: usize) -> Result<Vec<u8>, Stop> {
        self.context.string(self.alone, address, limit)
    }
}
