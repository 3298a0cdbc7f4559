//! Matrix products. [`Product`] is the one core behind every op that multiplies matrices.

mod operand;
mod tiles;

use operand::Matrices;
pub use tiles::{Tiling, has_matrices};

use super::strided::Walk;
use crate::kernels::{self, Function};
use crate::tensor::{Dims, broadcast_shape};
use crate::{Error, Float, Result, Tensor};

impl<T: Float> Tensor<T> {
    /// The matrix product, as `torch.matmul`: leading axes broadcast, and a vector serves as a row or a column.
    ///
    /// Transposed views are read in place. Halves run on tensor cores where there are any, with sums in `f32`;
    /// `f32` is true `f32`.
    ///
    /// # Errors
    /// [`Error::Shape`] unless the inner sizes agree and the leading axes broadcast.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        const OP: &str = "matmul";
        let (rows, k) = self.rows_and_width(OP)?;
        other.expect_device(OP, "other", self.device())?;
        let mismatch = || {
            Error::shape(OP, "other", format_args!("{k} rows and a batch that fits {:?}", self.shape()), other.shape())
        };
        if other.shape().get(other.rank().saturating_sub(2)) != Some(&k) {
            return Err(mismatch());
        }
        let columns = &other.shape()[other.rank().max(2) - 1..];
        let n = columns.iter().product();
        if other.rank() <= 2 {
            // One matrix serves every row, so the batch is just more rows.
            let y = self.reshaped(OP, [rows, k])?.multiply(&other.reshaped(OP, [k, n])?, &[])?;
            return y.reshaped(OP, [&self.shape()[..self.rank() - 1], columns].concat());
        }
        let a = if self.rank() == 1 { self.reshaped(OP, [1, k])? } else { self.clone() };
        let y = a.multiply(other, &broadcast_shape(batch_of(&a), batch_of(other)).ok_or_else(mismatch)?)?;
        if self.rank() == 1 { y.squeeze(-2) } else { Ok(y) }
    }

    fn multiply(&self, other: &Self, batch: &[usize]) -> Result<Self> {
        const BACKWARD: &str = "matmul backward";
        let y = Product::new("matmul", self, other).batched(batch).run()?.y;
        let (a, b, batch) = (self.save(), other.save(), Dims::from(batch));
        Ok(y.with_gradient("matmul", [Some(self), Some(other)], move |dy, [need_a, need_b]| {
            let (a, b) = (a.get("matmul")?, b.get("matmul")?);
            let gradient = |left: &Self, right: &Self, of: &Self| {
                Product::new(BACKWARD, left, right).batched(&batch).run()?.y.sum_to(BACKWARD, of.shape())
            };
            let da = need_a.then(|| gradient(&dy, &b.flipped(), a)).transpose()?;
            Ok([da, need_b.then(|| gradient(&a.flipped(), &dy, b)).transpose()?])
        }))
    }

    /// With the last two axes swapped.
    pub(crate) fn flipped(&self) -> Self {
        self.transposed(self.rank() - 2, self.rank() - 1)
    }
}

fn batch_of<T: Float>(matrices: &Tensor<T>) -> &[usize] {
    &matrices.shape()[..matrices.rank() - 2]
}

/// `function(a·b + bias) + residual`, untracked. The caller has checked the shapes and the devices.
pub struct Product<'a, T: Float> {
    pub op: &'static str,
    /// [..., m, k] and [..., k, n], whose leading axes broadcast to `batch`.
    pub a: &'a Tensor<T>,
    pub b: &'a Tensor<T>,
    pub batch: &'a [usize],
    /// Contiguous: [n], and the shape of the result.
    pub bias: Option<&'a Tensor<T>>,
    pub residual: Option<&'a Tensor<T>>,
    pub function: Function,
    /// Whether to store what went into `function`, which its gradient needs.
    pub keep_input: bool,
}

pub struct Outputs<T: Float> {
    pub y: Tensor<T>,
    pub input: Option<Tensor<T>>,
}

impl<'a, T: Float> Product<'a, T> {
    pub fn new(op: &'static str, a: &'a Tensor<T>, b: &'a Tensor<T>) -> Self {
        Self { op, a, b, batch: &[], bias: None, residual: None, function: Function::Identity, keep_input: false }
    }

    fn batched(self, batch: &'a [usize]) -> Self {
        Self { batch, ..self }
    }

    pub fn run(self) -> Result<Outputs<T>> {
        let Self { op, batch, bias, residual, function, .. } = self;
        let (device, last_two) = (self.a.device(), |x: &Tensor<T>| (x.shape()[x.rank() - 2], x.shape()[x.rank() - 1]));
        let ((m, k), (_, n)) = (last_two(self.a), last_two(self.b));
        let y = Tensor::uninit(op, device, [batch, &[m, n]].concat())?;
        let input = self.keep_input.then(|| y.uninit_like(op)).transpose()?;
        if y.numel() == 0 {
            return Ok(Outputs { y, input });
        }

        let batches: usize = batch.iter().product();
        let on_matrices = has_matrices::<T>(device);
        // A padded copy costs one pass over an operand, and pays where each element is used many times.
        let pads = |uses: usize| on_matrices && uses >= 256 && (batches * m * n).saturating_mul(k) >= 1 << 30;
        let (mut a, mut b) = (Matrices::new(op, self.a, batch, pads(n))?, Matrices::new(op, self.b, batch, pads(m))?);
        let walk: Walk<2, 2> = loop {
            match Walk::new(batch, [a.batch_strides(), b.batch_strides()]) {
                Some(walk) => break walk,
                None => (a, b) = (a.packed(op)?, b.packed(op)?),
            }
        };
        let along_k = !a.transposed && b.transposed;
        let tiles_fit =
            along_k && a.aligned && b.aligned && n % 8 == 0 && residual.is_none_or(|r| r.layout().offset % 8 == 0);
        let Tiling { tier, workgroup, tile: [tile_m, tile_n, tile_k], subgroups_m, depth } =
            Tiling::choose::<T>(device, [batches, m, n, k], tiles_fit);
        let splits = k.div_ceil(depth).max(1);
        let partials = (splits > 1).then(|| Tensor::uninit(op, device, [splits, y.numel()])).transpose()?;

        let strides = |x: &Matrices<T>, [inner, outer]: [usize; 2]| {
            [x.pitch, if walk.shape[0] > 1 { inner } else { 0 }, if walk.shape[1] > 1 { outer } else { 0 }]
        };
        let (whole, kept) = (splits == 1, input.as_ref());
        kernels::Matmul {
            a: &a.tensor,
            b: &b.tensor,
            bias: bias.filter(|_| whole),
            residual: residual.filter(|_| whole),
            y: whole.then_some(&y),
            kept: kept.filter(|_| whole),
            partials: partials.as_ref(),
            m,
            n,
            k,
            batches: walk.shape,
            a_strides: strides(&a, walk.strides[0]),
            b_strides: strides(&b, walk.strides[1]),
            depth,
            splits,
            workgroup,
            tile_m,
            tile_n,
            tile_k,
            subgroups_m,
            a_along_k: !a.transposed,
            b_along_k: b.transposed,
            a_aligned: on_matrices && a.aligned,
            b_aligned: on_matrices && b.aligned,
            function: if whole { function } else { Function::Identity },
        }
        .launch_on(op, tier)?;
        if let Some(partials) = &partials {
            let rows = batches * m;
            kernels::MatmulFinish { partials, bias, residual, y: &y, kept, rows, n, splits, function }.launch_as(op)?;
        }
        Ok(Outputs { y, input })
    }
}
