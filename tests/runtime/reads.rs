//! Reads, replays and saves that do not wait. A semaphore holds the device back, so no test depends on a time.

use std::task::{Context, Waker};

use vulkern::io::Checkpoint;
use vulkern::nn::{Linear, Module};
use vulkern::{Device, Mode, Result, Rng, Tensor};

use crate::common::options;
use crate::interop::Application;
use crate::{open, refused, vector};

#[test]
fn a_read_has_the_values_of_its_start_and_can_be_awaited() -> Result<()> {
    for options in [options(Mode::Fast), options(Mode::Audit).side_lanes()] {
        let (application, device) = Application::plain(options)?;
        let x = vector(&device, &[1, 2, 3, 4])?;
        let gate = application.gate(&device)?;
        x.copy_from(&x.add(1)?)?;
        let (mut whole, gaps) = (x.start_read()?, x.slice(0, .., 2)?.start_read()?);
        x.write(&[0; 4])?;
        assert!(
            !whole.is_ready() && std::pin::pin!(&mut whole).poll(&mut Context::from_waker(Waker::noop())).is_pending()
        );
        let awaited = std::thread::spawn(|| pollster::block_on(whole));
        drop(gate);
        assert_eq!(awaited.join().unwrap()?, [2, 3, 4, 5]);
        assert_eq!((gaps.wait()?, x.to_vec()?), (vec![2, 4], vec![0; 4]));
    }
    Ok(())
}

#[test]
fn a_finished_tensor_is_read_while_unrelated_work_is_held_up() -> Result<()> {
    let (application, device) = Application::plain(options(Mode::Fast))?;
    if device.info().kind == vulkern::DeviceKind::Discrete {
        crate::common::skip("with one queue this needs memory that the host can read; `read-when-busy` shows it here");
        return Ok(());
    }
    let (finished, other) = (vector(&device, &[1, 2, 3, 4])?.mul(2)?, vector(&device, &[5])?);
    device.synchronize()?;
    let gate = application.gate(&device)?;
    let late = other.add(1)?.start_read()?;
    assert_eq!(finished.to_vec()?, [2, 4, 6, 8]);
    assert_eq!(finished.slice(0, 1.., 2)?.to_vec()?, [4, 8]);
    assert!(!late.is_ready() && device.backlog()? > 0);
    drop(gate);
    assert_eq!(late.wait()?, [6]);
    Ok(())
}

#[test]
fn a_replay_that_would_wait_can_be_left_out() -> Result<()> {
    let (application, device) = Application::plain(options(Mode::Fast))?;
    let count = vector(&device, &[0])?;
    let step = device.capture(|| count.copy_from(&count.add(1)?))?;
    device.synchronize()?;
    assert_eq!(device.backlog()?, 0);
    let gate = application.gate(&device)?;
    let mut replays = 0;
    while step.try_replay()? {
        replays += 1;
    }
    assert!(replays > 1 && device.backlog()? == Device::MAX_BACKLOG, "{replays}");
    drop(gate);
    assert_eq!(count.to_vec()?, [replays]);
    Ok(())
}

#[test]
fn a_read_that_passes_other_work_still_brings_its_faults() -> Result<()> {
    for device in [open(|options| options)?, open(|options| options.side_lanes())?] {
        let table = Tensor::<f32>::ones(&device, [4, 2])?;
        let bad = table.index_select(0, &vector(&device, &[9])?)?;
        device.submit()?;
        let good = table.add(1.0)?;
        device.submit()?;
        let reads = [bad.start_read()?, good.start_read()?];
        let [bad, good] = reads.map(|read| read.wait());
        refused(bad, &["index_select", "9"]);
        assert_eq!(good?, [2.0; 8]);
    }
    Ok(())
}

#[test]
fn large_uploads_beside_the_work_keep_their_order() -> Result<()> {
    const LEN: usize = 3 << 20;
    let device = open(|options| options.side_lanes())?;
    let x = Tensor::<u32>::zeros(&device, [LEN])?;
    let step = device.capture(|| x.slice(0, .., LEN / 2)?.add(1))?;
    let mut reads = Vec::new();
    for value in 0..4 {
        x.write(&vec![value; LEN])?;
        step.replay()?;
        reads.push(step.output().start_read()?);
    }
    reads.into_iter().zip(1..).try_for_each(|(read, expected)| read.wait().map(|got| assert_eq!(got, [expected; 2])))
}

#[test]
fn an_idle_device_takes_the_pieces_of_an_upload_as_they_are_staged() -> Result<()> {
    // Three pieces and a part, into the middle of a tensor.
    let data: Vec<u32> = (0..(6 << 20) + 5).collect();
    for device in [open(|options| options)?, open(|options| options.side_lanes())?] {
        let x = Tensor::<u32>::zeros(&device, [data.len() + 2])?;
        device.synchronize()?;
        x.narrow(0, 1, data.len())?.write(&data)?;
        assert!(x.to_vec()? == [&[0], &data[..], &[0]].concat());
    }
    Ok(())
}

#[test]
fn uploads_and_replays_run_ahead_of_a_busy_device() -> Result<()> {
    const LEN: usize = 5 << 20;
    let (application, device) = Application::plain(options(Mode::Fast).side_lanes())?;
    let (x, sums) = (Tensor::<u32>::zeros(&device, [LEN])?, vector(&device, &[0u32; 2])?);
    let step = device.capture(|| sums.copy_from(&sums.mul(10)?.add(x.slice(0, .., LEN - 1)?)?))?;
    let gate = application.gate(&device)?;
    step.replay()?;
    for value in 1..4 {
        x.write(&vec![value; LEN])?;
        step.replay()?;
    }
    drop(gate);
    assert_eq!(sums.to_vec()?, [123; 2]);
    Ok(())
}

#[test]
fn a_snapshot_is_taken_without_waiting_and_saved_while_training_goes_on() -> Result<()> {
    let (application, device) = Application::plain(options(Mode::Fast))?;
    let (folder, rng) = (tempfile::tempdir().unwrap(), Rng::new(&device, 1)?);
    let [model, loaded] = [Linear::<f32>::new(&rng, 3, 2)?, Linear::new(&rng, 3, 2)?];
    let before = model.weight.to_vec()?;
    let gate = application.gate(&device)?;
    let snapshot = Checkpoint::default().part("model", model.state_dict()).snapshot()?;
    model.weight.detach().write(&[0.0; 6])?;
    let path = folder.path().join("run");
    std::thread::scope(|scope| {
        let saved = scope.spawn(|| snapshot.save(&path));
        drop(gate);
        saved.join().unwrap()
    })?;
    Checkpoint::default().part("model", loaded.state_dict()).load(&path)?;
    assert_eq!(loaded.weight.to_vec()?, before);
    Ok(())
}
