//! Plans the commands of a graph: their order, and their memory.

mod levels;
mod place;

pub use levels::levels;
pub use place::{Blocks, Intermediates, place_kept};
