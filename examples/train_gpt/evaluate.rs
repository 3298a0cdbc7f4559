//! What a trained model can do: a sample of its text, and its loss on text that it has not seen.

use vulkern::{Device, Float, Tensor};

use crate::model::Gpt;
use crate::text::windows;

pub fn generate<T: Float>(
    model: &Gpt<T>,
    device: &Device,
    context: usize,
    first: u8,
    random: &mut fastrand::Rng,
) -> vulkern::Result<Vec<u32>> {
    const LENGTH: usize = 300;
    const TEMPERATURE: f32 = 0.8;
    let mut tokens = vec![u32::from(first)];
    let stepper = model.stepper()?;
    let ids = Tensor::zeros(device, if stepper.is_some() { vec![1] } else { vec![1, context] })?;
    // One shape serves every token, so nothing more is compiled: a causal model never sees what pads a short window.
    let step = device.capture(|| {
        let logits = stepper.as_ref().map_or_else(|| model.next_logits(&ids), |step| step(&ids))?;
        logits.div(TEMPERATURE)?.softmax(-1)?.reshape([ids.numel(), logits.numel() / ids.numel()])
    })?;
    while tokens.len() < LENGTH {
        let mut window = tokens[tokens.len().saturating_sub(ids.numel())..].to_vec();
        let last = window.len() - 1;
        window.resize(ids.numel(), 0);
        ids.write(&window)?;
        step.replay()?;
        let chances = step.output().select(0, last as isize)?.to_vec()?;
        let left = chances.iter().scan(random.f32(), |left, chance| {
            *left -= chance;
            Some(*left)
        });
        tokens.push(left.take_while(|&left| left > 0.0).count().min(chances.len() - 1) as u32);
    }
    Ok(tokens)
}

/// The mean loss of every token but the first, in windows side by side.
pub fn validate<T: Float>(
    model: &Gpt<T>,
    tokens: &[u8],
    ids: &Tensor<u32>,
    targets: &Tensor<i32>,
) -> vulkern::Result<f64> {
    let predicted = tokens.len() - 1;
    let mut total = 0.0;
    for start in (0..predicted).step_by(ids.numel()) {
        let context = ids.shape()[1];
        let (batch_ids, batch_targets) = windows(tokens, (start..start + ids.numel()).step_by(context), context);
        ids.write(&batch_ids)?;
        targets.write(&batch_targets)?;
        total += f64::from(model.loss(ids, targets)?.item()?) * ids.numel().min(predicted - start) as f64;
    }
    Ok(total / predicted as f64)
}
