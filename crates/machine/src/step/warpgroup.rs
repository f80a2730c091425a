//! One warp's part of a `wgmma`. It is done at once, so only an observer can tell what waiting for it is good for.

use ir::{BULK_GRANULE, LeftFactor, Reg, Space, Type, Value, WARPGROUP_WARPS, WarpgroupProduct};

use super::WarpContext;
use super::bulk::Failure;
use super::matrix::partners;
use crate::arithmetic::{ROWS, accumulate};
use crate::memory::swizzled;
use crate::outcome::Stop;
use crate::{Factor, Group, Observer, Registers, Row, WARP_SIZE, first_lane};

/// Of a line of A, and of one of B unless A is sparse.
const LINE_BYTES: u32 = 32;
/// A descriptor has 18 bits of an address.
const ADDRESS_MASK: u32 = (1 << 18) - 1;

/// The fields of a matrix descriptor. Offsets are in bytes.
struct Descriptor {
    start: u32,
    leading_offset: u32,
    stride_offset: u32,
    phase: u32,
    /// Chunks trade places within spans of `16 << swizzle` bytes.
    swizzle: u32,
}

/// Which part of a matrix in shared memory a warp reads.
#[derive(Clone, Copy)]
struct Extent {
    first_line: u32,
    lines: u32,
    line_bytes: u32,
    is_transposed: bool,
}

impl Descriptor {
    fn new(bits: u64) -> Descriptor {
        let offset = |shift: u32| ((bits >> shift) as u32) << 4 & ADDRESS_MASK;
        Descriptor {
            start: offset(0),
            leading_offset: offset(16),
            stride_offset: offset(32),
            phase: (bits >> 49) as u32 & 7,
            swizzle: [0, 3, 2, 1][(bits >> 62) as usize],
        }
    }

    /// The shared address of each chunk, in the order of [`Factor::chunks`].
    fn chunks(&self, Extent { first_line, lines, line_bytes, is_transposed }: Extent) -> Vec<u32> {
        let span = BULK_GRANULE << self.swizzle;
        let [along, across] = match (is_transposed, self.swizzle) {
            (true, 0) => [self.stride_offset, self.leading_offset],
            _ => [self.leading_offset, self.stride_offset],
        };
        // Memory holds runs of `span` bytes, eight of them after each other.
        let address = |run: u32, chunk: u32| {
            let byte = chunk * BULK_GRANULE;
            let offset = run / 8 * across + run % 8 * span + byte / span * along + byte % span;
            swizzled((self.start + offset) & ADDRESS_MASK, self.swizzle, self.phase)
        };
        let mut chunks = Vec::with_capacity((lines * line_bytes / BULK_GRANULE) as usize);
        if is_transposed {
            for eight in first_line / 8..(first_line + lines) / 8 {
                chunks.extend((0..line_bytes / 2).map(|term| address(term, eight)));
            }
        } else {
            for line in first_line..first_line + lines {
                chunks.extend((0..line_bytes / BULK_GRANULE).map(|chunk| address(line, chunk)));
            }
        }
        chunks
    }
}

impl<O: Observer> WarpContext<'_, '_, O> {
    #[inline(never)]
    pub(super) fn product(&mut self, group: Group, product: &WarpgroupProduct) -> Result<(), Stop> {
        self.multiply(group, product).or_else(|failure| self.fail(failure))
    }

    fn multiply(&mut self, group: Group, product: &WarpgroupProduct) -> Result<(), Failure> {
        let rows = Extent {
            first_line: self.warp.id.index % WARPGROUP_WARPS * ROWS as u32,
            lines: ROWS as u32,
            line_bytes: LINE_BYTES,
            is_transposed: product.transposed[0],
        };
        let columns = Extent {
            first_line: 0,
            lines: product.columns,
            line_bytes: LINE_BYTES << u32::from(product.sparsity.is_some()),
            is_transposed: product.transposed[1],
        };
        let (a, a_bytes) = match product.a {
            LeftFactor::Registers(registers) => (None, fragment(&self.warp.registers, registers)),
            LeftFactor::Descriptor(descriptor) => {
                self.fetch_factor(group, descriptor, rows).map(|(a, bytes)| (Some(a), bytes))?
            }
        };
        let (b, b_bytes) = self.fetch_factor(group, product.b, columns)?;
        self.grid.observer.product(&self.warp.active(group), a.as_ref(), &b);

        let registers = &mut self.warp.registers;
        let size = product.factors[0].bytes() as usize;
        let terms = LINE_BYTES as usize / size;
        let partners = match product.sparsity {
            Some(sparsity) => partners(&sparsity, registers, terms),
            None => (0..ROWS * terms).map(|index| index % terms).collect(),
        };
        let mut sums = vec![0; ROWS * product.columns as usize];
        if registers[product.accumulates][first_lane(group.lanes)] != 0 {
            collect(product, registers, &mut sums);
        }
        accumulate(product, &by_term(&a_bytes, rows, size), &by_term(&b_bytes, columns, size), &partners, &mut sums);
        deal(product, &sums, registers, group);
        Ok(())
    }

    /// A factor, and the bytes of its chunks.
    fn fetch_factor(&mut self, group: Group, descriptor: Value, extent: Extent) -> Result<(Factor, Vec<u8>), Failure> {
        let generic = |address: u32| u64::from(Space::Shared.window().unwrap_or(0)) << 32 | u64::from(address);
        let mut chunks = Descriptor::new(self.warp.registers.get(descriptor, first_lane(group.lanes))).chunks(extent);
        let (place, _) = self.place(group, Space::Shared, generic(chunks[0]), BULK_GRANULE, false)?;
        for chunk in &mut chunks {
            match place.offset_of(generic(*chunk), BULK_GRANULE) {
                Some(offset) => *chunk = offset,
                None => return Err(Failure::BadAccess(self.bad_access(group, generic(*chunk), BULK_GRANULE, false))),
            }
        }
        let memory = self.view_of(place);
        let mut bytes = Vec::with_capacity(chunks.len() * BULK_GRANULE as usize);
        for chunk in &chunks {
            [0, 8].iter().for_each(|skip| bytes.extend(memory.load((chunk + skip) as usize, 8).to_le_bytes()));
        }
        Ok((Factor { place, lines: extent.lines, is_transposed: extent.is_transposed, chunks }, bytes))
    }
}

/// The bytes of A, row by row.
fn fragment(registers: &Registers, parts: [Reg; 4]) -> Vec<u8> {
    let word = |row: usize, column: usize| registers[parts[row / 8 + column / 4 * 2]][row % 8 * 4 + column % 4];
    (0..ROWS * 8).flat_map(|index| word(index / 8, index % 8).to_le_bytes()).collect()
}

/// The elements of `size` bytes: the first of every line, then the second of every line, and so on.
fn by_term(bytes: &[u8], extent: Extent, size: usize) -> Vec<u32> {
    let elements: Vec<u32> = match size {
        1 => bytes.iter().map(|byte| u32::from(*byte)).collect(),
        2 => bytes.as_chunks().0.iter().map(|half| u16::from_le_bytes(*half).into()).collect(),
        _ => bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect(),
    };
    let lines = extent.lines as usize;
    let terms = elements.len() / lines;
    let mut arranged = vec![0; elements.len()];
    for (term, row) in arranged.chunks_mut(lines).enumerate() {
        if extent.is_transposed {
            for (eight, group) in row.chunks_mut(8).zip(elements.chunks(8 * terms)) {
                eight.copy_from_slice(&group[8 * term..][..8]);
            }
        } else {
            row.iter_mut().zip(elements.chunks(terms)).for_each(|(element, line)| *element = line[term]);
        }
    }
    arranged
}

/// Where the element is, among the rows of the result, that `lane` has in this place. Halves come two to a register.
#[inline(always)]
pub fn result_index(columns: usize, place: usize, lane: usize) -> usize {
    (lane / 4 + place / 2 % 2 * 8) * columns + place / 4 * 8 + lane % 4 * 2 + place % 2
}

fn collect(product: &WarpgroupProduct, registers: &Registers, sums: &mut [u32]) {
    let columns = product.columns as usize;
    for (index, reg) in product.accumulators.iter().enumerate() {
        let row = &registers[*reg];
        for lane in 0..WARP_SIZE {
            if product.result == Type::F16 {
                let at = result_index(columns, 2 * index, lane);
                (sums[at], sums[at + 1]) = (row[lane] & 0xffff, row[lane] >> 16);
            } else {
                sums[result_index(columns, index, lane)] = row[lane];
            }
        }
    }
}

fn deal(product: &WarpgroupProduct, sums: &[u32], registers: &mut Registers, group: Group) {
    let element = |place: usize, lane: usize| sums[result_index(product.columns as usize, place, lane)];
    for (index, reg) in product.accumulators.iter().enumerate() {
        let row = match product.result {
            Type::F16 => Row::from_fn(|lane| element(2 * index, lane) | element(2 * index + 1, lane) << 16),
            _ => Row::from_fn(|lane| element(index, lane)),
        };
        registers.write(*reg, group.lanes, &row);
    }
}
