//! Page tables, through which sequences of any length share one cache.
//!
//! Reference: PagedAttention (arXiv:2309.06180).

use super::kv_cache::{KvCache, Paging};
use crate::{Device, Result, Tensor};

/// The length of a row that only pads a batch, and the entry for no page.
pub(crate) const NO_PAGE: u32 = u32::MAX;

/// For each row of a pass its length, and then its pages. All layers share one.
pub(crate) struct PageTable {
    words: Tensor<u32>,
    page_size: usize,
    paging: Paging,
}

impl PageTable {
    /// For steps of so many rows, whose sequences have up to `context` tokens. [`write`](Self::write) fills it.
    pub fn new(device: &Device, rows: usize, page_size: usize, context: usize) -> Result<Self> {
        let words = Tensor::full(device, [rows, 1 + context.div_ceil(page_size)], NO_PAGE)?;
        Ok(Self { words, page_size, paging: Paging { context, gathered: None } })
    }

    /// For a chunk of one sequence's prompt, which takes it from `length` tokens to `end`. With a `window`, the pages
    /// before it are not read.
    pub fn for_prompt(mut self, pages: &[u32], [length, end]: [usize; 2], window: Option<usize>) -> Result<Self> {
        self.write(&[(length, pages)])?;
        let first = window.map_or(0, |window| (length + 1).saturating_sub(window));
        let slot =
            |position: usize| pages[position / self.page_size] as usize * self.page_size + position % self.page_size;
        let words: Vec<_> = (first..end).map(slot).chain([length - first]).map(|word| word as u32).collect();
        let words = Tensor::from_slice(self.words.device(), &words, [words.len()])?;
        self.paging.gathered = Some([words.narrow(0, 0, end - first)?, words.narrow(0, end - first, 1)?]);
        Ok(self)
    }

    /// Sets the first rows to these lengths and pages. The others are idle.
    pub fn write(&self, sequences: &[(usize, &[u32])]) -> Result<()> {
        let mut words = vec![NO_PAGE; self.words.numel()];
        for (row, (length, pages)) in words.chunks_mut(self.words.shape()[1]).zip(sequences) {
            row[0] = *length as u32;
            row[1..=pages.len()].copy_from_slice(pages);
        }
        self.words.write(&words)
    }

    /// Takes each row's length from the device, as a graph must.
    pub fn set_lengths(&self, lengths: &Tensor<u32>) -> Result<()> {
        self.words.narrow(1, 0, 1)?.copy_from(&lengths.unsqueeze(1)?)
    }

    /// The table's sequences, in a cache each of whose own sequences serves as a page.
    pub fn over(&self, pages: &KvCache) -> KvCache {
        debug_assert_eq!(pages.shape()[2], self.page_size);
        KvCache { packed: pages.packed.clone(), lengths: self.words.clone(), paging: Some(self.paging.clone()) }
    }
}

impl KvCache {
    /// A copy with this many sequences, of which the further ones are empty. The lengths are not kept.
    pub(crate) fn grown(&self, batch: usize) -> Result<Self> {
        let [old, kv_heads, capacity, size] = self.shape();
        let grown = Self::new(self.lengths.device(), self.packed.format(), [batch, kv_heads, capacity, size])?;
        let start = grown.packed.narrow(0, old);
        start.body.copy_from(&self.packed.body)?;
        start.rest.copy_from(&self.packed.rest).map(|()| grown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::llm::{NewTokens, Scoring};
    use crate::{Error, QuantFormat};

    #[test]
    fn a_page_that_does_not_exist_is_an_index_error() -> Result<()> {
        let device = Device::new()?;
        let (table, x) = (PageTable::new(&device, 1, 4, 8)?, Tensor::<f32>::ones(&device, [1, 1, 1, 16])?);
        let cache = table.over(&KvCache::new(&device, QuantFormat::F16, [2, 1, 4, 16])?);
        table.write(&[(0, &[2])])?;
        assert!(matches!(cache.attend(&x, Scoring::default(), 1)?.to_vec(), Err(Error::Index { .. })));
        let _ = device.synchronize();
        cache.write("append", NewTokens { keys_and_values: Some([&x, &x]), ..NewTokens::default() })?;
        assert!(matches!(device.synchronize(), Err(Error::Index { .. })));
        Ok(())
    }
}
