//! The layers and losses of neural networks.

mod activation;
mod attention;
mod cross_entropy;
mod layer_norm;

pub use activation::Activation;
pub use attention::AttentionOptions;
pub use cross_entropy::{CrossEntropyOptions, Reduction};
