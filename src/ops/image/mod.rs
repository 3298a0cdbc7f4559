//! Augmentation, filters and evaluation for batches of images.
//!
//! Images are `f32` tensors of [batch, channels, height, width], nominally in [0, 1], and sizes are [height, width].
//! A [`PerItem`] setting may be a tensor with a value for each image, so that a random pipeline can be captured with
//! the training step. These ops have no gradient.
//!
//! ```
//! use vulkern::{Device, Rng, Tensor, image};
//!
//! let device = Device::new()?;
//! let (rng, bytes) = (Rng::new(&device, 7)?, Tensor::full(&device, [4, 32, 32, 3], 255u8)?);
//! let step = device.capture(|| {
//!     let x = image::from_bytes(&bytes)?;
//!     let x = image::crop(&x, &rng.randint([4, 2], 0, 9)?, [24, 24])?;
//!     image::normalize(&x, &[0.5], &[0.25])
//! })?;
//! step.replay()?; // other crops each time
//! assert_eq!(step.output().shape(), [4, 3, 24, 24]);
//! assert!(step.output().to_vec()?.iter().all(|value| (value - 2.0).abs() < 1e-5));
//! # Ok::<(), vulkern::Error>(())
//! ```
//!
//! [`PerItem`]: crate::PerItem

mod adjust;
mod batch;
mod blend;
mod boxes;
mod bytes;
mod color;
mod confusion;
mod crop;
mod derivative;
mod detection;
mod filter;
mod morphology;
mod resize;
mod threshold;
mod warp;

pub use adjust::{brightness_contrast, clamp, erase, gamma_contrast, invert, normalize, posterize, solarize};
pub use batch::{Border, Sampling};
pub use blend::{alpha_blend, composite, gaussian_noise, salt_pepper_noise, segmentation_overlay};
pub use boxes::{box_iou, nms, nms_static};
pub use bytes::{from_bytes, to_bytes};
pub use color::{ColorSpace, channel_reorder, color_twist, convert_color, grayscale};
pub use confusion::{ConfusionMatrix, SegmentationMetrics, binary_mask_counts, confusion_matrix, segmentation_metrics};
pub use crop::{center_crop, crop, flip, pad};
pub use derivative::{laplacian, scharr, sharpen, sobel, unsharp_mask};
pub use detection::{
    DetectionCurves, DetectionOptions, LabeledBoxes, average_precision, detection_curves, mean_average_precision,
};
pub use filter::{bilateral_filter, box_blur, convolve, gaussian_blur, median_blur, separable_convolve};
pub use morphology::{Morphology, MorphologyOptions, Structure, dilate, erode, morphology};
pub use resize::{resize, resize_normalize};
pub use threshold::{LocalMean, Threshold, adaptive_threshold, in_range, threshold};
pub use warp::{WarpOptions, remap, resized_crop, rotate, warp_affine, warp_perspective};
