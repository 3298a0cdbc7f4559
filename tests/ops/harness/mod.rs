//! What the op tests share.
//!
//! A case is a line in tool/reference/ops_*.py, which stores inputs and PyTorch's answers,
//!
//! ```text
//! case("softmax", lambda x: x.softmax(-1), x=normal(5, 37))
//! ```
//!
//! and a line of the same name in a [`cases!`] table of the module that the fixture is named after:
//!
//! ```text
//! softmax: |x| x.softmax(-1);
//! ```
//!
//! It checks the value and every gradient, in each float type, on views, and across tiers and modes.

mod array;
mod case;
mod compare;
mod higher;
mod tuned;

pub use array::{Array, Layout, Value, tensor, vector};
pub use case::{Case, Inputs, Rounding, Run, read_fixture};
pub use compare::{Tolerance, expect, expect_values};
#[allow(unused_imports)]
pub(crate) use higher::{Higher, higher_cases};
#[allow(unused_imports)]
pub use tuned::*;
pub use vulkern::{Device, Element, Error, Float, Result, Tensor, bf16, f16};

pub use crate::common::{both_modes, devices, is_software, on};

/// Declares a test for each case. An input is a float unless it has a type, as in `|table, ids: i32|`.
///
/// The first case of a table runs every type on every device, so that every artifact is reached. See [`Case::runs`].
macro_rules! cases {
    (on $devices:expr, rounded $rounding:ident; $first:ident: $($rest:tt)*) => {
        cases!(@each $first, $devices, $rounding; $first: $($rest)*);
    };
    (@each $first:ident, $devices:expr, $rounding:ident;
        $($name:ident: |$($input:ident $(: $type:ty)?),*| $body:expr;)*
    ) => {$(
        #[test]
        fn $name() {
            fn op<T: Value + Float>(inputs: &mut Inputs) -> Result<vulkern::AnyTensor> {
                $(let $input = inputs.get::<cases!(@element $($type)?)>(stringify!($input))?;)*
                $body.map(Into::into)
            }
            let case = Case::load(module_path!(), stringify!($name), Rounding::$rounding);
            for run in case.runs($devices, stringify!($name) == stringify!($first)) {
                with_float!(run.dtype, T => case.check::<T>(run, op::<T>));
            }
        }
    )*};
    (@element) => { T };
    (@element $type:ty) => { $type };
}

/// As [`cases!`], for ops that take no tensor.
macro_rules! creation_cases {
    ($($name:ident: |$device:ident| $body:expr;)*) => {$(
        #[test]
        fn $name() {
            fn op<T: Value + Float>(inputs: &mut Inputs) -> Result<vulkern::AnyTensor> {
                let $device = inputs.device();
                $body.map(Into::into)
            }
            let case = Case::load(module_path!(), stringify!($name), Rounding::Once);
            for run in Run::all(both_modes(), &[Layout::Contiguous]) {
                with_float!(run.dtype, T => case.check::<T>(run, op::<T>));
            }
        }
    )*};
}

/// Evaluates `$body` with `$T` as the float type that `$dtype` names.
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            vulkern::DType::F16 => each_type!($T in [f16] => $body),
            vulkern::DType::Bf16 => each_type!($T in [bf16] => $body),
            _ => each_type!($T in [f32] => $body),
        }
    };
}

/// Runs `$body` with `$T` as each of the types.
macro_rules! each_type {
    ($T:ident in [$($type:ty),*] => $body:expr) => {{$({
        type $T = $type;
        $body;
    })*}};
}

/// Asserts that `$result` is an error of this kind, whose message names the op.
macro_rules! refused {
    ($result:expr, $kind:ident, $op:literal) => {
        match $result {
            Err(error @ Error::$kind { .. }) if error.to_string().starts_with(concat!($op, ": ")) => {}
            other => panic!("expected Error::{} from {}, got {other:?}", stringify!($kind), $op),
        }
    };
}

pub(crate) use {cases, creation_cases, each_type, refused, with_float};

/// Ones on the first device, for tests of errors.
pub fn ones<const N: usize>(shape: [usize; N]) -> Tensor<f32> {
    Tensor::ones(both_modes()[0], shape).unwrap()
}

/// Zeros on another device than [`ones`].
pub fn elsewhere<T: Value, const N: usize>(shape: [usize; N]) -> Tensor<T> {
    Tensor::zeros(both_modes()[1], shape).unwrap()
}

/// The gradient of `x`, given that of `y`.
pub fn gradient<T: Float, U: Float>(y: &Tensor<U>, dy: &Tensor<U>, x: &Tensor<T>) -> Result<Tensor<T>> {
    Ok(y.backward_with(dy)?.get(x).expect("the input has a gradient"))
}

/// Runs `body` as each of `runs`, and names the run if it fails.
pub fn on_runs<'a>(runs: Vec<Run<'a>>, mut body: impl FnMut(Run<'a>) -> Result<()>) {
    assert!(!runs.is_empty(), "a test of no runs checks nothing");
    for run in runs {
        body(run).and_then(|()| run.device.synchronize()).unwrap_or_else(|error| panic!("{error}\n{run:?}"));
    }
}

/// Up to five axes, some empty, some of one element and some a multiple of four.
pub fn awkward_shape(rng: &mut fastrand::Rng, least_rank: usize) -> Vec<usize> {
    (0..rng.usize(least_rank..6)).map(|_| [0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8][rng.usize(..12)]).collect()
}

/// Shapes for the row kernels: empty, narrow, shared by a subgroup or a workgroup, and too long for registers.
pub const ROWS: [[usize; 2]; 8] = [[0, 3], [3, 0], [131, 1], [67, 3], [5, 129], [3, 768], [2, 2053], [2, 16_388]];
