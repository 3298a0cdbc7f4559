//! Embeddings pooled over ragged bags of ids.

use crate::kernels::Merge;
use crate::ops::tensor::places::{Negative, Places};
use crate::{Error, Float, Index, Padding, Result, Tensor};

const OP: &str = "embedding_bag";

/// How [`Tensor::embedding_bag`] pools the rows of a bag.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum BagMode<'a, T: Float> {
    /// Their sum.
    Sum,
    /// Their sum, with a factor for each id: PyTorch's `per_sample_weights`.
    WeightedSum(&'a Tensor<T>),
    /// Their mean.
    Mean,
    /// The greatest of each column. The first of a tie gets the gradient.
    Max,
}

impl<T: Float> Tensor<T> {
    /// The rows of this [rows, width] table for a vector of `ids`, pooled into [bags, width]. Each bag starts at its entry
    /// of `offsets`, and an empty one gives zeros.
    ///
    /// # Errors
    /// An id out of range, or offsets that do not rise from 0 within the ids, give [`Error::Index`] when the result is read.
    pub fn embedding_bag<I: Index>(&self, ids: &Tensor<I>, offsets: &Tensor<I>, mode: BagMode<T>) -> Result<Self> {
        let &[rows, width] = self.shape() else { return Err(Error::shape(OP, "table", "2 axes", self.shape())) };
        for (name, vector) in [("ids", ids), ("offsets", offsets)] {
            vector.expect_device(OP, name, self.device())?;
            vector.expect_shape(OP, name, [vector.numel()])?;
        }
        let (count, bags) = (ids.numel(), offsets.numel());
        let places = Places::locate(OP, &[rows], &[count], &[(0, ids)], Negative::Refused)?;
        let mut picked = self.gathered(OP, "embedding_bag backward", places, &[count, width])?;
        let merge = match mode {
            BagMode::Sum => Merge::Sum,
            BagMode::WeightedSum(weights) => {
                weights.expect_shape(OP, "weights", [count])?;
                weights.expect_device(OP, "weights", self.device())?;
                picked = picked.mul(weights.unsqueeze(1)?)?;
                Merge::Sum
            }
            BagMode::Mean => Merge::Mean,
            BagMode::Max => Merge::Max,
        };
        let offsets = offsets.index_words(OP)?.0.reinterpret::<i32>();
        let ends =
            Tensor::concat(&[&offsets, &Tensor::full(self.device(), [1], count as i32)?], 0)?.sliced(OP, 0, 1, bags, 1);
        let lengths = Places::locate(OP, &[count + 1], &[bags], &[(0, &ends.sub(&offsets)?)], Negative::Refused)?;
        let owners = offsets.searchsorted(&Tensor::arange(self.device(), 0, count as f64, 1)?, true)?.sub(1)?;
        let zeros = Self::filled(OP, self.device(), &[bags, width], T::default())?;
        let pooled = |rows: &Self| zeros.merged_along(OP, 0, &owners, rows, merge, false);
        let y = match merge == Merge::Max && picked.records() {
            true => picked.first_matches(&owners, &pooled(&picked.detach())?)?,
            false => pooled(&picked)?,
        };
        y.depend_on(OP, &lengths.words).map(|()| y)
    }

    /// Each bag's `greatest` again, from the first of these rows that has it. A merge would share the gradient among ties.
    fn first_matches(&self, owners: &Tensor<i32>, greatest: &Self) -> Result<Self> {
        let (device, count) = (self.device(), self.shape()[0] as i32);
        let places = Places::locate(OP, &greatest.shape()[..1], owners.shape(), &[(0, owners)], Negative::Refused)?;
        let matches = self.eq(places.pick(OP, Some(greatest), None, self.shape())?)?.logical_or(&self.isnan()?)?;
        let rows = matches.where_cond(Tensor::<i32>::arange(device, 0, count, 1)?.unsqueeze(1)?, count)?;
        // An empty bag gets the row past the last, of zeros.
        let none = Tensor::filled(OP, device, greatest.shape(), count)?;
        let firsts = none.merged_along(OP, 0, owners, &rows, Merge::Min, true)?;
        self.pad([0, 0, 0, 1], Padding::Constant(0.0))?.gather(0, &firsts)
    }
}
