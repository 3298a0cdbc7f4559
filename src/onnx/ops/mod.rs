//! Each op of ONNX in terms of the public tensor API, a file to a group.

/// Gives `$body` the first input as a tensor of its own float type.
macro_rules! map_floats {
    ($call:expr, $x:ident => $body:expr) => {
        $crate::onnx::value::for_floats!($call.input(0)?.dtype(), T => {
            let $x = $call.tensor::<T>(0)?;
            Ok($crate::onnx::value::Value::from($body))
        })
    };
}

mod activations;
pub mod attention;
mod control;
pub mod convolution;
pub mod elementwise;
pub mod generators;
mod indexing;
mod linear_attention;
mod losses;
mod microsoft;
mod microsoft_attention;
mod microsoft_quantized;
pub mod norms;
mod pooling;
pub mod products;
pub mod quantized;
mod recurrent;
mod reductions;
mod resize;
pub mod rotary;
pub mod shapes;
mod signal;
mod vision;
mod window;

use super::graph::Op;
pub use pooling::refusal;

pub fn all() -> impl Iterator<Item = Op> {
    let groups = [
        activations::OPS,
        attention::OPS,
        control::OPS,
        convolution::OPS,
        elementwise::OPS,
        generators::OPS,
        indexing::OPS,
        linear_attention::OPS,
        losses::OPS,
        microsoft::OPS,
        microsoft_attention::OPS,
        microsoft_quantized::OPS,
        norms::OPS,
        pooling::OPS,
        products::OPS,
        quantized::OPS,
        recurrent::OPS,
        reductions::OPS,
        resize::OPS,
        rotary::OPS,
        shapes::OPS,
        signal::OPS,
        vision::OPS,
    ];
    groups.into_iter().flatten().copied()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_op() {
        let words: Vec<&str> = include_str!("../../../docs/onnx.md").split([' ', ',', '\n']).collect();
        for op in super::all() {
            assert!(words.contains(&op.name.trim_start_matches("com.microsoft.")), "{}", op.name);
        }
    }
}
