//! Running products, maxima and log-sum-exps, by Brent and Kung's scan: linear work in a logarithmic number of steps.
//! The steps are tracked ops, so gradients have any order and need no division.

use crate::{Float, Number, Result, Tensor};

impl<T: Number> Tensor<T> {
    /// The running product along `axis`, in `f32` for halves. Integers wrap. Its gradient is right at zeros too.
    pub fn cumprod(&self, axis: isize) -> Result<Self> {
        const OP: &str = "cumprod";
        if let Some(x) = self.scalar_as_vector(axis) {
            return x.cumprod(0)?.squeeze(0);
        }
        let axis = self.axis(OP, axis)?;
        match T::DTYPE.is_float() {
            true => self.cast::<f32>()?.scanned(OP, axis, |a, b| a.mul(b))?.cast(),
            false => self.scanned(OP, axis, |a, b| a.mul(b)),
        }
    }

    /// The running maximum along `axis`, and the last index that has it. NaN is greatest.
    pub fn cummax(&self, axis: isize) -> Result<(Self, Tensor<i32>)> {
        const OP: &str = "cummax";
        if let Some(x) = self.scalar_as_vector(axis) {
            return x.cummax(0).and_then(|(values, indices)| Ok((values.squeeze(0)?, indices.squeeze(0)?)));
        }
        let at = self.axis(OP, axis)?;
        let leads = self.detach().scanned(OP, at, |a, b| a.maximum(b))?.eq(self)?.logical_or(&self.isnan()?)?;
        let mut along = vec![1; self.rank() - at];
        along[0] = self.shape()[at];
        let positions = Tensor::<i32>::arange(self.device(), 0, along[0] as f64, 1)?.reshaped(OP, along)?;
        let indices = leads.where_cond::<i32>(positions, 0)?.scanned(OP, at, |a, b| a.maximum(b))?;
        Ok((self.gather(axis, &indices)?, indices))
    }

    fn scanned(&self, op: &'static str, axis: usize, combine: fn(&Self, &Self) -> Result<Self>) -> Result<Self> {
        let len = self.shape()[axis];
        if len < 2 {
            return self.deep_clone();
        }
        let every_other = |start: usize, count: usize| self.sliced(op, axis, start, count, 2);
        let odd = combine(&every_other(0, len / 2), &every_other(1, len / 2))?.scanned(op, axis, combine)?;
        let even = combine(&odd.sliced(op, axis, 0, (len - 1) / 2, 1), &every_other(2, (len - 1) / 2))?;
        self.slice_assign(axis as isize, 1.., 2, &odd)?.slice_assign(axis as isize, 2.., 2, &even)
    }
}

impl<T: Float> Tensor<T> {
    /// The logarithm of the running sum of eˣ along `axis`, without overflow.
    pub fn logcumsumexp(&self, axis: isize) -> Result<Self> {
        const OP: &str = "logcumsumexp";
        if let Some(x) = self.scalar_as_vector(axis) {
            return x.logcumsumexp(0)?.squeeze(0);
        }
        self.cast::<f32>()?.scanned(OP, self.axis(OP, axis)?, |a, b| a.logaddexp(b))?.cast()
    }
}
