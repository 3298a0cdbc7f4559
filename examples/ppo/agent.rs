//! PPO with an actor and a critic of two hidden layers each. An iteration reads nothing back, so it is one graph.

use vulkern::nn::{Linear, Module};
use vulkern::optim::{Adam, AdamOptions, clip_grad_norm};
use vulkern::rl::{Environment, RolloutBuffer, Transition, evaluate_actions, gae, ppo_clip_loss, sample_actions};
use vulkern::{Activation, LinearOptions, Reduction, Result, Rng, Tensor, no_grad};

const HIDDEN: usize = 64;
const EPOCHS: usize = 2;
const MINIBATCHES: usize = 4;
const CLIP: f32 = 0.2;
const LAMBDA: f32 = 0.95;

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The steps of each environment in an iteration. The minibatches divide them.
    pub steps: usize,
    pub gamma: f32,
    /// The critic learns rewards times this, which keeps its values near 1.
    pub reward_scale: f32,
    pub entropy_bonus: f32,
    pub lr: f64,
}

impl Settings {
    pub const CART_POLE: Self = Self { steps: 32, gamma: 0.99, reward_scale: 0.02, entropy_bonus: 0.0, lr: 3e-3 };
    pub const LANDER: Self = Self { steps: 64, gamma: 0.995, reward_scale: 0.02, entropy_bonus: 1e-3, lr: 3e-3 };
}

struct Network([Linear<f32>; 3]);

impl Network {
    /// With a small `last_gain`, a policy starts close to even.
    fn new(rng: &Rng, inputs: usize, outputs: usize, last_gain: f32) -> Result<Self> {
        let layer = |inputs, outputs, gain: f32| {
            let weight = rng.normal([outputs, inputs], 0.0, gain / (inputs as f32).sqrt())?;
            Linear::from_tensors(weight, Some(Tensor::zeros(rng.device(), [outputs])?))
        };
        Ok(Self([layer(inputs, HIDDEN, 1.0)?, layer(HIDDEN, HIDDEN, 1.0)?, layer(HIDDEN, outputs, last_gain)?]))
    }

    fn forward(&self, x: &Tensor<f32>) -> Result<Tensor<f32>> {
        let [first, second, last] = &self.0;
        let tanh = LinearOptions::default().activation(Activation::Tanh);
        last.forward(&second.forward_with(&first.forward_with(x, tanh)?, tanh)?)
    }
}

pub struct Agent<E> {
    pub environment: E,
    pub optimizer: Adam,
    settings: Settings,
    rng: Rng,
    actor: Network,
    critic: Network,
    rollout: RolloutBuffer,
}

impl<E: Environment> Agent<E> {
    pub fn new(environment: E, settings: Settings, rng: &Rng) -> Result<Self> {
        let size = environment.observation_size();
        let actor = Network::new(rng, size, environment.action_count(), 0.01)?;
        let critic = Network::new(rng, size, 1, 1.0)?;
        let parameters = [actor.0.parameters(), critic.0.parameters()].concat();
        let optimizer = Adam::new(parameters, AdamOptions::default().lr(settings.lr).eps(1e-5))?;
        let rollout = RolloutBuffer::new(rng.device(), [settings.steps, environment.count()], [size], [])?;
        Ok(Self { environment, optimizer, settings, rng: rng.clone(), actor, critic, rollout })
    }

    /// Actions from the policy, and their log-probabilities.
    pub fn act(&self, observation: &Tensor<f32>) -> Result<(Tensor<i32>, Tensor<f32>)> {
        no_grad(|| sample_actions(&self.actor.forward(observation)?, &self.rng))
    }

    /// A rollout and its update. It gives the sum of the returns of the episodes that ended, and their number.
    pub fn iterate(&mut self) -> Result<Tensor<f32>> {
        let ended = self.collect()?;
        let Settings { gamma, reward_scale, .. } = self.settings;
        let Transition { observation, action, reward, next_observation, terminated, truncated, .. } =
            self.rollout.transitions();
        let worth = |observation| no_grad(|| self.critic.forward(observation)?.squeeze(-1));
        let reward = reward.mul(reward_scale)?;
        let value = worth(observation)?;
        let next_value = worth(next_observation)?;
        let (advantage, returns) = gae(&reward, &value, &next_value, terminated, truncated, gamma, LAMBDA)?;
        let advantage = advantage.sub(advantage.mean(..)?)?.div(advantage.std(.., 1)?.add(1e-8)?)?;

        let log_prob = self.rollout.log_prob().clone();
        let floats = [observation.clone(), log_prob, advantage, returns];
        let action = action.flatten(0, 1)?;
        for _ in 0..EPOCHS {
            for rows in self.rng.randperm(action.numel())?.chunk(MINIBATCHES, 0)? {
                let [observation, log_prob, advantage, returns] =
                    floats.each_ref().map(|x| x.flatten(0, 1)?.index_select(0, &rows));
                self.update(&observation?, &action.index_select(0, &rows)?, [&log_prob?, &advantage?, &returns?])?;
            }
        }
        Ok(ended)
    }

    fn collect(&self) -> Result<Tensor<f32>> {
        self.rollout.reset()?;
        let mut observation = self.environment.observation()?;
        let mut returns = Vec::new();
        for _ in 0..self.settings.steps {
            let (actions, log_prob) = self.act(&observation)?;
            let step = self.environment.step(&actions)?;
            self.rollout.append(&step.transition, &log_prob, None)?;
            returns.push(step.episode_return);
            observation = step.observation;
        }
        let Transition { terminated, truncated, .. } = self.rollout.transitions();
        let ended = terminated.logical_or(truncated)?.cast::<f32>()?;
        Tensor::stack(&[Tensor::stack(&returns, 0)?.mul(&ended)?.sum(..)?, ended.sum(..)?], 0)
    }

    fn update(
        &mut self,
        observation: &Tensor<f32>,
        action: &Tensor<i32>,
        [old_log_prob, advantage, returns]: [&Tensor<f32>; 3],
    ) -> Result<()> {
        let (log_prob, entropy) = evaluate_actions(&self.actor.forward(observation)?, action)?;
        let misjudged = self.critic.forward(observation)?.squeeze(-1)?.mse_loss(returns, Reduction::Mean)?;
        let mut loss = ppo_clip_loss(&log_prob, old_log_prob, advantage, CLIP)?.add(misjudged)?;
        if self.settings.entropy_bonus > 0.0 {
            loss = loss.sub(entropy.mean(..)?.mul(self.settings.entropy_bonus)?)?;
        }
        let mut gradients = loss.backward()?;
        clip_grad_norm(&mut gradients, 0.5)?;
        self.optimizer.step(&gradients)
    }
}
