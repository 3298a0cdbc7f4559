//! The launches of a product with packed weights: row by row where there are few, and otherwise on the matrix cores.

use super::format::DECODED_AT_ONCE;
use super::quant::packed;
use super::{QuantFormat, QuantOptions, QuantTensor};
use crate::ops::nn::grouped::group_bounds;
use crate::ops::tensor::matmul::{self, Epilogue, GemmShape, SplitK, Tiling, has_matrices};
use crate::{DType, Device, Float, Result, Tensor, Tier};

/// The most rows of x that one workgroup of the vector kernel takes.
const VECTOR_ROWS: usize = 8;

/// The caller has checked the shapes and the devices, and the tensors are contiguous.
pub(super) struct QuantGemm<'a, T: Float> {
    pub op: &'static str,
    /// A matrix.
    pub x: &'a Tensor<T>,
    /// A matrix, or one for each of `ends`.
    pub weight: &'a QuantTensor,
    pub ends: Option<&'a Tensor<i32>>,
    pub options: QuantOptions<'a, T>,
}

/// What the vector kernel can do around its product, which saves a decode step most of its dispatches.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fused<'a, T: Float> {
    /// The weight and the epsilon of an RMS norm of x, whose rows are then whole pieces.
    pub norm: Option<(&'a Tensor<T>, f32)>,
    /// Gives silu(first half of the outputs) · second half.
    pub gated: bool,
    /// The gate is GELU's tanh form, in place of silu.
    pub gelu: bool,
    pub bias: Option<&'a Tensor<T>>,
    pub residual: Option<&'a Tensor<T>>,
}

impl<T: Float> Fused<'_, T> {
    /// Whether a norm of rows of this width can be fused.
    pub fn takes(width: usize) -> bool {
        width.is_multiple_of(DECODED_AT_ONCE)
    }

    /// x·weightᵀ for a contiguous matrix x, untracked.
    pub fn run(self, op: &'static str, x: &Tensor<T>, weight: &QuantTensor) -> Result<Tensor<T>> {
        QuantGemm { op, x, weight, ends: None, options: QuantOptions::default() }.gemv(self)
    }
}

/// A workgroup's rows of the weight, its lanes, and the neighbouring pieces of a lane, for `m` rows of x in turns of
/// `rows`, and `n` rows of the weight.
fn vector_shape(device: &Device, weight: &QuantTensor, [m, rows, n]: [usize; 3]) -> [usize; 3] {
    let info = device.info();
    let format = weight.format();
    let tuning = &device.tuning().quant_gemv;
    // Two pieces share their bytes or their scale.
    let run = if format.block_len() > 1 && !matches!(format, QuantFormat::Q8_0 | QuantFormat::Q8_1) { 2 } else { 1 };
    // Where memory alone sets the time, more and smaller workgroups keep more loads in flight.
    let (columns, filling) = if m == 1 && run == 1 {
        (2, tuning.streaming_lanes_per_multiprocessor)
    } else {
        (4, tuning.lanes_per_multiprocessor)
    };
    let least = if info.has(Tier::Subgroup) { info.subgroup_size as usize } else { 16 };
    let most = match info.has(Tier::Subgroup) && info.limits.invocations >= 256 {
        true => tuning.max_workgroup,
        // Every lane's sums then go through shared memory.
        false => tuning.max_workgroup.min(128 / rows.div_ceil(4)),
    };
    // Each lane ends in a reduction, so there are only as many as fill the device.
    let wanted = (filling * device.capabilities().multiprocessors).div_ceil(m.div_ceil(rows) * n.div_ceil(columns));
    let lanes = (1 << wanted.ilog2()).min(weight.pieces().div_ceil(run).next_power_of_two()).min(most).max(least);
    [columns, lanes, run]
}

impl<T: Float> QuantGemm<'_, T> {
    /// x·weightᵀ
    pub fn forward(self) -> Result<Tensor<T>> {
        let QuantOptions { bias, residual, .. } = self.options;
        let few = self.ends.map_or(VECTOR_ROWS, |ends| VECTOR_ROWS.max(2 * ends.numel()));
        match self.x.shape()[0] <= few || self.takes_bytes() {
            true => self.gemv(Fused { bias, residual, ..Fused::default() }),
            false => self.gemm(true),
        }
    }

    /// x·weight
    pub fn backward(self) -> Result<Tensor<T>> {
        self.gemm(false)
    }

    fn takes_bytes(&self) -> bool {
        let whole = self.weight.width().is_multiple_of(QuantFormat::Q8_1.block_len());
        self.options.integer_dot && whole && !self.weight.format().is_plain()
    }

    /// The matrices, and the rows of each.
    fn matrices(&self) -> (usize, usize) {
        let count = self.ends.map_or(1, Tensor::numel);
        (count, self.weight.rows() / count)
    }

    fn gemv(self, Fused { norm, gated, gelu, bias, residual }: Fused<T>) -> Result<Tensor<T>> {
        let Self { op, x, weight, ends, .. } = self;
        let device = x.device();
        let m = x.shape()[0];
        let (count, n) = self.matrices();
        let n = if gated { n / 2 } else { n };
        let y = Tensor::uninit(op, device, [m, n])?;
        if m == 0 {
            return Ok(y);
        }
        let bytes = self.takes_bytes().then(|| x.quantize(QuantFormat::Q8_1)).transpose()?;
        let aligned = weight.width().is_multiple_of(DECODED_AT_ONCE) && x.layout().offset.is_multiple_of(8);
        let x = if aligned || bytes.is_some() { x.detach() } else { x.detach().zero_padded(op, 1, DECODED_AT_ONCE)? };
        let bounds = ends.map(|ends| group_bounds(op, ends, m, 1)).transpose()?;
        let rows = if ends.is_some() { 1 } else { m.next_power_of_two().min(VECTOR_ROWS) };
        let [columns, workgroup, run] = vector_shape(device, weight, [m, rows, weight.rows() / count]);
        let tiers = [Tier::IntegerDot, Tier::Subgroup].into_iter().skip(usize::from(bytes.is_none()));
        let tier = tiers.into_iter().find(|&tier| device.info().has(tier)).unwrap_or(Tier::Baseline);
        packed!(QuantVector {
            x: bytes.is_none().then_some(&x),
            x_body: bytes.as_ref().map(|bytes| &bytes.body),
            x_rest: bytes.as_ref().map(|bytes| &bytes.rest),
            gain: norm.map(|(gain, _)| gain),
            eps: norm.map_or(0.0, |(_, eps)| eps),
            bounds: bounds.as_ref(),
            y: &y,
            bias, residual, m, n, count, workgroup, rows, columns, run, gated, gelu
        } on weight)
        .launch_on(op, tier)
        .map(|()| y)
    }

    fn gemm(self, b_along_k: bool) -> Result<Tensor<T>> {
        let Self { op, x: a, weight, ends, options: QuantOptions { bias, residual, f16_sums, .. } } = self;
        let device = a.device();
        let (m, k) = a.rows_and_width(op)?;
        let (count, rows) = self.matrices();
        let f16_sums = f16_sums && T::DTYPE == DType::F16 && device.capabilities().f16_sums;
        if let Some(plain) = weight.as_plain::<T>().filter(|_| ends.is_none() && !f16_sums) {
            let b = if b_along_k { plain.flipped() } else { plain };
            return Ok(matmul::Gemm { bias, residual, ..matmul::Gemm::new(op, a, &b) }.run()?.y);
        }
        let n = if b_along_k { rows } else { weight.width() };
        let y = Tensor::uninit(op, device, [m, n])?;
        if m == 0 {
            return Ok(y);
        }

        let Tiling { tier, workgroup, tile_m, tile_n, tile_k, subgroups_m, k_per_split, split_k } =
            Tiling::choose::<T>(device, GemmShape { batches: count, m: m.div_ceil(count), n, k });
        let split = SplitK::new(op, split_k, &y)?;
        let epilogue = Epilogue { bias, residual, y: Some(&y), ..Epilogue::default() };
        let own = split.in_gemm(epilogue);
        let bounds = ends.map(|ends| group_bounds(op, ends, m, tile_m)).transpose()?;
        let bounds = bounds.as_ref();
        let spare = ends.map_or(0, Tensor::numel);
        let a_aligned = has_matrices::<T>(device) && k.is_multiple_of(8) && a.layout().offset.is_multiple_of(8);
        macro_rules! launch {
            ($kernel:ident) => {
                packed!($kernel {
                    bias: own.bias,
                    residual: own.residual,
                    y: own.y,
                    partials: split.partials(),
                    a, bounds, m, n, k, count, spare, k_per_split, split_k,
                    workgroup, tile_m, tile_n, tile_k, subgroups_m, a_aligned, b_along_k
                } on weight)
                .launch_on(op, tier)?
            };
        }
        if f16_sums {
            launch!(QuantMatmulHalf)
        } else {
            launch!(QuantMatmul)
        }
        split.reduce(op, epilogue, n)?;
        Ok(y)
    }
}
