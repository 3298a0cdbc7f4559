//! Reinforcement learning that stays on the device: environments, buffers, policies and losses, in `f32`.
//!
//! All their state is in tensors, so a graph replays a rollout and its update without a read-back. What only the device
//! can know, such as a bad action or a full buffer, is an error when the result is read.
//!
//! ```
//! use vulkern::rl::{CartPole, Environment, RolloutBuffer, sample_actions};
//! use vulkern::{Device, Rng};
//!
//! let device = Device::new()?;
//! let rng = Rng::new(&device, 0)?;
//! let (carts, policy) = (CartPole::new(&rng, 16)?, rng.normal([2, 4], 0.0, 1.0)?);
//! let rollout = RolloutBuffer::new(&device, [8, 16], [4], [])?;
//! let step = device.capture(|| {
//!     let (actions, log_prob) = sample_actions(&carts.observation()?.linear(&policy, None)?, &rng)?;
//!     rollout.append(&carts.step(&actions)?.transition, &log_prob, None)
//! })?;
//! (0..8).try_for_each(|_| step.replay())?;
//! assert_eq!(rollout.transitions().reward.sum(..)?.item()?, 8.0 * 16.0);
//! # Ok::<(), vulkern::Error>(())
//! ```

mod buffers;
mod environment;
mod policy;
mod table;
mod targets;

pub use buffers::{Action, ReplayBuffer, RolloutBuffer, Transition};
pub use environment::{CartPole, Environment, LunarLander, Step};
pub use policy::{evaluate_actions, ppo_clip_loss, sample_actions};
pub use targets::{dqn_target, gae, sac_target};
