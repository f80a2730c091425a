//! A sparse vector clock: for some threads, a time before which all that they did is known.
//!
//! It is a persistent trie over block numbers. Clocks that pass through a lock or a counter differ little from
//! each other, so they share most of their nodes, and a join costs only their difference.

use std::rc::Rc;

use machine::{Mask, Row, WARP_SIZE, lanes};

const FANOUT_BITS: u32 = 3;
const FANOUT: usize = 1 << FANOUT_BITS;

/// For each thread, the time before which all that it did is known.
#[derive(Clone, Default)]
pub(super) struct VectorClock(Option<Rc<Node>>);

enum Node {
    /// Children by the block number's bits from `shift` up.
    Branch { shift: u32, children: [VectorClock; FANOUT] },
    /// A time for all of a block's threads, and later ones for its first few threads.
    Block { all: u32, threads: Vec<u32> },
}

impl VectorClock {
    /// Knows `block`, one of `blocks`, up to `all`, and the lanes of its `warp` up to `times`.
    pub fn of_warp(blocks: u32, block: u32, all: u32, warp: usize, times: &Row) -> VectorClock {
        let mut threads = vec![0; warp * WARP_SIZE];
        threads.extend(times.0);
        let mut clock = VectorClock(Some(Rc::new(Node::Block { all, threads })));
        for shift in (0..u32::BITS - (blocks - 1).leading_zeros()).step_by(FANOUT_BITS as usize) {
            let mut children: [VectorClock; FANOUT] = Default::default();
            children[(block >> shift) as usize % FANOUT] = clock;
            clock = VectorClock(Some(Rc::new(Node::Branch { shift, children })));
        }
        clock
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Those of `wanted`, lanes of `warp` in `block`, whose access at `time` is known.
    pub fn known(&self, block: u32, warp: usize, wanted: Mask, time: u32) -> Mask {
        match self.0.as_deref() {
            None => 0,
            Some(Node::Branch { shift, children }) => {
                children[(block >> shift) as usize % FANOUT].known(block, warp, wanted, time)
            }
            Some(Node::Block { all, .. }) if time < *all => wanted,
            Some(Node::Block { threads, .. }) => {
                let is_known = |lane: &usize| threads.get(warp * WARP_SIZE + lane).is_some_and(|until| time < *until);
                lanes(wanted).filter(is_known).fold(0, |known, lane| known | 1 << lane)
            }
        }
    }

    pub fn join(&mut self, other: &VectorClock) {
        if !other.is_empty() && !self.is(other) {
            *self = self.joined(other);
        }
    }

    pub fn is(&self, other: &VectorClock) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }

    /// Where one side knows all that the other does, the result is that side's very node.
    pub fn joined(&self, other: &VectorClock) -> VectorClock {
        let (Some(ours), Some(theirs)) = (&self.0, &other.0) else {
            return VectorClock(self.0.clone().or(other.0.clone()));
        };
        let joined = match (&**ours, &**theirs) {
            _ if self.is(other) => return self.clone(),
            (Node::Branch { shift, children: ours }, Node::Branch { children: theirs, .. }) => {
                let children: [VectorClock; FANOUT] = std::array::from_fn(|index| ours[index].joined(&theirs[index]));
                let equals = |side: &[VectorClock; FANOUT]| side.iter().zip(&children).all(|(a, b)| a.is(b));
                if let Some((side, _)) =
                    [(other, theirs), (self, ours)].into_iter().find(|(_, children)| equals(children))
                {
                    return side.clone();
                }
                Node::Branch { shift: *shift, children }
            }
            (Node::Block { all: our_all, threads: ours }, Node::Block { all: their_all, threads: theirs }) => {
                let covers = |all: u32, threads: &[u32], other_all: u32, others: &[u32]| {
                    all >= other_all
                        && others
                            .iter()
                            .zip(threads)
                            .fold(true, |holds, (other, own)| holds & (*other <= all.max(*own)))
                        && others.iter().skip(threads.len()).all(|other| *other <= all)
                };
                if covers(*their_all, theirs, *our_all, ours) {
                    return other.clone();
                } else if covers(*our_all, ours, *their_all, theirs) {
                    return self.clone();
                }
                let (mut threads, shorter) =
                    if ours.len() > theirs.len() { (ours.clone(), theirs) } else { (theirs.clone(), ours) };
                threads.iter_mut().zip(shorter).for_each(|(time, other)| *time = (*time).max(*other));
                Node::Block { all: *our_all.max(their_all), threads }
            }
            _ => unreachable!("all the tries of a launch are equally deep"),
        };
        VectorClock(Some(Rc::new(joined)))
    }
}
