//! A fault follows the data: it is not lost, trained on or saved.

use vulkern::io::{Checkpoint, save};
use vulkern::nn::{Linear, Module};
use vulkern::optim::{AdamW, AdamWOptions, Ema, Schedule, ScheduleOptions, clip_grad_norm};
use vulkern::{Device, Error, Mode, Result, Rng, Tensor};

use crate::faults::on_another_thread;
use crate::{open, refused, vector};

struct Trainer {
    model: Linear<f32>,
    optimizer: AdamW,
    schedule: Schedule,
    labels: Tensor<i32>,
}

impl Trainer {
    fn new(device: &Device) -> Result<Self> {
        let model = Linear::new(&Rng::new(device, 1)?, 2, 3)?;
        let optimizer = AdamW::new(model.parameters(), AdamWOptions::default())?;
        let schedule = Schedule::new(&optimizer, ScheduleOptions::default().warmup(10))?;
        Ok(Self { model, optimizer, schedule, labels: vector(device, &[0, 1])? })
    }

    fn loss(&self) -> Result<Tensor<f32>> {
        self.model.forward(&Tensor::ones(self.labels.device(), [2, 2])?)?.cross_entropy(&self.labels)
    }

    fn step(&mut self) -> Result<Tensor<f32>> {
        let loss = self.loss()?;
        let mut gradients = loss.backward()?;
        clip_grad_norm(&mut gradients, 1.0)?;
        self.optimizer.step(&gradients)?;
        self.schedule.step().map(|()| loss)
    }

    fn checkpoint(&self) -> Checkpoint {
        let parts = Checkpoint::default().part("model", self.model.state_dict());
        parts.part("optimizer", self.optimizer.state_dict()).part("schedule", self.schedule.state_dict())
    }

    /// All of its state, after any errors that are due.
    fn bytes(&self) -> Vec<Vec<u8>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        (0..3).find_map(|_| self.checkpoint().save(&file).ok()).expect("a step that was left out spoils nothing");
        let bytes = std::fs::read(&file).unwrap();
        let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap();
        self.checkpoint().state_dict().unwrap().keys().map(|name| tensors.tensor(name).unwrap().data().into()).collect()
    }
}

fn in_each_mode(body: impl Fn(&Device) -> Result<()>) -> Result<()> {
    [Mode::Fast, Mode::Audit].into_iter().try_for_each(|mode| body(&open(|options| options.mode(mode))?))
}

#[test]
fn a_bad_result_is_an_error_on_every_thread() -> Result<()> {
    in_each_mode(|device| {
        let picked = vector(device, &[1.0f32, 2.0, 3.0])?.index_select(0, &vector(device, &[0, 5])?)?;
        let derived = picked.add(1.0)?.sum(..)?;
        for _ in 0..2 {
            assert!(matches!(on_another_thread(|| picked.to_vec()), Err(Error::Index { index: 5, size: 3, .. })));
            assert!(matches!(on_another_thread(|| derived.item()), Err(Error::Index { index: 5, .. })));
        }
        Ok(())
    })
}

#[test]
fn a_bad_step_stops_a_save_on_another_thread() -> Result<()> {
    in_each_mode(|device| {
        let (mut trainer, file) = (Trainer::new(device)?, tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&file, "old").unwrap();
        trainer.labels.write(&[0, 7])?;
        trainer.step()?;
        let state = trainer.model.state_dict();
        refused(on_another_thread(|| save(&file, &state)), &["cross_entropy", "7"]);
        assert_eq!(std::fs::read(&file).unwrap(), b"old");
        Ok(())
    })
}

#[test]
fn a_bad_label_moves_nothing_eagerly_or_replayed() -> Result<()> {
    in_each_mode(|device| {
        for replayed in [false, true] {
            let (mut trainer, mut clean) = (Trainer::new(device)?, Trainer::new(device)?);
            let graph = replayed.then(|| device.capture(|| trainer.step())).transpose()?;
            for (labels, is_good) in [([0, 1], true), ([0, 7], false), ([0, 1], true)] {
                trainer.labels.write(&labels)?;
                let loss = match &graph {
                    Some(graph) => graph.replay().map(|()| graph.output().clone())?,
                    None => trainer.step()?,
                };
                assert_eq!(loss.item().is_ok(), is_good);
                if is_good {
                    clean.step()?;
                }
                assert_eq!(trainer.bytes(), clean.bytes(), "replayed: {replayed}, labels {labels:?}");
            }
        }
        Ok(())
    })
}

#[test]
fn a_moving_average_stays_with_a_step_that_is_left_out() -> Result<()> {
    in_each_mode(|device| {
        for (step_replayed, update_replayed) in [(false, false), (true, false), (true, true)] {
            let mut trainer = Trainer::new(device)?;
            let mut ema = Ema::new(trainer.model.parameters(), 0.5)?;
            let step = step_replayed.then(|| device.capture(|| trainer.step())).transpose()?;
            let update = update_replayed.then(|| device.capture(|| ema.update())).transpose()?;
            for (labels, is_good) in [([0, 1], true), ([0, 7], false), ([0, 1], true), ([0, 7], false)] {
                let before = ema.averages()[0].to_vec()?;
                trainer.labels.write(&labels)?;
                step.as_ref().map_or_else(|| trainer.step().map(drop), |graph| graph.replay())?;
                update.as_ref().map_or_else(|| ema.update(), |graph| graph.replay())?;
                assert_eq!(device.synchronize().is_ok(), is_good);
                assert_eq!(ema.averages()[0].to_vec()? != before, is_good, "{step_replayed} {update_replayed}");
            }
            // An optimiser that steps no more holds nothing up.
            if !update_replayed {
                let before = ema.averages()[0].to_vec()?;
                ema.update()?;
                assert_ne!(ema.averages()[0].to_vec()?, before);
            }
        }
        Ok(())
    })
}

#[test]
fn printing_a_bad_loss_does_not_use_up_its_error() -> Result<()> {
    in_each_mode(|device| {
        let (mut trainer, file) = (Trainer::new(device)?, tempfile::NamedTempFile::new().unwrap());
        trainer.labels.write(&[0, 7])?;
        let loss = trainer.step()?;
        assert!(format!("{loss}").contains("cross_entropy"));
        refused(trainer.checkpoint().save(&file), &["cross_entropy"]);
        Ok(())
    })
}

#[test]
fn a_fault_names_its_replay() -> Result<()> {
    in_each_mode(|device| {
        let mut trainer = Trainer::new(device)?;
        let graph = device.capture(|| trainer.step())?;
        let replay = |at| trainer.labels.write(&[0, if at == 3 { 7 } else { 1 }]).and_then(|()| graph.replay());
        refused((1..=30).try_for_each(replay).and_then(|()| device.synchronize()), &["replay 3 "]);
        Ok(())
    })
}

#[test]
fn a_gradient_that_exists_is_never_none() -> Result<()> {
    let device = open(|options| options)?;
    let x = Tensor::<vulkern::bf16>::ones(&device, [1 << 22])?.requires_grad();
    let mut buffer = vulkern::optim::GradientBuffer::new([&x])?;
    buffer.accumulate(&x.sum(..)?.backward()?)?;
    device.empty_cache()?;
    device.set_memory_budget(Some(0));
    let gradient = buffer.gradients().get(&x).expect("it has one");
    assert!(matches!(gradient.to_vec(), Ok(_) | Err(Error::OutOfMemory { .. })));
    Ok(())
}
