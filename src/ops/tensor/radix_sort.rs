//! A stable sort of rows of 32-bit words, and the choice of each row's first few. No workgroup waits for another.

use std::ops::Range;

use crate::tuning::SortTuning;
use crate::{Result, Tensor, Tier, kernels};

/// As in the schema: a pass takes eight bits.
const DIGITS: usize = 256;
/// Rows up to this long are sorted in shared memory, of which they fill the guaranteed 16 KiB.
const SHORT: usize = 2048;
/// The least that a workgroup sorts there, in as many rows as fit.
const SHORT_TILE: usize = 512;
/// Rows up to this long are sorted whole, however few words are wanted.
const SELECT_ABOVE: usize = 512;

/// The most subgroups that rank one tile, since each keeps a tally of every digit.
const TEAMS: usize = 8;

/// How words compare: as floats or as unsigned integers, and then with the bits of `flip` inverted.
#[derive(Clone)]
pub struct Key {
    pub floats: bool,
    pub flip: u32,
    /// The bits that can tell two words apart.
    pub bits: Range<usize>,
}

impl Key {
    /// For unsigned words up to `greatest`, ascending.
    pub fn up_to(greatest: u32) -> Self {
        Self { floats: false, flip: 0, bits: 0..greatest.max(1).ilog2() as usize + 1 }
    }
}

/// Contiguous rows of words, and the position that each word came from. Without `order`, that is its column.
pub struct Words {
    pub words: Tensor<u32>,
    pub order: Option<Tensor<u32>>,
}

impl Words {
    /// The first `keep` words of each row in order, and their positions.
    pub fn sort(mut self, op: &'static str, key: &Key, keep: usize) -> Result<(Tensor<u32>, Tensor<u32>)> {
        if keep == 0 || self.words.numel() == 0 {
            return self.results(op, keep);
        }
        let SortTuning { workgroup: lanes, words_per_lane: items, .. } = self.words.device().tuning().sort;
        // A round of selection must drop most of each tile to be worth its pass.
        while 4 * keep <= self.len().min(lanes * items) && self.len() > SELECT_ABOVE {
            self = self.select(op, key, keep)?;
        }
        if self.len() <= SHORT {
            return self.sort_short(op, key, keep);
        }
        for shift in key.bits.clone().step_by(DIGITS.ilog2() as usize) {
            self = self.sort_by_digit(op, key, shift)?;
        }
        let first = |all: Tensor<u32>| all.sliced(op, all.rank() - 1, 0, keep, 1).untracked_contiguous(op);
        Ok((first(self.words)?, first(self.order.expect("a key has at least one digit"))?))
    }

    fn len(&self) -> usize {
        self.words.shape()[self.words.rank() - 1]
    }

    /// Room for `len` words of each row, and for their positions.
    fn results(&self, op: &'static str, len: usize) -> Result<(Tensor<u32>, Tensor<u32>)> {
        let shape = [&self.words.shape()[..self.words.rank() - 1], &[len]].concat();
        let words = Tensor::uninit(op, self.words.device(), shape)?;
        words.uninit_like(op).map(|order| (words, order))
    }

    fn sort_short(&self, op: &'static str, key: &Key, keep: usize) -> Result<(Tensor<u32>, Tensor<u32>)> {
        let words = &self.words;
        let order = self.order.as_ref();
        let (rows, len) = self.words.rows_and_width(op)?;
        let floats = key.floats;
        let flip = key.flip as usize;
        let span = len.next_power_of_two();
        let tile = span.max(SHORT_TILE);
        let workgroup = words.device().tuning().sort.short_workgroup.min(tile / 2);
        let results = self.results(op, keep)?;
        let (sorted, sorted_order) = (&results.0, &results.1);
        kernels::SortShort { words, order, sorted, sorted_order, rows, len, span, keep, flip, workgroup, tile, floats }
            .launch_as(op)?;
        Ok(results)
    }

    fn sort_by_digit(&self, op: &'static str, key: &Key, shift: usize) -> Result<Self> {
        let words = &self.words;
        let order = self.order.as_ref();
        let (rows, len) = self.words.rows_and_width(op)?;
        let floats = key.floats;
        let flip = key.flip as usize;
        let device = words.device();
        let SortTuning { workgroup: lanes, words_per_lane: items, .. } = device.tuning().sort;
        let subgroup = device.tuning().subgroup_sizes.get("sort_scatter").unwrap_or(&device.info().subgroup_size);
        let ranked_by_subgroups = device.info().has(Tier::Subgroup).then(|| TEAMS * *subgroup as usize);
        let workgroup = lanes.min(ranked_by_subgroups.unwrap_or(lanes));
        let tile = (workgroup * items).max(SHORT_TILE);

        let counts = Tensor::uninit(op, device, [rows, DIGITS * len.div_ceil(tile)])?;
        kernels::SortCount { words, counts: &counts, rows, len, shift, flip, tile, floats }.launch_as(op)?;
        let ends = &counts.untracked_cumsum(op, false)?;
        let results = self.results(op, len)?;
        let (sorted, sorted_order) = (&results.0, &results.1);
        kernels::SortScatter {
            words,
            order,
            ends,
            sorted,
            sorted_order,
            rows,
            len,
            shift,
            flip,
            workgroup,
            tile,
            floats,
        }
        .launch_as(op)?;
        Ok(Self { words: results.0, order: Some(results.1) })
    }

    /// Shorter rows, whose first `k` words in order are the same.
    fn select(&self, op: &'static str, key: &Key, k: usize) -> Result<Self> {
        let words = &self.words;
        let order = self.order.as_ref();
        let (rows, len) = self.words.rows_and_width(op)?;
        let SortTuning { workgroup, words_per_lane: items, .. } = words.device().tuning().sort;
        let floats = key.floats;
        let flip = key.flip as usize;
        let tile = workgroup * items;
        let kept = len / tile * k + (len % tile).min(k);
        let results = self.results(op, kept)?;
        let (chosen, chosen_order) = (&results.0, &results.1);
        kernels::SortSelect { words, order, chosen, chosen_order, rows, len, k, kept, flip, workgroup, tile, floats }
            .launch_as(op)?;
        Ok(Self { words: results.0, order: Some(results.1) })
    }
}
