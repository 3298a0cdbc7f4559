//! Trains a GPT on the bytes of a text, and prints a sample and the validation loss.

mod model;
mod text;

use std::error::Error;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};
use vulkern::nn::Module;
use vulkern::{AnyTensor, Device, DeviceKind, Float, Graph, Rng, Tensor, Tier, bf16, no_grad};

use model::{Config, Gpt};
use text::{Text, windows};

/// Trains a GPT on the bytes of a text, and prints a sample and the loss on the text's last tenth.
#[derive(Parser)]
struct Args {
    /// The text to learn [default: vulkern's own sources]
    #[arg(long, value_name = "FILE")]
    text: Option<PathBuf>,
    /// Training steps [default: 300 for tiny, 2000 for the others]
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    /// The seed of the weights, the batches and the sample
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// The model's size [default: small on a GPU, tiny on a software device]
    #[arg(long)]
    preset: Option<Preset>,
    /// Prints the time of each kernel in the last step, and writes a trace that Perfetto opens
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Preset {
    /// Width 64, 2 layers, context 32, batch 16
    Tiny,
    /// Width 128, 4 layers, context 128, batch 32
    Small,
    /// Width 768, 12 layers, context 1024, batch 16
    Gpt2,
}

struct Plan {
    config: Config,
    batch: usize,
    steps: u64,
    peak_lr: f64,
}

impl Plan {
    fn new(preset: Preset, vocabulary: usize, steps: Option<u64>) -> Self {
        let ([context, width, heads, layers, batch], usual_steps, peak_lr) = match preset {
            Preset::Tiny => ([32, 64, 4, 2, 16], 300, 4e-3),
            Preset::Small => ([128, 128, 4, 4, 32], 2000, 2e-3),
            Preset::Gpt2 => ([1024, 768, 12, 12, 16], 2000, 6e-4),
        };
        Self {
            config: Config { vocabulary, context, width, heads, layers },
            batch,
            steps: steps.unwrap_or(usual_steps),
            peak_lr,
        }
    }

    /// A linear warm-up, then a cosine down to a tenth.
    fn lr(&self, step: u64) -> f64 {
        let warm = ((step + 1) as f64 / (self.steps / 10).clamp(1, 100) as f64).min(1.0);
        self.peak_lr * warm * (0.55 + 0.45 * (std::f64::consts::PI * step as f64 / self.steps as f64).cos())
    }
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("train_gpt: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &Args) -> Result<(), Box<dyn Error>> {
    let text = Text::load(args.text.as_deref())?;
    let device = Device::new()?;
    let suited = if device.info().kind == DeviceKind::Software { Preset::Tiny } else { Preset::Small };
    let plan = Plan::new(args.preset.unwrap_or(suited), text.alphabet.len(), args.steps);
    // Without tensor cores that take it, bf16 would save little.
    if device.info().has(Tier::Bfloat16) {
        train::<bf16>(args, &device, &plan, &text)
    } else {
        train::<f32>(args, &device, &plan, &text)
    }
}

fn train<T: Float>(args: &Args, device: &Device, plan: &Plan, text: &Text) -> Result<(), Box<dyn Error>> {
    let (context, batch) = (plan.config.context, plan.batch);
    let (training, validation) = text.split(context)?;
    let create = |path| std::fs::File::create(path).map_err(|error| format!("cannot write {path:?}: {error}"));
    let trace = args.profile.as_ref().map(create).transpose()?;
    let model = Gpt::<T>::new(plan.config, &Rng::new(device, args.seed)?)?;
    let mut optimizer = model.optimizer()?;
    let tiers: Vec<String> = device.info().tiers.iter().map(Tier::to_string).collect();
    let parameters: usize = model.parameters().iter().map(AnyTensor::numel).sum();
    eprintln!("{} ({}): {parameters} parameters in {}", device.info().name, tiers.join(", "), T::DTYPE);

    let (ids, targets) = (Tensor::zeros(device, [batch, context])?, Tensor::zeros(device, [batch, context])?);
    let graph = device.capture(|| model.step(&mut optimizer, &ids, &targets))?;
    let mut random = fastrand::Rng::with_seed(args.seed);
    let mut progress = Progress::new(plan.steps, batch * context)?;
    for step in 0..plan.steps {
        let starts = std::iter::repeat_with(|| random.usize(..training.len() - context)).take(batch);
        let (batch_ids, batch_targets) = windows(training, starts, context);
        ids.write(&batch_ids)?;
        targets.write(&batch_targets)?;
        optimizer.set_lr(plan.lr(step))?;
        match trace.as_ref().filter(|_| step + 1 == plan.steps) {
            Some(mut file) => {
                let ((), profile) = device.profile(|| graph.replay())?;
                progress.bar.suspend(|| eprintln!("{profile}"));
                file.write_all(profile.to_trace().as_bytes())?;
            }
            None => graph.replay()?,
        }
        progress.show(step + 1, &graph)?;
    }
    drop(graph);

    let (sample, loss) = no_grad(|| -> vulkern::Result<_> {
        Ok((
            generate(&model, device, context, training[0], &mut random)?,
            validate(&model, validation, &ids, &targets)?,
        ))
    })?;
    let sample: Vec<u8> = sample.iter().map(|&token| text.alphabet[token as usize]).collect();
    // A text may hold any bytes, but a terminal would obey control codes.
    let sample =
        String::from_utf8_lossy(&sample).replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}");
    Ok(writeln!(std::io::stdout(), "{sample}\n\nvalidation loss {loss:.4}")?)
}

/// A bar on a terminal, and ten lines in a log.
struct Progress {
    bar: ProgressBar,
    steps: u64,
    tokens_a_step: usize,
    start: Instant,
    shown: Instant,
}

impl Progress {
    fn new(steps: u64, tokens_a_step: usize) -> Result<Self, Box<dyn Error>> {
        let bar = ProgressBar::new(steps).with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg}")?);
        Ok(Self { bar, steps, tokens_a_step, start: Instant::now(), shown: Instant::now() })
    }

    /// Reading the loss waits for the device, so it happens only now and then.
    fn show(&mut self, done: u64, graph: &Graph<Tensor<f32>>) -> vulkern::Result<()> {
        let due = match self.bar.is_hidden() {
            true => done.is_multiple_of(self.steps.div_ceil(10)),
            false => self.shown.elapsed() > Duration::from_millis(200),
        };
        if !due && done < self.steps {
            return Ok(());
        }
        let loss = graph.output().item()?;
        let seconds = self.start.elapsed().as_secs_f64() / done as f64;
        let message = format!(
            "loss {loss:.3}, {:.0} tokens/s, {:.2} ms/step",
            self.tokens_a_step as f64 / seconds,
            1e3 * seconds
        );
        if self.bar.is_hidden() {
            eprintln!("{done}/{} {message}", self.steps);
        }
        self.bar.set_position(done);
        self.bar.set_message(message);
        if done == self.steps {
            self.bar.finish();
        }
        self.shown = Instant::now();
        Ok(())
    }
}

fn generate<T: Float>(
    model: &Gpt<T>,
    device: &Device,
    context: usize,
    first: u8,
    random: &mut fastrand::Rng,
) -> vulkern::Result<Vec<u32>> {
    const LENGTH: usize = 300;
    const TEMPERATURE: f32 = 0.8;
    let mut tokens = vec![u32::from(first)];
    while tokens.len() < LENGTH {
        let window = &tokens[tokens.len().saturating_sub(context)..];
        let logits = model.next_logits(&Tensor::from_slice(device, window, [1, window.len()])?)?;
        let chances = logits.div(TEMPERATURE)?.softmax(-1)?.to_vec()?;
        let left = chances.iter().scan(random.f32(), |left, chance| {
            *left -= chance;
            Some(*left)
        });
        tokens.push(left.take_while(|&left| left > 0.0).count().min(chances.len() - 1) as u32);
    }
    Ok(tokens)
}

/// The mean loss of every token but the first, in windows side by side.
fn validate<T: Float>(model: &Gpt<T>, tokens: &[u8], ids: &Tensor<u32>, targets: &Tensor<i32>) -> vulkern::Result<f64> {
    let (predicted, mut total) = (tokens.len() - 1, 0.0);
    for start in (0..predicted).step_by(ids.numel()) {
        let context = ids.shape()[1];
        let (batch_ids, batch_targets) = windows(tokens, (start..start + ids.numel()).step_by(context), context);
        ids.write(&batch_ids)?;
        targets.write(&batch_targets)?;
        total += f64::from(model.loss(ids, targets)?.item()?) * ids.numel().min(predicted - start) as f64;
    }
    Ok(total / predicted as f64)
}
