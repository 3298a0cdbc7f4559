//! One-hot encoding.

use super::operand::bits;
use crate::{Element, Error, Index, Result, Tensor, kernels};

impl<I: Index> Tensor<I> {
    /// Adds a last axis of size `classes`, with 1 at each of these ids and 0 elsewhere.
    ///
    /// # Errors
    /// An id that is negative or not below `classes` gives [`Error::Index`] when the result is read.
    pub fn one_hot<U: Element>(&self, classes: usize) -> Result<Tensor<U>> {
        const OP: &str = "one_hot";
        if classes == 0 {
            return Err(Error::argument(OP, "classes", "at least 1", classes));
        }
        if Tensor::<U>::IS_INT64 {
            return self.one_hot::<i32>(classes)?.untracked_copy(OP);
        }
        let y = Tensor::uninit(OP, self.device(), [self.shape(), &[classes]].concat())?;
        let (ids, signed) = self.index_words(OP)?;
        let one = bits(U::nearest(1.0));
        kernels::OneHot { ids: &ids, y: &y, count: ids.numel(), classes, one, signed }.launch()?;
        Ok(y)
    }
}
