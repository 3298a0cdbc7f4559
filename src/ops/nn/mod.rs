//! The layers and losses of neural networks.

mod activation;
mod attention;
mod channels;
mod conv;
mod cross_entropy;
mod grouped;
mod layer_norm;
mod moe;
mod per_axis;
mod pool;
mod unfold;

pub use activation::Activation;
pub use attention::AttentionOptions;
pub use channels::BatchNormOptions;
pub use conv::ConvOptions;
pub use cross_entropy::{CrossEntropyOptions, Reduction};
pub use moe::MoePlan;
pub use per_axis::PerAxis;
pub use pool::{Interpolation, Pool2dOptions};
pub use unfold::UnfoldOptions;
