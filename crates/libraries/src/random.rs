//! Random numbers with cuRAND's distributions. They are not NVIDIA's sequences.
//!
//! Each number is a function of the seed and of its place in the sequence, so an offset costs nothing.

use std::f64::consts::TAU;

use device::context::{Computation, Region};
use fastrand::Rng;

/// A table of Poisson's distribution reaches this many standard deviations, and as many values, from the mean.
const POISSON_REACH: f64 = 12.0;

/// What numbers are drawn from.
#[derive(Clone, Copy)]
pub enum Distribution {
    Bits,
    /// Above 0, and up to 1.
    Uniform,
    Normal {
        mean: f64,
        deviation: f64,
    },
    LogNormal {
        mean: f64,
        deviation: f64,
    },
    Poisson {
        mean: f64,
    },
}

/// Some consecutive numbers of one sequence.
#[derive(Clone, Copy)]
pub struct Draw {
    pub seed: u64,
    pub first: u64,
    pub count: u64,
    pub distribution: Distribution,
    /// 4 or 8.
    pub element_bytes: u64,
}

impl Draw {
    pub fn computation(self, address: u64) -> Computation {
        Computation::new(move |memory| {
            let region = Region::new(address, self.element_bytes).by(self.count, 1);
            memory.check_for_writing("its output", &region)?;
            memory.write("its output", region, self.bytes())
        })
    }

    pub fn bytes(&self) -> Vec<u8> {
        let key = Rng::with_seed(self.seed).u64(..);
        let table = if let Distribution::Poisson { mean } = self.distribution { poisson_table(mean) } else { vec![] };
        let float =
            |value: f64| if self.element_bytes == 4 { (value as f32).to_bits().into() } else { value.to_bits() };
        let mut bytes = Vec::with_capacity((self.count * self.element_bytes) as usize);
        for index in 0..self.count {
            // The factor is the golden ratio, which spreads consecutive places over all bits.
            let place = self.first.wrapping_add(index).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let mut random = Rng::with_seed(key.wrapping_add(place)).fork();
            let bits = match self.distribution {
                Distribution::Bits => random.u64(..),
                Distribution::Uniform => float(1.0 - random.f64()),
                Distribution::Normal { mean, deviation } => float(mean + deviation * normal(&mut random)),
                Distribution::LogNormal { mean, deviation } => float((mean + deviation * normal(&mut random)).exp()),
                Distribution::Poisson { .. } => {
                    let point = random.f64() * table[table.len() - 1].1;
                    table[table.partition_point(|(_, weight)| *weight < point)].0
                }
            };
            bytes.extend_from_slice(&bits.to_le_bytes()[..self.element_bytes as usize]);
        }
        bytes
    }
}

/// By the Box-Muller transform.
fn normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos()
}

/// The values that are at all likely, each with the weight of those up to it.
fn poisson_table(mean: f64) -> Vec<(u64, f64)> {
    let reach = POISSON_REACH * (mean.sqrt() + 1.0);
    let mut weight = 1.0;
    let mut total = 0.0;
    let entry = |value: u64| {
        total += weight;
        weight *= mean / (value + 1) as f64;
        (value, total)
    };
    ((mean - reach) as u64..=(mean + reach) as u64).map(entry).collect()
}
