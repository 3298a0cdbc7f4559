//! Triangular systems, by substitution within each block of rows, and one product for those that are solved.

use super::panel::{Capacity, panels};
use crate::{Result, Tensor, kernels};

/// They make one sector of memory.
const COLUMNS_PER_LANE: usize = 8;

/// Which part of a matrix counts. A `unit` diagonal is ones, whatever is stored there.
#[derive(Clone, Copy)]
pub struct Triangle {
    upper: bool,
    unit: bool,
}

impl Triangle {
    pub const UPPER: Self = Self { upper: true, unit: false };
    pub const LOWER: Self = Self { upper: false, unit: false };
    pub const UNIT_UPPER: Self = Self { upper: true, unit: true };
    pub const UNIT_LOWER: Self = Self { upper: false, unit: true };

    /// Writes the y with triangle·y = x − product, for stacked matrices of no more rows than a panel's width. y may be x.
    pub fn solve_block(
        self,
        op: &'static str,
        triangle: &Tensor<f32>,
        x: &Tensor<f32>,
        product: Option<Tensor<f32>>,
        y: &Tensor<f32>,
    ) -> Result<()> {
        let [batch, rows, columns] = x.matrix_sizes(op)?;
        kernels::Substitution {
            triangle,
            x,
            product: product.as_ref(),
            y,
            batch,
            rows,
            columns,
            upper: self.upper.into(),
            unit: self.unit.into(),
            triangle_strides: triangle.first_strides(),
            x_strides: x.first_strides(),
            y_strides: y.first_strides(),
            team: Capacity::of(x.device()).width(rows),
            held: if columns == 1 { 1 } else { COLUMNS_PER_LANE },
        }
        .launch_as(op)
    }

    fn solve(self, op: &'static str, a: &Tensor<f32>, b: &Tensor<f32>) -> Result<Tensor<f32>> {
        let [_, rows, columns] = b.matrix_sizes(op)?;
        let (x, all) = (b.uninit_like(op)?, 0..columns);
        let mut blocks: Vec<_> = panels(rows, Capacity::of(a.device()).panel).filter(|_| x.numel() > 0).collect();
        if self.upper {
            blocks.reverse();
        }
        for own in &blocks {
            let solved = if self.upper { own.end..rows } else { 0..own.start };
            let product = a.block(op, own, &solved).block_product(&x.block(op, &solved, &all))?;
            self.solve_block(op, &a.block(op, own, own), &b.block(op, own, &all), product, &x.block(op, own, &all))?;
        }
        Ok(x)
    }
}

impl Tensor<f32> {
    /// The x with self·x = `b`, reading only the `upper` or the lower triangle. If `unitriangular`, the diagonal counts as
    /// ones. `b` is one vector, or matrices whose batch broadcasts.
    ///
    /// # Errors
    /// A zero on the diagonal gives [`Error::Argument`](crate::Error::Argument), with its item, when the result is read.
    pub fn solve_triangular(&self, b: &Self, upper: bool, unitriangular: bool) -> Result<Self> {
        const OP: &str = "solve_triangular";
        self.side(OP)?;
        self.for_sides(OP, b, b.rank() == 1, |b| self.substituted(OP, Triangle { upper, unit: unitriangular }, b))
    }

    /// `b` has the whole batch.
    pub(super) fn substituted(&self, op: &'static str, part: Triangle, b: &Self) -> Result<Self> {
        let Triangle { upper, unit } = part;
        let [_, rows, _] = b.matrix_sizes(op)?;
        let a = self.expand(b.batched(&[rows, rows]))?;
        let x = part.solve(op, &a.stacked(op)?, &b.stacked(op)?)?.reshaped(op, b.shape())?;
        let saved = (a.save(), x.save());
        Ok(x.with_higher_gradient(op, [Some(&a), Some(b)], move |dx, needs, tape| {
            let db =
                tape.input(0, saved.0.get(op)?).flipped().substituted(op, Triangle { upper: !upper, unit }, &dx)?;
            let da = || {
                let full = db.matmul(&tape.output(saved.1.get(op)?).flipped())?.neg()?;
                if upper { full.triu(unit.into()) } else { full.tril(-isize::from(unit)) }
            };
            Ok([needs[0].then(da).transpose()?, Some(db)])
        }))
    }
}
