//! LU factorisation with partial pivoting, and what follows from it.

use super::panel::{Capacity, MIN_WIDTH, WORKGROUP};
use super::triangular::Triangle;
use crate::{Error, Result, Tensor, kernels};

/// A workgroup holds a whole column, and a larger permutation matrix would not fit in a tensor.
const MAX_ROWS: usize = 1 << 15;

struct Factors {
    /// The first square of the pivoted matrix as U, with L below its diagonal.
    packed: Tensor<f32>,
    /// The input's row for each pivoted one, as a column.
    order: Tensor<i32>,
    /// How far below the diagonal each pivot was.
    pivots: Tensor<u32>,
}

impl Factors {
    fn new(op: &'static str, a: &Tensor<f32>) -> Result<Self> {
        let [_, rows, columns] = a.matrix_sizes(op)?;
        let side = rows.min(columns);
        Error::within(op, rows, MAX_ROWS, "rows")?;
        let Self { packed, order, pivots } = Self::eliminate(op, &a.narrow(-1, 0, side)?.stacked(op)?)?;
        let done = packed.reshaped(op, a.batched(&[rows, side]))?;
        let (order, pivots) = (order.reshaped(op, a.batched(&[rows, 1]))?, pivots.reshaped(op, a.batched(&[side]))?);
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
        Ok(Self { packed, order, pivots })
    }

    /// Crout's order, for stacked matrices of no more columns than rows: one product brings a panel of columns up to
    /// date, and another the rows to its right.
    fn eliminate(op: &'static str, a: &Tensor<f32>) -> Result<Self> {
        let ([batch, rows, columns], device) = (a.matrix_sizes(op)?, a.device());
        let capacity = Capacity::of(device);
        let is_one_panel = columns <= capacity.tall_width(rows, columns);
        let packed = if is_one_panel { a.uninit_like(op)? } else { a.untracked_copy(op)? };
        let order = Tensor::<i32>::arange(device, 0, rows as f64, 1)?.expand([batch, rows])?.untracked_copy(op)?;
        let all_pivots = Tensor::uninit(op, device, [batch, columns])?;
        let mut start = 0;
        while start < columns && batch > 0 {
            let width = capacity.tall_width(rows - start, columns - start);
            let panel = start..columns.min(start + width);
            let (before, below, right) = (0..start, start..rows, panel.end..columns);
            let block = |rows, columns| packed.block(op, rows, columns);
            let product = |rows, columns| block(rows, &before).block_product(&block(&before, columns));

            let (y, pivots) = (&block(&below, &panel), &all_pivots.sliced(op, 1, start, panel.len(), 1));
            let x = if is_one_panel { a } else { y };
            let team = below.len().next_power_of_two().clamp(MIN_WIDTH, capacity.lanes);
            kernels::LuPanel {
                x,
                product: product(&below, &panel)?.as_ref(),
                y,
                pivots,
                batch,
                rows: below.len(),
                columns: panel.len(),
                pivot_stride: columns,
                x_strides: x.first_strides(),
                y_strides: y.first_strides(),
                workgroup: team.max(WORKGROUP),
                width,
                team,
                held: below.len().next_power_of_two().div_ceil(team),
            }
            .launch_as(op)?;
            kernels::SwapRows { pivots, x: &packed, order: &order, batch, rows, columns, start, width: panel.len() }
                .launch_as(op)?;
            if !right.is_empty() {
                let upper = &block(&panel, &right);
                Triangle::UNIT_LOWER.solve_block(op, &block(&panel, &panel), upper, product(&panel, &right)?, upper)?;
            }
            start = panel.end;
        }
        Ok(Self { packed, order, pivots: all_pivots })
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

    /// The x with self·x = `b`, which is one vector, a vector for each matrix, or else matrices whose batch broadcasts.
    ///
    /// # Errors
    /// A pivot of exactly 0 gives [`Error::Argument`](crate::Error::Argument), with its item, when the result is read.
    pub fn solve(&self, b: &Self) -> Result<Self> {
        const OP: &str = "solve";
        self.side(OP)?;
        self.for_sides(OP, b, self.takes_as_vectors(b), |b| Factors::new(OP, self)?.solve(OP, b))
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
        let Factors { packed, pivots, .. } = Factors::new(op, self)?;
        Ok((pivots.eq(0)?.where_cond::<f32>(1, -1)?.prod(-1)?, packed.diagonal(0, -2, -1)?))
    }
}
