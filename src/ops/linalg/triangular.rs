//! Triangular systems, by substitution.

use crate::{Result, Tensor, kernels};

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
        self.for_sides(OP, b, |b| self.substituted(OP, Triangle { upper, unit: unitriangular }, b))
    }

    /// `b` has the whole batch.
    pub(super) fn substituted(&self, op: &'static str, part: Triangle, b: &Self) -> Result<Self> {
        let Triangle { upper, unit } = part;
        let [batch, rows, columns] = b.matrix_sizes(op)?;
        let a = self.expand(b.batched(&[rows, rows]))?;
        let triangle = &a.untracked_contiguous(op)?;
        let x = b.stepped(op, (0..rows).map(|step| if upper { rows - 1 - step } else { step }), |step, x, y| {
            kernels::SubstitutionStep { triangle, x, y, batch, rows, columns, step, upper, unit }.launch_as(op)
        })?;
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
