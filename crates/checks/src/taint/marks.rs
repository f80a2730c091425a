//! The tainted bytes of a memory.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Mark {
    pub origin: u32,
    /// The number of the store that put it there.
    pub stored_at: u32,
}

#[derive(Default)]
pub(super) struct Marks(BTreeMap<u64, Mark>);

impl Marks {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn within(&self, addresses: Range<u64>) -> impl Iterator<Item = (u64, Mark)> {
        self.0.range(addresses).map(|(address, mark)| (*address, *mark))
    }

    pub fn first_in(&self, addresses: Range<u64>) -> Option<(u64, Mark)> {
        self.within(addresses).next()
    }

    pub fn set(&mut self, addresses: Range<u64>, mark: Option<Mark>) {
        match mark {
            Some(mark) => self.0.extend(addresses.map(|address| (address, mark))),
            None => {
                while let Some((address, _)) = self.first_in(addresses.clone()) {
                    self.0.remove(&address);
                }
            }
        }
    }
}
