//! The elements of a strided array.

use std::ops::Range;

use smallvec::SmallVec;

/// Elements of one size, along any number of axes.
#[derive(Clone, Debug)]
pub struct Region {
    address: u64,
    pub(super) element_bytes: u64,
    /// The first varies fastest.
    axes: SmallVec<[Axis; 2]>,
}

#[derive(Clone, Copy, Debug)]
struct Axis {
    count: u64,
    /// In elements.
    stride: i64,
}

impl Region {
    /// One element.
    pub fn new(address: u64, element_bytes: u64) -> Region {
        Region { address, element_bytes, axes: SmallVec::new() }
    }

    /// All of it `count` times, `stride` elements apart.
    pub fn by(mut self, count: u64, stride: i64) -> Region {
        match self.axes.last_mut() {
            _ if count == 1 => {}
            Some(last) if i128::from(last.stride) * i128::from(last.count) == stride.into() => {
                last.count = last.count.saturating_mul(count);
            }
            _ => self.axes.push(Axis { count, stride }),
        }
        self
    }

    pub(super) fn address(&self) -> u64 {
        self.address
    }

    /// The size of its elements when they are packed.
    pub fn bytes(&self) -> u64 {
        self.axes.iter().fold(self.element_bytes, |bytes, axis| bytes.saturating_mul(axis.count))
    }

    /// From its lowest byte to past its highest, if it is not empty. That may leave the address space.
    pub(super) fn hull(&self) -> Range<i128> {
        let start = i128::from(self.address);
        let mut hull = start..start + i128::from(self.element_bytes);
        for axis in &self.axes {
            let reach = (i128::from(axis.count - 1) * i128::from(axis.stride)).clamp(-1 << 80, 1 << 80);
            *(if reach < 0 { &mut hull.start } else { &mut hull.end }) += reach * i128::from(self.element_bytes);
        }
        hull
    }

    /// The runs of adjacent elements, in the order of the axes. The hull must be known to fit.
    pub(super) fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        let (length, outer) = match &self.axes[..] {
            [Axis { count, stride: 1 }, outer @ ..] => (count * self.element_bytes, outer),
            all => (self.element_bytes, all),
        };
        (0..self.bytes().checked_div(length).unwrap_or(0)).map(move |mut number| {
            let mut start = self.address;
            for axis in outer {
                let elements = (number % axis.count) as i64 * axis.stride;
                start = start.wrapping_add_signed(elements * self.element_bytes as i64);
                number /= axis.count;
            }
            start..start + length
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_and_hull_agree_with_a_loop_over_the_elements() {
        let axes = || (1..4u64).flat_map(|count| (-3..7i64).map(move |stride| (count, stride)));
        for (inner, outer) in axes().flat_map(|inner| axes().map(move |outer| (inner, outer))) {
            let mut expected = Vec::new();
            for j in 0..outer.0 as i64 {
                for i in 0..inner.0 as i64 {
                    let start = (1000 + 2 * (i * inner.1 + j * outer.1)) as u64;
                    expected.extend([start, start + 1]);
                }
            }
            let region = Region::new(1000, 2).by(inner.0, inner.1).by(outer.0, outer.1);
            assert_eq!(Vec::from_iter(region.runs().flatten()), expected);
            expected.sort();
            assert_eq!(region.hull(), expected[0].into()..i128::from(expected[expected.len() - 1]) + 1);
        }
    }
}
