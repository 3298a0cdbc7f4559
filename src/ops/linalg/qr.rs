//! QR factorisation by Householder reflections, and least squares.

use super::panel::{Capacity, WORKGROUP};
use super::triangular::Triangle;
use crate::{Padding, Result, Tensor, kernels};

/// A sum of squares that is nothing in a matrix of about 1.
const NEGLIGIBLE: f32 = 1e-36;

/// The reflections I − τ v vᵀ of a panel, applied as one by the UT transform (Joffrain et al., 2006).
struct Reflections {
    /// Each v as a column, and each τ vᵀ as a row.
    v: Tensor<f32>,
    scaled: Tensor<f32>,
    products: Tensor<f32>,
}

impl Reflections {
    /// Those of the first columns of the stacked `x`, as many as a workgroup holds. `r` gets their triangle.
    fn new(op: &'static str, x: &Tensor<f32>, r: &Tensor<f32>) -> Result<Self> {
        let ([batch, rows, columns], capacity) = (x.matrix_sizes(op)?, Capacity::of(x.device()));
        let width = capacity.tall_width(rows, columns);
        let held = rows.next_power_of_two().clamp(width, capacity.values_per_lane.max(width));
        let slices = rows.next_power_of_two().div_ceil(held);
        let workgroup = WORKGROUP.max(slices * width);
        if workgroup > capacity.lanes || 4 * (workgroup / width * held + 2 * workgroup) > capacity.shared_bytes {
            return Self::of_column(op, &x.narrow(2, 0, 1)?, &r.block(op, &(0..1), &(0..1)));
        }
        let panel = 0..columns.min(width);
        let (x, r) = (&x.block(op, &(0..rows), &panel), &r.block(op, &panel, &panel));
        let (v, scaled) = (x.uninit_like(op)?, x.uninit_like(op)?);
        kernels::HouseholderPanel {
            x,
            v: &v,
            scaled: &scaled,
            r,
            batch,
            rows,
            columns: panel.len(),
            negligible: NEGLIGIBLE,
            x_strides: x.first_strides(),
            r_strides: r.first_strides(),
            workgroup,
            width,
            slices,
            held,
        }
        .launch_as(op)?;
        Self::of_vectors(v, &scaled)
    }

    /// The same for a column too long for a workgroup, which the whole device then shares.
    fn of_column(op: &'static str, x: &Tensor<f32>, r: &Tensor<f32>) -> Result<Self> {
        let (head, below) = (x.narrow(1, 0, 1)?, x.slice(1, 1.., 1)?);
        let tail = below.square()?.sum_keepdim(1)?;
        let (stays, norm) = (tail.le(NEGLIGIBLE)?, head.square()?.add(tail)?.sqrt()?);
        let beta = head.lt(0)?.where_cond::<f32>(&norm, norm.neg()?)?;
        r.assign(op, &stays.where_cond::<f32>(&head, &beta)?)?;
        let v = below.div(head.sub(&beta)?.masked_fill(&stays, 1)?)?.pad([0, 0, 1, 0], Padding::Constant(1.0))?;
        let scaled = v.mul(beta.sub(&head)?.div(&beta)?.masked_fill(&stays, 0)?)?;
        Self::of_vectors(v, &scaled)
    }

    fn of_vectors(v: Tensor<f32>, scaled: &Tensor<f32>) -> Result<Self> {
        let scaled = scaled.flipped();
        Ok(Self { products: scaled.matmul(&v)?, v, scaled })
    }

    /// The lower `part` applies the first reflection first, which gives Qᵀ·x, and the upper one gives Q·x.
    fn apply(&self, op: &'static str, part: Triangle, x: &Tensor<f32>) -> Result<Tensor<f32>> {
        x.sub(self.v.matmul(&self.products.substituted(op, part, &self.scaled.matmul(x)?)?)?)
    }
}

/// Q and R of stacked matrices.
fn factor(op: &'static str, a: &Tensor<f32>) -> Result<(Tensor<f32>, Tensor<f32>)> {
    let [batch, rows, columns] = a.matrix_sizes(op)?;
    let r = Tensor::filled(op, a.device(), &[batch, columns, columns], 0.0)?;
    let (mut rest, mut panels) = (a.clone(), Vec::new());
    while rest.numel() > 0 {
        let start = columns - rest.shape()[2];
        let reflections = Reflections::new(op, &rest, &r.block(op, &(start..columns), &(start..columns)))?;
        let width = reflections.v.shape()[2];
        rest = rest.slice(2, width as isize.., 1)?;
        if rest.numel() > 0 {
            let reflected = reflections.apply(op, Triangle::UNIT_LOWER, &rest)?;
            r.block(op, &(start..start + width), &(start + width..columns))
                .assign(op, &reflected.narrow(1, 0, width)?)?;
            rest = reflected.slice(1, width as isize.., 1)?;
        }
        panels.push((start, reflections));
    }
    let q = a.identities(rows, columns)?.untracked_copy(op)?;
    for (start, reflections) in panels.into_iter().rev() {
        let corner = q.block(op, &(start..rows), &(start..columns));
        corner.assign(op, &reflections.apply(op, Triangle::UNIT_UPPER, &corner)?)?;
    }
    Ok((q, r))
}

impl Tensor<f32> {
    /// The reduced factorisation: Q with orthonormal columns, and the upper triangle R, with self = Q·R. The signs are
    /// LAPACK's. The gradient needs the first columns to be independent.
    pub fn qr(&self) -> Result<(Self, Self)> {
        const OP: &str = "qr";
        let [_, rows, columns] = self.matrix_sizes(OP)?;
        if rows >= columns {
            return self.tall_qr(OP);
        }
        let parts = self.split([rows, columns - rows], -1)?;
        let (q, r) = parts[0].tall_qr(OP)?;
        let r = Self::concat(&[r, q.flipped().matmul(&parts[1])?], -1)?;
        Ok((q, r))
    }

    /// The x that brings self·x nearest to `b`, and with more columns than rows the shortest such. `b` is as for
    /// [`solve`](Self::solve). The matrices must have full rank, as for PyTorch on CUDA.
    ///
    /// # Errors
    /// A zero on the diagonal of R gives [`Error::Argument`](crate::Error::Argument), with its item, when the result is read.
    pub fn lstsq(&self, b: &Self) -> Result<Self> {
        const OP: &str = "lstsq";
        let [_, rows, columns] = self.matrix_sizes(OP)?;
        self.for_sides(OP, b, self.takes_as_vectors(b), |b| {
            if rows >= columns {
                let (q, r) = self.tall_qr(OP)?;
                return r.substituted(OP, Triangle::UPPER, &q.flipped().matmul(b)?);
            }
            let (q, r) = self.flipped().tall_qr(OP)?;
            q.matmul(&r.flipped().substituted(OP, Triangle::LOWER, b)?)
        })
    }

    /// For no more columns than rows.
    pub(super) fn tall_qr(&self, op: &'static str) -> Result<(Self, Self)> {
        let [_, rows, columns] = self.matrix_sizes(op)?;
        let (a, scale) = self.equilibrated()?;
        let (q, r) = factor(op, &a.stacked(op)?)?;
        let (q, r) = (q.reshaped(op, self.shape())?, r.reshaped(op, self.batched(&[columns, columns]))?);

        // One tensor holds both, so that the rule can track them again.
        let both = Self::concat(&[q, r.mul(scale)?], -2)?;
        let apart =
            move |both: &Self| both.split([rows, columns], -2).map(|parts| (parts[0].clone(), parts[1].clone()));
        let saved = both.save();
        // dA = (dQ + Q S) R⁻ᵀ, where S mirrors the lower triangle of R dRᵀ − dQᵀ Q.
        apart(&both.with_higher_gradient(op, [Some(self)], move |dy, _, tape| {
            let ((q, r), (dq, dr)) = (apart(&tape.output(saved.get(op)?))?, apart(&dy)?);
            let inner = r.matmul(&dr.flipped())?.sub(dq.flipped().matmul(&q)?)?.mirrored()?;
            Ok([Some(r.substituted(op, Triangle::UPPER, &dq.add(q.matmul(&inner)?)?.flipped())?.flipped())])
        }))
    }
}
