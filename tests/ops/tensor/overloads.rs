//! Operators on owned tensors, with a scalar on the left, and on results.

use crate::harness::*;

#[test]
fn operators_chain_and_pass_errors_on() -> Result<()> {
    let device = both_modes()[0];
    let (a, b) = (vector::<f32>(device, &[1.0, 2.0])?.requires_grad(), vector::<f32>(device, &[4.0, 8.0])?);
    expect_values(&(&a * &b + &a - b.clone())?, &[1.0, 10.0])?;
    expect_values(&(b.clone() / (&a + 1.0))?, &[2.0, 8.0 / 3.0])?;
    expect_values(&((-b.clone())? * 2 - &a)?, &[-9.0, -18.0])?;
    expect_values(&(10.0 - &a)?.add((2 * &b)?)?.add((0.5 + b.clone())?)?, &[21.5, 32.5])?;
    expect_values(&(6.0 / &a)?.sum(..)?.backward()?.get(&a).unwrap(), &[-6.0, -1.5])?;
    // 100,000 is past the greatest `f16`.
    expect_values(&(1e5 / b.cast::<f16>()?)?, &[25_000.0, 12_500.0])?;
    let whole = vector::<u32>(device, &[2.0, 3.0])?;
    assert_eq!([(7 / &whole)?.to_vec()?, (7 - &whole)?.to_vec()?], [[3, 2], [5, 4]]);
    refused!(0.5 - &whole, Argument, "sub");
    refused!(&a * ones([3]) + &b, Shape, "mul");
    refused!(&b - &a / ones([3]), Shape, "div");
    Ok(())
}
