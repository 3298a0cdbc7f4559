//! Whole training steps of train_gpt's model: bf16 with f32 master weights, clipping and AdamW.

#[allow(dead_code)] // It also generates text.
#[path = "../../examples/train_gpt/model.rs"]
mod model;

use std::time::Instant;

use vulkern::optim::clip_grad_norm;
use vulkern::{Device, Result, Rng, Tensor, bf16};

use crate::workload::{Setup, Workload, on_wall, sized};
use model::{Config, Gpt};

pub const WORKLOADS: &[(&str, Setup)] = &[
    ("gpt-small-eager", |device| train(device, (SMALL, 32), false)),
    ("gpt-small", gpt_small),
    ("gpt2-124m", |device| train(device, (GPT2, 16), true)),
    ("gpt2-124m-odd", |device| train(device, (Config { vocabulary: 50257, ..GPT2 }, 16), true)),
];

const TINY: Config = Config { vocabulary: 65, context: 32, width: 64, heads: 4, layers: 2 };
const SMALL: Config = Config { vocabulary: 65, context: 128, width: 128, heads: 4, layers: 4 };
const GPT2: Config = Config { vocabulary: 50304, context: 1024, width: 768, heads: 12, layers: 12 };

pub fn gpt_small(device: &Device) -> Result<Workload> {
    train(device, (SMALL, 32), true)
}

fn train(device: &Device, full: (Config, usize), replayed: bool) -> Result<Workload> {
    let start = Instant::now();
    let (config, batch) = sized(device, full, (TINY, 4));
    let model = Gpt::<bf16>::new(config, &Rng::new(device, 1)?, None)?;
    let mut optimizer = model.optimizer()?;
    optimizer.set_lr(3e-4)?;
    let mut random = fastrand::Rng::with_seed(1);
    let mut tokens = || {
        let tokens: Vec<u32> = (0..batch * config.context).map(|_| random.u32(..config.vocabulary as u32)).collect();
        Tensor::from_slice(device, &tokens, [batch, config.context])
    };
    let ids = tokens()?;
    let targets = tokens()?.cast()?;
    let mut eager = move || {
        let loss = model.loss(&ids, &targets)?;
        let mut gradients = loss.backward()?;
        clip_grad_norm(&mut gradients, 1.0)?;
        optimizer.step(&gradients).map(|()| loss)
    };
    let mut step: Box<dyn FnMut() -> Result<Tensor<f32>>> = if replayed {
        let graph = device.capture(&mut eager)?;
        Box::new(move || graph.replay().map(|()| graph.output().clone()))
    } else {
        Box::new(eager)
    };

    let first = step()?.item()?;
    let peak = device.statistics().peak_bytes as f64 / f64::from(1 << 30);
    eprintln!("first step after {:.2} s, peak {peak:.2} GiB", start.elapsed().as_secs_f64());
    // Random targets start near the loss of a uniform guess, and one batch is soon learnt by heart.
    let uniform = (config.vocabulary as f32).ln();
    let later = (0..5).try_fold(first, |_, _| step()?.item())?;
    assert!((uniform..uniform + 0.5).contains(&(first + 0.05)) && later < first, "wrong losses: {first}, then {later}");
    Ok(on_wall(device, step))
}
