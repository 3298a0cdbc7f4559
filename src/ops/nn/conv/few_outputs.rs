//! Convolutions to so few channels that a GEMM's tiles would be nearly empty: a last layer, or a first one's gradient.
//! As in kn2row, each column of taps gets GEMM columns of its own, and a second kernel shifts and adds those.

use super::passes::{Geometry, Pass, aligned};
use crate::ops::tensor::matmul::{Epilogue, Tiling};
use crate::{Float, Result, Tensor, kernels};

/// How many times the input's bytes the partial sums may take.
const MOST_GROWTH: usize = 4;

impl Geometry {
    /// `None` if the GEMM had better take the pass as it is.
    pub(super) fn run_few_outputs<T: Float>(
        &self,
        op: &'static str,
        pass: Pass,
        [x, weight]: [&Tensor<T>; 2],
        bias: Option<&Tensor<T>>,
        y: &Tensor<T>,
    ) -> Option<Result<()>> {
        let (device, taps, outputs) = (x.device(), self.taps[1], y.shape()[4]);
        // Forward, the GEMM also sums the columns that the stride skips.
        let gain = if pass == Pass::Forward { taps / self.stride[1] } else { taps };
        if pass == Pass::Weight || outputs > device.tuning().depthwise.max_narrow_channels || gain < 2 {
            return None;
        }
        let rows = self.along_rows(pass);
        let tiling = Tiling::choose_dense::<T>(device, rows.gemm_shape(pass), false);
        let sums = [y.shape()[0], y.shape()[1], x.shape()[2], self.groups, taps * outputs];
        let count = sums.into_iter().fold(1, usize::saturating_mul);
        let limits = &device.info().limits;
        let most = (limits.tensor_bytes / 4).min(limits.kernel_elements.into()) as usize / tiling.split_k;
        (count <= most.min(MOST_GROWTH * x.numel() * size_of::<T>() / 4)).then(|| {
            let partials = &Tensor::uninit(op, device, [tiling.split_k, count])?;
            let weight = match pass {
                Pass::Forward => &aligned(op, &weight.permuted(&[0, 3, 1, 2, 4]))?,
                _ => weight,
            };
            rows.launch_gemm(op, pass, [x, weight], tiling, Epilogue::default(), Some(partials))?;
            kernels::ConvShiftedSum {
                partials,
                bias,
                y,
                lines: sums[0] * sums[1],
                source: x.shape()[2],
                target: y.shape()[2],
                groups: self.groups,
                outputs,
                taps,
                stride: self.stride[1],
                padding: self.padding[1],
                dilation: self.dilation[1],
                split_k: tiling.split_k,
                transposed: pass == Pass::Transposed,
            }
            .launch_as(op)
        })
    }

    /// The convolution along the rows alone, with outputs for each column of taps.
    fn along_rows(&self, pass: Pass) -> Self {
        let Self { channels, filters, image, result, taps, stride, padding, dilation, .. } = *self;
        let rows = Self {
            taps: [taps[0], 1],
            stride: [stride[0], 1],
            padding: [padding[0], 0],
            dilation: [dilation[0], 1],
            ..*self
        };
        match pass {
            Pass::Forward => Self { filters: taps[1] * filters, result: [result[0], image[1]], ..rows },
            _ => Self { channels: taps[1] * channels, image: [image[0], result[1]], ..rows },
        }
    }
}
