//! Looking up the rows of a table.

use crate::{DType, Error, Float, Index, Result, Tensor, kernels};

impl<I: Index> Tensor<I> {
    /// The indices as contiguous words, and whether those are signed.
    pub(crate) fn index_words(&self, op: &'static str) -> Result<(Tensor<u32>, bool)> {
        match I::DTYPE {
            DType::U8 => Ok((self.converted(op)?, false)),
            dtype => Ok((self.dense(op)?.reinterpret(), dtype == DType::I32)),
        }
    }
}

impl<T: Float> Tensor<T> {
    /// The row of this [rows, width] table for each of `ids`, in the shape of `ids` with `width` added.
    ///
    /// The gradient is the same on every run, and fast however often an id repeats.
    ///
    /// # Errors
    /// An id that is negative or past the table gives a row of zeros, and [`Error::Index`] at the next read.
    pub fn embedding<I: Index>(&self, ids: &Tensor<I>) -> Result<Self> {
        const OP: &str = "embedding";
        let &[rows, width] = self.shape() else { return Err(Error::shape(OP, "table", "2 axes", self.shape())) };
        ids.expect_device(OP, "ids", self.device())?;
        let y = Self::uninit(OP, self.device(), [ids.shape(), &[width]].concat())?;
        let (table, (ids, signed)) = (&self.dense(OP)?, ids.index_words(OP)?);
        kernels::Embedding { table, ids: &ids, y: &y, count: ids.numel(), rows, width, signed }.launch()?;

        let ids = ids.save();
        Ok(y.with_gradient(OP, [Some(self)], move |dy, _| {
            Ok([Some(dy.sum_by_id("embedding backward", ids.get(OP)?, rows, width)?)])
        }))
    }

    /// Row `r` of the result is the sum of the rows whose id is `r`, in order.
    ///
    /// Float atomics would make the order vary, so the ids are sorted. Blocks of about √count sorted rows with one id
    /// are summed first, which bounds the longest loop whatever the ids are.
    fn sum_by_id(&self, op: &'static str, ids: &Tensor<u32>, rows: usize, width: usize) -> Result<Self> {
        let (dy, count) = (&self.dense(op)?, ids.numel());
        // An id out of range has been reported already, and here sorts after all the others.
        let (keys, order) = &ids.minimum(rows as u32)?.radix_sort(op, usize::BITS - rows.leading_zeros())?;
        let block = (count / 4).isqrt().max(8);
        let blocks = &Tensor::uninit(op, self.device(), [count / block, width])?;
        let (starts, table) =
            (&Tensor::uninit(op, self.device(), [rows + 1])?, Self::uninit(op, self.device(), [rows, width])?);
        kernels::EmbeddingStarts { keys, starts, count, rows }.launch_as(op)?;
        kernels::EmbeddingBlocks { dy, keys, order, blocks, count, width, block }.launch_as(op)?;
        kernels::EmbeddingBackward { dy, order, starts, blocks, table: &table, count, rows, width, block }
            .launch_as(op)?;
        Ok(table)
    }
}
