//! A training step: one graph, or two with the mean of the ranks' gradients taken between them.

use vulkern::nn::Module;
use vulkern::optim::{AdamW, GradientBuffer, LossScaler, Schedule, clip_grad_norm};
use vulkern::{Float, Gradients, Graph, Result, Tensor};

use crate::model::Gpt;
use crate::ranks::World;

pub struct Trainer {
    pub optimizer: AdamW,
    pub schedule: Schedule,
    pub scaler: Option<LossScaler>,
}

impl Trainer {
    fn backward(&self, loss: &Tensor<f32>) -> Result<Gradients> {
        self.scaler.as_ref().map_or(Ok(loss.clone()), |scaler| scaler.scale(loss))?.backward()
    }

    fn update(&mut self, mut gradients: Gradients) -> Result<()> {
        if let Some(scaler) = &mut self.scaler {
            scaler.unscale(&mut gradients)?;
        }
        clip_grad_norm(&mut gradients, 1.0)?;
        match &mut self.scaler {
            Some(scaler) => scaler.step(&mut self.optimizer, &mut gradients).and_then(|()| scaler.update())?,
            None => self.optimizer.step(&gradients)?,
        }
        self.schedule.step()
    }
}

pub struct Step<'a> {
    first: Graph<Tensor<f32>>,
    rest: Option<(&'a World, GradientBuffer, Graph<()>)>,
}

impl<'a> Step<'a> {
    pub fn capture<T: Float>(
        mut trainer: Trainer,
        model: &Gpt<T>,
        ids: &Tensor<u32>,
        targets: &Tensor<i32>,
        world: Option<&'a World>,
    ) -> Result<Self> {
        let device = ids.device();
        let mut sums = world.map(|_| GradientBuffer::new(model.parameters())).transpose()?;
        let first = device.capture(|| {
            let loss = model.loss(ids, targets)?;
            let gradients = trainer.backward(&loss)?;
            match &mut sums {
                Some(sums) => sums.accumulate(&gradients)?,
                None => trainer.update(gradients)?,
            }
            Ok(loss)
        })?;
        let Some((world, mut sums)) = world.zip(sums) else { return Ok(Self { first, rest: None }) };
        let update = device.capture(|| trainer.update(sums.gradients()).and_then(|()| sums.zero()))?;
        Ok(Self { first, rest: Some((world, sums, update)) })
    }

    pub fn replay(&mut self, sends_bf16: bool) -> Result<()> {
        self.first.replay()?;
        let Some((world, sums, update)) = &mut self.rest else { return Ok(()) };
        if sends_bf16 { world.all_reduce_bf16(sums) } else { world.all_reduce(sums) }?;
        update.replay()
    }

    /// That of the latest replay.
    pub fn loss(&self) -> &Tensor<f32> {
        self.first.output()
    }
}
