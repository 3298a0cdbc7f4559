//! Trains a GPT on the bytes of a text, and prints a sample and the validation loss.

mod evaluate;
mod model;
mod progress;
mod ranks;
#[cfg(feature = "sequence")]
mod recurrent;
mod saver;
mod step;
mod text;

use std::error::Error;
use std::fs::File;
use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use vulkern::io::{Checkpoint, Weights};
use vulkern::nn::Module;
use vulkern::optim::{LossScaler, Schedule, ScheduleOptions};
use vulkern::{AnyTensor, DType, Device, DeviceKind, DeviceOptions, Float, Rng, Tensor, Tier, bf16, f16, no_grad};

use model::{Config, Gpt, NewMixer};
use progress::Progress;
use ranks::World;
use saver::Saver;
use step::{Step, Trainer};
use text::{Text, windows};

/// Trains a GPT on the bytes of a text, and prints a sample and the loss on the text's last tenth.
///
/// Under mpirun each rank trains on a batch of its own.
#[derive(Parser)]
struct Args {
    /// The text to learn [default: vulkern's own sources]
    #[arg(long, value_name = "FILE")]
    text: Option<PathBuf>,
    /// Training steps in all, with those of the checkpoint [default: the decay steps]
    #[arg(long, value_name = "N")]
    steps: Option<u32>,
    /// The step at which the learning rate has fallen to a tenth [default: 300 for tiny, 5000 for the others]
    #[arg(long, value_name = "N")]
    decay_steps: Option<NonZero<u32>>,
    /// The seed of the weights, the batches and the sample
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// The model's size [default: small on a GPU, tiny on a software device]
    #[arg(long)]
    preset: Option<Preset>,
    /// What looks at earlier tokens
    #[arg(long, default_value = "attention")]
    mixer: MixerKind,
    /// Sequences in a batch, on each rank [default: the preset's]
    #[arg(long, value_name = "N")]
    batch: Option<NonZero<usize>>,
    /// The type of the weights [default: the checkpoint's, or the device's fastest]
    #[arg(long, value_name = "TYPE", value_parser = ["f32", "f16", "bf16"])]
    dtype: Option<String>,
    /// Sends the gradients between ranks as bf16
    #[arg(long)]
    bf16_all_reduce: bool,
    /// Resumes from this file if it exists, and saves to it as the training goes and at its end
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Steps between checkpoints
    #[arg(long, value_name = "N", default_value = "500", requires = "checkpoint")]
    checkpoint_every: NonZero<u64>,
    /// Prints the time of each kernel in the last step, and writes a trace that Perfetto opens
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Preset {
    /// Width 64, 2 layers, context 32, batch 16
    Tiny,
    /// Width 128, 4 layers, context 128, batch 32
    Small,
    /// Width 768, 12 layers, context 1024, batch 16
    Gpt2,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum MixerKind {
    /// Causal attention, with learned positions
    Attention,
    /// Mamba-3's state-space layer
    Mamba3,
    /// A gated recurrent unit
    Gru,
}

impl MixerKind {
    fn constructor<T: Float>(self) -> Result<Option<NewMixer<T>>, &'static str> {
        match self {
            Self::Attention => Ok(None),
            #[cfg(feature = "sequence")]
            Self::Mamba3 => Ok(Some(recurrent::Mamba3::boxed)),
            #[cfg(feature = "sequence")]
            Self::Gru => Ok(Some(recurrent::Gru::boxed)),
            #[cfg(not(feature = "sequence"))]
            _ => Err("this mixer needs the feature `sequence`: use `tool/run train_gpt --mixer …`"),
        }
    }
}

struct Plan {
    preset: Preset,
    config: Config,
    batch: usize,
    steps: u64,
    decay_steps: u32,
    peak_lr: f64,
    schedule: ScheduleOptions,
}

impl Plan {
    fn new(args: &Args, device: &Device, vocabulary: usize) -> Self {
        let suited = if device.info().kind == DeviceKind::Software { Preset::Tiny } else { Preset::Small };
        let preset = args.preset.unwrap_or(suited);
        let ([context, width, heads, layers, batch], decay_steps, peak_lr) = match preset {
            Preset::Tiny => ([32, 64, 4, 2, 16], 300, 4e-3),
            Preset::Small => ([128, 128, 4, 4, 32], 5000, 2e-3),
            Preset::Gpt2 => ([1024, 768, 12, 12, 16], 5000, 6e-4),
        };
        // The rates do not depend on --steps, so a run that stops and resumes is the run that never stopped.
        let decay_steps = args.decay_steps.map_or(decay_steps, NonZero::get);
        let warmup = (decay_steps as usize / 10).min(100);
        Self {
            preset,
            config: Config { vocabulary, context, width, heads, layers },
            batch: args.batch.map_or(batch, NonZero::get),
            steps: args.steps.unwrap_or(decay_steps).into(),
            decay_steps,
            peak_lr,
            schedule: ScheduleOptions::default().warmup(warmup).cosine(decay_steps as usize - warmup, 0.1),
        }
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
    let world = ranks::join()?;
    let device =
        Device::with_options(DeviceOptions::default().local_rank(world.as_ref().map_or(0, World::local_rank)))?;
    let saved = args
        .checkpoint
        .as_ref()
        .and_then(|path| Weights::open(path).ok()?.metadata("setting.dtype").map(str::to_owned));
    // Lavapipe's time goes into loading words, and bf16 has half as many.
    let without_half = if device.info().kind == DeviceKind::Software { DType::Bf16 } else { DType::F32 };
    let fastest = || device.fastest_half().unwrap_or(without_half).to_string();
    match &*args.dtype.clone().or(saved).unwrap_or_else(fastest) {
        "bf16" => train::<bf16>(args, &device, &text, world),
        "f16" => train::<f16>(args, &device, &text, world),
        _ => train::<f32>(args, &device, &text, world),
    }
}

fn train<T: Float>(args: &Args, device: &Device, text: &Text, world: Option<World>) -> Result<(), Box<dyn Error>> {
    let plan = Plan::new(args, device, text.alphabet.len());
    let context = plan.config.context;
    let batch = plan.batch;
    let (training, validation) = text.split(context)?;
    // A tenth of the crate's sources would take a CPU longer than the training.
    let validation = if args.text.is_some() { validation } else { &validation[..validation.len().min(1 << 13)] };
    // Only the first rank prints and has files.
    let (rank, ranks) = world.as_ref().map_or((0, 1), |world| (world.rank(), world.size()));
    let [saved, trace] = [&args.checkpoint, &args.profile].map(|path| path.as_ref().filter(|_| rank == 0));
    // It is opened now, so that a wrong path costs no training, and emptied only when there is a trace for it.
    let open = |path| File::options().append(true).create(true).open(path);
    let create = |path| open(path).map_err(|error| format!("cannot write {path:?}: {error}"));
    let was_saved = saved.is_some_and(|path| path.exists());
    let trace_path = trace;
    let was_traced = trace.is_some_and(|path| path.exists());
    let trace = trace.map(create).transpose()?;
    for (flag, other) in [("--checkpoint", saved), ("--text", args.text.as_ref())] {
        if let Some(path) = trace_path.zip(other).filter(|(a, b)| same_file::is_same_file(a, b).unwrap_or(false)) {
            if !was_traced {
                std::fs::remove_file(path.0)?;
            }
            return Err(format!("--profile and {flag} name the same file, {:?}", path.0).into());
        }
    }

    let rng = Rng::new(device, args.seed)?;
    let model = Gpt::<T>::new(plan.config, &rng, args.mixer.constructor()?)?;
    let mut optimizer = model.optimizer()?;
    optimizer.set_lr(plan.peak_lr)?;
    let schedule = Schedule::new(&optimizer, plan.schedule)?;
    let mut checkpoint = Checkpoint::default()
        .setting("preset", format!("{:?}", plan.preset).to_lowercase())
        .setting("mixer", format!("{:?}", args.mixer).to_lowercase())
        .setting("dtype", T::DTYPE)
        .setting("alphabet", text.alphabet.escape_ascii())
        .part("model", model.state_dict())
        .part("optimizer", optimizer.state_dict())
        .part("schedule", schedule.state_dict())
        .part("rng", rng.state_dict());
    // Small gradients would vanish in f16.
    let scaler = (T::DTYPE == DType::F16).then(|| LossScaler::new(device, Default::default())).transpose()?;
    if let Some(scaler) = &scaler {
        checkpoint = checkpoint.part("scaler", scaler.state_dict());
    }
    let run_settings = [
        ("seed", args.seed),
        ("decay-steps", plan.decay_steps.into()),
        ("batch", batch as u64),
        ("text-checksum", text.checksum.into()),
    ];
    let resumed = saved.filter(|_| was_saved).map(Weights::open).transpose()?;
    if let Some((path, file)) = saved.zip(resumed) {
        // A file can only be held to the settings that it records.
        for (name, value) in run_settings.iter().filter(|(name, _)| file.metadata(&format!("setting.{name}")).is_some())
        {
            checkpoint = checkpoint.setting(name, value);
        }
        checkpoint.load(path)?;
    }
    let checkpoint = run_settings.iter().fold(checkpoint, |checkpoint, (name, value)| checkpoint.setting(name, value));
    match saved {
        Some(_) if was_saved => {}
        // A place that cannot be written shows now, before any work is lost.
        Some(path) => checkpoint.save(path)?,
        None => {}
    }
    if let Some(world) = &world {
        world.broadcast(&checkpoint.state_dict()?)?;
    }
    let steps = schedule.steps()? as u64..plan.steps;
    if rank == 0 {
        let tiers: Vec<String> = device.info().tiers.iter().map(Tier::to_string).collect();
        let parameters: usize = model.parameters().iter().map(AnyTensor::numel).sum();
        let name = &device.info().name;
        let tiers = tiers.join(", ");
        let dtype = T::DTYPE;
        eprintln!("{name} ({tiers}): {parameters} parameters in {dtype}, from step {}", steps.start);
    }

    let (ids, targets) = (Tensor::zeros(device, [batch, context])?, Tensor::zeros(device, [batch, context])?);
    let trainer = Trainer { optimizer, schedule, scaler };
    let mut graphs = Step::capture(trainer, &model, &ids, &targets, world.as_ref())?;
    let mut saver = saved.map(|path| Saver::new(checkpoint, path));
    let mut progress = Progress::new(steps.clone(), ranks * batch * context)?;
    for step in steps {
        // A step's windows follow from its number alone, and the ranks share them out.
        let mut random = fastrand::Rng::with_seed(fastrand::Rng::with_seed(args.seed).u64(..) ^ step).fork();
        let starts = std::iter::repeat_with(|| random.usize(..training.len() - context));
        let (batch_ids, batch_targets) = windows(training, starts.skip(rank * batch).take(batch), context);
        ids.write(&batch_ids)?;
        targets.write(&batch_targets)?;
        let done = step + 1;
        match trace.as_ref().filter(|_| done == plan.steps) {
            Some(mut file) => {
                let ((), profile) = device.profile(|| graphs.replay(args.bf16_all_reduce))?;
                progress.bar.suspend(|| eprintln!("{profile}"));
                if file.metadata()?.is_file() {
                    file.set_len(0)?;
                }
                file.write_all(profile.to_trace().as_bytes())?;
            }
            None => graphs.replay(args.bf16_all_reduce)?,
        }
        if rank == 0 {
            progress.follow(done, graphs.loss())?;
        }
        if let Some(saver) = saver.as_mut().filter(|_| done == plan.steps || done % args.checkpoint_every == 0) {
            saver.start(done, graphs.loss())?;
        }
    }
    saver.as_mut().map_or(Ok(()), Saver::finish)?;
    drop(graphs);
    world.into_iter().for_each(World::finish);
    if rank != 0 {
        return Ok(());
    }

    let random = &mut fastrand::Rng::with_seed(args.seed);
    let sample = no_grad(|| evaluate::generate(&model, device, context, training[0], random))?;
    let loss = no_grad(|| evaluate::validate(&model, validation, &ids, &targets))?;
    let sample: Vec<u8> = sample.iter().map(|&token| text.alphabet[token as usize]).collect();
    // A text may hold any bytes, but a terminal would obey control codes.
    let sample =
        String::from_utf8_lossy(&sample).replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}");
    Ok(writeln!(std::io::stdout(), "{sample}\n\nvalidation loss {loss:.4}")?)
}
