//! Who is told of a fault on the device, and when.

use vulkern::{Device, Error, Result, Tensor};

use crate::common::{both_modes, on};
use crate::vector;

fn look_up(ids: &Tensor<i32>) -> Result<Tensor<f32>> {
    Tensor::ones(ids.device(), [4, 2])?.embedding(ids)
}

#[track_caller]
fn expect_index<T: std::fmt::Debug>(result: Result<T>, bad: i64) {
    assert!(matches!(result, Err(Error::Index { op: "embedding", index, size: 4, .. }) if index == bad), "{result:?}");
}

pub fn on_another_thread<R: Send>(body: impl FnOnce() -> R + Send) -> R {
    std::thread::scope(|scope| scope.spawn(body).join().unwrap())
}

fn is_usable(device: &Device) -> Result<()> {
    look_up(&vector(device, &[3])?)?.to_vec().map(|row| assert_eq!(row, [1.0; 2]))
}

#[test]
fn a_fault_stays_with_its_result_until_it_is_cleared() {
    on(&crate::common::own_devices(), |device| {
        let first = look_up(&vector(device, &[0, -1])?)?;
        on_another_thread(|| is_usable(device))?;
        look_up(&vector(device, &[i32::MAX])?)?;
        expect_index(first.to_vec(), -1);
        expect_index(first.to_vec(), -1);
        device.clear_faults()?;
        assert_eq!(first.to_vec()?, [1.0, 1.0, 0.0, 0.0]);
        is_usable(device)
    });
}

#[test]
fn the_fault_of_a_thread_that_has_ended_reaches_no_other() {
    on(both_modes(), |device| {
        on_another_thread(|| look_up(&vector(device, &[9])?))?;
        on_another_thread(|| is_usable(device))?;
        is_usable(device)
    });
}

#[test]
fn a_graphs_fault_goes_to_the_thread_that_replayed_it() {
    on(both_modes(), |device| {
        let ids = vector(device, &[4])?;
        let graph = device.capture(|| look_up(&ids))?;
        on_another_thread(|| graph.replay().map(|()| expect_index(device.synchronize(), 4)))?;
        is_usable(device)?;

        graph.replay()?;
        drop(graph);
        on_another_thread(|| is_usable(device))?;
        expect_index(device.synchronize(), 4);
        Ok(())
    });
}

#[test]
fn a_later_replay_reports_the_fault_of_its_own_graph_only() {
    on(both_modes(), |device| {
        let (ids, good) = (vector(device, &[7])?, vector(device, &[0])?);
        let (graph, other) = (device.capture(|| look_up(&ids))?, device.capture(|| look_up(&good))?);
        graph.replay()?;
        // This waits until the fault has happened, without taking it.
        on_another_thread(|| device.synchronize())?;
        other.replay()?;
        expect_index(graph.replay(), 7);
        ids.write(&[1])?;
        graph.replay()?;
        assert_eq!(graph.output().to_vec()?, [1.0; 2]);
        Ok(())
    });
}
