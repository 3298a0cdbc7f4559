//! The pieces of training and sampling a rectified flow.
//!
//! Reference: rectified flow (arXiv:2209.03003).

use crate::{Error, Float, Operand, Padding, Result, Tensor};

impl<T: Float> Tensor<T> {
    /// The state (1 − t)·noise + t·data between this noise and `data`, and its velocity, data − noise.
    /// `t` has a time for each index of the first axis.
    pub fn flow_match(&self, data: &Self, t: &Tensor<f32>) -> Result<(Self, Self)> {
        const OP: &str = "flow_match";
        let batch = self.shape()[self.axis(OP, 0)?];
        data.expect_shape(OP, "data", self.shape())?;
        data.expect_device(OP, "data", self.device())?;
        t.expect_shape(OP, "t", [batch])?;
        t.expect_device(OP, "t", self.device())?;
        // In `f32`, since bf16 has too few times near 1.
        let t = t.reshaped(OP, [&[batch][..], &vec![1; self.rank() - 1]].concat())?;
        Ok((self.cast::<f32>()?.lerp(&data.cast()?, t)?.cast()?, data.sub(self)?))
    }

    /// This state after a time `dt` at `velocity`: x + dt·v. `dt` is a number, or a tensor that broadcasts.
    pub fn euler_step(&self, velocity: &Self, dt: impl Operand<T>) -> Result<Self> {
        const OP: &str = "euler_step";
        velocity.expect_shape(OP, "velocity", self.shape())?;
        velocity.expect_device(OP, "velocity", self.device())?;
        if let Some(dt) = dt.right().tensor() {
            dt.spread_over(OP, "dt", self)?;
        }
        self.add(velocity.mul(dt)?)
    }
}

impl Tensor<f32> {
    /// Adds a last axis of `width` to these times: their sines at frequencies from 1 down to 1 / 10,000, then their
    /// cosines, then a zero if `width` is odd.
    ///
    /// Reference: DDPM (arXiv:2006.11239).
    pub fn timestep_embedding<T: Float>(&self, width: usize) -> Result<Tensor<T>> {
        const OP: &str = "timestep_embedding";
        if width < 4 {
            return Err(Error::argument(OP, "width", "at least 4", width));
        }
        let frequencies = Self::linspace(self.device(), 0.0, -10_000f64.ln(), width / 2)?.exp()?;
        let angles = self.unsqueezed(OP, -1)?.mul(frequencies)?;
        let waves = Self::concat_as(OP, &[&angles.sin()?, &angles.cos()?], -1)?.cast()?;
        if width.is_multiple_of(2) { Ok(waves) } else { waves.pad([0, 1], Padding::Constant(0.0)) }
    }
}
