//! Vector clocks, and the chains that they count along.

use smallvec::SmallVec;

/// Clocks grow with the chains, so more work than this in flight at once is partly taken as ordered.
const MAX_CHAINS: usize = 1024;

/// The place of one piece of work: its chain, and its number there, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub chain: usize,
    pub epoch: u64,
}

/// For each chain, the last epoch that is ordered before some point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Clock(SmallVec<[u64; 4]>);

/// Sequences of work in which each piece is ordered after the one before. The first is the host's own accesses.
pub(crate) struct Chains {
    tips: Clock,
    /// Whether there was more work in flight than there may be chains.
    pub has_overflowed: bool,
}

impl Clock {
    pub fn get(&self, chain: usize) -> u64 {
        self.0.get(chain).copied().unwrap_or(0)
    }

    pub fn covers(&self, stamp: Stamp) -> bool {
        self.get(stamp.chain) >= stamp.epoch
    }

    pub fn include(&mut self, stamp: Stamp) {
        if self.0.len() <= stamp.chain {
            self.0.resize(stamp.chain + 1, 0);
        }
        self.0[stamp.chain] = self.0[stamp.chain].max(stamp.epoch);
    }

    pub fn join(&mut self, other: &Clock) {
        if self.0.len() < other.0.len() {
            self.0.resize(other.0.len(), 0);
        }
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own = (*own).max(*other));
    }

    /// Keeps only what `other` covers too.
    pub fn meet(&mut self, other: &Clock) {
        self.0.iter_mut().enumerate().for_each(|(chain, epoch)| *epoch = other.get(chain).min(*epoch));
    }

    pub fn stamps(&self) -> impl DoubleEndedIterator<Item = Stamp> {
        self.0.iter().enumerate().map(|(chain, &epoch)| Stamp { chain, epoch })
    }
}

impl Default for Chains {
    fn default() -> Chains {
        Chains { tips: Clock([0].into_iter().collect()), has_overflowed: false }
    }
}

impl Chains {
    pub const HOST: usize = 0;

    /// Covers all work so far.
    pub fn tips(&self) -> &Clock {
        &self.tips
    }

    /// Whether two pieces of work have ever been unordered.
    pub fn have_forked(&self) -> bool {
        self.tips.0.len() > 2
    }

    /// Places new work at the end of a chain that `clock` covers, if it can the `preferred` one, and adds it to `clock`.
    pub fn place(&mut self, clock: &mut Clock, preferred: Option<usize>) -> Stamp {
        let count = self.tips.0.len();
        let covered = preferred.into_iter().chain(1..count).find(|&chain| clock.get(chain) == self.tips.get(chain));
        let chain = covered.or((count < MAX_CHAINS).then_some(count)).unwrap_or_else(|| {
            self.has_overflowed = true;
            (1..count).min_by_key(|&chain| self.tips.get(chain)).expect("there are many chains")
        });
        self.extend(chain, clock)
    }

    /// Adds a step to the end of `chain`, and to `clock`.
    pub fn extend(&mut self, chain: usize, clock: &mut Clock) -> Stamp {
        let stamp = Stamp { chain, epoch: self.tips.get(chain) + 1 };
        self.tips.include(stamp);
        clock.include(stamp);
        stamp
    }
}
