//! A copy of a tensor with one slice changed.

use std::ops::RangeBounds;

use crate::tensor::Dims;
use crate::{Element, Number, Result, Tensor};

impl<T: Element> Tensor<T> {
    /// A copy in which the [`slice`](Self::slice) of these arguments holds `source`, broadcast to its shape, as in
    /// `torch.slice_scatter`. To change this tensor itself, use [`copy_from`](Self::copy_from) on the slice.
    pub fn slice_assign(
        &self,
        axis: isize,
        range: impl RangeBounds<isize>,
        step: usize,
        source: &Self,
    ) -> Result<Self> {
        self.with_slice("slice_assign", self.slice_bounds("slice_assign", axis, range, step)?, step, source, false)
    }

    fn with_slice(
        &self,
        op: &'static str,
        (axis, start, len): (usize, usize, usize),
        step: usize,
        source: &Self,
        adds: bool,
    ) -> Result<Self> {
        let part = move |whole: &Self| whole.detach().sliced(op, axis, start, len, step);
        source.expect_device(op, "source", self.device())?;
        let spread = source.untracked_broadcast(op, "source", part(self).shape())?;
        let y = self.untracked_copy::<T>(op)?;
        let source_shape = Dims::from(source.shape());
        part(&y).assign(op, &if adds { part(self).untracked_add(op, &spread)? } else { spread })?;
        Ok(y.with_higher_gradient(op, [Some(self), Some(source)], move |dy, needs, _| {
            let around = || dy.with_slice(op, (axis, start, len), step, &Self::zeros(dy.device(), [])?, false);
            Ok([
                needs[0].then(|| if adds { Ok(dy.clone()) } else { around() }).transpose()?,
                needs[1].then(|| dy.sliced(op, axis, start, len, step).sum_to(op, &source_shape)).transpose()?,
            ])
        }))
    }
}

impl<T: Number> Tensor<T> {
    /// A copy in which `source`, broadcast, is added to the [`slice`](Self::slice) of these arguments.
    pub fn slice_add(&self, axis: isize, range: impl RangeBounds<isize>, step: usize, source: &Self) -> Result<Self> {
        self.with_slice("slice_add", self.slice_bounds("slice_add", axis, range, step)?, step, source, true)
    }
}
