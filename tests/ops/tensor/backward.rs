//! Recomputation, and sums of gradients.

use vulkern::{Gradients, Mode, Rng, recompute};

use crate::common;
use crate::harness::*;

type Block = Box<dyn Fn() -> Result<Tensor<f32>> + Send>;
/// Runs a block, plainly or through `recompute`.
type Runner = fn(Block) -> Result<Tensor<f32>>;

/// The gradients of `x` and `w` through nested blocks with dropout, and then the generator's next number.
fn step(run: Runner, x: &Tensor<f32>, w: &Tensor<f32>, rng: &Rng) -> Result<Tensor<f32>> {
    let mut y = x.mul(2)?;
    for _ in 0..2 {
        let (input, w, rng) = (y, w.clone(), rng.clone());
        y = run(Box::new(move || {
            let (hidden, inner_w, inner_rng) = (input.mul(&w)?.dropout(0.5, &rng)?, w.clone(), rng.clone());
            run(Box::new(move || hidden.dropout(0.5, &inner_rng)?.mul(&inner_w)))?.add(input.dropout(0.5, &rng)?)
        }))?;
    }
    let gradients = y.sum(..)?.backward()?;
    Tensor::concat(&[gradients.get(x).unwrap(), gradients.get(w).unwrap(), rng.uniform([1], 0.0, 1.0)?], 0)
}

#[test]
fn recomputing_changes_no_gradient_and_no_draw() {
    // Small whole numbers make every sum exact, in whatever order it is made.
    let values = Array::whole(&mut fastrand::Rng::with_seed(27), &[128], 5);
    on(both_modes(), |device| {
        let tracked = |layout| values.upload::<f32>(device, layout).map(Tensor::requires_grad);
        let (x, w) = (tracked(Layout::Contiguous)?, tracked(Layout::Contiguous)?);
        let [plain, eager, captured] = [(); 3].map(|()| Rng::new(device, 1).unwrap());
        let graph = device.capture(|| step(recompute, &x, &w, &captured))?;
        for _ in 0..3 {
            let expected = step(|block| block(), &x, &w, &plain)?.to_vec()?;
            assert_eq!(step(recompute, &x, &w, &eager)?.to_vec()?, expected);
            graph.replay()?;
            assert_eq!(graph.output().to_vec()?, expected);
        }
        Ok(())
    });
}

#[test]
fn recomputing_saves_memory_eagerly_and_in_a_graph() -> Result<()> {
    let device = Device::with_options(common::options(Mode::Fast))?;
    let x = Tensor::<f32>::ones(&device, [128, 128])?.requires_grad();
    // A graph would fuse elementwise ops, and drop work whose result nothing holds.
    let work = |run: Runner| {
        let block = |y: Tensor<f32>, _| run(Box::new(move || (0..12).try_fold(y.clone(), |y, _| y.softmax(1))));
        (0..12).try_fold(x.clone(), block)?.sum(..)?.backward()
    };
    for captured in [false, true] {
        let peak = |run: Runner| {
            device.synchronize()?;
            device.reset_peak_memory();
            if captured { device.capture(|| work(run)).map(drop) } else { work(run).map(drop) }?;
            Ok::<_, Error>(device.statistics().peak_bytes)
        };
        let (plain, lean) = (peak(|block| block())?, peak(recompute)?);
        assert!(lean * 3 < plain, "{lean} bytes against {plain}, captured: {captured}");
    }
    Ok(())
}

#[test]
fn a_long_chain_of_blocks_drops_without_recursion() -> Result<()> {
    let block = |y: Tensor<f32>, _| recompute(move || y.transpose(0, 0));
    assert!((0..100_000).try_fold(ones([1]).requires_grad(), block)?.is_tracked());
    Ok(())
}

#[test]
fn a_block_that_would_differ_is_refused() -> Result<()> {
    let (x, shift) = (ones([2]).requires_grad(), ones([2]));
    let (input, read) = (x.clone(), shift.clone());
    let y = recompute(move || input.add(&read)?.square())?;
    shift.write(&[2.0, 3.0])?;
    refused!(y.backward_with(&shift), Gradient, "recompute");

    let (inputs, runs) = ([x.clone(), ones([2]).requires_grad()], std::cell::Cell::new(0));
    refused!(recompute(move || inputs[runs.replace(1)].square())?.backward_with(&shift), Gradient, "recompute");
    assert!(!vulkern::no_grad(|| recompute(move || x.square()))?.is_tracked());
    Ok(())
}

#[test]
fn gradients_sum_in_f32_across_replays() {
    on(both_modes(), |device| {
        let (w, scale) = (Tensor::<bf16>::ones(device, [])?.requires_grad(), Tensor::<bf16>::ones(device, [])?);
        let (graph, mut total) = (device.capture(|| w.mul(&scale)?.backward())?, Gradients::default());
        // In bf16, 256 + 1 is 256.
        for value in [256.0, 1.0, 1.0, 1.0, 1.0] {
            scale.write(&[bf16::narrow(value)])?;
            graph.replay()?;
            total.accumulate(graph.output())?;
        }
        let other = Tensor::<f32>::ones(device, [])?.requires_grad();
        total.accumulate(&other.mul(3)?.backward()?)?;
        expect_values(&total.get_f32(&w)?.unwrap(), &[260.0])?;
        assert_eq!(total.get(&w).unwrap().item()?.widen(), 260.0);
        expect_values(&total.get(&other).unwrap(), &[3.0])
    });
}
