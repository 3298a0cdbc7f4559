//! Softmax and its logarithm.

use super::rows::RowPlan;
use crate::{Float, Result, Tensor, kernels};

impl<T: Float> Tensor<T> {
    /// eˣ scaled to sum to 1 along `axis`.
    pub fn softmax(&self, axis: isize) -> Result<Self> {
        self.normalised("softmax", "softmax backward", axis, false)
    }

    /// The logarithm of [`softmax`](Self::softmax), without its underflow.
    pub fn log_softmax(&self, axis: isize) -> Result<Self> {
        self.normalised("log_softmax", "log_softmax backward", axis, true)
    }

    fn normalised(&self, op: &'static str, backward: &'static str, axis: isize, logarithm: bool) -> Result<Self> {
        let (axis, last) = (self.axis(op, axis)?, self.rank() - 1);
        let input = self.transposed(axis, last);
        let (x, (rows, width)) = (input.dense(op)?, input.rows_and_width(op)?);
        let RowPlan { workgroup, lanes, held } = RowPlan::new(self.device(), width);
        let y = x.uninit_like(op)?;
        kernels::Softmax { x: &x, y: &y, rows, width, logarithm, workgroup, lanes, held }.launch_as(op)?;

        let saved = y.save();
        let y = y.with_gradient(op, [Some(&input)], move |dy, _| {
            let (y, dy, dx) = (saved.get(op)?, &dy.dense(backward)?, dy.uninit_like(backward)?);
            kernels::SoftmaxBackward { y, dy, dx: &dx, rows, width, logarithm, workgroup, lanes, held }
                .launch_as(backward)?;
            Ok([Some(dx)])
        });
        Ok(y.transposed(axis, last))
    }
}
