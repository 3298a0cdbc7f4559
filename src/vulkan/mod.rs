//! Owned wrappers around the few Vulkan objects that compute needs.
//!
//! # Safety contract
//!
//! Each wrapper keeps its [`Gpu`] alive and destroys its object when dropped. The runtime, their only caller, promises:
//!
//! - A [`Buffer`], [`Pipeline`], [`Timestamps`] or [`CommandBuffer`] that a submission uses is not dropped, and the
//!   command buffer not recorded again, before the timeline passes that submission.
//! - The host touches no bytes of a buffer that a submission in flight may touch, but for [`Buffer::peek`].
//! - Ranges given to a command lie in their buffer, and a dispatch's arguments meet its kernel's contract.
//! - SPIR-V comes from `vulkern-build`, or from naga with its bounds checks, and needs only what [`Capabilities`] reports.

mod adapter;
mod buffer;
mod capabilities;
mod commands;
#[cfg(feature = "wgsl")]
mod descriptors;
mod device;
mod extensions;
pub mod features;
#[cfg(test)]
pub mod inject;
mod instance;
mod memory_types;
mod pipeline;
#[cfg(feature = "wgpu")]
pub mod queue_lock;
mod queues;
pub mod spirv;

pub use adapter::{Adapter, Foreign, Owner, survey};
pub use buffer::{Buffer, BufferId};
pub use capabilities::{Capabilities, DeviceInfo, DeviceKind, Limits, MatrixShape, Tier, WgslLimits};
pub use commands::{CommandBuffer, Timestamps};
#[cfg(feature = "wgsl")]
pub use descriptors::{DescriptorPipeline, DescriptorPools};
#[cfg(feature = "wgpu")]
pub use device::new_timeline;
pub use device::{Gpu, Point};
pub use instance::Instance;
pub use memory_types::Usage;
pub use pipeline::{Pipeline, PipelineCache};
pub use queues::{Lane, QueueId, QueuePlan};

use crate::Error;

/// The push constants that every Vulkan device has.
pub const PUSH_BYTES: usize = 128;

pub fn failed(call: &'static str) -> impl Fn(ash::vk::Result) -> Error {
    move |code| match code {
        ash::vk::Result::ERROR_DEVICE_LOST => Error::DeviceLost,
        _ => Error::Vulkan { call, code: format!("{code:?}") },
    }
}
