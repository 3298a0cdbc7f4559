//! The gated activation of Llama's feed-forward layers.

use crate::tensor::Dims;
use crate::{Error, Float, Result, Tensor, kernels};

impl<T: Float> Tensor<T> {
    /// silu(self)·`up`, for two tensors of one shape.
    pub fn swiglu(&self, up: &Self) -> Result<Self> {
        up.expect_shape("swiglu", "up", self.shape())?;
        self.gating("swiglu", "swiglu backward", Some(up), self.shape(), (1, self.numel()))
    }

    /// [`swiglu`](Self::swiglu) of the two halves of the last axis, the gate first.
    ///
    /// # Errors
    /// [`Error::Shape`] if that axis is odd.
    pub fn silu_mul(&self) -> Result<Self> {
        const OP: &str = "silu_mul";
        let ((rows, both), mut shape) = (self.rows_and_width(OP)?, Dims::from(self.shape()));
        if both % 2 != 0 {
            return Err(Error::shape(OP, "input", "an even last axis", self.shape()));
        }
        shape[self.rank() - 1] = both / 2;
        self.gating(OP, "silu_mul backward", None, &shape, (rows, both / 2))
    }

    fn gating(
        &self,
        op: &'static str,
        backward: &'static str,
        other: Option<&Self>,
        shape: &[usize],
        (rows, width): (usize, usize),
    ) -> Result<Self> {
        let (gate, up) = (self.dense(op)?, other.map(|up| up.dense(op)).transpose()?);
        let (y, pitch) = (Self::uninit(op, self.device(), shape)?, if up.is_some() { width } else { 2 * width });
        kernels::Swiglu { gate: &gate, up: up.as_ref(), y: &y, rows, width, pitch }.launch_as(op)?;

        let (gate, up) = (gate.save(), up.map(|up| up.save()));
        Ok(y.with_gradient(op, [Some(self), other], move |dy, _| {
            let (gate, up, dy) = (gate.get(op)?, up.as_ref().map(|up| up.get(op)).transpose()?, &dy.dense(backward)?);
            let (dgate, dup) = (gate.uninit_like(backward)?, up.map(|up| up.uninit_like(backward)).transpose()?);
            kernels::SwigluBackward { gate, up, dy, dgate: &dgate, dup: dup.as_ref(), rows, width, pitch }
                .launch_as(backward)?;
            Ok([Some(dgate), dup])
        }))
    }
}
