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
        let (rows, both) = self.rows_and_width(OP)?;
        let mut shape = Dims::from(self.shape());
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
        let gate = self.untracked_contiguous(op)?;
        let up = other.map(|up| up.untracked_contiguous(op)).transpose()?;
        let y = Self::uninit(op, self.device(), shape)?;
        let pitch = if up.is_some() { width } else { 2 * width };
        kernels::Swiglu { gate: &gate, up: up.as_ref(), y: &y, rows, width, pitch }.launch_as(op)?;

        let gate = gate.save();
        let up = up.map(|up| up.save());
        Ok(y.with_higher_gradient(op, [Some(self), other], move |dy, _, tape| {
            let gate = gate.get(op)?;
            let up = up.as_ref().map(|up| up.get(op)).transpose()?;
            if tape.records() {
                return tape.through_f32([Some(gate), up], &dy, |gate, all| super::unfused::swiglu(gate, &all[1]));
            }
            let dy = &dy.untracked_contiguous(backward)?;
            let dgate = gate.uninit_like(backward)?;
            let dup = up.map(|up| up.uninit_like(backward)).transpose()?;
            kernels::SwigluBackward { gate, up, dy, dgate: &dgate, dup: dup.as_ref(), rows, width, pitch }
                .launch_as(backward)?;
            Ok([Some(dgate), dup])
        }))
    }
}
