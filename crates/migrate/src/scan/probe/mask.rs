//! Sets of lanes.

pub type Mask = u32;

pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

pub fn first_lane(mask: Mask) -> usize {
    mask.trailing_zeros() as usize % 32
}

#[inline(always)]
pub fn mask_where(holds: impl Fn(usize) -> bool) -> Mask {
    (0..32).fold(0, |mask, lane| mask | Mask::from(holds(lane)) << lane)
}
