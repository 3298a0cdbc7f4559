//! Comparisons and logic.

use vulkern::Operand;

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    tensors: |a, b| comparisons(&a, &b);
    scalar: |a| comparisons(&a, -0.5);
    special_values: |a, b| comparisons(&a.unsqueeze(1)?, &b);
    classes: |a| Tensor::stack(&[a.isnan()?, a.isfinite()?, a.logical_not()?], 0);
    logic: |a, b| Tensor::stack(&[a.unsqueeze(1)?.logical_and(&b)?, a.unsqueeze(1)?.logical_or(&b)?], 0);
    count_equal: |a, b| a.count_equal(b);
}

fn comparisons<T: Element>(a: &Tensor<T>, b: impl Operand<T> + Copy) -> Result<Tensor<bool>> {
    Tensor::stack(&[a.eq(b)?, a.ne(b)?, a.lt(b)?, a.le(b)?, a.gt(b)?, a.ge(b)?], 0)
}

fn check_pairs<T: Value>(device: &Device, values: &[T]) -> Result<()> {
    let b = Tensor::from_slice(device, values, [values.len()])?;
    let operators = [T::eq, T::ne, T::lt, T::le, T::gt, T::ge];
    let expected =
        Array::from_fn(&[6, values.len(), values.len()], |i| operators[i[0]](&values[i[1]], &values[i[2]]).into());
    expect(&format!("pairs of {}", T::DTYPE), &comparisons(&b.unsqueeze(1)?, &b)?, &expected, Tolerance::Exact)?;
    assert_eq!(b.isfinite()?.to_vec()?, values.iter().map(|x| x.widen().is_finite()).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn every_type_orders_as_in_rust() {
    let mut rng = fastrand::Rng::with_seed(24);
    // Around zero, the subnormals, the infinities and the NaNs of either sign, and then any bits.
    let edges =
        [0, 1, 0x7f7f_ffff, 0x7f80_0000, 0x7f80_0001, 0x7bff_0000, 0x7c00_0000, 0x7c01_0000, 0x1_0000, 0x7fff_ffff];
    let words: Vec<u32> =
        edges.into_iter().chain((0..20).map(|_| rng.u32(..))).flat_map(|x| [x, x ^ 1 << 31]).collect();
    let halves: Vec<u16> = words.iter().map(|word| (word >> 16) as u16).collect();
    on(both_modes(), |device| {
        each_type!(T in [f32, i32, u32] => check_pairs::<T>(device, bytemuck::cast_slice(&words))?);
        each_type!(T in [f16, bf16, u8] => check_pairs::<T>(device, bytemuck::cast_slice(&halves))?);
        check_pairs(device, &[false, true])
    });
}

#[test]
fn a_scalar_is_rounded_to_the_type() -> Result<()> {
    assert!(vector::<f16>(both_modes()[0], &[0.1])?.eq(0.1)?.item()?);
    Ok(())
}

#[test]
fn bad_operands_are_refused() {
    refused!(ones([2]).lt(ones([3])), Shape, "lt");
    refused!(ones([2]).logical_or(&elsewhere([2])), WrongDevice, "logical_or");
    refused!(elsewhere::<u8, 1>([2]).eq(256), Argument, "eq");
}
