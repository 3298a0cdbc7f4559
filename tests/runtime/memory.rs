//! Memory levels off, and running out of it is an error like any other.

use vulkern::nn::Linear;
use vulkern::{Device, Error, Result, Rng, Tensor};

use crate::open;

const MIB: usize = 1 << 20;

/// Runs 10,000 steps of an 8×8 layer on a batch of `rows`, and compares the memory after 1,000 with that at the end.
fn levels_off(rows: fn(usize) -> usize, finish: fn(Tensor<f32>) -> Result<()>) -> Result<()> {
    let device = open(|options| options)?;
    let layer = Linear::new(&Rng::new(&device, 0)?, 8, 8)?;
    let run = |steps: usize| {
        (0..steps).try_for_each(|step| finish(layer.forward(&Tensor::ones(&device, [rows(step), 8])?)?))?;
        let now = device.statistics();
        device.synchronize().map(|()| (now.live_bytes, now.reserved_bytes))
    };
    assert_eq!(run(1000)?, run(9000)?);
    Ok(())
}

#[test]
fn memory_levels_off_with_backward() -> Result<()> {
    levels_off(|_| 8, |y| y.backward_with(&y).and_then(|_| y.to_vec()).map(drop))
}

#[test]
fn memory_levels_off_without_backward() -> Result<()> {
    levels_off(|_| 8, |y| y.to_vec().map(drop))
}

#[test]
fn memory_levels_off_with_a_changing_batch_and_no_read() -> Result<()> {
    levels_off(|step| 1 + step * 37 % 100, |y| y.backward_with(&y).map(drop))
}

fn bytes(device: &Device, count: usize) -> Result<Tensor<u8>> {
    Tensor::ones(device, [count])
}

#[test]
fn running_out_of_memory_loses_nothing() -> Result<()> {
    let device = open(|options| options.memory_budget(4 << 20))?;
    let (kept, spare) = (bytes(&device, MIB)?, bytes(&device, 2 * MIB)?);
    let error = bytes(&device, 2 * MIB).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory { requested: 0x20_0000, live: 0x30_0000, .. }), "{error}");
    assert!(error.to_string().contains("budget of 4194304"));
    assert!(matches!(device.capture(|| bytes(&device, 2 * MIB)), Err(Error::OutOfMemory { .. })));

    // The freed block is of another size, so it has to leave the cache first.
    drop(spare);
    assert!(bytes(&device, 3 * MIB)?.to_vec()? == vec![1; 3 * MIB] && kept.to_vec()? == vec![1; MIB]);
    device.set_memory_budget(None);
    bytes(&device, 8 * MIB).map(drop)
}

#[test]
fn statistics_follow_the_tensors() -> Result<()> {
    let device = open(|options| options)?;
    let counts = || {
        let now = device.statistics();
        [now.live_bytes, now.peak_bytes, now.reserved_bytes].map(|bytes| bytes as usize / MIB)
    };
    let kept = bytes(&device, MIB)?;
    (0..3).try_for_each(|_| bytes(&device, 2 * MIB).map(drop))?;
    assert_eq!(counts(), [1, 3, 3]);
    device.reset_peak_memory();
    device.empty_cache()?;
    assert_eq!(counts(), [1, 1, 1]);
    drop(kept);
    assert_eq!(counts(), [0, 1, 1]);
    Ok(())
}

#[test]
fn a_long_tape_needs_no_deep_stack() -> Result<()> {
    let x = Tensor::<f32>::zeros(crate::fast(), [])?.requires_grad();
    let body = move || {
        let y = (0..200_000).try_fold(x.clone(), |y, _| y.add(1.0))?;
        assert_eq!((y.item()?, y.backward()?.get(&x).unwrap().item()?), (200_000.0, 1.0));
        // `backward` took that tape apart. This one, of views, is dropped whole.
        (0..200_000).try_fold(x.unsqueeze(0)?.unsqueeze(0)?, |y, _| y.permute([1, 0])).map(drop)
    };
    std::thread::Builder::new().stack_size(2 * MIB).spawn(body).unwrap().join().unwrap()
}

#[test]
fn pipelines_are_bounded_and_those_in_use_stay() -> Result<()> {
    let device = open(|options| options.max_pipelines(2))?;
    let x = Tensor::from_slice(&device, &[-1.5f32], [1])?;
    let graph = device.capture(|| x.square())?;
    // Where the driver caps loops, any kernel can fault, and a graph ends with a report.
    let of_graph = device.statistics().pipelines;
    assert!((1..=2).contains(&of_graph));
    let ops = [Tensor::abs, Tensor::neg, Tensor::floor, Tensor::ceil, Tensor::sign];
    let expected = [1.5, 1.5, -2.0, -1.0, -1.0];

    let unfinished: Vec<_> = ops.iter().map(|op| op(&x)).collect::<Result<_>>()?;
    assert_eq!(device.statistics().pipelines, of_graph + 5);
    assert_eq!(unfinished.iter().map(Tensor::item).collect::<Result<Vec<_>>>()?, expected);

    assert_eq!(x.relu()?.item()?, 0.0);
    for (op, value) in ops.iter().zip(expected) {
        device.empty_cache()?;
        assert_eq!((op(&x)?.item()?, device.statistics().pipelines), (value, of_graph + 1));
    }
    graph.replay()?;
    assert_eq!(graph.output().item()?, 2.25);
    Ok(())
}

#[test]
fn growing_lengths_keep_the_pool_near_the_peak() -> Result<()> {
    let device = crate::open(|options| options)?;
    for len in 1..=1000 {
        let x = Tensor::<f32>::zeros(&device, [len, 8192])?;
        x.narrow(0, 0, 1)?.add(1.0)?.sum(..)?.item()?;
    }
    let statistics = device.statistics();
    assert!(statistics.reserved_bytes <= 2 * statistics.peak_bytes + (64 << 20), "{statistics:?}");
    Ok(())
}
