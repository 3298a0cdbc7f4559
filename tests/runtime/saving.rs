//! A save gives the old file or the new one, of one step, and keeps what the user set up around it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use vulkern::io::{Checkpoint, Weights, save, save_sharded};
use vulkern::{Result, StateDict, Tensor};

use crate::{fast, refused};

/// Tensors of these lengths, all of one value.
fn state(lengths: &[usize], value: i32) -> Result<StateDict> {
    let named = |(at, &len)| Ok((format!("t{at:02}"), (&Tensor::full(fast(), [len], value)?).into()));
    lengths.iter().enumerate().map(named).collect()
}

fn distinct_values(weights: &Weights) -> Result<Vec<i32>> {
    let mut values = Vec::new();
    for name in weights.names() {
        values.extend(weights.tensor::<i32>(fast(), name)?.to_vec()?);
    }
    values.dedup();
    Ok(values)
}

#[cfg(target_os = "linux")]
#[test]
fn a_set_of_shards_is_the_old_or_the_new() -> Result<()> {
    use crate::process::{fill_the_disk, role, run_with_a_disk_to_fill};
    let lengths = [1000, 1000, 50_000, 1000];
    if let Some(folder) = role() {
        let newer = state(&lengths, 2)?;
        save_sharded(tempfile::tempdir().unwrap(), &newer, 4000)?;
        fill_the_disk(100_000);
        refused(save_sharded(folder, &newer, 4000), &["too large"]);
        return Ok(());
    }
    let folder = tempfile::tempdir().unwrap();
    save_sharded(&folder, &state(&lengths, 1)?, 4000)?;
    run_with_a_disk_to_fill(folder.path());
    assert_eq!(distinct_values(&Weights::open(&folder)?)?, [1]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 5);
    save_sharded(&folder, &state(&lengths, 3)?, 4000)?;
    assert_eq!(distinct_values(&Weights::open(&folder)?)?, [3]);
    Ok(())
}

#[test]
fn a_reader_beside_saves_of_shards_gets_one_set() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let save_set = |value| save_sharded(&folder, &state(&[1; 12], value)?, 4);
    save_set(0)?;
    std::thread::scope(|scope| {
        let saver = scope.spawn(|| (1..20).try_for_each(save_set));
        while !saver.is_finished() {
            let opened: Vec<_> = (0..20).map(|_| Weights::open(&folder)).collect::<Result<_>>()?;
            for weights in opened {
                assert_eq!(distinct_values(&weights)?.len(), 1);
            }
        }
        saver.join().unwrap()
    })
}

#[test]
fn a_save_beside_replays_has_one_steps_tensors() -> Result<()> {
    let (counters, file) = (state(&[5000; 40], 0)?, tempfile::NamedTempFile::new().unwrap());
    let all: Vec<Tensor<i32>> = counters.values().filter_map(|counter| counter.downcast()).collect();
    let graph = fast().capture(|| all.iter().try_for_each(|counter| counter.copy_from(&counter.add(1)?)))?;
    let (checkpoint, done) = (Checkpoint::default().part("counters", counters), AtomicBool::new(false));
    graph.replay()?;
    let seen = std::thread::scope(|scope| {
        scope.spawn(|| std::iter::repeat_with(|| graph.replay().unwrap()).find(|()| done.load(Relaxed)));
        let saved = |_| checkpoint.save(&file).and_then(|()| distinct_values(&Weights::open(&file)?));
        let seen: Result<Vec<_>> = (0..4).map(saved).collect();
        done.store(true, Relaxed);
        seen
    })?;
    assert!(seen.iter().all(|steps| steps.len() == 1), "{seen:?}");
    Ok(())
}

#[cfg(unix)]
#[test]
fn the_mode_and_a_link_stay() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let [target, link] = ["target.safetensors", "link.safetensors"].map(|name| folder.path().join(name));
    save(&target, &state(&[1], 1)?)?;
    std::fs::set_permissions(&target, PermissionsExt::from_mode(0o600)).unwrap();
    symlink("target.safetensors", &link).unwrap();
    save(&link, &state(&[1], 2)?)?;
    assert!(link.is_symlink());
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(distinct_values(&Weights::open(&target)?)?, [2]);
    Ok(())
}

#[test]
fn a_file_that_shrinks_while_it_is_open_is_an_error() -> Result<()> {
    let (state, file) = (state(&[100_000], 1)?, tempfile::NamedTempFile::new().unwrap());
    save(&file, &state)?;
    let weights = Weights::open(&file)?;
    std::fs::File::options().write(true).open(&file).unwrap().set_len(100).unwrap();
    refused(weights.load_into(&state), &["changed"]);
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn a_host_without_memory_gives_an_error_or_a_result() -> Result<()> {
    use crate::process::{role, succeeds, this_test};
    if role().is_none() {
        assert!(succeeds(this_test("child").env("MALLOC_ARENA_MAX", "1")).contains("1 passed"));
        return Ok(());
    }
    let (state, file) = (state(&[128 << 20], 1)?, tempfile::NamedTempFile::new().unwrap());
    let large = state["t00"].downcast::<i32>().unwrap();
    assert_eq!(large.narrow(0, 0, 1)?.to_vec()?, [1]);
    let pages: usize = std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').next().unwrap().parse().unwrap();
    let limit = [format!("--as={}", pages * 4096 + (256 << 20)), format!("--pid={}", std::process::id())];
    succeeds(std::process::Command::new("prlimit").args(limit));
    refused(large.to_vec(), &["memory"]);
    match save(&file, &state) {
        Ok(()) => assert!(file.path().metadata().unwrap().len() > 512 << 20),
        error => refused(error, &["memory"]),
    }
    Ok(())
}
