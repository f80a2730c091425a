//! The arithmetic of `wgmma`, with the bits that an H100 gives.
//!
//! All the terms of a dot product are lined up with the largest, cut to a fixed number of bits, and added exactly.

use ir::{Mode, Type, WarpgroupProduct};
use multiversion::multiversion;

use super::format::Format;
use super::product::{max, smallest_normal, truncate_to_single};

/// How many rows of the result one warp has.
pub(crate) const ROWS: usize = 16;
/// Factors whose exponents are within this of zero have products that an `f32` holds exactly.
const TAME: f32 = (1u64 << 50) as f32;

/// The elements of a factor, and the power of two that each one's exponent stands for. A zero has none.
struct Numbers {
    values: Vec<f32>,
    units: Vec<f32>,
}

/// Adds A × B to `sums`, which go row by row. A and B go term by term, and `partners` has, for each term of each row of
/// A, the term of B that it is multiplied with. All hold their elements' bits.
#[multiversion(targets("x86_64+avx2+fma+bmi2+lzcnt+popcnt"))]
pub(crate) fn accumulate(product: &WarpgroupProduct, a: &[u32], b: &[u32], partners: &[usize], sums: &mut [u32]) {
    let columns = product.columns as usize;
    let rows = sums.chunks_mut(columns).zip(partners.chunks(partners.len() / ROWS)).enumerate();
    if product.result == Type::S32 {
        let mut totals = vec![0; columns];
        for (row, (sums, partners)) in rows {
            totals.fill(0);
            for (term, partner) in partners.iter().enumerate() {
                add_integers(product.factors, a[term * ROWS + row], &b[partner * columns..][..columns], &mut totals);
            }
            for (sum, total) in sums.iter_mut().zip(&totals) {
                let old = *sum as i32;
                *sum = if product.saturate { old.saturating_add(*total) } else { old.wrapping_add(*total) } as u32;
            }
        }
        return;
    }
    let mut a = Numbers::new(a, product.factors[0]);
    let b = Numbers::new(b, product.factors[1]);
    if product.negated {
        a.values.iter_mut().for_each(|value| *value = -*value);
    }
    let is_tame = a.is_tame() && b.is_tame();
    let mut dots = Dots::new(product);
    for (row, (sums, partners)) in rows {
        let terms = partners.iter().enumerate().map(|(term, partner)| (term * ROWS + row, partner * columns));
        dots.begin(sums);
        if is_tame {
            dots.add_tame(&a, &b, terms);
        } else {
            dots.add_any(&a, &b, terms);
        }
        dots.finish(sums);
    }
}

#[inline(always)]
fn add_integers(types: [Type; 2], a: u32, b: &[u32], totals: &mut [i32]) {
    let [a_sign, b_sign] = types.map(|ty| if ty == Type::S8 { 0x80 } else { 0 });
    let a_value = (a as i32 ^ a_sign) - a_sign;
    if types[0] == Type::Pred {
        totals.iter_mut().zip(b).for_each(|(total, b)| *total += (a & b).count_ones() as i32);
    } else {
        totals.iter_mut().zip(b).for_each(|(total, b)| *total += a_value * ((*b as i32 ^ b_sign) - b_sign));
    }
}

impl Numbers {
    #[inline(always)]
    fn new(bits: &[u32], ty: Type) -> Numbers {
        let mut numbers = Numbers { values: vec![0.0; bits.len()], units: vec![0.0; bits.len()] };
        numbers.read(bits, ty);
        numbers
    }

    #[inline(always)]
    fn read(&mut self, bits: &[u32], ty: Type) {
        let pairs = self.values.iter_mut().zip(bits);
        match ty {
            Type::F32 => pairs.for_each(|(value, bits)| *value = f32::from_bits(*bits)),
            Type::Tf32 => pairs.for_each(|(value, bits)| *value = f32::from_bits(bits >> 13 << 13)),
            Type::Bf16 => pairs.for_each(|(value, bits)| *value = f32::from_bits(bits << 16)),
            _ => {
                let format = format(ty);
                for (value, bits) in pairs {
                    *value = format.read((*bits).into()) as f32;
                }
            }
        }
        let least = smallest_normal(ty) as f32;
        for (unit, value) in self.units.iter_mut().zip(&self.values) {
            let power = f32::from_bits(value.to_bits() & f32::INFINITY.to_bits());
            *unit = if *value == 0.0 { 0.0 } else { max(power, least) };
        }
    }

    #[inline(always)]
    fn is_tame(&self) -> bool {
        self.units.iter().fold(true, |all, unit| all & ((*unit == 0.0) | (*unit >= 1.0 / TAME) & (*unit <= TAME)))
    }
}

/// The dot products of one row of the result.
struct Dots {
    result: Type,
    /// A term is cut to a multiple of its dot product's largest unit, divided by this.
    kept: f64,
    addends: Numbers,
    /// For each, that unit, and the sum of the products in such multiples.
    largest: Vec<f64>,
    totals: Vec<f64>,
    /// The same, on the way there, for tame factors.
    scales: Vec<f32>,
    counts: Vec<i32>,
}

impl Dots {
    #[inline(always)]
    fn new(product: &WarpgroupProduct) -> Dots {
        let columns = product.columns as usize;
        Dots {
            result: product.result,
            kept: f64::from(1 << if product.factors[0].bytes() == 1 { 13 } else { 25 }),
            addends: Numbers { values: vec![0.0; columns], units: vec![0.0; columns] },
            largest: vec![0.0; columns],
            totals: vec![0.0; columns],
            scales: vec![0.0; columns],
            counts: vec![0; columns],
        }
    }

    #[inline(always)]
    fn begin(&mut self, sums: &[u32]) {
        self.addends.read(sums, self.result);
        // Nothing finer is kept than what decides how the smallest result is rounded.
        let least = smallest_normal(self.result) * self.kept / 2f64.powi(32);
        for (largest, unit) in self.largest.iter_mut().zip(&self.addends.units) {
            *largest = max(f64::from(min(*unit, 2f32.powi(127))), least);
        }
    }

    /// `terms` has the index of an element of A, and that of the first of a row of B.
    #[inline(always)]
    #[allow(unsafe_code, reason = "a vector primitive: a checked conversion is not vectorised")]
    fn add_tame(&mut self, a: &Numbers, b: &Numbers, terms: impl Iterator<Item = (usize, usize)> + Clone) {
        self.scales.fill(0.0);
        for (left, right) in terms.clone() {
            let unit = a.units[left];
            for (most, other) in self.scales.iter_mut().zip(&b.units[right..]) {
                *most = max(unit * other, *most);
            }
        }
        for (scale, largest) in self.scales.iter_mut().zip(&mut self.largest) {
            *largest = max(f64::from(*scale), *largest);
            *scale = self.kept as f32 / max(*largest as f32, 1.0 / (TAME * TAME));
        }
        self.counts.fill(0);
        for (left, right) in terms {
            let value = a.values[left];
            for ((count, other), scale) in self.counts.iter_mut().zip(&b.values[right..]).zip(&self.scales) {
                // SAFETY: tame factors are finite, and a product is less than four times the largest unit, so this is
                // less than four times `kept`.
                *count += unsafe { (value * other * scale).to_int_unchecked::<i32>() };
            }
        }
        self.totals.iter_mut().zip(&self.counts).for_each(|(total, count)| *total = f64::from(*count));
    }

    fn add_any(&mut self, a: &Numbers, b: &Numbers, terms: impl Iterator<Item = (usize, usize)> + Clone) {
        let finite = |unit: f32| f64::from(unit).min(2f64.powi(128));
        for (column, (largest, total)) in self.largest.iter_mut().zip(&mut self.totals).enumerate() {
            let units = terms.clone().map(|(left, right)| finite(a.units[left]) * finite(b.units[right + column]));
            *largest = units.fold(*largest, max);
            let products =
                terms.clone().map(|(left, right)| f64::from(a.values[left]) * f64::from(b.values[right + column]));
            *total = products.map(|product| (product * self.kept / *largest).trunc()).sum();
        }
    }

    #[inline(always)]
    fn finish(&mut self, sums: &mut [u32]) {
        for ((total, largest), addend) in self.totals.iter_mut().zip(&self.largest).zip(&self.addends.values) {
            let scale = self.kept / largest;
            *total = (*total + (f64::from(*addend) * scale).trunc()) / scale;
        }
        // No zero is negative.
        if self.result == Type::F16 {
            let half = format(Type::F16);
            for (sum, total) in sums.iter_mut().zip(&self.totals) {
                let bits = half.write(*total) as u32;
                *sum = if bits == 0x8000 { 0 } else { bits };
            }
        } else {
            let kept_bits = if self.kept < f64::from(1 << 25) { u32::MAX << 10 } else { u32::MAX };
            for (sum, total) in sums.iter_mut().zip(&self.totals) {
                let single = truncate_to_single(*total) as f32 + 0.0;
                *sum = if single.is_nan() { u32::MAX >> 1 } else { single.to_bits() & kept_bits };
            }
        }
    }
}

#[inline(always)]
fn format(ty: Type) -> Format {
    Format::of(ty, Mode::default()).expect("it is a narrow float")
}

#[inline(always)]
fn min(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}
