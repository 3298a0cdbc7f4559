//! Views.

use crate::harness::*;

cases! {
    on both_modes(), rounded Once;
    reshape: |x| x.reshape([6, -1]);
    flatten: |x| x.flatten(1, -1);
    squeeze: |x| x.squeeze(1)?.squeeze(0);
    unsqueeze: |x| x.unsqueeze(-1)?.unsqueeze(1);
    permute: |x| x.permute([2, 0, 1]);
    transpose: |x| x.transpose(0, -1);
    expand: |x| x.expand([2, -1, 4, 5]);
    narrow: |x| x.narrow(1, 1, 2);
    slice: |x| x.slice(0, -2.., 1)?.slice(2, 1..100, 2);
}

/// Takes one random view of both.
fn random_view(rng: &mut fastrand::Rng, x: &Tensor<f32>, host: &Array) -> Result<(Tensor<f32>, Array)> {
    let (mut shape, axis) = (host.shape.clone(), rng.usize(..host.shape.len()));
    Ok(match rng.u8(..4) {
        0 => {
            let mut axes: Vec<usize> = (0..shape.len()).collect();
            rng.shuffle(&mut axes);
            (x.permute(axes.iter().map(|&axis| axis as isize).collect::<Vec<_>>())?, host.permute(&axes))
        }
        1 => {
            let (start, step) = (rng.usize(..=shape[axis].min(1)), rng.usize(1..3));
            shape[axis] = (shape[axis] - start).div_ceil(step);
            let source = |i: &[usize]| host.at(&[&i[..axis], &[start + step * i[axis]], &i[axis + 1..]].concat());
            (x.slice(axis as isize, start as isize.., step)?, Array::from_fn(&shape, source))
        }
        2 if shape.len() < 7 => {
            shape.insert(axis, 2);
            let source = |i: &[usize]| host.at(&[&i[..axis], &i[axis + 1..]].concat());
            (x.unsqueeze(axis as isize)?.expand(&shape)?, Array::from_fn(&shape, source))
        }
        _ => {
            // Moves a factor from one axis to another.
            let factor = rng.choice((1..=shape[axis]).filter(|n| shape[axis] % n == 0).collect::<Vec<_>>());
            shape[axis] /= factor.unwrap_or(1);
            *rng.choice(&mut shape).unwrap() *= factor.unwrap_or(1);
            (x.reshape(&shape)?, Array::new(&shape, host.values.clone()))
        }
    })
}

#[test]
fn chains_of_views_match_indexing() {
    on(both_modes(), |device| {
        for seed in 0..60 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let shape: Vec<_> = (0..rng.usize(1..5)).map(|_| rng.usize(1..7)).collect();
            // Each element is its own position, so a view tells where its gradient goes.
            let mut host = Array::new(&shape, (0..shape.iter().product::<usize>()).map(|i| i as f64));
            let (mut dx, x) = (host.map(|_| 0.0), host.upload::<f32>(device, Layout::Contiguous)?.requires_grad());
            let mut y = x.clone();
            for _ in 0..5 {
                (y, host) = random_view(rng, &y, &host)?;
            }
            let what = format!("seed {seed}, strides {:?}", y.strides());
            expect(&what, &y, &host, Tolerance::Exact)?;
            expect(&format!("neg of {what}"), &y.neg()?, &host.map(|x| -x), Tolerance::Exact)?;

            let dy = Array::random(rng, &host.shape);
            host.values.iter().zip(&dy.values).for_each(|(&position, dy)| dx.values[position as usize] += dy);
            let got = gradient(&y, &dy.upload(device, Layout::Contiguous)?, &x)?;
            expect(&format!("gradient of {what}"), &got, &dx, Tolerance::Exact)?;
        }
        Ok(())
    });
}

#[test]
fn slices_clip_as_in_python() -> Result<()> {
    let x = Tensor::from_slice(both_modes()[0], &[0, 1, 2, 3, 4], [5])?;
    assert_eq!(x.slice(0, -100..=-2, 1)?.to_vec()?, [0, 1, 2, 3]);
    assert_eq!(x.slice(0, -2..=-1, 1)?.to_vec()?, [3, 4]);
    assert_eq!(x.slice(0, 1.., usize::MAX)?.to_vec()?, [1]);
    assert_eq!(x.slice(0, 7.., 1)?.shape(), [0]);
    assert_eq!(x.slice(0, -1..2, 1)?.shape(), [0]);
    Ok(())
}

#[test]
fn a_reshape_shares_memory_where_strides_allow() -> Result<()> {
    let x = ones([2, 8]);
    x.slice(1, .., 2)?.reshape([2, 2, 2])?.write(&[0.0; 8])?;
    expect_values(&x, &[0.0, 1.0].repeat(8))
}

#[test]
fn bad_shapes_and_axes_are_refused() {
    let x = ones([2, 3]);
    refused!(x.reshape([4, -1]), Shape, "reshape");
    refused!(x.reshape([1usize << 40, 1 << 40]), Shape, "reshape");
    refused!(x.reshape([-1, -1]), Argument, "reshape");
    refused!(x.reshape([-2, -3]), Argument, "reshape");
    refused!(ones([0]).reshape([0, -1]), Shape, "reshape");
    refused!(x.flatten(1, 0), Argument, "flatten");
    refused!(x.squeeze(2), Axis, "squeeze");
    refused!(x.unsqueeze(3), Axis, "unsqueeze");
    refused!(ones([1; 8]).unsqueeze(0), Limit, "unsqueeze");
    refused!(x.permute([0, 0]), Argument, "permute");
    refused!(x.transpose(0, -3), Axis, "transpose");
    refused!(x.expand([4, 3]), Shape, "expand");
    refused!(x.expand([3]), Shape, "expand");
    refused!(x.expand([-1, 2, 3]), Argument, "expand");
    refused!(x.narrow(1, 2, 2), Shape, "narrow");
    refused!(x.narrow(1, usize::MAX, 2), Shape, "narrow");
    refused!(x.slice(1, .., 0), Argument, "slice");
}
