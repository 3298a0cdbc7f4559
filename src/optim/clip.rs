//! Clipping gradients by their joint norm.

use super::arrangement::Arrangement;
use crate::tensor::with_float;
use crate::{AnyTensor, Error, Float, Gradients, Result, Tensor, kernels};

const OP: &str = "clip_grad_norm";
/// The elements for each partial sum, as in the schema.
const CHUNK: usize = 8192;

/// Scales all gradients by one factor so that their joint L2 norm is at most `max_norm`, and returns the norm
/// that they had. It does not wait for the device.
///
/// # Errors
/// [`Error::Argument`] if there are no gradients or `max_norm` is negative.
pub fn clip_grad_norm(gradients: &mut Gradients, max_norm: f32) -> Result<Tensor<f32>> {
    if max_norm.is_nan() || max_norm < 0.0 {
        return Err(Error::argument(OP, "max_norm", "0 or more", max_norm));
    }
    gradients.expect_untracked(OP)?;
    // The order of the elements does not matter, so a permuted gradient stays as it lies.
    let arrangements: Vec<_> = gradients.values_mut().map(|gradient| Arrangement::of(gradient)).collect();
    let dense = |(gradient, own): (&mut AnyTensor, &Arrangement)| with_float!(gradient.dtype(), T => own.stored(&gradient.typed::<T>())?.untracked_contiguous(OP).map(AnyTensor::from));
    let mut all: Vec<AnyTensor> = gradients.values_mut().zip(&arrangements).map(dense).collect::<Result<_>>()?;
    let device = all.first().ok_or_else(|| Error::argument(OP, "gradients", "at least one", 0))?.device().clone();

    let chunks: Vec<usize> =
        all.iter().map(|gradient| gradient.shape().iter().product::<usize>().div_ceil(CHUNK)).collect();
    let squares = Tensor::uninit(OP, &device, [chunks.iter().sum()])?;
    let parts = squares.split(&chunks, 0)?;
    for dtype in super::FLOATS {
        with_float!(dtype, T => sum_squares::<T>(&all, &parts))?;
    }
    let norm = squares.untracked_sum_to(OP, &[])?.sqrt()?;
    for dtype in super::FLOATS {
        with_float!(dtype, T => scale::<T>(&mut all, &norm, max_norm))?;
    }
    for ((gradient, clipped), own) in gradients.values_mut().zip(all).zip(arrangements) {
        *gradient = with_float!(clipped.dtype(), T => own.logical(&clipped.typed::<T>()).into());
    }
    Ok(norm)
}

/// As [`clip_grad_norm`], for the gradients of only these parameters. The others stay as they are.
pub fn clip_grad_norm_of(
    gradients: &mut Gradients,
    parameters: impl IntoIterator<Item: Into<AnyTensor>>,
    max_norm: f32,
) -> Result<Tensor<f32>> {
    let mut chosen = gradients.subset(parameters);
    let norm = clip_grad_norm(&mut chosen, max_norm)?;
    gradients.all.append(&mut chosen.all);
    Ok(norm)
}

fn sum_squares<T: Float>(all: &[AnyTensor], parts: &[Tensor<f32>]) -> Result<()> {
    let typed: Vec<_> = all.iter().zip(parts).filter_map(|(x, sums)| Some((x.downcast::<T>()?, sums))).collect();
    kernels::SumSquares::launch_all(OP, typed.iter().map(|(x, sums)| kernels::SumSquares { x, sums, count: x.numel() }))
}

/// Not in place, since two gradients may be one tensor.
fn scale<T: Float>(all: &mut [AnyTensor], norm: &Tensor<f32>, max_norm: f32) -> Result<()> {
    let mut pairs = Vec::new();
    for gradient in all.iter_mut().filter(|gradient| gradient.dtype() == T::DTYPE) {
        let x = gradient.typed::<T>();
        let y = x.uninit_like::<T>(OP)?;
        *gradient = (&y).into();
        pairs.push((x, y));
    }
    kernels::ClipScale::launch_all(
        OP,
        pairs.iter().map(|(x, y)| kernels::ClipScale { x, norm, y, count: x.numel(), max_norm }),
    )
}
