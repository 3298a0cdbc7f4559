//! From commands to batches on the queue: addresses, barriers and submission.

mod encode;
mod hazards;
mod recorder;
mod stream;
mod timing;
mod verify;

pub use recorder::{Batch, Recorder};
pub use stream::Stream;
pub use timing::Tick;
