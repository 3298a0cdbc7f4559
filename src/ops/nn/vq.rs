//! Vector quantisation against a learned codebook.
//!
//! Reference: VQ-VAE (arXiv:1711.00937).

use crate::ops::setters;
use crate::{Error, Float, Index, Result, Rng, Tensor};

/// Vectors are scored against the codes in pieces of this many scores, so that memory does not grow with the product.
const SCORES: usize = 1 << 26;

/// The running averages behind a codebook that [`Tensor::vq_ema_update`] trains. Clones share them.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct VqAverages {
    /// How many vectors each code gets in a step: \[codes\].
    pub counts: Tensor<f32>,
    /// The sum of those vectors: [codes, width].
    pub sums: Tensor<f32>,
}

impl VqAverages {
    /// Averages as if each code of `codebook` had been getting itself once a step.
    pub fn new<T: Float>(codebook: &Tensor<T>) -> Result<Self> {
        const OP: &str = "vq_ema_update";
        let (codes, _) = codebook.codes_and_width(OP, codebook)?;
        Ok(Self { counts: Tensor::ones(codebook.device(), [codes])?, sums: codebook.untracked_copy(OP)? })
    }
}

/// Settings for [`Tensor::vq_ema_update`].
#[derive(Debug, Clone, Copy)]
pub struct VqOptions<'a> {
    decay: f32,
    revival: Option<(f32, &'a Rng)>,
}

impl Default for VqOptions<'_> {
    fn default() -> Self {
        Self { decay: 0.99, revival: None }
    }
}

impl<'a> VqOptions<'a> {
    setters! {
        /// The share of the averages that a step keeps. The default is 0.99.
        decay: f32;
    }

    /// A code whose count falls below `count` becomes a vector of the batch, drawn from `rng`, with that count or 1 if
    /// that is more.
    #[must_use]
    pub fn revive_below(self, count: f32, rng: &'a Rng) -> Self {
        Self { revival: Some((count, rng)), ..self }
    }
}

impl<T: Float> Tensor<T> {
    /// For each of these […, width] vectors, the index of the nearest row of `codebook`. Ties go to the lowest.
    pub fn vq_assign(&self, codebook: &Self) -> Result<Tensor<i32>> {
        const OP: &str = "vq_assign";
        let (codes, width) = codebook.codes_and_width(OP, self)?;
        let (rows, _) = self.rows_and_width(OP)?;
        // The nearest code c has the greatest x·c − |c|² / 2. Centring keeps far-off clusters from cancelling in that.
        let codebook = codebook.detach().cast::<f32>()?;
        let centre = codebook.mean(0)?;
        let codebook = codebook.sub(&centre)?;
        let bias = codebook.square()?.sum(-1)?.mul(-0.5)?;
        let vectors = self.detach().reshaped(OP, [rows, width])?;
        let nearest = |piece: &Self| piece.cast::<f32>()?.sub(&centre)?.linear(&codebook, &bias)?.argmax(-1);
        let pieces = vectors.chunk(rows.div_ceil((SCORES / codes).max(1)).max(1), 0)?;
        let ids = Tensor::concat(&pieces.iter().map(nearest).collect::<Result<Vec<_>>>()?, 0)?;
        ids.reshaped(OP, &self.shape()[..self.rank() - 1])
    }

    /// The rows `ids` of `codebook`, in place of these vectors, to which the gradient passes straight through.
    ///
    /// The codebook gets none: train it with [`vq_ema_update`](Self::vq_ema_update), or by a loss on its
    /// [`embedding`](Self::embedding).
    pub fn vq_lookup<I: Index>(&self, codebook: &Self, ids: &Tensor<I>) -> Result<Self> {
        const OP: &str = "vq_lookup";
        codebook.expect_codes_for(OP, self, ids)?;
        Ok(codebook.detach().embedding(ids)?.with_higher_gradient(OP, [Some(self)], |dy, _, _| Ok([Some(dy)])))
    }

    /// Moves `averages` toward the `vectors` that `ids` assign to each code, and this codebook to their quotient,
    /// all in place. A code whose count has decayed to nothing keeps its value.
    pub fn vq_ema_update<I: Index>(
        &self,
        averages: &VqAverages,
        vectors: &Self,
        ids: &Tensor<I>,
        options: VqOptions,
    ) -> Result<()> {
        const OP: &str = "vq_ema_update";
        let (codes, width) = self.expect_codes_for(OP, vectors, ids)?;
        let VqOptions { decay, revival } = options;
        if !(0.0..=1.0).contains(&decay) {
            return Err(Error::argument(OP, "decay", "from 0 to 1", decay));
        }
        if let Some((count, _)) = revival.filter(|(count, _)| !count.is_finite()) {
            return Err(Error::argument(OP, "revive_below", "a finite count", count));
        }
        self.expect_writable(OP)?;
        for (average, shape) in [(&averages.counts, &[codes][..]), (&averages.sums, &[codes, width])] {
            average.expect_shape(OP, "averages", shape)?;
            average.expect_device(OP, "averages", self.device())?;
            average.expect_writable(OP)?;
        }
        let rows = ids.numel();
        let ids = ids.reshaped(OP, [ids.numel()])?;
        let vectors = vectors.detach().cast::<f32>()?.reshaped(OP, [rows, width])?;
        let seen = ids.bincount_static::<f32>(None, codes)?;
        let added = Tensor::zeros(self.device(), [codes, width])?.index_put(&[&ids], &vectors, true)?;
        let mut counts = seen.lerp(&averages.counts.detach(), decay)?.unsqueeze(1)?;
        let mut sums = added.lerp(&averages.sums.detach(), decay)?;
        if let Some((least, rng)) = revival.filter(|_| rows > 0) {
            let drawn = vectors.embedding(&rng.randint::<u32>([codes], 0, rows as i64)?)?;
            let dead = counts.lt(least)?;
            let count = least.max(1.0);
            (counts, sums) = (dead.where_cond(count, &counts)?, dead.where_cond(drawn.mul(count)?, &sums)?);
        }
        let moved = counts.gt(1e-20)?.where_cond(sums.div(&counts)?.cast::<T>()?, self.detach())?;
        averages.counts.assign(OP, &counts.squeeze(1)?)?;
        averages.sums.assign(OP, &sums)?;
        self.assign(OP, &moved)
    }

    fn codes_and_width(&self, op: &'static str, vectors: &Self) -> Result<(usize, usize)> {
        let (_, width) = vectors.rows_and_width(op)?;
        self.expect_device(op, "codebook", vectors.device())?;
        match *self.shape() {
            [codes, own] if codes > 0 && own == width => Ok((codes, width)),
            _ => Err(Error::shape(op, "codebook", format_args!("shape [codes, {width}] with a code"), self.shape())),
        }
    }

    fn expect_codes_for<I: Index>(&self, op: &'static str, vectors: &Self, ids: &Tensor<I>) -> Result<(usize, usize)> {
        let sizes = self.codes_and_width(op, vectors)?;
        ids.expect_shape(op, "ids", &vectors.shape()[..vectors.rank() - 1])?;
        ids.expect_device(op, "ids", self.device()).map(|()| sizes)
    }
}
