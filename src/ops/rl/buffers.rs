//! Transitions, and the two buffers that keep them.

use super::table::{Column, Cursor};
use crate::{AnyTensor, Device, Error, Number, Result, Rng, StateDict, Tensor};

/// The element of an action: `i32` for a discrete one, and `f32` for a continuous one.
pub trait Action: Number + sealed::Sealed {}
impl Action for i32 {}
impl Action for f32 {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for i32 {}
    impl Sealed for f32 {}
}

/// A batch of steps of an environment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Transition<A: Action = i32> {
    /// What the agent saw.
    pub observation: Tensor<f32>,
    /// What it did.
    pub action: Tensor<A>,
    /// What it earned.
    pub reward: Tensor<f32>,
    /// Where that led, before any restart.
    pub next_observation: Tensor<f32>,
    /// Whether the episode has reached its end, so that no value follows.
    pub terminated: Tensor<bool>,
    /// Whether the episode was cut short. The value of `next_observation` still counts.
    pub truncated: Tensor<bool>,
}

impl<A: Action> Transition<A> {
    /// Transitions from an environment of your own.
    pub fn new(
        observation: Tensor<f32>,
        action: Tensor<A>,
        reward: Tensor<f32>,
        next_observation: Tensor<f32>,
        terminated: Tensor<bool>,
        truncated: Tensor<bool>,
    ) -> Self {
        Self { observation, action, reward, next_observation, terminated, truncated }
    }

    fn uninit(
        op: &'static str,
        device: &Device,
        batch: &[usize],
        observation: &[usize],
        action: &[usize],
    ) -> Result<Self> {
        Ok(Self {
            observation: Tensor::uninit(op, device, [batch, observation].concat())?,
            action: Tensor::uninit(op, device, [batch, action].concat())?,
            reward: Tensor::uninit(op, device, batch)?,
            next_observation: Tensor::uninit(op, device, [batch, observation].concat())?,
            terminated: Tensor::uninit(op, device, batch)?,
            truncated: Tensor::uninit(op, device, batch)?,
        })
    }

    fn zeros(
        op: &'static str,
        device: &Device,
        batch: &[usize],
        observation: &[usize],
        action: &[usize],
    ) -> Result<Self> {
        let zeros = Self::uninit(op, device, batch, observation, action)?;
        for column in zeros.columns() {
            match column {
                Column::Words(_, x) => x.copy_from(&Tensor::zeros(device, [])?)?,
                Column::Flags(_, x) => x.copy_from(&Tensor::zeros(device, [])?)?,
            }
        }
        Ok(zeros)
    }

    fn columns(&self) -> Vec<Column> {
        vec![
            Column::words("observation", &self.observation),
            Column::words("action", &self.action),
            Column::words("reward", &self.reward),
            Column::words("next_observation", &self.next_observation),
            Column::Flags("terminated", self.terminated.clone()),
            Column::Flags("truncated", self.truncated.clone()),
        ]
    }
}

/// The steps of a batch of environments, for an on-policy method such as PPO. Clones share it.
#[derive(Debug, Clone)]
pub struct RolloutBuffer<A: Action = i32> {
    cursor: Cursor,
    transitions: Transition<A>,
    log_prob: Tensor<f32>,
    value: Tensor<f32>,
}

impl<A: Action> RolloutBuffer<A> {
    /// An empty buffer of `size`, which is [steps, environments], for observations and actions of these shapes.
    pub fn new(
        device: &Device,
        size: [usize; 2],
        observation: impl AsRef<[usize]>,
        action: impl AsRef<[usize]>,
    ) -> Result<Self> {
        const OP: &str = "RolloutBuffer";
        Ok(Self {
            cursor: Cursor::new(OP, "steps", device, size[0])?,
            transitions: Transition::zeros(OP, device, &size, observation.as_ref(), action.as_ref())?,
            log_prob: Tensor::filled(OP, device, &size, 0.0)?,
            value: Tensor::filled(OP, device, &size, 0.0)?,
        })
    }

    /// Copies in one step of every environment, with no gradient. `value` may be `None`, since values cost less in one
    /// batch after the rollout.
    ///
    /// # Errors
    /// [`Error::Shape`] names the field that does not fit. A full buffer stays as it is, and its next read gives
    /// [`Error::Argument`].
    pub fn append<'a>(
        &self,
        transition: &Transition<A>,
        log_prob: &Tensor<f32>,
        value: impl Into<Option<&'a Tensor<f32>>>,
    ) -> Result<()> {
        let columns = |transition: &Transition<A>, log_prob, value: Option<&Tensor<f32>>| {
            let extras = [Some(Column::words("log_prob", log_prob)), value.map(|value| Column::words("value", value))];
            transition.columns().into_iter().chain(extras.into_iter().flatten()).collect::<Vec<_>>()
        };
        let table = columns(&self.transitions, &self.log_prob, Some(&self.value));
        self.cursor.append("RolloutBuffer::append", &table, &columns(transition, log_prob, value.into()), None)
    }

    /// Makes the next step the first again. The old ones stay until they are overwritten.
    pub fn reset(&self) -> Result<()> {
        let extras = [Column::words("log_prob", &self.log_prob), Column::words("value", &self.value)];
        self.cursor.reset(&self.transitions.columns().into_iter().chain(extras).collect::<Vec<_>>())
    }

    /// The steps appended since the last reset. It waits for the device.
    pub fn len(&self) -> Result<usize> {
        self.cursor.used("RolloutBuffer::len")
    }

    /// Whether there are none. It waits for the device.
    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    /// The buffer's own tensors, each of [steps, environments, …].
    pub fn transitions(&self) -> &Transition<A> {
        &self.transitions
    }

    /// The log-probabilities that came with them.
    pub fn log_prob(&self) -> &Tensor<f32> {
        &self.log_prob
    }

    /// The values that came with them, or zeros where none ever did.
    pub fn value(&self) -> &Tensor<f32> {
        &self.value
    }
}

/// The latest transitions, in a ring, for an off-policy method such as DQN or SAC. Clones share it.
#[derive(Debug, Clone)]
pub struct ReplayBuffer<A: Action = i32> {
    cursor: Cursor,
    transitions: Transition<A>,
}

impl<A: Action> ReplayBuffer<A> {
    /// An empty ring of `capacity` transitions, for observations and actions of these shapes.
    pub fn new(
        device: &Device,
        capacity: usize,
        observation: impl AsRef<[usize]>,
        action: impl AsRef<[usize]>,
    ) -> Result<Self> {
        const OP: &str = "ReplayBuffer";
        Ok(Self {
            cursor: Cursor::new(OP, "capacity", device, capacity)?,
            transitions: Transition::zeros(OP, device, &[capacity], observation.as_ref(), action.as_ref())?,
        })
    }

    /// Copies in a batch, with no gradient, over the oldest transitions once the ring is full.
    ///
    /// # Errors
    /// [`Error::Shape`] names the field that does not fit, or `reward` for a batch larger than the ring.
    pub fn append(&self, batch: &Transition<A>) -> Result<()> {
        const OP: &str = "ReplayBuffer::append";
        match (batch.reward.shape(), self.cursor.capacity) {
            (&[rows], most) if rows <= most => {
                self.cursor.append(OP, &self.transitions.columns(), &batch.columns(), Some(rows))
            }
            (got, most) => Err(Error::shape(OP, "reward", format_args!("one axis of at most {most}"), got)),
        }
    }

    /// Draws `count` of the transitions, evenly and with replacement. It makes one draw from `rng`.
    ///
    /// # Errors
    /// From an empty buffer, reading the result gives [`Error::Argument`].
    pub fn sample(&self, count: usize, rng: &Rng) -> Result<Transition<A>> {
        const OP: &str = "ReplayBuffer::sample";
        let Transition { observation, action, .. } = &self.transitions;
        rng.expect_device(OP, action.device())?;
        let batch = Transition::uninit(OP, action.device(), &[count], &observation.shape()[1..], &action.shape()[1..])?;
        self.cursor.sample(OP, &self.transitions.columns(), &batch.columns(), &rng.draw(OP)?).map(|()| batch)
    }

    /// Forgets every transition.
    pub fn reset(&self) -> Result<()> {
        self.cursor.reset(&self.transitions.columns())
    }

    /// The transitions that it holds. It waits for the device.
    pub fn len(&self) -> Result<usize> {
        self.cursor.used("ReplayBuffer::len")
    }

    /// Whether there are none. It waits for the device.
    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    /// For a checkpoint: the ring under the names of a [`Transition`], and `cursor`, its next row and its length.
    pub fn state_dict(&self) -> StateDict {
        let Transition { observation, action, reward, next_observation, terminated, truncated } = &self.transitions;
        let named: [(&str, AnyTensor); 7] = [
            ("observation", observation.into()),
            ("action", action.into()),
            ("reward", reward.into()),
            ("next_observation", next_observation.into()),
            ("terminated", terminated.into()),
            ("truncated", truncated.into()),
            ("cursor", (&self.cursor.words).into()),
        ];
        named.into_iter().map(|(name, x)| (name.into(), x)).collect()
    }
}
