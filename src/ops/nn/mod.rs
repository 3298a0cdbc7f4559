//! The layers and losses of neural networks.

mod activation;
mod attention;
mod channels;
mod cross_entropy;
mod layer_norm;
mod pool;

pub use activation::Activation;
pub use attention::AttentionOptions;
pub use channels::BatchNormOptions;
pub use cross_entropy::{CrossEntropyOptions, Reduction};
pub use pool::{Interpolation, Pool2dOptions};
