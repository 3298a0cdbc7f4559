//! Decides where barriers go, from the address ranges touched since the last one.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone)]
pub struct Touch {
    pub addresses: Range<u64>,
    pub writes: bool,
}

#[derive(Default)]
pub struct Hazards {
    read: RangeSet,
    written: RangeSet,
}

impl Hazards {
    pub fn conflict(&self, touches: &[Touch]) -> bool {
        touches.iter().any(|t| self.written.meets(&t.addresses) || t.writes && self.read.meets(&t.addresses))
    }

    pub fn add(&mut self, touches: &[Touch]) {
        for Touch { addresses, writes } in touches {
            if *writes { &mut self.written } else { &mut self.read }.insert(addresses.clone());
        }
    }

    pub fn clear(&mut self) {
        self.read.0.clear();
        self.written.0.clear();
    }
}

/// Disjoint ranges, as the end of each by its start.
#[derive(Default)]
struct RangeSet(BTreeMap<u64, u64>);

impl RangeSet {
    fn last_overlap(&self, range: &Range<u64>) -> Option<Range<u64>> {
        self.0.range(..range.end).next_back().map(|(&start, &end)| start..end).filter(|last| last.end > range.start)
    }

    fn meets(&self, range: &Range<u64>) -> bool {
        self.last_overlap(range).is_some()
    }

    fn insert(&mut self, mut range: Range<u64>) {
        while let Some(other) = self.last_overlap(&range) {
            self.0.remove(&other.start);
            range = range.start.min(other.start)..range.end.max(other.end);
        }
        self.0.insert(range.start, range.end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::record::verify::Checker;

    #[test]
    fn a_barrier_goes_exactly_where_the_checker_needs_one() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut hazards = Hazards::default();
        let mut checker = Checker::default();
        let mut barriers = 0;
        for _ in 0..20_000 {
            let start = random.u64(0..400);
            let touches = [Touch { addresses: start..start + random.u64(1..30), writes: random.u8(0..5) == 0 }];
            assert_eq!(hazards.conflict(&touches), checker.command("any", &touches).is_err());
            if hazards.conflict(&touches) {
                hazards.clear();
                checker.barrier();
                checker.command("any", &touches).unwrap();
                barriers += 1;
            }
            hazards.add(&touches);
        }
        assert!((1000..10_000).contains(&barriers));
    }
}
