//! Gradients of gradients.

use vulkern::optim::{Adam, AdamOptions};
use vulkern::{
    Activation, AttentionOptions, BackwardOptions, BatchNormOptions, ConvOptions, CrossEntropyOptions,
    GradcheckOptions, Interpolation, LinearOptions, Padding, Pool2dOptions, Reduction, Rng, ScatterReduction,
    gradcheck, no_grad, recompute,
};

use crate::harness::*;

higher_cases! {
    square: |x| x.square();
    sin: |x| x.sin();
    cos: |x| x.cos();
    tanh: |x| x.tanh();
    erf: |x| x.erf();
    abs: |x| x.abs();
    sigmoid: |x| x.sigmoid();
    relu: |x| x.relu();
    sqrt: |x| x.sqrt();
    rsqrt: |x| x.rsqrt();
    reciprocal: |x| x.reciprocal();
    log: |x| x.log();
    log1p: |x| x.log1p();
    exp: |x| x.exp();
    gelu: |x| x.gelu();
    silu: |x| x.silu();
    mish: |x| x.mish();
    softplus: |x| x.softplus();
    gelu_tanh: |x| x.gelu_tanh();
    gelu_quick: |x| x.gelu_quick();
    elu: |x| x.elu(0.5);
    arithmetic: |x, y| x.mul(&y)?.sub(y.div(&x)?)?.add(x.div(3)?);
    pow: |x, y| x.pow(&y)?.add(x.pow(1.5)?);
    piecewise: |x, y| x.maximum(&y)?.add(x.minimum(0.25)?)?.add(x.remainder(&y)?);
    lerp: |x, y, w| x.lerp(&y, &w)?.lerp(&y, 0.25);
    where_cond: |x, y, mask: bool| mask.where_cond(&x, &y);
    views: |x| x.transpose(0, 1)?.reshape([3, 1, 5])?.slice(2, 1.., 2)?.expand([3, 2, 2])?.flip(0)?.tril(0)?.repeat([1, 2, 1]);
    joins: |x| {
        let parts = x.split([1, 2, 2], 1)?;
        Tensor::concat(&[&parts[2], &x, &parts[0]], 1)?.slice_assign(1, 2..4, 1, &parts[1])
    };
    pad: |x| x.pad([2, 1], Padding::Reflect)?.pad([1, 0, 0, 1], Padding::Constant(2.0));
    sums: |x| x.cumsum(0)?.add(x.mean(0)?)?.add(x.max_keepdim(1)?);
    dispersion: |x| x.var(1, 1)?.add(x.std(1, 0)?);
    norms: |x| x.norm(2.0, 1)?.add(x.norm(3.0, 1)?)?.add(x.norm(1.0, 1)?)?.add(x.norm(f32::INFINITY, 1)?);
    prod: |x| x.prod(1);
    logsumexp: |x| x.logsumexp(0);
    softmax: |x| x.softmax(1)?.add(x.softmax(0)?);
    log_softmax: |x| x.log_softmax(1);
    gather: |x, i: i32| x.gather(1, &i)?.sort(1, false).map(|sorted| sorted.0);
    masked_select: |x, mask: bool| x.masked_select(&mask);
    scatter: |x, y, i: i32| x.scatter(1, &i, &y);
    scatter_mean: |x, y, i: i32| x.scatter_reduce(1, &i, &y, ScatterReduction::Mean, false);
    scatter_max: |x, y, i: i32| x.scatter_reduce(1, &i, &y, ScatterReduction::Max, true);
    matmul: |x, y| x.matmul(&y);
    linear: |x, w, b| x.linear_with(&w, LinearOptions::default().bias(&b).activation(Activation::Tanh).residual(&x))?.linear(&w, &b);
    conv2d: |x, w, b| x.conv2d(&w, &b, ConvOptions::default().stride(2).padding(1).groups(2));
    depthwise: |x, w| x.conv2d(&w, None, ConvOptions::default().groups(4));
    conv_transpose2d: |x, w| x.conv_transpose2d(&w, None, ConvOptions::default().stride(2));
    max_pool2d: |x| x.max_pool2d([2, 3], Pool2dOptions::default().stride([1, 2]));
    resizing: |x| x.avg_pool2d([2, 2], Pool2dOptions::default())?.interpolate([5, 4], Interpolation::Bilinear);
    layer_norm: |x, w, b| x.layer_norm(&w, &b, 1e-5)?.add(&x);
    rms_norm: |x, w| x.rms_norm(&w, 1e-5)?.add(x.l2_normalize(0, 1e-12)?);
    batch_norm: |x, w, b| x.batch_norm(BatchNormOptions::default().weight(&w).bias(&b))?.add(&x);
    batch_norm_evaluating: |x, w| {
        let two = Tensor::full(x.device(), [4], 2.0)?;
        x.batch_norm(BatchNormOptions::default().weight(&w).running([&two, &two]).training(false))
    };
    group_norm: |x, w| x.group_norm(2, &w, None, 1e-5);
    swiglu: |x| x.swiglu(&x)?.silu_mul();
    attention: |q, k, v, b| q.attention(&k, &v, AttentionOptions::default().causal(true).bias(&b));
    self_attention: |x| x.attention(&x, &x, AttentionOptions::default());
    cross_entropy: |x, t: i32| x.cross_entropy_with(&t, CrossEntropyOptions::default().label_smoothing(0.25));
    nll_loss: |x, t: i32| x.nll_loss(&t, Reduction::None);
    linear_cross_entropy: |x, w, b, t: i32| x.linear_cross_entropy(&w, &b, &t);
    distances: |x, t| x.mse_loss(&t, Reduction::Mean)?.add(x.l1_loss(&t, Reduction::Mean)?)?.add(x.smooth_l1_loss(&t, 0.7, Reduction::None)?);
    binary_losses: |x, t| x.binary_cross_entropy(&t, Reduction::Mean)?.add(x.binary_cross_entropy_with_logits(&t, None, Reduction::Mean)?);
    kl_div: |x, t| x.kl_div(&t, false, Reduction::Mean)?.add(x.kl_div(&t, true, Reduction::Mean)?);
}

#[test]
fn a_wgan_gp_trains_as_in_pytorch_eagerly_and_replayed() {
    let arrays = read_fixture("higher_order", "wgan/");
    for (device, replayed) in both_modes().into_iter().zip([false, true]) {
        on([device], |device| {
            let get = |name: &str| arrays[name].1.upload::<f32>(device, Layout::Contiguous);
            let names = ["spread", "paint", "look", "shift", "judge"];
            let w: Vec<_> = names.iter().map(|name| get(name).map(Tensor::requires_grad)).collect::<Result<_>>()?;
            let data = [get("real")?, get("noise")?, get("mix")?];
            let batch = |at| data.iter().map(move |all| all.narrow(0, at, 1)?.squeeze(0));
            let inputs: Vec<_> = batch(0).map(|x| x?.add(0)).collect::<Result<_>>()?;
            let halving = ConvOptions::default().stride(2).padding(1);
            let generator = || {
                inputs[1]
                    .linear(&w[0], None)?
                    .relu()?
                    .reshape([4, 4, 2, 2])?
                    .conv_transpose2d(&w[1], None, halving)?
                    .tanh()
            };
            let critic = |x: &Tensor<f32>| x.conv2d(&w[2], &w[3], halving)?.silu()?.flatten(1, -1)?.linear(&w[4], None);
            let options = AdamOptions::default().lr(0.01).betas((0.5, 0.9));
            let mut optimizers = [Adam::new(&w[2..], options)?, Adam::new(&w[..2], options)?];
            let mut step = || {
                let fake = no_grad(generator)?;
                let between = inputs[0].lerp(&fake, &inputs[2])?.requires_grad();
                let penalty = critic(&between)?.grad(&between)?.norm(2.0, [1, 2, 3])?.sub(1)?.square()?.mean(..)?;
                let loss = critic(&fake)?.mean(..)?.sub(critic(&inputs[0])?.mean(..)?)?.add(penalty.mul(10)?)?;
                optimizers[0].step(&loss.backward()?)?;
                let fooled = critic(&generator()?)?.mean(..)?.neg()?;
                optimizers[1].step(&fooled.backward_using(BackwardOptions::default().inputs(&w[..2]))?)?;
                Ok(loss)
            };
            let graph = replayed.then(|| device.capture(&mut step)).transpose()?;
            let mut losses = Vec::new();
            for at in 0..10 {
                inputs.iter().zip(batch(at)).try_for_each(|(input, x)| input.copy_from(&x?))?;
                losses.push(match &graph {
                    Some(graph) => graph.replay().and_then(|()| graph.output().item())?,
                    None => step()?.item()?,
                });
            }
            let tolerance = Tolerance::Through(1e-5);
            expect("losses", &Tensor::from_slice(device, &losses, [10])?, &arrays["losses"].1, tolerance)?;
            names.iter().zip(&w).try_for_each(|(name, w)| expect(name, w, &arrays[&format!("end/{name}")].1, tolerance))
        });
    }
}

#[test]
fn halves_and_recompute_have_higher_orders() {
    on([both_modes()[0]], |device| {
        let x = vector::<bf16>(device, &[1.0, -2.0])?.requires_grad();
        let input = x.clone();
        let y = recompute(move || input.square()?.mul(&input))?;
        let second = y.grad(&x)?.grad(&x)?;
        expect_values(&second, &[6.0, -12.0])?;
        expect_values(&second.grad(&x)?, &[6.0, 6.0])?;
        assert_eq!(second.grad(&x)?.grad(&x)?.cast::<f32>()?.to_vec()?, [0.0; 2]);
        Ok(())
    });
}

#[test]
fn dropout_keeps_its_mask_at_each_order() {
    on([both_modes()[0]], |device| {
        let x = Tensor::<f32>::ones(device, [64])?.requires_grad();
        let dropped = x.dropout(0.5, &Rng::new(device, 1)?)?;
        let expected: Vec<_> = dropped.to_vec()?.iter().map(|kept| 2.0 * kept * kept).collect();
        assert!(expected.contains(&0.0) && expected.contains(&8.0));
        assert_eq!(dropped.square()?.grad(&x)?.grad(&x)?.to_vec()?, expected);
        Ok(())
    });
}

#[test]
fn attention_keeps_its_dropout_at_each_order() -> Result<()> {
    let device = both_modes()[1];
    // More keys than a head has elements, so the mask takes several passes.
    let (q, k) = (Rng::new(device, 1)?.normal([2, 2, 4], 0.0, 1.0)?, Rng::new(device, 2)?.normal([1, 6, 4], 0.0, 1.0)?);
    let attend = |q: &Tensor<f32>| q.attention(&k, &k, AttentionOptions::default().dropout(0.4, &Rng::new(device, 3)?));
    let q = q.requires_grad();
    let fused = attend(&q)?.sum(..)?.backward()?.get(&q).unwrap();
    expect("the tracked gradient", &attend(&q)?.grad(&q)?, &Array::read(&fused)?, Tolerance::Rounded)?;
    gradcheck(|[q]| attend(q)?.grad(q), [&q], GradcheckOptions::default())
}

#[test]
fn a_first_order_rule_is_named_only_if_it_is_on_the_way() -> Result<()> {
    let (x, other) = (ones([2, 8]).requires_grad(), ones([2, 8]).requires_grad());
    let own = |x: &Tensor<f32>| x.detach().with_backward("own", [x], |dy, _| Ok([Some(dy)]));
    refused!(own(&x).grad(&x), Gradient, "own");
    assert_eq!(own(&other).mul(&x)?.grad(&x)?.to_vec()?, [1.0; 16]);
    let index = Tensor::<i32>::zeros(x.device(), [2, 8])?;
    let product = other.scatter_reduce(1, &index, &x, ScatterReduction::Prod, true)?;
    assert!(product.grad(&x).unwrap_err().to_string().starts_with("scatter_reduce: "));
    refused!(other.exp()?.grad(&x), Gradient, "grad");
    refused!(x.detach().exp()?.grad(&x), Gradient, "grad");
    Ok(())
}

#[test]
fn gradcheck_finds_a_wrong_rule_at_its_order() -> Result<()> {
    let x = vector::<f32>(both_modes()[0], &[0.5, -1.0])?;
    let options = GradcheckOptions::default();
    let sine = |x: &Tensor<f32>, detached: bool| {
        let rule = move |dy: Tensor<f32>, [x]: &[Tensor<f32>; 1], _| {
            Ok([Some(dy.mul(if detached { x.detach() } else { x.clone() }.cos()?)?)])
        };
        Ok(x.detach().sin()?.with_differentiable_backward("sine", [x], rule))
    };
    gradcheck(|[x]| sine(x, true), [&x], options)?;
    gradcheck(|[x]| sine(x, false)?.grad(x)?.grad(x), [&x], options)?;
    refused!(gradcheck(|[x]| sine(x, true)?.grad(x), [&x], options), Argument, "gradcheck");
    refused!(gradcheck(|[x, y]| x.mul(y.detach()), [&x, &x], options), Argument, "gradcheck");
    refused!(gradcheck(|[x]| x.sin(), [&x], options.eps(0.0)), Argument, "gradcheck");
    Ok(())
}

#[test]
fn degenerate_reductions_have_tracked_gradients_of_zero() -> Result<()> {
    let x = vector::<f32>(both_modes()[1], &[2.0, 0.0, -1.0])?.requires_grad();
    expect_values(&x.norm(-1.0, 0)?.grad(&x)?, &[0.0; 3])?;
    let mean_of_nothing = x.narrow(0, 0, 0)?.mean(0)?;
    expect_values(&mean_of_nothing.mul(&x)?.grad(&x)?.grad(&x)?, &[0.0; 3])
}
