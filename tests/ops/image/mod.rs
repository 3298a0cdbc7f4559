//! The family `image`, against tool/reference/image_*.py.

mod augment;
mod boxes;
mod color;
mod confusion;
mod detection;
mod filter;
mod geometry;
mod values;

use vulkern::image::Border;

/// Each border under its name in the fixtures.
fn borders(constant: f32) -> [(&'static str, Border); 5] {
    [
        ("constant", Border::Constant(constant)),
        ("replicate", Border::Replicate),
        ("reflect", Border::Reflect),
        ("reflect101", Border::Reflect101),
        ("wrap", Border::Wrap),
    ]
}
