//! Each vector of one set against each of another.

use crate::tensor::broadcast_shape;
use crate::{Error, Float, Number, Result, Tensor};

/// From more rows than this, Euclidean distances come from a matrix product, as in PyTorch.
const DIRECT_ROWS: usize = 25;

impl<T: Number> Tensor<T> {
    /// The matrix of the products of each element of this vector with each of `other`.
    pub fn outer(&self, other: &Self) -> Result<Self> {
        for (name, x) in [("input", self), ("other", other)] {
            if x.rank() != 1 {
                return Err(Error::shape("outer", name, "one axis", x.shape()));
            }
        }
        self.unsqueeze(1)?.mul(other).map_err(|error| error.in_op("outer"))
    }
}

impl<T: Float> Tensor<T> {
    /// The `p`-norm of the difference of each row of this [..., P, M] from each of an `other` of [..., R, M], as
    /// [..., P, R]. For a `p` other than 2 it stores all the differences.
    pub fn cdist(&self, other: &Self, p: f32) -> Result<Self> {
        const OP: &str = "cdist";
        let [batch @ .., rows, width] = self.shape() else {
            return Err(Error::shape(OP, "input", "at least 2 axes", self.shape()));
        };
        let columns = match other.shape() {
            [own @ .., columns, size] if size == width && broadcast_shape(batch, own).is_some() => columns,
            shape => {
                return Err(Error::shape(
                    OP,
                    "other",
                    format_args!("rows of {width} in a batch that fits {batch:?}"),
                    shape,
                ));
            }
        };
        other.expect_device(OP, "other", self.device())?;
        if p.is_nan() || p < 0.0 {
            return Err(Error::argument(OP, "p", "0 or more", p));
        }
        let (a, b) = (self.cast::<f32>()?, other.cast::<f32>()?);
        if p != 2.0 || *rows.max(columns) <= DIRECT_ROWS {
            return a.unsqueezed(OP, -2)?.sub(b.unsqueezed(OP, -3)?)?.norm(p, -1)?.cast();
        }
        let squares = a.square()?.sum_keepdim(-1)?.add(b.square()?.sum_keepdim(-1)?.flipped())?;
        squares.sub(a.mul(2)?.matmul(&b.flipped())?)?.relu()?.pow_off_zero(0.5)?.cast()
    }
}
