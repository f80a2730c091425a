//! Sets of bytes within one allocation.

use std::ops::Range;

use smallvec::SmallVec;

type Runs = SmallVec<[Range<u32>; 2]>;

/// Runs of offsets: ascending, not empty, and apart from each other.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Bytes(Runs);

impl FromIterator<Range<u32>> for Bytes {
    fn from_iter<I: IntoIterator<Item = Range<u32>>>(runs: I) -> Bytes {
        let mut runs: Runs = runs.into_iter().filter(|run| !run.is_empty()).collect();
        // This sort merges what is in order already, in linear time.
        runs.sort_by_key(|run| run.start);
        runs.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            if touches {
                last.end = last.end.max(next.end);
            }
            touches
        });
        runs.shrink_to_fit();
        Bytes(runs)
    }
}

impl From<Range<u32>> for Bytes {
    fn from(run: Range<u32>) -> Bytes {
        let mut runs = Runs::new();
        runs.extend((!run.is_empty()).then_some(run));
        Bytes(runs)
    }
}

impl Bytes {
    pub fn runs(&self) -> &[Range<u32>] {
        &self.0
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|run| u64::from(run.end - run.start)).sum()
    }

    pub fn overlaps(&self, other: &Bytes) -> bool {
        self.common_runs(other).next().is_some()
    }

    pub fn intersection(&self, other: &Bytes) -> Bytes {
        self.common_runs(other).collect()
    }

    pub fn union(&self, other: &Bytes) -> Bytes {
        self.0.iter().chain(&other.0).cloned().collect()
    }

    pub fn without(&self, other: &Bytes) -> Bytes {
        let mut left = Runs::new();
        for run in &self.0 {
            let mut start = run.start;
            for cut in other.meeting(run) {
                left.push(start..cut.start);
                start = cut.end;
            }
            left.push(start..run.end);
        }
        left.into_iter().collect()
    }

    fn common_runs<'a>(&'a self, other: &'a Bytes) -> impl Iterator<Item = Range<u32>> {
        let (few, many) = if self.0.len() <= other.0.len() { (self, other) } else { (other, self) };
        let hull = many.0.first().zip(many.0.last()).map_or(0..0, |(first, last)| first.start..last.end);
        let clip =
            |run: &'a Range<u32>| many.meeting(run).iter().map(|it| it.start.max(run.start)..it.end.min(run.end));
        few.meeting(&hull).iter().flat_map(clip)
    }

    /// The runs that share a byte with `range`.
    fn meeting(&self, range: &Range<u32>) -> &[Range<u32>] {
        let later = &self.0[self.0.partition_point(|run| run.end <= range.start)..];
        &later[..later.partition_point(|run| run.start < range.end)]
    }
}
