//! A whole iteration of the example ppo: the rollout, the advantages and the update.

#[allow(dead_code)] // It also has the lander's settings.
#[path = "../../examples/ppo/agent.rs"]
mod agent;

use vulkern::rl::CartPole;
use vulkern::{Device, Result, Rng};

use crate::workload::{Setup, Workload, on_wall, sized};
use agent::{Agent, Settings};

pub const WORKLOADS: &[(&str, Setup)] = &[("ppo-cartpole", ppo)];

fn ppo(device: &Device) -> Result<Workload> {
    let rng = Rng::new(device, 1)?;
    let mut agent = Agent::new(CartPole::new(&rng, sized(device, 4096, 16))?, Settings::CART_POLE, &rng)?;
    let graph = device.capture(|| agent.iterate())?;
    let episodes = || graph.replay().and_then(|()| Ok(graph.output().to_vec()?[1]));
    let first = episodes()?;
    let later = (0..10).try_fold(0.0, |_, _| episodes())?;
    assert!(later < first / 2.0, "it does not learn: {first} poles fell in an iteration, and then {later}");
    Ok(on_wall(device, move || graph.replay()))
}
