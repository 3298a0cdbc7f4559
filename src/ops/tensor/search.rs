//! Finding places in sorted rows.
//!
//! Reference: PyTorch.

use crate::{Error, Number, Result, Tensor, kernels};

const OP: &str = "searchsorted";

impl<T: Number> Tensor<T> {
    /// Where each of `values` would go in the rising last axis of this tensor: before equal elements, or if `right` after
    /// them. A vector serves values of any shape, and otherwise the two share all axes but the last.
    pub fn searchsorted(&self, values: &Self, right: bool) -> Result<Tensor<i32>> {
        let (rows, len) = self.rows_and_width(OP)?;
        values.expect_device(OP, "values", self.device())?;
        let batch = &self.shape()[..self.rank() - 1];
        if !batch.is_empty() && (values.rank() != self.rank() || !values.shape().starts_with(batch)) {
            return Err(Error::shape(OP, "values", format_args!("the axes {batch:?} and one more"), values.shape()));
        }
        if T::DTYPE.bytes() < 4 {
            return self.untracked_copy::<f32>(OP)?.searchsorted(&values.untracked_copy(OP)?, right);
        }
        let (table, values) = (&self.untracked_contiguous(OP)?, &values.untracked_contiguous(OP)?);
        let y = values.uninit_like(OP)?;
        let (each, pairs) = (values.numel() / rows.max(1), Self::IS_INT64);
        if pairs {
            let (table, values) = (&table.spanned_words(), &values.spanned_words());
            kernels::SearchSorted { table, values, y: &y, rows, len, each, right, pairs }.launch_as(OP)?;
        } else {
            kernels::SearchSorted { table, values, y: &y, rows, len, each, right, pairs }.launch_as(OP)?;
        }
        Ok(y)
    }
}
