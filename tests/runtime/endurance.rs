//! Long runs and many threads, on the model of train_gpt.

use vulkern::nn::Module;
use vulkern::{Device, Result, Rng, bf16};

use crate::common::is_software;
use crate::fast;
use crate::gpt::model::Gpt;
use crate::gpt::{CONFIG, training_step};
use crate::reference::bits;

/// Trains a model of this seed on random tokens, calls `after` with the number of each step, and gives its weights.
fn train(
    device: &Device,
    seed: u64,
    replayed: bool,
    steps: usize,
    mut after: impl FnMut(usize) -> Result<()>,
) -> Result<Vec<(String, Vec<u64>)>> {
    let rng = Rng::new(device, seed)?;
    let model = Gpt::<bf16>::new(CONFIG, &rng, None)?;
    let (mut optimizer, shape, end) = (model.optimizer()?, [2, CONFIG.context], CONFIG.vocabulary as i64);
    let mut step =
        || training_step(&model, &mut optimizer, &rng.randint(shape, 0, end)?, &rng.randint(shape, 0, end)?).map(drop);
    let graph = replayed.then(|| device.capture(&mut step)).transpose()?;
    for at in 1..=steps {
        graph.as_ref().map_or_else(&mut step, |graph| graph.replay())?;
        after(at)?;
    }
    bits(&model.state_dict())
}

#[test]
fn eight_threads_get_the_bits_that_they_get_alone() -> Result<()> {
    let steps = if is_software() { 3 } else { 200 };
    let run = move |seed: u64| train(fast(), seed, seed.is_multiple_of(2), steps, |_| Ok(()));
    let alone: Vec<_> = (0..8).map(run).collect::<Result<_>>()?;
    let threads: Vec<_> = (0..8).map(|seed| std::thread::spawn(move || run(seed))).collect();
    let together: Vec<_> = threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<_>>()?;
    assert!(together == alone && alone[0] != alone[2]);
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn memory_is_flat_over_long_runs() -> Result<()> {
    use crate::process::{role, succeeds, this_test};

    let Some(divisor) = role() else {
        if is_software() {
            crate::common::skip("a software device takes only a 500th of the steps");
        }
        // In a process of its own, since other tests' memory would count.
        assert!(succeeds(&mut this_test(if is_software() { "500" } else { "1" })).contains("1 passed"));
        return Ok(());
    };
    let resident_kib = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap()
    };
    let device = &crate::open(|options| options.verify_schedule(false))?;
    for (replayed, steps) in [(true, 100_000), (false, 20_000)] {
        let (steps, mut marks) = (steps / divisor.parse::<usize>().unwrap(), Vec::new());
        train(device, 0, replayed, steps, |at| {
            if at == steps / 2 || at == steps {
                device.synchronize()?;
                marks.push(((device.statistics().live_bytes, device.statistics().reserved_bytes), resident_kib()));
            }
            Ok(())
        })?;
        let [(on_device, on_host), (on_device_later, on_host_later)] = marks[..] else { unreachable!() };
        assert_eq!(on_device, on_device_later, "replayed: {replayed}");
        // On a GPU, that is under 100 bytes a replay and 500 an eager step.
        assert!(on_host_later <= on_host + 4096, "replayed: {replayed}: from {on_host} to {on_host_later} KiB");
    }
    Ok(())
}
