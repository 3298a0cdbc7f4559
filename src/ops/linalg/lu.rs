//! LU factorisation with partial pivoting, and what follows from it.

use super::triangular::Triangle;
use crate::{Result, Tensor, kernels};

struct Factors {
    /// The first square of the pivoted matrix as U, with L below its diagonal.
    packed: Tensor<f32>,
    /// The input's row for each pivoted one, as a column.
    order: Tensor<i32>,
    /// The determinant of that permutation.
    sign: Tensor<f32>,
}

impl Factors {
    fn new(op: &'static str, a: &Tensor<f32>) -> Result<Self> {
        let [batch, rows, columns] = a.matrix_sizes(op)?;
        let side = rows.min(columns);
        // A last column of row numbers follows the swaps.
        crate::Error::within(op, rows, 1 << 24, "rows")?;
        let numbers = Tensor::arange(a.device(), 0, rows as f64, 1)?.unsqueeze(1)?.expand(a.batched(&[rows, 1]))?;
        let mut offsets = vec![Tensor::<i32>::zeros(a.device(), a.batched(&[]))?];
        let done = Tensor::concat(&[a.detach(), numbers], -1)?.stepped(op, 0..side, |step, x, y| {
            let pivots = x.select(-1, step as isize)?.narrow(-1, step, rows - step)?.abs()?.argmax(-1)?.contiguous()?;
            kernels::LuStep { x, pivots: &pivots, y, batch, rows, columns: columns + 1, step }.launch_as(op)?;
            offsets.push(pivots);
            Ok(())
        })?;
        let sign = Tensor::stack(&offsets, -1)?.eq(0)?.where_cond::<f32>(1, -1)?.prod(-1)?;
        let order = done.narrow(-1, columns, 1)?.cast::<i32>()?;
        let square = |x: &Tensor<f32>| x.narrow(-2, 0, side)?.narrow(-1, 0, side);
        let packed = square(&done)?;
        let saved = packed.save();
        let input = a.records().then(|| square(&pivoted(a, &order)?)).transpose()?;
        // dA = L⁻ᵀ (tril(Lᵀ dL, −1) + triu(dU Uᵀ)) U⁻ᵀ.
        let packed = packed.with_higher_gradient(op, [input.as_ref()], move |dy, _, tape| {
            let packed = tape.output(saved.get(op)?);
            let lower = unit_lower(&packed)?.flipped().matmul(&dy.tril(-1)?)?.tril(-1)?;
            let inner = lower.add(dy.triu(0)?.matmul(&packed.triu(0)?.flipped())?.triu(0)?)?;
            let left = packed.flipped().substituted(op, Triangle::UNIT_UPPER, &inner)?;
            Ok([Some(packed.substituted(op, Triangle::UPPER, &left.flipped())?.flipped())])
        });
        Ok(Self { packed, order, sign })
    }

    fn solve(&self, op: &'static str, b: &Tensor<f32>) -> Result<Tensor<f32>> {
        let y = self.packed.substituted(op, Triangle::UNIT_LOWER, &pivoted(b, &self.order)?)?;
        self.packed.substituted(op, Triangle::UPPER, &y)
    }
}

fn pivoted(x: &Tensor<f32>, order: &Tensor<i32>) -> Result<Tensor<f32>> {
    x.gather(-2, &order.expand(x.shape())?)
}

fn unit_lower(packed: &Tensor<f32>) -> Result<Tensor<f32>> {
    let side = packed.shape()[packed.rank() - 1];
    packed.tril(-1)?.add(packed.identities(side, side)?)
}

impl Tensor<f32> {
    /// The permutation P, the unit lower triangle L and the upper triangle U with self = P·L·U.
    ///
    /// # Errors
    /// A zero pivot is an error, as in [`solve`](Self::solve), for the gradient and for more rows than columns.
    pub fn lu(&self) -> Result<(Self, Self, Self)> {
        const OP: &str = "lu";
        let [_, rows, columns] = self.matrix_sizes(OP)?;
        let Factors { packed, order, .. } = Factors::new(OP, self)?;
        let (mut lower, mut upper) = (unit_lower(&packed)?, packed.triu(0)?);
        if columns > rows {
            let right = pivoted(self, &order)?.narrow(-1, rows, columns - rows)?;
            upper = Self::concat(&[upper, packed.substituted(OP, Triangle::UNIT_LOWER, &right)?], -1)?;
        } else if rows > columns {
            let below = pivoted(self, &order)?.narrow(-2, columns, rows - columns)?.flipped();
            lower = Self::concat(&[lower, packed.flipped().substituted(OP, Triangle::LOWER, &below)?.flipped()], -2)?;
        }
        Ok((pivoted(&self.identities(rows, rows)?, &order)?.flipped(), lower, upper))
    }

    /// The x with self·x = `b`, which is one vector, or matrices whose batch broadcasts.
    ///
    /// # Errors
    /// A pivot of exactly 0 gives [`Error::Argument`](crate::Error::Argument), with its item, when the result is read.
    pub fn solve(&self, b: &Self) -> Result<Self> {
        const OP: &str = "solve";
        self.side(OP)?;
        self.for_sides(OP, b, |b| Factors::new(OP, self)?.solve(OP, b))
    }

    /// The inverse of each matrix. A singular one is an error, as in [`solve`](Self::solve).
    pub fn inv(&self) -> Result<Self> {
        const OP: &str = "inv";
        let side = self.side(OP)?;
        Factors::new(OP, self)?.solve(OP, &self.identities(side, side)?)
    }

    /// The determinant of each matrix. Where it is 0, its gradient is an error.
    pub fn det(&self) -> Result<Self> {
        let (sign, diagonal) = self.pivots("det")?;
        diagonal.prod(-1)?.mul(sign)
    }

    /// The sign of each determinant, and the logarithm of its size.
    pub fn slogdet(&self) -> Result<(Self, Self)> {
        let (sign, diagonal) = self.pivots("slogdet")?;
        Ok((diagonal.detach().sign()?.prod(-1)?.mul(sign)?, diagonal.abs()?.log()?.sum(-1)?))
    }

    fn pivots(&self, op: &'static str) -> Result<(Self, Self)> {
        self.side(op)?;
        let Factors { packed, sign, .. } = Factors::new(op, self)?;
        Ok((sign, packed.diagonal(0, -2, -1)?))
    }
}
