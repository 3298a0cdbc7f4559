//! GPU kernels for training and inference on any Vulkan 1.3 device.
//!
//! ```
//! use vulkern::{Device, Tensor};
//!
//! fn main() -> vulkern::Result<()> {
//!     let device = Device::new()?; // the best GPU; a software device only where there is no other
//!     let x = Tensor::from_slice(&device, &[1.0f32, 2.0, 3.0, 4.0], [2, 2])?;
//!     let w = Tensor::<f32>::ones(&device, [2, 2])?.requires_grad();
//!     let loss = x.matmul(&w)?.relu()?.sum(..)?;
//!     let grads = loss.backward()?;
//!     assert_eq!(loss.item()?, 20.0);
//!     assert_eq!(grads.get(&w).unwrap().to_vec()?, [4.0, 4.0, 6.0, 6.0]);
//!     Ok(())
//! }
//! ```
//!
//! Ops are methods of [`Tensor`] with PyTorch's names and meaning. [`Device::capture`] records a training step once
//! for replay, [`nn`] has the layers, [`optim`] updates the weights, [`io`] saves them, and
//! [`Mode`] has the kernels check themselves. The features `llm`, `sequence`, `rl`, `image`, `audio` and `crypto` add
//! further families of ops, and `full` has them all. [`custom`] and the feature `wgsl` are for kernels of your own.

// Each module uses only those above it.
mod error;

mod vulkan;

mod kernel;

mod runtime;

mod tensor;

/// A struct for each kernel, generated from its schema.
mod kernels {
    use crate::kernel::registry;
    include!(concat!(env!("OUT_DIR"), "/launchers.rs"));
}

mod ops;

pub mod custom;

#[cfg(feature = "wgsl")]
pub mod wgsl;

pub mod nn;

pub mod optim;

pub mod io;

#[cfg(feature = "llm")]
pub mod models;

#[cfg(feature = "crypto")]
pub use ops::crypto;

#[cfg(feature = "mpi")]
pub mod distributed;

#[cfg(test)]
mod failure_tests;

#[cfg(doctest)]
#[doc = include_str!("../docs/pytorch.md")]
struct ComingFromPyTorch;

pub use error::{Error, Fault, FaultKind, IncompatibleKeys, Result};
pub use half::{bf16, f16};
pub use kernel::DType;
#[cfg(feature = "audio")]
pub use ops::audio;
#[cfg(feature = "image")]
pub use ops::image;
#[cfg(feature = "llm")]
pub use ops::llm::{KvCache, PackedAttentionOptions, QuantFormat, QuantOptions, QuantTensor, Unpadded, VarlenOptions};
pub use ops::nn::{
    Activation, AttentionOptions, BatchNormOptions, ConvOptions, CrossEntropyOptions, Interpolation, LossOptions,
    MoePlan, PerAxis, Pool2dOptions, Reduction, Rope, RopePairing, UnfoldOptions, VqAverages, VqOptions,
};
#[cfg(any(feature = "image", feature = "audio"))]
pub use ops::per_item::PerItem;
#[cfg(feature = "rl")]
pub use ops::rl;
#[cfg(feature = "sequence")]
pub use ops::sequence::{
    Mamba3Config, Mamba3Inputs, Mamba3Options, Mamba3Rate, Mamba3State, RecurrentWeights, RnnActivation,
};
pub use ops::tensor::{Axes, LinearOptions, Operand, Padding, Rng, SampleOptions, ScatterReduction, recompute};
pub use runtime::{Device, DeviceOptions, Graph, Mode, Profile, Span, Statistics};
pub use tensor::{AnyTensor, Element, Float, Gradients, Index, Number, StateDict, Tensor, no_grad};
pub use vulkan::{DeviceInfo, DeviceKind, Limits, Tier};

/// For the code that `vulkern-build` generates and for the command `vulkern`, and no part of the stable interface.
#[doc(hidden)]
pub mod __private {
    pub use crate::kernel::contract;
    pub use crate::runtime::{Binding, Item, SecretRows, launch};
    pub use crate::vulkan::survey;

    pub static KERNELS: &[&contract::Kernel] = crate::kernel::registry::ALL;
    pub static COMPILER: &str = crate::kernel::registry::COMPILER;

    /// What a generated launcher gives to [`launch`].
    pub trait Launcher<'a> {
        const TYPES: &'static [crate::DType];
        fn kernel() -> &'static contract::Kernel;
        fn into_item(self) -> Item<'a>;
    }
}
