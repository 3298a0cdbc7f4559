//! The layers and losses of neural networks.

mod activation;
mod attention;
mod channels;
mod cross_entropy;
mod grouped;
mod layer_norm;
mod moe;
mod pool;
mod unfold;

pub use activation::Activation;
pub use attention::AttentionOptions;
pub use channels::BatchNormOptions;
pub use cross_entropy::{CrossEntropyOptions, Reduction};
pub use moe::MoePlan;
pub use pool::{Interpolation, Pool2dOptions};
pub use unfold::UnfoldOptions;
