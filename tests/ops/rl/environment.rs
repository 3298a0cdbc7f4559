//! CartPole against Gymnasium's trajectories, and LunarLander against the means of Gymnasium's episodes.

use vulkern::Rng;
use vulkern::rl::{CartPole, Environment, LunarLander, Step};

use super::faults;
use crate::harness::*;

fn act(environment: &impl Environment, device: &Device, actions: &[i32]) -> Result<Step> {
    environment.step(&Tensor::from_slice(device, actions, [actions.len()])?)
}

#[test]
fn cart_pole_follows_gymnasium() {
    let fixture = read_fixture("rl", "cart_pole/");
    let [starts, actions, results] = ["starts", "actions", "results"].map(|name| &fixture[name].1);
    on(both_modes(), |device| {
        let (steps, count) = (actions.shape[0], actions.shape[1]);
        let (carts, actions) =
            (CartPole::new(&Rng::new(device, 0)?, count)?, actions.upload::<i32>(device, Layout::Strided)?);
        carts.set_state(&starts.upload(device, Layout::Strided)?)?;
        let mut seen = carts.observation()?.to_vec()?;
        for step in 0..steps {
            let Step { transition, observation, episode_length, .. } =
                carts.step(&actions.narrow(0, step, 1)?.squeeze(0)?)?;
            assert_eq!(transition.observation.to_vec()?, std::mem::replace(&mut seen, observation.to_vec()?));
            let (next, reward) = (transition.next_observation.to_vec()?, transition.reward.to_vec()?);
            let (terminated, lengths) = (transition.terminated.to_vec()?, episode_length.to_vec()?);
            for cart in (0..count).filter(|&cart| !results.at(&[step, cart, 0]).is_nan()) {
                let (next, seen) = (&next[4 * cart..][..4], &seen[4 * cart..][..4]);
                // The pole is unstable: over these 1.2 s, a rounding grows some hundredfold.
                for (i, got) in next.iter().copied().chain([reward[cart], terminated[cart].into()]).enumerate() {
                    let expected = results.at(&[step, cart, i]);
                    assert!(
                        (f64::from(got) - expected).abs() < 5e-5,
                        "step {step}, cart {cart}: {got}, not {expected}"
                    );
                }
                assert_eq!(lengths[cart] as usize, step + 1);
                assert!(if terminated[cart] { seen.iter().all(|x| x.abs() <= 0.05) } else { seen == next });
            }
        }
        Ok(())
    });
}

struct Episode {
    total: f32,
    length: i32,
    last_reward: f32,
    truncated: bool,
}

/// Each environment's first episode under `pilot`. `watch` gets each step's observations, action and reward.
fn episodes(
    environment: &impl Environment,
    mut pilot: impl FnMut(&[f32]) -> i32,
    watch: impl Fn([&[f32]; 2], i32, f32),
) -> Result<Vec<Episode>> {
    let (mut seen, size, count) = (environment.reset()?, environment.observation_size(), environment.count());
    let (mut episodes, mut sums): (Vec<_>, _) = ((0..count).map(|_| None).collect(), vec![0.0; count]);
    while episodes.iter().any(Option::is_none) {
        let before = seen.to_vec()?;
        let actions: Vec<i32> = before.chunks(size).map(&mut pilot).collect();
        let Step { transition, observation, episode_return, episode_length, .. } =
            act(environment, seen.device(), &actions)?;
        let (after, rewards) = (transition.next_observation.to_vec()?, transition.reward.to_vec()?);
        let (terminated, truncated) = (transition.terminated.to_vec()?, transition.truncated.to_vec()?);
        for (i, episode) in episodes.iter_mut().enumerate().filter(|(_, episode)| episode.is_none()) {
            sums[i] += rewards[i];
            if !terminated[i] {
                watch([&before[i * size..][..size], &after[i * size..][..size]], actions[i], rewards[i]);
            }
            if terminated[i] || truncated[i] {
                let (total, length) = (episode_return.to_vec()?[i], episode_length.to_vec()?[i]);
                assert!((total - sums[i]).abs() < 1e-2, "a return of {total} from rewards of {}", sums[i]);
                *episode = Some(Episode { total, length, last_reward: rewards[i], truncated: truncated[i] });
            }
        }
        seen = observation;
    }
    Ok(episodes.into_iter().flatten().collect())
}

#[test]
fn a_balanced_pole_is_truncated_after_500_steps() -> Result<()> {
    let carts = CartPole::new(&Rng::new(both_modes()[0], 1)?, 5)?;
    assert_eq!((carts.count(), carts.observation_size(), carts.action_count()), (5, 4, 2));
    let balance = |seen: &[f32]| i32::from(0.02 * seen[0] + 0.1 * seen[1] + seen[2] + 0.3 * seen[3] > 0.0);
    for episode in episodes(&carts, balance, |_, _, reward| assert_eq!(reward, 1.0))? {
        assert_eq!((episode.total, episode.length, episode.truncated), (500.0, 500, true));
    }
    let next = act(&carts, both_modes()[0], &[0; 5])?;
    assert_eq!((next.episode_length.to_vec()?, next.transition.truncated.to_vec()?), (vec![1; 5], vec![false; 5]));
    Ok(())
}

/// The control law of Gymnasium's heuristic: lean toward the pad, and sink along a cone that ends on it.
fn heuristic(seen: &[f32]) -> i32 {
    let &[x, y, vx, vy, angle, spin, first, second] = seen else { panic!("a lander observes 8 values") };
    let flying = f32::from(first + second == 0.0);
    let turn = flying * (0.5 * ((0.5 * x + vx).clamp(-0.4, 0.4) - angle) - spin);
    let lift = 0.5 * (flying * (0.55 * x.abs() - y) - vy);
    match turn.abs() {
        size if lift > size.max(0.05) => 2,
        ..=0.05 => 0,
        _ => 2 - turn.signum() as i32,
    }
}

fn expect_documented_reward([before, after]: [&[f32]; 2], action: i32, reward: f32) {
    let worth = |s: &[f32]| 10.0 * (s[6] + s[7]) - 100.0 * (s[0].hypot(s[1]) + s[2].hypot(s[3]) + s[4].abs());
    let expected = worth(after) - worth(before) - [0.0, 0.03, 0.3, 0.03][action as usize];
    assert!((reward - expected).abs() < 1e-3, "{reward}, not {expected}, from {before:?} to {after:?}");
}

#[test]
fn the_heuristic_lands_and_random_actions_crash() {
    let returns = &read_fixture("rl", "lander/")["returns"].1.values;
    on(both_modes(), |device| {
        let (landers, mut random) = (LunarLander::new(&Rng::new(device, 2)?, 128)?, fastrand::Rng::with_seed(2));
        let flown = episodes(&landers, heuristic, expect_documented_reward)?;
        let tossed = episodes(&landers, |_| random.i32(0..4), expect_documented_reward)?;
        for (episodes, gymnasium, ending, least) in [(flown, returns[0], 100.0, 110), (tossed, returns[1], -100.0, 126)]
        {
            let mean = episodes.iter().map(|episode| f64::from(episode.total)).sum::<f64>() / 128.0;
            let count = episodes.iter().filter(|episode| episode.last_reward == ending).count();
            println!("{count} of 128 end with {ending}; the mean return is {mean}, and Gymnasium's {gymnasium}");
            assert!(count >= least && (mean - gymnasium).abs() < 50.0);
            assert!(episodes.iter().all(|episode| episode.truncated == (episode.length == 1000)));
        }
        Ok(())
    });
}

#[test]
fn the_lander_starts_and_answers_its_engines_as_gymnasiums_does() -> Result<()> {
    const COUNT: usize = 1024;
    let (fixture, device) = (read_fixture("rl", "lander/"), both_modes()[0]);
    let landers = LunarLander::new(&Rng::new(device, 4)?, COUNT)?;
    let mean = |x: &Array, i: usize| x.values.iter().skip(i).step_by(8).sum::<f64>() / COUNT as f64;
    let near = |got: f64, expected: f64| (got - expected).abs() < 0.004 + 0.07 * expected.abs();
    for action in 0..landers.action_count() {
        let start = landers.reset()?;
        (0..10).try_for_each(|_| act(&landers, device, &[action as i32; COUNT]).map(drop))?;
        let (sizes, change) = (Array::read(&start)?.map(f64::abs), Array::read(&landers.observation()?.sub(&start)?)?);
        for i in 0..8 {
            // Gymnasium's hull starts with a spin, from the jolt of its hinged legs.
            assert!(i == 4 || i == 5 || near(mean(&sizes, i), fixture["starts"].1.values[i]), "value {i} at the start");
            let (got, expected) = (mean(&change, i), fixture["changes"].1.at(&[action, i]));
            assert!(near(got, expected), "action {action} changes value {i} by {got}, not {expected}");
        }
    }
    Ok(())
}

#[test]
fn replayed_steps_give_the_bits_of_eager_ones() -> Result<()> {
    let device = both_modes()[0];
    let (eager, replayed) = (LunarLander::new(&Rng::new(device, 5)?, 3)?, LunarLander::new(&Rng::new(device, 5)?, 3)?);
    let actions = vector(device, &[0.0, 1.0, 3.0])?;
    let (graph, mut restarts) = (device.capture(|| replayed.step(&actions))?, 0);
    for _ in 0..120 {
        graph.replay()?;
        assert_eq!(graph.output().observation.to_vec()?, eager.step(&actions)?.observation.to_vec()?);
        restarts += graph.output().transition.terminated.to_vec()?.into_iter().filter(|&ended| ended).count();
    }
    assert!(restarts >= 3);
    assert!(eager.state_dict().into_keys().eq(["states", "tallies"]));
    Ok(())
}

#[test]
fn bad_actions_and_states_are_named() -> Result<()> {
    for device in &crate::common::own_devices() {
        let rng = Rng::new(device, 0)?;
        let (carts, landers) = (CartPole::new(&rng, 2)?, LunarLander::new(&rng, 1)?);
        let (before, step) = (carts.observation()?.to_vec()?, act(&carts, device, &[1, 2])?);
        faults(device, "CartPole::step: expected `actions` to be in 0..2, got 2");
        device.clear_faults()?;
        let after = step.observation.to_vec()?;
        assert!(after[..4] != before[..4] && after[4..] == before[4..]);
        act(&landers, device, &[-1])?;
        faults(device, "LunarLander::step: expected `actions` to be in 0..4, got -1");
        refused!(act(&landers, device, &[0, 0]), Shape, "LunarLander::step");
        let error = carts.set_state(&Tensor::zeros(device, [4])?).unwrap_err();
        assert_eq!(error.to_string(), "CartPole::set_state: expected `state` to have shape [2, 4], got shape [4]");
        assert_eq!(act(&CartPole::new(&rng, 0)?, device, &[])?.observation.shape(), [0, 4]);
        refused!(CartPole::new(&rng, usize::MAX), Limit, "CartPole");
    }
    Ok(())
}
