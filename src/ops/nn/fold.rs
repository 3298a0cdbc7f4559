//! Columns summed back into an image: the adjoint of `unfold`.

use super::UnfoldOptions;
use crate::kernels::Merge;
use crate::{Error, Number, Result, Tensor};

const OP: &str = "fold";

impl<T: Number> Tensor<T> {
    /// Adds each column of this [N, C · window, windows] tensor, or that without N, to its window of `size` in images of
    /// the height and width `output_size`: `torch.nn.functional.fold`.
    pub fn fold(&self, output_size: [usize; 2], size: [usize; 2], options: UnfoldOptions) -> Result<Self> {
        self.summed_into_images(output_size, size, options).map_err(|error| error.in_op(OP))
    }

    fn summed_into_images(&self, output_size: [usize; 2], size: [usize; 2], options: UnfoldOptions) -> Result<Self> {
        let area = output_size[0].saturating_mul(output_size[1]);
        self.device().expect_indexable(OP, area.saturating_add(1))?;
        // Numbered from 1, the pixels leave 0 for the padding.
        let pixels = Tensor::<i32>::arange(self.device(), 1, (area + 1) as f64, 1)?;
        let pixels = pixels.reshaped(OP, [1, output_size[0], output_size[1]])?.unfold(size, options)?;
        let (window, windows) = (pixels.shape()[0], pixels.shape()[1]);
        let (batch, channels) = match self.shape().split_at(self.rank().saturating_sub(2)) {
            (batch @ ([] | [_]), &[rows, columns]) if rows % window == 0 && columns == windows => {
                (batch, rows / window)
            }
            _ => {
                return Err(Error::shape(
                    OP,
                    "input",
                    format_args!("a multiple of {window} rows, and {windows} columns"),
                    self.shape(),
                ));
            }
        };
        let planes = batch.iter().product::<usize>() * channels;
        let columns = self.reshaped(OP, [planes, window * windows])?;
        let zeros = Self::filled(OP, self.device(), &[area + 1, planes], T::default())?.transposed(0, 1);
        let sums = zeros.merged_along(OP, 1, &pixels.flatten(0, 1)?, &columns, Merge::Sum, true)?;
        sums.sliced(OP, 1, 1, area, 1).reshaped(OP, [batch, &[channels], &output_size].concat())
    }
}
