//! Sorting along an axis, and the greatest few elements.

use super::places::Places;
use super::radix_sort::{Key, Words};
use crate::tensor::Dims;
use crate::{DType, Element, Error, Result, Tensor};

impl<T: Element> Tensor<T> {
    /// The elements in order along `axis`, and the index that each had.
    ///
    /// The sort is stable in both directions. NaN is greater than any number, and the two zeros are equal.
    pub fn sort(&self, axis: isize, descending: bool) -> Result<(Self, Tensor<i32>)> {
        self.ordered("sort", axis, descending, None)
    }

    /// The indices that [`sort`](Self::sort) gives.
    pub fn argsort(&self, axis: isize, descending: bool) -> Result<Tensor<i32>> {
        Ok(self.detach().ordered("argsort", axis, descending, None)?.1)
    }

    /// The `k` largest or smallest elements along `axis` and their indices: the first `k` of [`sort`](Self::sort), so
    /// ties go to the lowest index.
    ///
    /// # Errors
    /// [`Error::Argument`] if the axis has fewer than `k` elements.
    pub fn top_k(&self, k: usize, axis: isize, largest: bool) -> Result<(Self, Tensor<i32>)> {
        self.ordered("top_k", axis, largest, Some(k))
    }

    /// The first `k` in order, or all.
    fn ordered(
        &self,
        op: &'static str,
        axis: isize,
        descending: bool,
        k: Option<usize>,
    ) -> Result<(Self, Tensor<i32>)> {
        if let Some(x) = self.scalar_as_vector(axis) {
            let (values, indices) = x.ordered(op, 0, descending, k)?;
            return Ok((values.squeeze(0)?, indices.squeeze(0)?));
        }
        let axis = self.axis(op, axis)?;
        let k = k.unwrap_or(self.shape()[axis]);
        if k > self.shape()[axis] {
            return Err(Error::argument(op, "k", format_args!("at most {}", self.shape()[axis]), k));
        }
        self.first_in_order(op, axis, descending, k)
    }

    pub(crate) fn first_in_order(
        &self,
        op: &'static str,
        axis: usize,
        descending: bool,
        keep: usize,
    ) -> Result<(Self, Tensor<i32>)> {
        let last = self.rank() - 1;
        let input = self.transposed(axis, last);
        // Narrow elements sort as words, but only by the bits that they fill.
        let (words, bits) = match T::DTYPE {
            DType::F32 | DType::I32 | DType::U32 => (input.untracked_contiguous(op)?.reinterpret(), 0..32),
            DType::F16 => (input.untracked_copy::<f32>(op)?.reinterpret(), 13..32),
            DType::Bf16 => (input.untracked_copy::<f32>(op)?.reinterpret(), 16..32),
            DType::U8 | DType::I8 | DType::Bool => (input.reinterpret::<u8>().untracked_copy(op)?, 0..8),
            DType::I64 => {
                let order = input.reinterpret::<i64>().order(op, descending, keep)?;
                return Ok((input.gather(-1, &order)?.transposed(axis, last), order.transposed(axis, last)));
            }
        };
        let sign = u32::from(matches!(T::DTYPE, DType::I32 | DType::I8)) << (bits.end - 1);
        let key = Key { floats: T::DTYPE.is_float(), flip: if descending { !sign } else { sign }, bits };
        let (words, order) = Words { words, order: None }.sort(op, &key, keep)?;
        let values = match T::DTYPE.bytes() {
            4 => words.reinterpret(),
            2 => words.reinterpret::<f32>().untracked_copy(op)?,
            _ => words.untracked_copy(op)?,
        };

        let saved = order.save();
        let shape = Dims::from(input.shape());
        let values = values.with_higher_gradient(op, [Some(&input)], move |dy, _, _| {
            let places = Places::along(op, &shape, last, saved.get(op)?)?;
            Ok([Some(dy.gathered(op, op, places.inverse(op)?, &shape)?)])
        });
        Ok((values.transposed(axis, last), order.reinterpret().transposed(axis, last)))
    }
}
