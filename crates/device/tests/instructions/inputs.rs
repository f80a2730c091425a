//! The cases that a form runs on: every pair of edge values, then seeded random ones.
//!
//! The recording holds no inputs, so any change here needs a new recording.

const EDGES: usize = 32;

/// Bit positions and lengths, on both sides of every width.
const COUNTS: [u64; 24] =
    [0, 1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 23, 24, 30, 31, 32, 33, 47, 63, 64, 65, 255, 256, 0xffff_ffff];

/// Powers of two at which some integer or float type ends.
const LIMITS: [i64; 20] =
    [-150, -149, -133, -127, -126, -25, -24, -17, -15, -14, -10, -7, 7, 8, 15, 16, 31, 32, 63, 127];

pub fn generate(types: [Option<&str>; 4], count: usize) -> Vec<[u64; 4]> {
    let kinds = types.map(|ty| ty.map(Kind::named));
    let crossed = if kinds[1].is_some() { EDGES * EDGES } else { EDGES };
    let mut random = Random(0);
    let mut case = |case: usize| {
        std::array::from_fn(|input| match kinds[input] {
            None => 0,
            Some((kind, copies)) => {
                let edge = [case % EDGES, case / EDGES].get(input).copied().filter(|_| case < crossed);
                let first = if let Some(index) = edge { kind.edge(index) } else { kind.draw(&mut random) };
                let second = if copies == 2 { kind.draw(&mut random) } else { random.next() };
                first & kind.mask() | second.unbounded_shl(kind.bits())
            }
        })
    };
    (0..count).map(&mut case).collect()
}

/// What an operand holds, which decides its edge values.
#[derive(Clone, Copy)]
pub enum Kind {
    Count,
    Integer(u32),
    Float { exponent: u32, fraction: u32 },
}

impl Kind {
    /// The kind of a type's elements, and how many it packs.
    pub fn named(ty: &str) -> (Kind, u32) {
        let kind = match ty.trim_end_matches("x2") {
            "count" => Kind::Count,
            "pred" => Kind::Integer(32),
            "e4m3" => Kind::Float { exponent: 4, fraction: 3 },
            "e5m2" => Kind::Float { exponent: 5, fraction: 2 },
            "f16" => Kind::Float { exponent: 5, fraction: 10 },
            "bf16" => Kind::Float { exponent: 8, fraction: 7 },
            "f32" => Kind::Float { exponent: 8, fraction: 23 },
            "f64" => Kind::Float { exponent: 11, fraction: 52 },
            integer => Kind::Integer(integer[1..].parse().unwrap_or_else(|_| panic!("no type is called {ty}"))),
        };
        (kind, 1 + u32::from(ty.ends_with("x2")))
    }

    pub fn mask(self) -> u64 {
        ones(self.bits())
    }

    pub fn bits(self) -> u32 {
        match self {
            Kind::Count => 32,
            Kind::Integer(bits) => bits,
            Kind::Float { exponent, fraction } => 1 + exponent + fraction,
        }
    }

    /// Sixteen values, each with both signs.
    fn edge(self, index: usize) -> u64 {
        let negative = index % 2 == 1;
        let top = 1 << (self.bits() - 1);
        match self {
            Kind::Count => COUNTS[index % COUNTS.len()] + (index / COUNTS.len() * 256) as u64,
            Kind::Integer(bits) => {
                let middle = 1 << (bits / 2);
                let small = [0, 1, 2, 7, 31, 0x7f, 0x80, 0xff];
                let large = [middle / 2 - 1, middle - 1, middle, 0x7f_ffff, 0x807f_ff80, top / 2, top - 2, top - 1];
                let value = [small, large].as_flattened()[index / 2];
                if negative { !value } else { value }
            }
            Kind::Float { exponent, fraction } => {
                let unit = 1 << fraction;
                let one = ones(exponent - 1) * unit;
                let infinity = ones(exponent) * unit;
                let tiny = [0, 1, unit / 2, unit - 1, unit, unit + 1];
                let ordinary = [one - unit, one - 1, one, one + 1, one + unit / 2, one + unit + unit / 4];
                let huge = [infinity - 1, infinity, infinity + 1, infinity + unit / 2 + unit / 4];
                [&tiny[..], &ordinary, &huge].concat()[index / 2] | if negative { top } else { 0 }
            }
        }
    }

    pub fn draw(self, random: &mut Random) -> u64 {
        let nudge = random.pick(&[0, 0, 1, u64::MAX]);
        match (self, random.below(8)) {
            (_, 0) => self.edge(random.below(EDGES as u64) as usize).wrapping_add(nudge),
            (_, 1) | (Kind::Integer(_), 2 | 3) => random.next(),
            (Kind::Count, _) => random.below(40),
            (Kind::Integer(bits), _) => {
                let value = (random.sparse(bits) >> random.below(bits.into())).wrapping_add(nudge);
                random.pick(&[value, value.wrapping_neg()])
            }
            (Kind::Float { exponent, fraction }, style) => {
                let near_one = random.below(12) as i64 - 4;
                let near_limit = random.pick(&LIMITS);
                let power = if style < 5 { near_one } else { near_limit };
                let field = (power + ones(exponent - 1) as i64).clamp(0, ones(exponent) as i64 - 1) as u64;
                let magnitude = (field << fraction | random.sparse(fraction)).wrapping_add(nudge);
                magnitude ^ random.below(2) << (exponent + fraction)
            }
        }
    }
}

fn ones(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

/// A bijection that spreads every bit over the whole word.
pub fn scramble(value: u64) -> u64 {
    (0..3).fold(value, |value, _| (value ^ value >> 31).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Ours, because a library's sequence may change between its versions.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 += 1;
        scramble(self.0).rotate_left(32)
    }

    pub fn below(&mut self, limit: u64) -> u64 {
        self.next() % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// Often ends in a run of zeros, which makes exact results and ties.
    fn sparse(&mut self, bits: u32) -> u64 {
        let zeros = self.below(bits.into());
        self.next() & ones(bits) & u64::MAX << self.pick(&[0, zeros, zeros])
    }
}
