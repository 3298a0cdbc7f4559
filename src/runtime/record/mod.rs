//! From commands to batches on the queue: addresses, barriers and submission.

mod encode;
mod hazards;
mod recorder;
mod side;
mod stream;
mod timing;
mod verify;

pub use recorder::{Batch, Recorder};
pub use side::Copy;
pub use stream::{MAX_BACKLOG, MAX_EAGER_BACKLOG, Stream};
pub use timing::Tick;
