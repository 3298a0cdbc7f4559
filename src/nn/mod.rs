//! Layers, and the [`Module`] trait that names their parameters as PyTorch does.
//!
//! ```
//! use vulkern::nn::{Dropout, Linear, Members, Module};
//! use vulkern::{Device, Result, Rng, Tensor};
//!
//! struct Mlp {
//!     hidden: Linear<f32>,
//!     dropout: Dropout,
//!     head: Linear<f32>,
//! }
//!
//! impl Module for Mlp {
//!     fn members(&self, members: &mut Members) {
//!         members.module("hidden", &self.hidden).module("dropout", &self.dropout).module("head", &self.head);
//!     }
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

mod batch_norm;
mod conv;
mod dropout;
mod embedding;
mod layer_norm;
mod linear;
mod module;
mod moe;
mod rms_norm;

pub use batch_norm::BatchNorm;
pub use conv::Conv2d;
pub use dropout::Dropout;
pub use embedding::Embedding;
pub use layer_norm::LayerNorm;
pub use linear::Linear;
pub use module::{Members, Module, TrainingMode};
pub use moe::Moe;
pub use rms_norm::RmsNorm;

use crate::{Float, Result, Rng, Tensor};

/// How PyTorch starts the weight and the bias of a layer whose outputs each sum `fan_in` inputs.
fn uniform_parameter<T: Float>(rng: &Rng, shape: impl AsRef<[usize]>, fan_in: usize) -> Result<Tensor<T>> {
    let bound = if fan_in == 0 { 0.0 } else { (fan_in as f32).sqrt().recip() };
    Ok(rng.uniform(shape, -bound, bound)?.requires_grad())
}
