//! The blocks of a decoder, from which an architecture is put together.
//!
//! A [`LlamaConfig`] has a model's sizes and a [`Layer`] for each of its layers. Every built-in architecture is only a
//! function that fills one in, so one of your own runs on the same kernels:
//!
//! ```
//! use vulkern::models::blocks::{Norms, QkNorm};
//! use vulkern::models::{Llama, LlamaConfig};
//! use vulkern::{Device, QuantFormat, Rng, Tensor};
//!
//! let mut config = LlamaConfig::sizes_from_json(
//!     r#"{ "vocab_size": 10, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2 }"#,
//! )?;
//! config.each_layer(|index, layer| {
//!     layer.norms = Norms::After;
//!     layer.attention.qk_norm = QkNorm::PerHead;
//!     layer.attention.window = (index % 2 == 0).then_some(128);
//! });
//!
//! let device = Device::new()?;
//! let rng = Rng::new(&device, 0)?;
//! let model = Llama::<f32>::from_weights(config, |_name, shape| rng.normal::<f32>(shape, 0.0, 0.1)?.quantize(QuantFormat::F32))?;
//! assert_eq!(model.forward(&Tensor::from_slice(&device, &[1, 2, 3], [1, 3])?)?.shape(), [1, 3, 10]);
//! # Ok::<(), vulkern::Error>(())
//! ```
//!
//! [`LlamaConfig`]: super::LlamaConfig

pub(super) mod config;
mod layer;
mod rotary;

pub use layer::{Attention, DeltaNet, Experts, FeedForward, Gate, KeysAndValues, Layer, Mlp, Norms, QkNorm};
pub use rotary::Rotary;
