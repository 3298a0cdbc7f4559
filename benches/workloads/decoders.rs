//! Whole language models from GGUF files, with default settings and each token read back. Their peer is llama.cpp.
//!
//! `VULKERN_BENCH_MODELS` names a folder that keeps the files, and for each workload a `NAME.json` that tells
//! llama_cpp_timing.py what was timed.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use vulkern::models::{Decoder, DecoderOptions, Llama, LlamaOptions};
use vulkern::{Device, Float, Result, Tensor, Tier, bf16, f16};

use crate::random_gguf::{Format, Shape};
use crate::workload::{Setup, Workload, check, host, last, on_wall, print_profile, sized};

macro_rules! workloads {
    ($($name:literal: $model:ident, $sequences:literal sequences of $prompt:literal, $steps:literal steps;)*) => {&[$(
        ($name, |device| Job { name: $name, model: $model, sequences: $sequences, prompt: $prompt, steps: $steps }.on(device)),
    )*]};
}

pub const WORKLOADS: &[(&str, Setup)] = workloads! {
    "decode-1b": LLAMA_1B, 1 sequences of 512, 64 steps;
    "decode-8b": LLAMA_8B, 1 sequences of 512, 64 steps;
    "decode-8b-long": LLAMA_8B, 1 sequences of 8192, 64 steps;
    "decode-8b-16": LLAMA_8B, 16 sequences of 512, 64 steps;
    "prefill-8b": LLAMA_8B, 1 sequences of 8192, 0 steps;
    "decode-30b-a3b": QWEN3_30B, 1 sequences of 512, 64 steps;
};

const EIGHT: Shape = Shape {
    layers: 32,
    width: 4096,
    hidden: 14_336,
    heads: 32,
    kv_heads: 8,
    head_size: 128,
    vocabulary: 128_256,
    tied: false,
    experts: None,
    usual: Format::Q4K,
    finer: Format::Q6K,
};
const LLAMA_8B: (&str, Shape) = ("8b-q4_k_m", EIGHT);
const LLAMA_1B: (&str, Shape) = (
    "1b-q8_0",
    Shape {
        layers: 16,
        width: 2048,
        hidden: 8192,
        head_size: 64,
        tied: true,
        usual: Format::Q8_0,
        finer: Format::Q8_0,
        ..EIGHT
    },
);
const QWEN3_30B: (&str, Shape) = (
    "30b-a3b-q4_k_m",
    Shape { layers: 48, width: 2048, hidden: 768, kv_heads: 4, vocabulary: 151_936, experts: Some([128, 8]), ..EIGHT },
);

/// It times one of the steps after the prompts, or without steps a prompt.
struct Job {
    name: &'static str,
    model: (&'static str, Shape),
    sequences: usize,
    prompt: usize,
    steps: usize,
}

impl Job {
    fn on(self, device: &Device) -> Result<Workload> {
        let (model, shape) = self.model;
        let experts = shape.experts.map(|_| [4, 2]);
        let tiny = Shape {
            layers: 2,
            width: 256,
            hidden: 256,
            heads: 4,
            kv_heads: 1,
            head_size: 64,
            vocabulary: 512,
            experts,
            ..shape
        };
        let (model, shape) = sized(device, (model.into(), shape), (format!("tiny-{model}"), tiny));
        let job =
            Self { prompt: sized(device, self.prompt, 4), steps: sized(device, self.steps, self.steps.min(4)), ..self };

        let scratch = tempfile::tempdir().expect("the models need a folder");
        let folder = std::env::var_os("VULKERN_BENCH_MODELS").map_or_else(|| scratch.path().into(), PathBuf::from);
        let path = job.write(&folder, &model, &shape).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
        match device.info().has(Tier::Bfloat16) {
            true => job.workload(&Llama::<bf16>::load(device, path, LlamaOptions::default())?),
            false => job.workload(&Llama::<f16>::load(device, path, LlamaOptions::default())?),
        }
    }

    /// Gives the model's first file.
    fn write(&self, folder: &Path, model: &str, shape: &Shape) -> std::io::Result<PathBuf> {
        std::fs::create_dir_all(folder)?;
        let file = shape.write(folder, model)?;
        let Self { name, sequences, prompt, steps, .. } = self;
        let job = serde_json::json!({ "file": file, "sequences": sequences, "prompt": prompt, "steps": steps });
        std::fs::write(folder.join(format!("{name}.json")), job.to_string())?;
        Ok(folder.join(file))
    }

    fn workload<T: Float>(&self, model: &Llama<T>) -> Result<Workload> {
        let (device, mut rng) = (model.device(), fastrand::Rng::with_seed(2));
        let mut prompt = || (0..self.prompt).map(|_| rng.i32(0..model.config().vocabulary as i32)).collect::<Vec<_>>();
        let prompts: Vec<_> = (0..self.sequences).map(|_| prompt()).collect();
        let mut decoder = model.decoder(&prompts, DecoderOptions::default().steps(self.steps))?;

        // The whole sequence in one pass shares no product or attention kernel with a step.
        let mut text = prompts[self.sequences - 1].clone();
        if self.steps > 0 {
            text.extend(decoder.tokens().to_vec()?.pop());
            decoder.step()?;
        }
        let whole = model.forward(&Tensor::from_slice(device, &text, [1, text.len()])?)?;
        check(&host(&last(decoder.logits(), 0)?)?, host(&last(&whole, 1)?)?, 0.15);
        if self.steps == 0 {
            return Ok(on_wall(device, move || decoder.resume(0, 0, &text).and_then(|()| decoder.tokens().to_vec())));
        }
        print_profile(device, || decoder.step());
        Ok(Box::new(move |runs| (0..runs).map(|_| timed_step(&mut decoder, &prompts)).sum()))
    }
}

/// Once the steps are used up, it first goes back to the end of the prompts.
fn timed_step<T: Float>(decoder: &mut Decoder<T>, prompts: &[Vec<i32>]) -> Result<Duration> {
    if decoder.steps_left() == 0 {
        for (sequence, prompt) in prompts.iter().enumerate() {
            decoder.resume(sequence, prompt.len() - 1, &prompt[prompt.len() - 1..])?;
        }
        decoder.tokens().to_vec()?;
    }
    let start = Instant::now();
    decoder.step()?;
    decoder.tokens().to_vec().map(|_| start.elapsed())
}
