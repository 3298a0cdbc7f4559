//! Diagonals of matrices. Taking one and embedding one are each other's gradients.

use crate::tensor::{Dims, Direction};
use crate::{Element, Error, Number, Result, Tensor};

impl<T: Element> Tensor<T> {
    /// A view without the axes `rows` and `columns`, and with their diagonal as a last one. An `offset` above 0 picks
    /// one above the main diagonal.
    pub fn diagonal(&self, offset: isize, rows: isize, columns: isize) -> Result<Self> {
        const OP: &str = "diagonal";
        let axes = [self.axis(OP, rows)?, self.axis(OP, columns)?];
        if axes[0] == axes[1] {
            return Err(Error::argument(OP, "columns", "another axis than `rows`", columns));
        }
        let map = Diagonal { op: OP, whole: self.shape().into(), axes, offset };
        Ok(map.taken(self).with_linear_gradient(OP, self, move |x, direction| map.apply(x, direction)))
    }

    /// Square matrices of zeros, with the last axis on the diagonal `offset`.
    pub fn diag_embed(&self, offset: isize) -> Result<Self> {
        const OP: &str = "diag_embed";
        let side = self.rows_and_width(OP)?.1.saturating_add(offset.unsigned_abs());
        let last = self.rank() - 1;
        let map = Diagonal {
            op: OP,
            whole: [&self.shape()[..last], &[side; 2]].concat().into(),
            axes: [last, last + 1],
            offset,
        };
        Ok(map.embedded(self)?.with_linear_gradient(OP, self, move |x, direction| match direction {
            Direction::Forward => map.embedded(x),
            Direction::Adjoint => Ok(map.taken(x)),
        }))
    }
}

impl<T: Number> Tensor<T> {
    /// The sum of the diagonal of this matrix.
    pub fn trace(&self) -> Result<Self> {
        if self.rank() != 2 {
            return Err(Error::shape("trace", "input", "2 axes", self.shape()));
        }
        self.diagonal(0, 0, 1)?.sum(..)
    }
}

struct Diagonal {
    op: &'static str,
    whole: Dims,
    axes: [usize; 2],
    offset: isize,
}

impl Diagonal {
    fn taken<T: Element>(&self, x: &Tensor<T>) -> Tensor<T> {
        x.with_layout(x.layout().diagonal(self.axes[0], self.axes[1], self.offset))
    }

    fn embedded<T: Element>(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        let y = Tensor::filled(self.op, x.device(), &self.whole, T::default())?;
        self.taken(&y).assign(self.op, x).map(|()| y)
    }

    fn apply<T: Element>(&self, x: &Tensor<T>, direction: Direction) -> Result<Tensor<T>> {
        if direction == Direction::Forward { Ok(self.taken(x)) } else { self.embedded(x) }
    }
}
