//! An image's sliding windows as columns.

use crate::ops::setters;
use crate::tensor::Layout;
use crate::{Element, Error, Padding, Result, Tensor};

/// The settings of [`Tensor::unfold`], as [height, width]. The defaults are PyTorch's.
#[derive(Debug, Clone, Copy)]
pub struct UnfoldOptions {
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
}

impl Default for UnfoldOptions {
    fn default() -> Self {
        Self { stride: [1; 2], padding: [0; 2], dilation: [1; 2] }
    }
}

impl UnfoldOptions {
    setters! {
        /// The step between windows.
        stride: [usize; 2];
        /// The zeros added on each side.
        padding: [usize; 2];
        /// The step between the pixels of a window.
        dilation: [usize; 2];
    }
}

impl<T: Element> Tensor<T> {
    /// Each window of `size` in this [N, C, H, W] or [C, H, W] image as a column, giving [N, C · window, windows] or
    /// that without N: `torch.nn.functional.unfold`.
    pub fn unfold(&self, size: [usize; 2], options: UnfoldOptions) -> Result<Self> {
        const OP: &str = "unfold";
        let UnfoldOptions { stride, padding, dilation } = options;
        let (batch @ ([] | [_]), &[channels, height, width]) = self.shape().split_at(self.rank().saturating_sub(3))
        else {
            return Err(Error::shape(OP, "input", "3 or 4 axes", self.shape()));
        };
        for (name, pair) in [("size", size), ("stride", stride), ("dilation", dilation)] {
            if pair.contains(&0) {
                return Err(Error::argument(OP, name, "at least 1", pair));
            }
        }
        let sides = [0, 1].map(|axis| padding[axis].saturating_mul(2).saturating_add([height, width][axis]));
        let windows = |axis: usize| {
            let last = (size[axis] - 1).saturating_mul(dilation[axis]);
            let short =
                || Error::shape(OP, "input", format_args!("sides that hold a window of {size:?}"), self.shape());
            (last < sides[axis]).then(|| (sides[axis] - 1 - last) / stride[axis] + 1).ok_or_else(short)
        };
        let planes = batch.iter().product::<usize>() * channels;
        let counts = [size[0], size[1], windows(0)?, windows(1)?];
        Layout::contiguous(OP, &[&[planes], &counts[..]].concat())?;
        Layout::contiguous(OP, &[planes, sides[0], sides[1]])?;

        // All planes share one list of pixels, so the gradient sorts only that list.
        let steps = [dilation[0], dilation[1], stride[0], stride[1]];
        let mut pixels = Tensor::<i32>::zeros(self.device(), [])?;
        for (axis, (count, step)) in counts.into_iter().zip(steps).enumerate() {
            let step = step.min(sides[axis % 2]) * if axis % 2 == 0 { sides[1] } else { 1 };
            pixels = pixels.unsqueeze(-1)?.add(Tensor::arange(self.device(), 0, count as u32, 1)?.mul(step as u32)?)?;
        }
        let padded = self.pad([1, 1, 0, 0].map(|axis| padding[axis] as isize), Padding::Constant(0.0))?;
        let table = padded.reshaped(OP, [planes, sides[0] * sides[1]])?.transposed(0, 1);
        let columns = table.index_select(0, &pixels.flatten(0, -1)?)?.transposed(0, 1);
        columns.reshaped(OP, [batch, &[channels * size[0] * size[1], counts[2] * counts[3]]].concat())
    }
}
