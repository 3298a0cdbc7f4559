//! Optimisers and gradient clipping. Their state lives on the device, so a captured step replays correctly.
//!
//! ```
//! use vulkern::optim::{AdamW, AdamWOptions, clip_grad_norm};
//! use vulkern::{Device, Tensor};
//!
//! let device = Device::new()?;
//! let w = Tensor::<f32>::zeros(&device, [3])?.requires_grad();
//! let mut optimizer = AdamW::new([&w], AdamWOptions::default().lr(0.1).weight_decay(0.0))?;
//! let step = device.capture(|| {
//!     let loss = w.sub(2.0)?.square()?.mean(..)?;
//!     let mut gradients = loss.backward()?;
//!     clip_grad_norm(&mut gradients, 1.0)?;
//!     optimizer.step(&gradients)?;
//!     Ok(loss)
//! })?;
//! for _ in 0..200 {
//!     step.replay()?;
//! }
//! assert!(step.output().item()? < 1e-4);
//! # Ok::<(), vulkern::Error>(())
//! ```

mod adamw;
mod clip;

pub use adamw::{AdamW, AdamWOptions};
pub use clip::clip_grad_norm;

use crate::DType;

/// A list kernel takes one element type at a time.
const FLOATS: [DType; 3] = [DType::F32, DType::F16, DType::Bf16];
