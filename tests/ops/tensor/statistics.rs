//! Products, variances, norms and logsumexp.

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    var: |x| x.var(-1, 1);
    var_keepdim: |x| x.var_keepdim([0, 2], 0);
    std: |x| x.std(1, 1);
    std_keepdim: |x| x.std_keepdim(-1, 1);
    prod: |x| x.prod(1);
    prod_keepdim: |x| x.prod_keepdim(1);
    norm: |x| x.norm(2.0, ..);
    norm_keepdim: |x| x.norm_keepdim(2.0, 1);
    norm_0: |x| x.norm(0.0, -1);
    logsumexp: |x| x.logsumexp(-1);
    logsumexp_keepdim: |x| x.logsumexp_keepdim([0, 1]);
    special_values: |x| {
        Tensor::stack(&[x.prod(1)?, x.var(1, 1)?, x.norm(2.0, 1)?, x.norm(f32::INFINITY, 1)?, x.logsumexp(1)?], 0)
    };
}

cases! {
    on both_modes(), rounded InGradient;
    norm_orders: |x| norms(&x, &[1.0, 3.0, 0.5, f32::INFINITY]);
    norm_negative: |x| norms(&x, &[-1.0, f32::NEG_INFINITY]);
}

fn norms<T: Float>(x: &Tensor<T>, orders: &[f32]) -> Result<Tensor<T>> {
    Tensor::stack(&orders.iter().map(|&p| x.norm(p, -1)).collect::<Result<Vec<_>>>()?, 0)
}

#[test]
fn long_and_short_axes_match_a_loop() {
    let mut rng = fastrand::Rng::with_seed(26);
    for (turn, shape @ [outer, len, inner]) in
        [[0, 5, 1], [1031, 3, 1], [2, 20_001, 1], [2, 2053, 3], [3, 2, 68]].into_iter().enumerate()
    {
        let (x, dy) = (Array::random(&mut rng, &shape), Array::random(&mut rng, &[outer, inner]));
        let sums = |term: &dyn Fn(f64, &[usize]) -> f64| {
            Array::from_fn(&dy.shape, |i| (0..len).map(|j| term(x.at(&[i[0], j, i[1]]), i)).sum())
        };
        let (mean, totals) = (sums(&|x, _| x / len as f64), sums(&|x, _| x.exp()));
        let variance = sums(&|x, i| (x - mean.at(i)).powi(2) / (len - 1) as f64);
        let dx = Array::from_fn(&shape, |i| dy.at(&[i[0], i[2]]) * x.at(i).exp() / totals.at(&[i[0], i[2]]));
        on([both_modes()[turn % 2]], |device| {
            let input = x.upload::<f32>(device, Layout::ALL[turn % 3])?.requires_grad();
            expect("var", &input.var(1, 1)?, &variance, Tolerance::Rounded)?;
            let y = input.logsumexp(1)?;
            expect("logsumexp", &y, &totals.map(f64::ln), Tolerance::Rounded)?;
            expect(
                "its gradient",
                &gradient(&y, &dy.upload(device, Layout::Strided)?, &input)?,
                &dx,
                Tolerance::Rounded,
            )
        });
    }
}

#[test]
fn the_variance_neither_overflows_nor_cancels() -> Result<()> {
    let device = both_modes()[0];
    expect_values(&vector::<f32>(device, &[5e6, 5e6 + 1.0, 5e6 + 2.0, 5e6 + 3.0])?.var(0, 0)?, &[1.25])?;
    expect_values(&vector::<f16>(device, &[800.0, -800.0])?.std(0, 0)?, &[800.0])?;
    expect_values(&Tensor::full(device, [1001], 0.1f32)?.std(0, 1)?, &[0.0])
}

#[test]
fn integer_products_wrap() -> Result<()> {
    let x = Tensor::from_slice(both_modes()[0], &[-3, 16_777_217, 101], [3])?;
    assert_eq!(x.prod(0)?.item()?, 16_777_217i32.wrapping_mul(-303));
    Ok(())
}

#[test]
fn too_few_elements_give_pytorchs_answers() -> Result<()> {
    let none = ones([0]);
    let answers = [none.prod(0)?, none.norm(2.0, 0)?, none.logsumexp(0)?, none.var(0, 0)?, ones([1]).std(0, 1)?];
    refused!(none.norm(f32::INFINITY, 0), Shape, "norm");
    refused!(none.norm(f32::NAN, 0), Argument, "norm");
    expect_values(&Tensor::stack(&answers, 0)?, &[1.0, 0.0, f64::NEG_INFINITY, f64::NAN, f64::NAN])
}
