//! The ops that any tensor library has.

mod backward;
mod binary;
mod bincount;
mod compact;
mod concat;
mod copy;
mod cumsum;
mod display;
mod fill;
mod gather;
mod linear;
pub(crate) mod matmul;
mod places;
mod radix_sort;
mod random;
mod reduce;
pub(crate) mod rows;
mod sample;
mod scatter;
mod segments;
mod softmax;
mod sort;
mod strided;
mod transfer;
pub(crate) mod unary;
mod view;

pub use binary::Operand;
pub use linear::LinearOptions;
pub use random::Rng;
pub use reduce::Axes;
pub use sample::SampleOptions;
pub use scatter::ScatterReduction;
