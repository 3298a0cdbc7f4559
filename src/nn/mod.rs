//! Layers, and the [`Module`] trait that names their parameters as PyTorch does.
//!
//! ```
//! use vulkern::nn::{Dropout, Linear, Module};
//! use vulkern::{Device, Result, Rng, Tensor};
//!
//! #[derive(Module)]
//! struct Mlp {
//!     hidden: Linear<f32>,
//!     dropout: Dropout,
//!     head: Linear<f32>,
//! }
//!
//! impl Mlp {
//!     fn forward(&self, x: &Tensor<f32>) -> Result<Tensor<f32>> {
//!         self.head.forward(&self.dropout.forward(&self.hidden.forward(x)?.relu()?)?)
//!     }
//! }
//!
//! let device = Device::new()?;
//! let rng = &Rng::new(&device, 0)?;
//! let mlp = Mlp { hidden: Linear::new(rng, 4, 8)?, dropout: Dropout::new(rng, 0.1)?, head: Linear::new(rng, 8, 2)? };
//! assert_eq!(mlp.state_dict()["head.weight"].shape(), [2, 8]);
//! mlp.eval();
//! assert_eq!(mlp.forward(&Tensor::ones(&device, [5, 4])?)?.shape(), [5, 2]);
//! # Ok::<(), vulkern::Error>(())
//! ```

mod attention;
mod batch_norm;
mod conv;
mod dropout;
mod embedding;
mod group_norm;
mod layer_norm;
mod linear;
mod module;
mod moe;
#[cfg(feature = "sequence")]
mod recurrent;
mod rms_norm;
mod sequential;
mod transformer;

pub use attention::MultiheadAttention;
pub use batch_norm::BatchNorm;
pub use conv::{Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d};
pub use dropout::Dropout;
pub use embedding::Embedding;
pub use group_norm::{GroupNorm, InstanceNorm};
pub use layer_norm::LayerNorm;
pub use linear::Linear;
pub use module::{Member, Members, Module, TrainingMode};
pub use moe::Moe;
#[cfg(feature = "sequence")]
pub use recurrent::{Gru, Lstm, RecurrentOptions};
pub use rms_norm::RmsNorm;
pub use sequential::{Layer, Sequential};
pub use transformer::{TransformerEncoderLayer, TransformerOptions};
pub use vulkern_derive::Module;

use crate::{Float, Result, Rng, Tensor};

/// How PyTorch starts the weight and the bias of a layer whose outputs each sum `fan_in` inputs.
fn uniform_parameter<T: Float>(rng: &Rng, shape: impl AsRef<[usize]>, fan_in: usize) -> Result<Tensor<T>> {
    let bound = if fan_in == 0 { 0.0 } else { (fan_in as f32).sqrt().recip() };
    Ok(rng.uniform(shape, -bound, bound)?.requires_grad())
}
