//! The launches of one product with its epilogue.

use super::operand::Matrices;
use super::tiles::{Setting, Tiling, has_matrices};
use crate::kernels::{self, Function};
use crate::ops::tensor::strided::Walk;
use crate::{Float, Result, Tensor};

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

/// A product whose sums may still be partial.
pub struct Started<'a, T: Float> {
    product: Product<'a, T>,
    outputs: Outputs<T>,
    partials: Option<Tensor<f32>>,
}

impl<'a, T: Float> Product<'a, T> {
    pub fn new(op: &'static str, a: &'a Tensor<T>, b: &'a Tensor<T>) -> Self {
        Self { op, a, b, batch: &[], bias: None, residual: None, function: Function::Identity, keep_input: false }
    }

    pub(super) fn batched(self, batch: &'a [usize]) -> Self {
        Self { batch, ..self }
    }

    pub fn run(self) -> Result<Outputs<T>> {
        self.start(false)?.finish()
    }

    /// `accompanied` says that as large a product follows before [`Started::finish`], which shares the device with it.
    pub fn start(self, accompanied: bool) -> Result<Started<'a, T>> {
        let Self { op, batch, bias, residual, function, .. } = self;
        let (device, last_two) = (self.a.device(), |x: &Tensor<T>| (x.shape()[x.rank() - 2], x.shape()[x.rank() - 1]));
        let ((m, k), (_, n)) = (last_two(self.a), last_two(self.b));
        let y = Tensor::uninit(op, device, [batch, &[m, n]].concat())?;
        let input = self.keep_input.then(|| y.uninit_like(op)).transpose()?;
        if y.numel() == 0 {
            return Ok(Started { product: self, outputs: Outputs { y, input }, partials: None });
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
        let aligned = a.aligned && b.aligned && n % 8 == 0 && residual.is_none_or(|r| r.layout().offset % 8 == 0);
        let setting = Setting { tiles_fit: along_k && aligned, accompanied };
        let Tiling { tier, workgroup, tile: [tile_m, tile_n, tile_k], subgroups_m, depth } =
            Tiling::choose_in::<T>(device, [batches, m, n, k], setting);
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
        Ok(Started { product: self, outputs: Outputs { y, input }, partials })
    }
}

impl<T: Float> Started<'_, T> {
    pub fn finish(self) -> Result<Outputs<T>> {
        let (Product { op, bias, residual, function, .. }, Outputs { y, input }) = (self.product, &self.outputs);
        if let Some(partials) = &self.partials {
            let ((rows, n), splits, kept) = (y.rows_and_width(op)?, partials.shape()[0], input.as_ref());
            kernels::MatmulFinish { partials, bias, residual, y, kept, rows, n, splits, function }.launch_as(op)?;
        }
        Ok(self.outputs)
    }
}
