//! Values of the wrong type, and shaders that are long in their text or their loops.

use vulkern::{Error, Result, Tensor};

use super::{SCALE, compile, vector};
use crate::common::both_modes;

#[test]
fn a_value_has_the_shaders_type() -> Result<()> {
    let device = both_modes()[1];
    let (kernel, x, y) = (compile(device, SCALE)?, vector(device, &[1.0f32])?, vector(device, &[0.0f32])?);
    let bound = || kernel.bindings().tensor("x", &x).tensor("y", &y);
    for wrong in [bound().value("factor", &10.0), bound().value("factor", &10), bound().value("factor", &[1.0; 2])] {
        assert!(matches!(wrong.launch([1; 3]), Err(Error::Contract { reason, .. }) if reason.contains("holds f32")));
    }
    bound().value("factor", &[10.0f32, 0.0, 0.0, 0.0]).launch([1; 3])?;
    assert_eq!(y.item()?, 10.0);
    Ok(())
}

fn sum_by(body: &str, len: usize) -> Result<f32> {
    let device = both_modes()[1];
    let source = format!(
        "@group(0) @binding(0) var<storage> x: array<f32>; @group(0) @binding(1) var<storage, read_write> y: f32;
         @compute @workgroup_size(1) fn main() {{ {body} }}"
    );
    let (x, y) = (Tensor::<f32>::ones(device, [len])?, vector(device, &[0.0f32])?);
    compile(device, &source)?.bindings().tensor("x", &x).tensor("y", &y).launch([1; 3])?;
    y.item()
}

#[test]
fn a_long_loop_is_whole_or_an_error() {
    let sum = "var sum = 0.0; for (var i = 0u; i < arrayLength(&x); i++) { sum += x[i]; } y = sum;";
    for body in [sum.to_owned(), format!("{sum} if sum > 0.0 {{ return; }} y = -1.0;")] {
        assert_eq!(sum_by(&body, 1000).unwrap(), 1000.0);
        match sum_by(&body, 100_000) {
            Err(error) => assert!(error.to_string().contains("65,535 loop trips"), "{error}"),
            Ok(sum) => assert_eq!(sum, 100_000.0),
        }
    }
}

#[test]
fn a_long_expression_compiles_on_a_small_stack_up_to_the_limit() {
    let sum = |terms: usize| sum_by(&format!("let a = x[0]; y = a{};", " + a".repeat(terms - 1)), 1);
    let small = std::thread::Builder::new().stack_size(2 << 20);
    let (long, endless) = small.spawn(move || (sum(5000), sum(1_000_000))).unwrap().join().unwrap();
    assert_eq!(long.unwrap(), 5000.0);
    assert!(matches!(endless, Err(Error::Limit { .. })), "{endless:?}");
}
