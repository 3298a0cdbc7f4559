//! Between the bytes that decoders give and the floats that the other ops take.
//!
//! Reference: torchvision.

use super::batch::Batch;
use crate::{Error, Result, Tensor, kernels};

/// Bytes of [batch, height, width, channels] as images of [batch, channels, height, width] in [0, 1].
pub fn from_bytes(bytes: &Tensor<u8>) -> Result<Tensor<f32>> {
    const OP: &str = "from_bytes";
    let (batch, height, width, channels) = match *bytes.shape() {
        [batch, height, width, channels] if height * width * channels > 0 => (batch, height, width, channels),
        _ => {
            let expected = "the axes [batch, height, width, channels], with the last three above 0";
            return Err(Error::shape(OP, "bytes", expected, bytes.shape()));
        }
    };
    let x = &bytes.untracked_contiguous(OP)?;
    let y = Tensor::uninit(OP, bytes.device(), [batch, channels, height, width])?;
    kernels::ImageFromBytes { x, y: &y, planes: batch * channels, channels, pixels: height * width }.launch_as(OP)?;
    Ok(y)
}

/// The inverse of [`from_bytes`]. Values round to the nearest byte, where torchvision truncates, and saturate. NaN is
/// 0.
pub fn to_bytes(images: &Tensor<f32>) -> Result<Tensor<u8>> {
    let images = Batch::new("to_bytes", images)?;
    let Batch { op, ref x, batch, channels, height, width } = images;
    let y = Tensor::uninit(op, x.device(), [batch, height, width, channels])?;
    kernels::ImageToBytes { x, y: &y, count: y.numel(), channels, pixels: images.pixels() }.launch_as(op)?;
    Ok(y)
}
