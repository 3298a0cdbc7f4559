//! Decides where barriers go, from the address ranges touched since the last one.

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

/// Disjoint ranges in order. They are few, and clearing them frees nothing.
#[derive(Default)]
struct RangeSet(Vec<Range<u64>>);

impl RangeSet {
    /// The places of those that overlap `range`.
    fn overlapping(&self, range: &Range<u64>) -> Range<usize> {
        self.0.partition_point(|own| own.end <= range.start)..self.0.partition_point(|own| own.start < range.end)
    }

    fn meets(&self, range: &Range<u64>) -> bool {
        !self.overlapping(range).is_empty()
    }

    fn insert(&mut self, range: Range<u64>) {
        let places = self.overlapping(&range);
        if places.is_empty() {
            return self.0.insert(places.start, range);
        }
        self.0[places.start] = range.start.min(self.0[places.start].start)..range.end.max(self.0[places.end - 1].end);
        self.0.drain(places.start + 1..places.end);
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
