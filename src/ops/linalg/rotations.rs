//! Jacobi's method. A small symmetric matrix is diagonalised in shared memory. A large one is cut into blocks of rows that
//! meet in pairs: each pair's small problem gives a rotation, which matmul applies.
//!
//! The number of sweeps over the blocks depends only on the size, so that they can be captured. The last one tests that
//! they converged.

use super::panel::{Capacity, MIN_WIDTH, WORKGROUP};
use crate::{Device, Padding, Result, Tensor, kernels};

/// For one dispatch, which stops once it has converged.
const MAX_SWEEPS: usize = 30;

/// What the rotations make of a stack of matrices x, whose largest elements are about 1.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// y·x·yᵀ is diagonal.
    Diagonal,
    /// y·x has orthogonal rows: one-sided Jacobi, which diagonalises their Gram matrix.
    OrthogonalRows,
}

/// The largest matrix that fits in shared memory beside its vectors.
pub fn max_side(device: &Device) -> usize {
    let capacity = Capacity::of(device);
    capacity.panel.min(1 << (capacity.shared_bytes / 9).isqrt().ilog2())
}

struct Jacobi {
    op: &'static str,
    goal: Goal,
    rows: usize,
}

/// The orthogonal y that reaches the `goal`, with its rows in no order.
pub fn rotations(op: &'static str, x: &Tensor<f32>, goal: Goal) -> Result<Tensor<f32>> {
    let [batch, rows, _] = x.matrix_sizes(op)?;
    if x.numel() == 0 {
        return Tensor::uninit(op, x.device(), [batch, rows, rows]);
    }
    let jacobi = Jacobi { op, goal, rows };
    if rows > max_side(x.device()) {
        return jacobi.in_blocks(x);
    }
    let solve = |x: &Tensor<f32>| jacobi.sweep(x, MAX_SWEEPS, MAX_SWEEPS - 1);
    if goal == Goal::Diagonal {
        return solve(x);
    }
    // A Gram matrix resolves only half the digits. That of the rotated rows is graded, and gives the other half.
    let rough = solve(&gram(x)?)?;
    solve(&gram(&rough.matmul(x)?)?)?.matmul(&rough)
}

fn gram(x: &Tensor<f32>) -> Result<Tensor<f32>> {
    x.matmul(&x.flipped())
}

impl Jacobi {
    /// The rotations of up to `sweeps` over small symmetric matrices, which must have converged after `free_sweeps`.
    fn sweep(&self, x: &Tensor<f32>, sweeps: usize, free_sweeps: usize) -> Result<Tensor<f32>> {
        let [batch, len, _] = x.matrix_sizes(self.op)?;
        let (x, y) = (x.untracked_contiguous(self.op)?, x.uninit_like(self.op)?);
        let side = len.next_power_of_two().max(MIN_WIDTH);
        let blocks = (side / 2).pow(2);
        let team = blocks.min(WORKGROUP.max(blocks / 2)).min(Capacity::of(x.device()).lanes);
        let rounding = self.rows as f32 * f32::EPSILON;
        kernels::Jacobi {
            x: &x,
            y: &y,
            batch,
            len,
            blocks: batch / x.shape()[0],
            sweeps,
            free_sweeps,
            noise: if self.goal == Goal::Diagonal { rounding } else { rounding * rounding },
            workgroup: team.max(WORKGROUP),
            side,
            team,
        }
        .launch_as(self.op)?;
        Ok(y)
    }

    fn in_blocks(&self, x: &Tensor<f32>) -> Result<Tensor<f32>> {
        let &Self { op, goal, rows } = self;
        let (batch, side) = (x.shape()[0], max_side(x.device()));
        // Rows of zeros fill the last pair, and never turn.
        let pairs = rows.div_ceil(side);
        let extra = (pairs * side - rows) as isize;
        let mut x = x.pad([0, if goal == Goal::Diagonal { extra } else { 0 }, 0, extra], Padding::Constant(0.0))?;
        let mut y = x.identities(pairs * side, rows)?;

        let sources = Tensor::from_slice(x.device(), &round_robin(2 * pairs), [2 * pairs])?;
        let paired = |x: &Tensor<f32>| x.reshaped(op, [batch, pairs, side, x.shape()[2]]);
        let (rounds, sweeps) = (2 * pairs - 1, 4 + 2 * rows.ilog2() as usize);
        for round in 0..sweeps * rounds {
            let problems = match goal {
                Goal::Diagonal => {
                    x.reshaped(op, [batch, pairs, side, pairs, side])?.diagonal(0, 1, 3)?.permuted(&[0, 3, 1, 2])
                }
                Goal::OrthogonalRows => gram(&paired(&x)?)?,
            };
            let rotation = self.sweep(&problems, 1, usize::from(round / rounds + 1 < sweeps))?;
            let turned = |x: &Tensor<f32>| {
                let blocks = rotation.matmul(&paired(x)?)?.reshaped(op, [batch, 2 * pairs, side / 2 * x.shape()[2]])?;
                blocks.index_select(1, &sources)?.reshaped(op, x.shape())
            };
            (x, y) = (turned(&x)?, turned(&y)?);
            if goal == Goal::Diagonal {
                x = turned(&x.flipped())?;
            }
        }
        // A Newton-Schulz step takes out the drift from orthogonality of so many products.
        let y = y.narrow(1, 0, rows)?;
        y.identities(rows, rows)?.sub(gram(&y)?)?.matmul(&y)?.mul(0.5)?.add(y)
    }
}

/// The block that moves to each place, where neighbours are pairs. After `blocks` − 1 rounds each has met every other, and
/// is back in its place: the first stays, the other even ones move down, and the odd ones up.
fn round_robin(blocks: usize) -> Vec<u32> {
    let source = |place: usize| match place {
        0 => 0,
        2 => 1,
        _ if place == blocks - 1 => place - 1,
        _ if place.is_multiple_of(2) => place - 2,
        _ => place + 2,
    };
    (0..blocks).map(|place| source(place) as u32).collect()
}
