//! The layers and losses of neural networks.

mod activation;
pub(crate) mod attention;
mod channels;
mod conv;
mod cross_entropy;
mod flow;
pub(crate) mod grouped;
mod layer_norm;
mod linear;
mod loss;
mod moe;
mod per_axis;
mod pool;
mod projections;
mod rope;
mod swiglu;
mod unfold;
mod unfused;
mod vq;

pub use activation::Activation;
pub use attention::AttentionOptions;
pub use channels::BatchNormOptions;
pub use conv::ConvOptions;
pub use cross_entropy::CrossEntropyOptions;
pub use linear::LinearOptions;
pub use loss::{LossOptions, Reduction};
pub use moe::MoePlan;
pub use per_axis::PerAxis;
pub use pool::{Interpolation, Pool2dOptions};
pub use rope::{Rope, RopePairing};
pub use unfold::UnfoldOptions;
pub use vq::{VqAverages, VqOptions};
