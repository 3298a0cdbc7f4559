//! Batches of environments, each of which restarts when its episode ends.

use super::Transition;
use crate::kernels::{self, RlWorld};
use crate::{Result, Rng, StateDict, Tensor};

/// What [`Environment::step`] gives, with a first axis for the environments.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Step {
    /// What happened. Where an episode has ended, its `next_observation` is that episode's last.
    pub transition: Transition,
    /// What to act on next. Where an episode has ended, it is the first of a new one.
    pub observation: Tensor<f32>,
    /// The episode's rewards up to and with this step.
    pub episode_return: Tensor<f32>,
    /// The number of those steps.
    pub episode_length: Tensor<i32>,
}

/// A batch of environments with discrete actions. Clones share their state.
pub trait Environment: sealed::Sealed {
    /// The number of environments.
    fn count(&self) -> usize {
        self.worlds().tallies.shape()[0]
    }

    /// The values in one observation.
    fn observation_size(&self) -> usize {
        self.worlds().rules.observed
    }

    /// An action is a number below this.
    fn action_count(&self) -> usize {
        self.worlds().rules.choices
    }

    /// A copy of the present observations, as [count, observation size].
    fn observation(&self) -> Result<Tensor<f32>> {
        self.worlds().launch(self.worlds().rules.ops.observation, false, None).map(|step| step.observation)
    }

    /// Starts a new episode everywhere, and gives its first observations.
    fn reset(&self) -> Result<Tensor<f32>> {
        let worlds = self.worlds();
        let op = self.worlds().rules.ops.reset;
        worlds.states.storage().discard(op)?;
        worlds.tallies.storage().discard(op)?;
        worlds.launch(op, true, None).map(|step| step.observation)
    }

    /// Takes one action in each environment, and restarts those whose episode ends.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) unless `actions` is \[count\]. An action out of range leaves its
    /// environment as it was, and all that follows from them gives [`Error::Argument`](crate::Error::Argument) until
    /// [`reset`](Self::reset).
    fn step(&self, actions: &Tensor<i32>) -> Result<Step> {
        let worlds = self.worlds();
        let op = self.worlds().rules.ops.step;
        actions.expect_shape(op, "actions", [self.count()])?;
        actions.expect_device(op, "actions", worlds.rng.device())?;
        worlds.launch(op, true, Some(actions.untracked_contiguous(op)?))
    }

    /// For a checkpoint: the environments' states and their episodes' tallies. The generator has its own.
    fn state_dict(&self) -> StateDict {
        [("states".into(), (&self.worlds().states).into()), ("tallies".into(), (&self.worlds().tallies).into())].into()
    }
}

mod sealed {
    pub trait Sealed {
        fn worlds(&self) -> &super::Worlds;
    }
}

#[derive(Debug)]
struct Ops {
    new: &'static str,
    observation: &'static str,
    reset: &'static str,
    step: &'static str,
}

#[derive(Debug)]
struct Rules {
    ops: Ops,
    world: RlWorld,
    state_size: usize,
    observed: usize,
    choices: usize,
    /// The step at which an episode is truncated.
    limit: usize,
}

macro_rules! environment {
    ($name:ident, $rules:ident: $($field:ident: $value:expr),*) => {
        static $rules: Rules = Rules {
            ops: Ops {
                new: stringify!($name),
                observation: concat!(stringify!($name), "::observation"),
                reset: concat!(stringify!($name), "::reset"),
                step: concat!(stringify!($name), "::step"),
            },
            $($field: $value),*
        };

        impl sealed::Sealed for $name {
            fn worlds(&self) -> &Worlds {
                &self.0
            }
        }

        impl Environment for $name {}
    };
}

/// Gymnasium's CartPole-v1. It observes the cart's position and velocity, and the pole's angle and its rate. Action 0
/// pushes left and 1 right. Each step earns 1, until the pole passes 12° or the cart 2.4, or for 500 steps.
#[derive(Debug, Clone)]
pub struct CartPole(Worlds);
environment!(CartPole, CART_POLE: world: RlWorld::CartPole, state_size: 4, observed: 4, choices: 2, limit: 500);

impl CartPole {
    /// `count` carts at the start of an episode. Each step and each reset makes one draw from `rng`.
    ///
    /// Reference: Gymnasium's CartPole-v1.
    pub fn new(rng: &Rng, count: usize) -> Result<Self> {
        Worlds::new(&CART_POLE, rng, count).map(Self)
    }

    /// Starts each cart's episode from its row of `state`, which is [count, 4] like an observation.
    pub fn set_state(&self, state: &Tensor<f32>) -> Result<()> {
        const OP: &str = "CartPole::set_state";
        state.expect_shape(OP, "state", self.0.states.shape())?;
        state.expect_device(OP, "state", self.0.rng.device())?;
        self.0.states.copy_from(&state.detach())?;
        self.0.tallies.copy_from(&Tensor::zeros(state.device(), [])?)
    }
}

/// The task of Gymnasium's LunarLander-v3, without wind, on a rigid body with two sprung feet.
///
/// It observes the position, the velocity, the angle and its rate, and whether each foot touches. The actions are to
/// do nothing, and to fire the left, the main or the right engine. An episode ends with 100 once the lander lies
/// still, with −100 if its hull touches the ground or it leaves the sides, or after 1,000 steps.
#[derive(Debug, Clone)]
pub struct LunarLander(Worlds);
environment!(LunarLander, LANDER: world: RlWorld::Lander, state_size: 24, observed: 8, choices: 4, limit: 1000);

impl LunarLander {
    /// `count` landers at the start of an episode. Each step and each reset makes one draw from `rng`.
    ///
    /// Reference: Gymnasium's LunarLander-v3, but for the physics.
    pub fn new(rng: &Rng, count: usize) -> Result<Self> {
        Worlds::new(&LANDER, rng, count).map(Self)
    }
}

#[derive(Debug, Clone)]
pub struct Worlds {
    rules: &'static Rules,
    rng: Rng,
    states: Tensor<f32>,
    /// Each episode's return and length so far.
    tallies: Tensor<f32>,
}

impl Worlds {
    fn new(rules: &'static Rules, rng: &Rng, count: usize) -> Result<Self> {
        let zeros = |width| Tensor::filled(rules.ops.new, rng.device(), &[count, width], 0.0);
        let worlds = Self { rules, rng: rng.clone(), states: zeros(rules.state_size)?, tallies: zeros(2)? };
        worlds.launch(rules.ops.new, true, None).map(|_| worlds)
    }

    /// Without `actions`, only the observation of the result has values.
    fn launch(&self, op: &'static str, draws: bool, actions: Option<Tensor<i32>>) -> Result<Step> {
        let Rules { world, state_size, observed, choices, limit, .. } = *self.rules;
        let device = self.rng.device();
        let count = self.tallies.shape()[0];
        let acts = actions.is_some();
        let rows = if acts { count } else { 0 };
        let transition = Transition {
            observation: Tensor::uninit(op, device, [rows, observed])?,
            action: actions.map_or_else(|| Tensor::uninit(op, device, [0]), Ok)?,
            reward: Tensor::uninit(op, device, [rows])?,
            next_observation: Tensor::uninit(op, device, [rows, observed])?,
            terminated: Tensor::uninit(op, device, [rows])?,
            truncated: Tensor::uninit(op, device, [rows])?,
        };
        let step = Step {
            transition,
            observation: Tensor::uninit(op, device, [count, observed])?,
            episode_return: Tensor::uninit(op, device, [rows])?,
            episode_length: Tensor::uninit(op, device, [rows])?,
        };
        kernels::RlEnvironment {
            states: &self.states,
            tallies: &self.tallies,
            draw: draws.then(|| self.rng.draw(op)).transpose()?.as_ref(),
            actions: acts.then_some(&step.transition.action),
            observation: &step.observation,
            before: acts.then_some(&step.transition.observation),
            after: acts.then_some(&step.transition.next_observation),
            reward: acts.then_some(&step.transition.reward),
            terminated: acts.then_some(&step.transition.terminated),
            truncated: acts.then_some(&step.transition.truncated),
            episode_return: acts.then_some(&step.episode_return),
            episode_length: acts.then_some(&step.episode_length),
            count,
            state_size,
            observed,
            choices,
            limit,
            world,
        }
        .launch_as(op)?;
        Ok(step)
    }
}
