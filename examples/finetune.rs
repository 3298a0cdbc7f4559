//! Trains low-rank adapters on a Llama whose weights stay frozen and packed.

use std::error::Error;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use vulkern::models::{Llama, LlamaOptions, Lora, LoraOptions};
use vulkern::nn::Module;
use vulkern::optim::{AdamW, AdamWOptions, LossScaler, clip_grad_norm};
use vulkern::{AnyTensor, DType, Device, DeviceKind, Float, QuantFormat, Rng, Tensor, bf16, f16, no_grad};

/// Fine-tunes a language model on a text with LoRA, and saves the adapters as PEFT does.
///
/// It prints the loss on a batch from the text's last tenth, before and after.
#[derive(Parser)]
struct Args {
    /// A model's name on Hugging Face, a folder, or a GGUF file
    #[arg(long, value_name = "NAME|DIR|FILE.gguf", default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: PathBuf,
    /// The text to learn, in UTF-8 [default: vulkern's README]
    #[arg(long, value_name = "FILE")]
    text: Option<PathBuf>,
    /// The folder for the adapters, which `generate --lora` reads
    #[arg(long, value_name = "DIR", default_value = "adapters")]
    output: PathBuf,
    /// The format for weights that are not yet packed
    #[arg(long, value_name = "FORMAT", default_value = "q8_0")]
    quantize: QuantFormat,
    /// Training steps [default: 200 on a GPU, 4 on a software device]
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    /// Sequences in a batch [default: 8 on a GPU, 1 on a software device]
    #[arg(long, value_name = "N")]
    batch: Option<NonZero<usize>>,
    /// Tokens in a sequence [default: 128 on a GPU, 32 on a software device]
    #[arg(long, value_name = "N")]
    context: Option<NonZero<usize>>,
    /// The rank of the adapters
    #[arg(long, value_name = "R", default_value_t = 8)]
    rank: usize,
    /// The linear layers that get one
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "q_proj,k_proj,v_proj,o_proj")]
    targets: Vec<String>,
    /// The learning rate
    #[arg(long, default_value_t = 3e-4)]
    lr: f64,
    /// The seed of the adapters and the batches
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let result = Device::new().map_err(Into::into).and_then(|device| match device.fastest_half() {
        Some(DType::Bf16) => run::<bf16>(&device, args),
        Some(_) => run::<f16>(&device, args),
        None => run::<f32>(&device, args),
    });
    result.inspect_err(|error| eprintln!("finetune: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run<T: Float>(device: &Device, args: Args) -> Result<(), Box<dyn Error>> {
    let (steps, batch, context) = if device.info().kind == DeviceKind::Software { (4, 1, 32) } else { (200, 8, 128) };
    let (batch, context) = (args.batch.map_or(batch, NonZero::get), args.context.map_or(context, NonZero::get));
    let text = match &args.text {
        Some(path) => std::fs::read_to_string(path).map_err(|error| format!("cannot read {path:?}: {error}"))?,
        None => include_str!("../README.md").into(),
    };
    let base = Llama::<T>::load(device, &args.model, LlamaOptions::default().quantize(args.quantize))?;
    let tokens = base.tokenizer()?.encode(text.trim_start_matches('\u{feff}'))?;
    let (training, held_out) = tokens.split_at(tokens.len() - tokens.len() / 10);
    if held_out.len() <= context {
        return Err(
            format!("a tenth of the text's {} tokens does not fill a --context of {context}", tokens.len()).into()
        );
    }
    let rng = Rng::new(device, args.seed)?;
    let targets = args.targets.iter().map(String::as_str).collect::<Vec<_>>();
    let lora =
        Lora::new(&base, &rng, LoraOptions::default().rank(args.rank).alpha(2.0 * args.rank as f64).targets(&targets))?;
    // A folder that cannot be made should not cost a whole training.
    std::fs::create_dir_all(&args.output).map_err(|error| format!("cannot make {:?}: {error}", args.output))?;

    let model = base.with_lora(&lora)?;
    let offsets = Tensor::<i32>::arange(device, 0.0, context as f64 + 1.0, 1.0)?;
    let loss_on = |tokens: &Tensor<i32>, rng: &Rng| {
        let starts = rng.randint::<i32>([batch, 1], 0, (tokens.numel() - context) as i64)?;
        let windows = tokens.index_select(0, &starts.add(&offsets)?.flatten(0, 1)?)?.reshape([batch, context + 1])?;
        let logits = model.forward(&windows.narrow(1, 0, context)?)?;
        logits.flatten(0, 1)?.cross_entropy(&windows.narrow(1, 1, context)?.flatten(0, 1)?)
    };
    let upload = |tokens: &[i32]| Tensor::from_slice(device, tokens, [tokens.len()]);
    let training = upload(training)?;
    let held_out = upload(held_out)?;
    let evaluate = || no_grad(|| loss_on(&held_out, &Rng::new(device, 0)?)?.item());
    let before = evaluate()?;
    println!("validation loss before {before:.4}");

    let mut optimizer = AdamW::new(lora.parameters(), AdamWOptions::default().lr(args.lr).weight_decay(0.0))?;
    // Small gradients would vanish in f16.
    let mut scaler = (T::DTYPE == DType::F16).then(|| LossScaler::new(device, Default::default())).transpose()?;
    let step = device.capture(|| {
        let loss = loss_on(&training, &rng)?;
        let Some(scaler) = &mut scaler else {
            let mut gradients = loss.backward()?;
            clip_grad_norm(&mut gradients, 1.0)?;
            return optimizer.step(&gradients).map(|()| loss);
        };
        let mut gradients = scaler.scale(&loss)?.backward()?;
        scaler.unscale(&mut gradients)?;
        clip_grad_norm(&mut gradients, 1.0)?;
        scaler.step(&mut optimizer, &mut gradients)?;
        scaler.update().map(|()| loss)
    })?;
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?;
    let bar = ProgressBar::new(args.steps.unwrap_or(steps)).with_style(style);
    for _ in 0..args.steps.unwrap_or(steps) {
        step.replay()?;
        bar.set_message(format!("loss {:.3}", step.output().item()?));
        bar.inc(1);
    }
    bar.finish();
    // A model that guesses evenly among all tokens has learnt less than nothing.
    let after = evaluate()?;
    let chance = (base.config().vocabulary as f32).ln();
    if !after.is_finite() || after > chance.max(2.0 * before) || !all_finite::<T>(&lora)? {
        return Err(format!("the training diverged, to a loss of {after}, so nothing was saved; lower --lr").into());
    }
    lora.save(&args.output)?;
    eprintln!("Saved the adapters in {}", args.output.display());
    println!("validation loss {after:.4}");
    Ok(())
}

fn all_finite<T: Float>(module: &impl Module) -> vulkern::Result<bool> {
    for parameter in module.parameters().iter().filter_map(AnyTensor::downcast::<T>) {
        if !parameter.detach().cast::<f32>()?.to_vec()?.iter().all(|value| value.is_finite()) {
            return Ok(false);
        }
    }
    Ok(true)
}
