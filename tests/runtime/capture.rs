//! What a capture allows, and what its graph keeps.

use vulkern::optim::{AdamW, AdamWOptions};
use vulkern::{Device, Error, Result, Rng, Tensor};

use crate::common::{both_modes, on, profiled};
use crate::{fast, open, refused, vector};

#[test]
fn a_capture_runs_nothing_and_each_replay_runs_it_once() {
    on(both_modes(), |device| {
        let count = vector(device, &[0, 10])?;
        let graph = device.capture(|| count.copy_from(&count.add(1)?).and_then(|()| count.mul(2)))?;
        assert_eq!(count.to_vec()?, [0, 10]);
        (0..100).try_for_each(|_| graph.replay())?;
        assert_eq!((count.to_vec()?, graph.output().to_vec()?), (vec![100, 110], vec![200, 220]));
        Ok(())
    });
}

#[test]
fn writes_between_replays_keep_their_order() {
    on(both_modes(), |device| {
        let (digit, number) = (vector(device, &[0])?, vector(device, &[0])?);
        let graph = device.capture(|| number.copy_from(&number.mul(10)?.add(&digit)?))?;
        (1..10).try_for_each(|value| digit.write(&[value]).and_then(|()| graph.replay()))?;
        assert_eq!(number.item()?, 123_456_789);
        Ok(())
    });
}

#[test]
fn a_graph_owns_what_it_refers_to() {
    on(both_modes(), |device| {
        let x = vector(device, &[1, 2, 3])?;
        let graph = device.capture(|| x.mul(vector(device, &[4, 5, 6])?)?.sum(..))?;
        drop(x);
        // These would take the memory of whatever the graph had let go.
        let others: Vec<_> = (0..8).map(|_| Tensor::full(device, [3], -1)).collect::<Result<_>>()?;
        graph.replay()?;
        let output = graph.output().clone();
        drop(graph);
        assert_eq!(output.item()?, 32);
        others.iter().try_for_each(|other| other.to_vec().map(|values| assert_eq!(values, [-1; 3])))
    });
}

#[test]
fn waiting_inside_a_capture_is_an_error_that_names_the_op() -> Result<()> {
    let (device, other) = (&open(|options| options)?, both_modes()[0]);
    let (x, empty) = (vector(device, &[1.0f32])?, device.capture(|| Ok(()))?);
    let cases: [(&str, &dyn Fn() -> Result<()>); 7] = [
        ("item", &|| x.item().map(drop)),
        ("to_vec", &|| x.to_vec().map(drop)),
        ("synchronize", &|| device.synchronize()),
        ("capture", &|| device.capture(|| Ok(())).map(drop)),
        ("replay", &|| empty.replay()),
        ("profile", &|| profiled(device, || Ok(())).map(drop)),
        ("zeros", &|| Tensor::<f32>::zeros(other, [1]).map(drop)),
    ];
    for (name, body) in cases {
        assert!(matches!(device.capture(body), Err(Error::Capture { op, .. }) if op == name), "{name}");
        assert_eq!(x.add(1.0)?.item()?, 2.0);
    }
    Ok(())
}

#[test]
fn a_failed_capture_leaves_nothing_behind() -> Result<()> {
    let (x, mut escaped) = (vector(fast(), &[1.0f32])?, None);
    let failed = fast().capture(|| {
        x.copy_from(&x.add(4.0)?)?;
        escaped = Some(x.neg()?);
        x.sum(3)
    });
    assert!(matches!(failed, Err(Error::Axis { .. })));
    refused(escaped.unwrap().item(), &["capture that failed"]);
    let panics = || fast().capture::<()>(|| std::panic::resume_unwind(Box::new(())));
    assert!(std::panic::catch_unwind(panics).is_err());
    assert_eq!(x.item()?, 1.0);
    Ok(())
}

#[test]
fn a_capture_takes_only_its_own_threads_work() -> Result<()> {
    let count = vector(fast(), &[0])?;
    let bump = || count.copy_from(&count.add(1)?).and_then(|()| count.item());
    let graph = fast().capture(|| std::thread::scope(|scope| scope.spawn(bump).join().unwrap()))?;
    graph.replay()?;
    assert_eq!((*graph.output(), count.item()?), (1, 1));
    Ok(())
}

#[test]
fn independent_work_shares_barriers_and_dead_intermediates_share_memory() -> Result<()> {
    const BYTES: u64 = 64 << 10;
    let device = open(|options| options)?;
    let x = Tensor::<i32>::zeros(&device, [BYTES as usize / 4])?;
    let chain = |step: i32| (0..20).try_fold(x.clone(), |y, _| y.add(step));
    let graph = device.capture(|| Ok([chain(1)?, chain(2)?, chain(3)?]))?;
    // Where the driver caps loops, any kernel can fault, and a graph ends with a report.
    let reports =
        profiled(&device, || graph.replay())?.1.spans().iter().filter(|span| span.op == "faults").count() as u64;
    let before = device.statistics();
    graph.replay()?;
    let after = device.statistics();
    assert_eq!((after.dispatches - before.dispatches, after.barriers - before.barriers), (60 + reports, 19 + reports));
    assert!(
        after.live_bytes <= 10 * BYTES + 2048 * reports && after.reserved_bytes == before.reserved_bytes,
        "{after:?}"
    );
    assert_eq!(graph.output()[2].to_vec()?, vec![60; x.numel()]);
    Ok(())
}

#[test]
fn dropout_a_sampler_and_an_optimiser_advance_in_a_replay() {
    fn three_steps(device: &Device, replayed: bool) -> Result<Vec<Vec<f32>>> {
        let (rng, w) = (Rng::new(device, 3)?, Tensor::<f32>::ones(device, [64])?.requires_grad());
        let mut optimizer = AdamW::new([&w], AdamWOptions::default().lr(0.1))?;
        let mut step = || {
            let (mask, noise) = (Tensor::ones(device, [64])?.dropout(0.5, &rng)?, rng.normal([64], 0.0, 1.0)?);
            optimizer.step(&w.mul(&mask)?.sub(&noise)?.square()?.sum(..)?.backward()?)?;
            Ok([mask, noise, w.detach()])
        };
        let (graph, mut seen) = (replayed.then(|| device.capture(&mut step)).transpose()?, Vec::new());
        for _ in 0..3 {
            let outputs = graph.as_ref().map_or_else(&mut step, |g| g.replay().map(|()| g.output().clone()))?;
            seen.extend(outputs.iter().map(Tensor::to_vec).collect::<Result<Vec<_>>>()?);
        }
        Ok(seen)
    }
    on(both_modes(), |device| {
        let eager = three_steps(device, false)?;
        assert!((0..6).all(|at| eager[at] != eager[at + 3]));
        assert_eq!(three_steps(device, true)?, eager);
        Ok(())
    });
}

#[test]
fn a_replay_makes_what_the_tape_saved_stale() -> Result<()> {
    let w = vector(fast(), &[1.0f32])?.requires_grad();
    let graph = fast().capture(|| vulkern::no_grad(|| w.copy_from(&w.add(1.0)?)))?;
    let loss = w.square()?;
    graph.replay()?;
    refused(loss.backward(), &["square", "overwritten"]);
    Ok(())
}

#[test]
fn work_that_nothing_reads_is_left_out() {
    on(both_modes(), |device| {
        let device = &open(|options| options.mode(device.mode()))?;
        let (x, outside) = (vector(device, &[1.0f32, 4.0])?, vector(device, &[0.0f32; 2])?);
        let graph = device.capture(|| {
            let root = x.sqrt()?;
            root.exp()?.cumsum(0)?;
            outside.copy_from(&root)?;
            x.softmax(0)
        })?;
        let ((), profile) = profiled(device, || graph.replay())?;
        let ran = |op| profile.spans().iter().any(|span| span.op == op);
        assert!(ran("softmax") && !ran("exp") && !ran("cumsum"), "{profile}");
        assert_eq!(outside.to_vec()?, [1.0, 2.0]);
        Ok(())
    });
}

#[test]
fn graphs_share_the_memory_of_their_intermediates() -> Result<()> {
    let mut added = Vec::new();
    for quarters in [&[4][..], &[4, 3, 2, 1], &[1, 2, 3, 4], &[2, 4, 1, 3]] {
        let device = open(|options| options)?;
        let one = vector(&device, &[1])?;
        device.synchronize()?;
        let before = device.statistics().live_bytes;
        let mut graphs = Vec::new();
        for &quarters in quarters {
            let len = quarters << 17;
            graphs.push((len, device.capture(|| one.expand([len])?.add(1)?.cumsum(0)?.max(..))?));
            // The earlier ones may be running as they move.
            graphs.iter().try_for_each(|(_, graph)| graph.replay())?;
        }
        graphs.iter().try_for_each(|(len, graph)| graph.output().item().map(|y| assert_eq!(y as usize, 2 * len)))?;
        device.synchronize()?;
        added.push(device.statistics().live_bytes - before);
    }
    assert!(added[0] >= 4 << 20 && added.iter().all(|&bytes| bytes <= added[0] * 5 / 4), "{added:?}");
    Ok(())
}

#[test]
fn a_cache_drops_the_graph_that_has_lain_unused_longest() -> Result<()> {
    let (mut cache, mut made) = (vulkern::GraphCache::new(2), Vec::new());
    for key in [1, 2, 1, 3, 1, 2] {
        cache.get_or_capture(key, || {
            fast()
                .capture(|| {
                    made.push(key);
                    Ok(())
                })
                .map(|graph| ((), graph))
        })?;
    }
    assert_eq!((made, cache.len()), (vec![1, 2, 3, 2], 2));
    Ok(())
}
