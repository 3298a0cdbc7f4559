//! The rollout and the ring.

use std::ops::Range;

use vulkern::Rng;
use vulkern::rl::{Action, ReplayBuffer, RolloutBuffer, Transition};

use super::faults;
use crate::harness::*;

/// Every field of a transition follows from its number. The observations are views.
fn numbered<A: Action + Value>(device: &Device, numbers: &[f64]) -> Result<Transition<A>> {
    let rows = |shift| Array::from_fn(&[numbers.len(), 5], |at| 10.0 * numbers[at[0]] + at[1] as f64 + shift);
    let each = |function: fn(f64) -> f64| numbers.iter().copied().map(function).collect::<Vec<_>>();
    Ok(Transition::new(
        rows(0.0).upload(device, Layout::Strided)?,
        vector(device, &each(|n| -n))?,
        vector(device, numbers)?,
        rows(0.5).upload(device, Layout::Offset)?,
        vector(device, &each(|n| n % 2.0))?,
        vector(device, &each(|n| n % 3.0))?,
    ))
}

fn span(numbers: Range<u32>) -> Vec<f64> {
    numbers.map(f64::from).collect()
}

/// The numbers of these transitions, after checking that each is whole.
fn numbers_of<A: Action + Value>(got: &Transition<A>) -> Result<Vec<f64>> {
    let numbers = Array::read(&got.reward)?.values;
    let fields = |t: &Transition<A>| {
        let observations = (t.observation.to_vec()?, t.next_observation.to_vec()?);
        Ok::<_, Error>((observations, t.action.to_vec()?, t.terminated.to_vec()?, t.truncated.to_vec()?))
    };
    assert_eq!(fields(got)?, fields(&numbered(got.reward.device(), &numbers)?)?);
    Ok(numbers)
}

#[test]
fn a_rollout_fills_up_and_starts_again() {
    on(both_modes(), |device| {
        let rollout = RolloutBuffer::<i32>::new(device, [3, 2], [5], [])?;
        let append = |first| {
            let step = numbered(device, &span(first..first + 2))?;
            rollout.append(&step, &step.reward.neg()?, &step.reward.clone().requires_grad())
        };
        assert!(rollout.is_empty()?);
        [1, 3, 5].into_iter().try_for_each(append)?;
        assert_eq!((rollout.len()?, rollout.transitions().observation.shape()), (3, &[3, 2, 5][..]));
        append(7)?;
        faults(device, "RolloutBuffer::append: expected `buffer` to be not yet full, got 3 of 3 steps");
        assert_eq!((rollout.len()?, numbers_of(rollout.transitions())?), (3, span(1..7)));
        expect_values(rollout.log_prob(), &[-1.0, -2.0, -3.0, -4.0, -5.0, -6.0])?;
        expect_values(rollout.value(), &span(1..7))?;
        rollout.reset()?;
        append(9)?;
        assert_eq!((rollout.len()?, numbers_of(rollout.transitions())?), (1, [span(9..11), span(3..7)].concat()));
        Ok(())
    });
}

#[test]
fn a_ring_keeps_the_latest_and_samples_them_evenly() {
    on(&crate::common::own_devices(), |device| {
        let (ring, rng) = (ReplayBuffer::<f32>::new(device, 7, [5], [])?, Rng::new(device, 3)?);
        let graph = device.capture(|| ring.sample(2100, &rng))?;
        let mut end = 1;
        for batch in [1, 2, 0, 3, 5, 7, 2] {
            ring.append(&numbered(device, &span(end..end + batch))?)?;
            end += batch;
            let held = span(end.saturating_sub(7).max(1)..end);
            graph.replay()?;
            let (drawn, mean) = (numbers_of(graph.output())?, 2100.0 / held.len() as f64);
            assert!(ring.len()? == held.len() && drawn.iter().all(|number| held.contains(number)));
            for number in &held {
                let count = drawn.iter().filter(|&drawn| drawn == number).count();
                assert!((count as f64 - mean).abs() < 4.0 * mean.sqrt(), "{count} of {number} among {held:?}");
            }
        }
        assert_ne!(numbers_of(graph.output())?, numbers_of(&ring.sample(2100, &rng)?)?);
        ring.reset()?;
        let empty = ring.sample(2, &rng)?;
        faults(device, "ReplayBuffer::sample: expected `buffer` to be not empty, got 0 of 7 transitions");
        assert!(empty.reward.to_vec().is_err());
        device.clear_faults()?;
        expect_values(&empty.reward, &[0.0; 2])
    });
}

#[test]
fn a_replayed_append_moves_the_cursor_and_a_checkpoint_keeps_it() -> Result<()> {
    let (device, folder) = (both_modes()[0], tempfile::tempdir().unwrap());
    let (ring, batch) = (ReplayBuffer::<i32>::new(device, 5, [5], [])?, numbered(device, &span(1..3))?);
    let graph = device.capture(|| ring.append(&batch))?;
    assert!(ring.is_empty()?);
    (0..2).try_for_each(|_| graph.replay())?;
    let (resumed, path) = (ReplayBuffer::<i32>::new(device, 5, [5], [])?, folder.path().join("ring"));
    vulkern::io::Checkpoint::default().part("ring", ring.state_dict()).save(&path)?;
    vulkern::io::Checkpoint::default().part("ring", resumed.state_dict()).load(&path)?;
    resumed.append(&numbered(device, &span(8..10))?)?;
    expect_values(&resumed.state_dict()["reward"].downcast::<f32>().unwrap(), &[9.0, 2.0, 1.0, 2.0, 8.0])
}

#[test]
fn a_bad_batch_is_refused_whole() -> Result<()> {
    let device = both_modes()[0];
    let (ring, rollout) = (ReplayBuffer::<i32>::new(device, 3, [5], [])?, RolloutBuffer::new(device, [3, 2], [5], [])?);
    let (good, mut bad) = (numbered(device, &span(0..2))?, numbered(device, &span(0..2))?);
    bad.truncated = Tensor::zeros(device, [3])?;
    let error = ring.append(&bad).unwrap_err().to_string();
    assert_eq!(error, "ReplayBuffer::append: expected `truncated` to have shape [2], got shape [3]");
    refused!(ring.append(&numbered(device, &span(0..4))?), Shape, "ReplayBuffer::append");
    refused!(rollout.append(&bad, &ones([2]), None), Shape, "RolloutBuffer::append");
    refused!(rollout.append(&good, &ones([2]), &ones([2, 1])), Shape, "RolloutBuffer::append");
    refused!(rollout.append(&good, &elsewhere([2]), None), WrongDevice, "RolloutBuffer::append");
    assert!(ring.is_empty()? && rollout.is_empty()?);
    refused!(ring.sample(1, &Rng::new(both_modes()[1], 0)?), WrongDevice, "ReplayBuffer::sample");
    refused!(ReplayBuffer::<i32>::new(device, 0, [5], []), Argument, "ReplayBuffer");
    refused!(ReplayBuffer::<i32>::new(device, 1 << 30, [1 << 30], []), Limit, "ReplayBuffer");
    refused!(RolloutBuffer::<f32>::new(device, [0, 2], [5], [2]), Argument, "RolloutBuffer");
    Ok(())
}
