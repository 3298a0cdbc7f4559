//! Medians, quantiles and distinct values, by sorting.

use crate::{Element, Error, Float, Number, Result, Tensor};

impl<T: Number> Tensor<T> {
    /// The middle element along `axis` and its index: the lower of two, or the first NaN if there is one.
    pub fn median(&self, axis: isize) -> Result<(Self, Tensor<i32>)> {
        const OP: &str = "median";
        if let Some(x) = self.scalar_as_vector(axis) {
            return x.median(0);
        }
        let (at, len) = self.ranked_axis(OP, axis)?;
        let middle = self.argsort(axis, false)?.sliced(OP, at, (len - 1) / 2, 1, 1);
        let index = self.isnan()?.any_keepdim(axis)?.where_cond::<i32>(self.argmax_keepdim(axis)?, middle)?;
        Ok((self.gather(axis, &index)?.squeeze(axis)?, index.squeeze(axis)?))
    }

    fn ranked_axis(&self, op: &'static str, axis: isize) -> Result<(usize, usize)> {
        let at = self.axis(op, axis)?;
        match self.shape()[at] {
            0 => Err(Error::shape(op, "input", format_args!("elements on axis {axis}"), self.shape())),
            len => Ok((at, len)),
        }
    }
}

impl<T: Float> Tensor<T> {
    /// The quantiles `q` along `axis`, interpolated linearly, or NaN if there is one. The result has a first axis for
    /// `q` in place of `axis`.
    pub fn quantile(&self, q: impl AsRef<[f64]>, axis: isize) -> Result<Self> {
        const OP: &str = "quantile";
        if let Some(x) = self.scalar_as_vector(axis) {
            return x.quantile(q, 0);
        }
        let q = q.as_ref();
        let (at, len) = self.ranked_axis(OP, axis)?;
        if q.is_empty() || !q.iter().all(|q| (0.0..=1.0).contains(q)) {
            return Err(Error::argument(OP, "q", "one or more numbers from 0 to 1", q));
        }
        let sorted = self.sort(axis, false)?.0;
        let nth = |rank: f64| sorted.sliced(OP, at, rank as usize, 1, 1);
        let spoilt = nth((len - 1) as f64).isnan()?;
        let quantile = |q: &f64| {
            let rank = q * (len - 1) as f64;
            let between =
                if rank.fract() == 0.0 { nth(rank) } else { nth(rank).lerp(&nth(rank.ceil()), rank.fract())? };
            between.masked_fill(&spoilt, f64::NAN)?.squeeze(axis)
        };
        Self::stack(&q.iter().map(quantile).collect::<Result<Vec<_>>>()?, 0)
    }
}

impl<T: Element> Tensor<T> {
    /// The distinct elements in rising order, each element's index among them, and how often each occurs. Every NaN is
    /// distinct. It waits for the device to learn their number, so it cannot be captured.
    ///
    /// Reference: PyTorch.
    pub fn unique(&self) -> Result<(Self, Tensor<i32>, Tensor<i32>)> {
        const OP: &str = "unique";
        self.expect_untracked(OP)?;
        crate::runtime::refuse_in_capture(OP, "the length of its result is known only when it has run")?;
        let len = self.numel();
        let (sorted, order) = self.reshaped(OP, [len])?.sort(0, false)?;
        if len == 0 {
            return Ok((sorted, order.reshaped(OP, self.shape())?, order));
        }
        let changes = sorted.sliced(OP, 0, 1, len - 1, 1).ne(sorted.sliced(OP, 0, 0, len - 1, 1))?;
        let starts = Tensor::concat(&[Tensor::full(self.device(), [1], true)?, changes], 0)?;
        let values = sorted.masked_select(&starts)?;
        let runs = starts.cast::<i32>()?.cumsum(0)?.sub(1)?;
        let counts = runs.bincount_static(None, values.numel())?;
        Ok((values, runs.scatter(0, &order, &runs)?.reshaped(OP, self.shape())?, counts))
    }
}
