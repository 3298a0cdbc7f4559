//! Softmax and its logarithm.

use super::folding::{Chosen, Folding, Terms};
use super::rows::RowPlan;
use crate::kernels::{Fold, Spreading, Term};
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

    /// The softmax of `scale`·x along the last axis, among the elements where `mask`, broadcast, is true.
    /// The others get 0, and so does a row that keeps none.
    pub fn softmax_scaled_masked(&self, scale: f32, mask: &Tensor<bool>) -> Result<Self> {
        const OP: &str = "softmax_scaled_masked";
        self.rows_and_width(OP)?;
        mask.expect_device(OP, "mask", self.device())?;
        let mut mask = mask.untracked_broadcast(OP, "mask", self.shape())?;
        // The kernel repeats the mask's rows, so leading axes that only repeat them need no copy.
        for axis in 0..self.rank() - 1 {
            if mask.shape()[axis] > 1 && mask.strides()[axis] != 0 {
                break;
            }
            mask = mask.sliced(OP, axis, 0, mask.shape()[axis].min(1), 1);
        }
        self.normalised_rows(OP, "softmax_scaled_masked backward", false, scale, Some(&mask.untracked_contiguous(OP)?))
    }

    fn normalised(&self, op: &'static str, backward: &'static str, axis: isize, logarithm: bool) -> Result<Self> {
        if let Some(x) = self.scalar_as_vector(axis) {
            return x.normalised(op, backward, 0, logarithm)?.squeeze(0);
        }
        let axis = self.axis(op, axis)?;
        let last = self.rank() - 1;
        let input = self.transposed(axis, last);
        let (rows, width) = input.rows_and_width(op)?;
        let few_and_long =
            RowPlan::new(self.device(), width).held == 0 && rows < self.device().tuning().rows.saturating_rows;
        if few_and_long || self.is_contiguous() && !input.is_contiguous() {
            return self.normalised_in_passes(op, backward, Chosen::only(axis), logarithm);
        }
        Ok(input.normalised_rows(op, backward, logarithm, 1.0, None)?.transposed(axis, last))
    }

    fn normalised_rows(
        &self,
        op: &'static str,
        backward: &'static str,
        logarithm: bool,
        scale: f32,
        mask: Option<&Tensor<bool>>,
    ) -> Result<Self> {
        let (rows, width) = self.rows_and_width(op)?;
        let mask_rows = mask.map_or(Ok((0, 0)), |mask| mask.rows_and_width(op))?.0;
        let RowPlan { workgroup, lanes, held } = RowPlan::new(self.device(), width);
        let x = &self.untracked_contiguous(op)?;
        let y = self.uninit_like(op)?;
        kernels::Softmax { x, mask, y: &y, rows, width, mask_rows, scale, logarithm, workgroup, lanes, held }
            .launch_as(op)?;

        let saved = y.save();
        Ok(y.with_higher_gradient(op, [Some(self)], move |dy, _, tape| {
            if tape.records() {
                let y = tape.output(saved.get(op)?);
                return Ok([Some(y.softmax_gradient(backward, &dy, Chosen::only(y.rank() - 1), logarithm, scale)?)]);
            }
            let (y, dy, dx) = (saved.get(op)?, &dy.untracked_contiguous(backward)?, dy.uninit_like(backward)?);
            kernels::SoftmaxBackward { y, dy, dx: &dx, rows, width, scale, logarithm, workgroup, lanes, held }
                .launch_as(backward)?;
            Ok([Some(dx)])
        }))
    }

    /// Reads the input three times, but along any axis and with any number of workgroups to a row.
    fn normalised_in_passes(
        &self,
        op: &'static str,
        backward: &'static str,
        axis: Chosen,
        logarithm: bool,
    ) -> Result<Self> {
        let x = Folding::new(op, self, axis)?;
        let (tops, sums) = x.exponentials()?;
        let (value, term, slope) = match logarithm {
            true => (Spreading::LogSoftmax, Term::Itself, Spreading::LogSoftmaxSlope),
            false => (Spreading::Softmax, Term::TimesOther, Spreading::SoftmaxSlope),
        };
        let y = x.spread(value, Terms::around(Term::Itself, &tops), Some(&sums))?;
        let saved = y.save();
        Ok(y.with_higher_gradient(op, [Some(self)], move |dy, _, tape| {
            if tape.records() {
                return Ok([Some(tape.output(saved.get(op)?).softmax_gradient(backward, &dy, axis, logarithm, 1.0)?)]);
            }
            let (y, dy) = (Folding::new(backward, saved.get(op)?, axis)?, Folding::new(backward, &dy, axis)?);
            let sums = dy.floats(Fold::Sum, Terms { other: (!logarithm).then_some(&y), ..Terms::of(term) }, 1.0)?;
            Ok([Some(dy.spread(slope, Terms { other: Some(&y), ..Terms::around(term, &sums) }, None)?)])
        }))
    }
}
