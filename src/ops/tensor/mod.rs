//! The ops that any tensor library has.

mod backward;
mod binary;
mod concat;
mod copy;
mod display;
mod embedding;
mod fill;
mod linear;
pub(crate) mod matmul;
mod radix_sort;
mod random;
mod reduce;
pub(crate) mod rows;
mod softmax;
mod strided;
mod transfer;
pub(crate) mod unary;
mod view;

pub use binary::Operand;
pub use linear::LinearOptions;
pub use random::Rng;
pub use reduce::Axes;
