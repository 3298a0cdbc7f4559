//! Products in which each run of rows has its own matrix, on the shared matrix cores.

use crate::ops::tensor::matmul::{GemmShape, Tiling, has_matrices};
use crate::{Device, Error, Float, Result, Tensor, kernels};

/// The halves in a 16-byte access.
const VECTOR: usize = 8;
/// One workgroup tests the groups' ends.
const MAX_GROUPS: usize = 1 << 16;

impl<T: Float> Tensor<T> {
    /// Multiplies each group of these [rows, k] by its own matrix of `matrices`, [groups, k, n], without a read-back.
    ///
    /// Group `g` is the rows from `ends[g - 1]`, or 0, up to `ends[g]`. Rows after the last group give zeros.
    ///
    /// # Errors
    /// An end that is negative, past the rows, or before the one before it gives
    /// [`Error::Index`] when the result is read.
    pub fn grouped_matmul(&self, matrices: &Self, ends: &Tensor<i32>) -> Result<Self> {
        self.grouped(["grouped_matmul", "grouped_matmul backward"], matrices, false, None, ends)
    }

    /// As [`grouped_matmul`](Self::grouped_matmul), with a linear layer for each group: `weight` is [groups, n, k], and
    /// `bias` is [groups, n] or `None`.
    pub fn grouped_linear<'a>(
        &self,
        weight: &Self,
        bias: impl Into<Option<&'a Self>>,
        ends: &Tensor<i32>,
    ) -> Result<Self> {
        self.grouped(["grouped_linear", "grouped_linear backward"], weight, true, bias.into(), ends)
    }

    /// The matrices are [groups, n, k] if `transposed`.
    fn grouped(
        &self,
        [op, backward]: [&'static str; 2],
        matrices: &Self,
        transposed: bool,
        bias: Option<&Self>,
        ends: &Tensor<i32>,
    ) -> Result<Self> {
        let &[rows, k] = self.shape() else { return Err(Error::shape(op, "input", "2 axes", self.shape())) };
        let name = if transposed { "weight" } else { "matrices" };
        let (count, n) = match (matrices.shape(), transposed) {
            (&[count, inner, n], false) | (&[count, n, inner], true) if inner == k => (count, n),
            (shape, _) => return Err(Error::shape(op, name, format_args!("3 axes that take {k} inputs"), shape)),
        };
        matrices.expect_device(op, name, self.device())?;
        expect_ends(op, ends, count, self.device())?;
        bias.iter().try_for_each(|bias| bias.expect_shape(op, "bias", [count, n]))?;

        // A transposed view is read in place.
        let flips = !matrices.is_contiguous() && matrices.detach().flipped().is_contiguous();
        let (matrices, transposed) =
            if flips { (matrices.flipped(), !transposed) } else { (matrices.clone(), transposed) };
        let (x, weight, ends) =
            (self.untracked_contiguous(op)?, matrices.untracked_contiguous(op)?, ends.untracked_contiguous(op)?);
        let dense_bias = bias.map(|bias| bias.untracked_contiguous(op)).transpose()?;
        let y = gemm(op, &x, &weight, Form::Rows { transposed, bias: dense_bias.as_ref() }, &ends)?;

        let saved = (x.save(), weight.save(), ends.save());
        Ok(y.with_gradient(op, [Some(self), Some(&matrices), bias], move |dy, needs| {
            let x = saved.0.get(op)?;
            let weight = saved.1.get(op)?;
            let ends = saved.2.get(op)?;
            let dy = &dy.untracked_contiguous(backward)?;
            let dx = || gemm(backward, dy, weight, Form::Rows { transposed: !transposed, bias: None }, ends);
            let (left, right) = if transposed { (dy, x) } else { (x, dy) };
            let dbias = || {
                let ones = Self::filled(backward, dy.device(), &[rows, VECTOR], T::nearest(1.0))?;
                let sums = gemm(backward, &ones, dy, Form::Matrices, ends)?;
                sums.sliced(backward, 1, 0, 1, 1).reshaped(backward, [count, n])
            };
            Ok([
                needs[0].then(dx).transpose()?,
                needs[1].then(|| gemm(backward, left, right, Form::Matrices, ends)).transpose()?,
                needs[2].then(dbias).transpose()?,
            ])
        }))
    }
}

pub(crate) fn expect_ends(op: &'static str, ends: &Tensor<i32>, count: usize, device: &Device) -> Result<()> {
    Error::within(op, count, MAX_GROUPS, "groups")?;
    ends.expect_shape(op, "ends", [count])?;
    ends.expect_device(op, "ends", device)
}

/// The row and the tile of `tile` rows at which each group starts. `ends` is contiguous.
pub(crate) fn group_bounds(op: &'static str, ends: &Tensor<i32>, rows: usize, tile: usize) -> Result<Tensor<u32>> {
    let count = ends.numel();
    let bounds = Tensor::uninit(op, ends.device(), [ends.numel() + 2, 2])?;
    kernels::GroupedBounds { ends, bounds: &bounds, rows, count, tile }.launch_as(op).map(|()| bounds)
}

/// What a gemm gives.
enum Form<'a, T: Float> {
    /// Each group's rows of `a` times its matrix of `b`.
    Rows { transposed: bool, bias: Option<&'a Tensor<T>> },
    /// For each group, its rows of `a` transposed times its rows of `b`.
    Matrices,
}

/// The tensors are contiguous, and their shapes fit.
fn gemm<T: Float>(
    op: &'static str,
    a: &Tensor<T>,
    b: &Tensor<T>,
    form: Form<T>,
    ends: &Tensor<i32>,
) -> Result<Tensor<T>> {
    let device = a.device();
    let (rows, width) = a.rows_and_width(op)?;
    let count = ends.numel();
    let (a_along_k, b_along_k, bias) = match form {
        Form::Rows { transposed, bias } => (true, transposed, bias),
        Form::Matrices => (false, false, None),
    };
    let n = b.shape()[b.rank() - 1 - usize::from(b_along_k)];
    let each = rows.div_ceil(count.max(1));
    let (y, problem) = match a_along_k {
        true => (Tensor::uninit(op, device, [rows, n])?, GemmShape { batches: count, m: each, n, k: width }),
        false => (Tensor::uninit(op, device, [count, width, n])?, GemmShape { batches: count, m: width, n, k: each }),
    };
    let Tiling { tier, workgroup, tile_m, tile_n, tile_k, subgroups_m, .. } = Tiling::choose::<T>(device, problem);
    let bounds = &group_bounds(op, ends, rows, tile_m)?;

    let aligned = |x: &Tensor<T>| {
        has_matrices::<T>(device)
            && [x.layout().offset, x.shape()[x.rank() - 1]].iter().all(|n| n.is_multiple_of(VECTOR))
    };
    kernels::Grouped {
        a,
        b,
        bias,
        bounds,
        y: &y,
        rows,
        count,
        width,
        n,
        workgroup,
        tile_m,
        tile_n,
        tile_k,
        subgroups_m,
        a_along_k,
        b_along_k,
        a_aligned: aligned(a),
        b_aligned: aligned(b),
    }
    .launch_on(op, tier)?;
    Ok(y)
}
