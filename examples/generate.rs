//! Answers a prompt with a Llama.

use std::error::Error;
use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use vulkern::models::{DecoderOptions, Llama, LlamaOptions, Lora};
use vulkern::{Device, Float, QuantFormat, SampleOptions, Tier, bf16};

/// Streams a language model's answer to standard output, and reports its speed on standard error.
#[derive(Parser)]
struct Args {
    /// A model's name on Hugging Face, a folder, or a GGUF file
    #[arg(long, value_name = "NAME|DIR|FILE.gguf", default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: PathBuf,
    /// The user's message, or the text to continue if the model has no chat template
    #[arg(
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        default_value = "Explain what a GPU is in two sentences."
    )]
    prompt: String,
    /// The most tokens to generate
    #[arg(long, value_name = "N", default_value = "128")]
    tokens: NonZero<usize>,
    /// 0 always takes the likeliest token
    #[arg(long, value_name = "T", default_value_t = 0.7, allow_negative_numbers = true)]
    temperature: f32,
    /// Draws from only this many of the likeliest tokens
    #[arg(long, value_name = "K", default_value_t = 50)]
    top_k: usize,
    /// The seed of the draws
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Continues the prompt as it is, without the chat template
    #[arg(long)]
    raw: bool,
    /// Packs the weights as they are loaded, as q8_0 or q4_0 for example
    #[arg(long, value_name = "FORMAT")]
    quantize: Option<QuantFormat>,
    /// A folder of adapters, from the example finetune or from PEFT
    #[arg(long, value_name = "DIR")]
    lora: Option<PathBuf>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let result = Device::new().map_err(Into::into).and_then(|device| match device.info().has(Tier::Bfloat16) {
        true => run::<bf16>(&device, args),
        false => run::<f32>(&device, args),
    });
    result.inspect_err(|error| eprintln!("generate: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run<T: Float>(device: &Device, args: Args) -> Result<(), Box<dyn Error>> {
    let options = args.quantize.into_iter().fold(LlamaOptions::default(), LlamaOptions::quantize);
    let mut model = Llama::<T>::load(device, &args.model, options)?;
    if let Some(folder) = &args.lora {
        model = model.with_lora(&Lora::load(&model, folder)?)?;
    }
    let tokenizer = model.tokenizer()?;
    let prompt = match tokenizer.has_chat_template() && !args.raw {
        true => tokenizer.chat(&[("user", &args.prompt)])?,
        false => tokenizer.encode(&args.prompt)?,
    };
    let sampling = SampleOptions::default().temperature(args.temperature).top_k(args.top_k);
    let options = DecoderOptions::default().steps(args.tokens.get() - 1).sampling(sampling).seed(args.seed);

    device.synchronize()?;
    let start = Instant::now();
    let mut decoder = model.decoder(&[&prompt], options)?;
    let mut token = decoder.tokens().item()?;
    let prefill = start.elapsed().as_secs_f64();
    let mut text_of = tokenizer.stream();
    let mut output = std::io::stdout();
    let mut steps = 0;
    let start = Instant::now();
    while !model.config().end_tokens.contains(&token) {
        write!(output, "{}", text_of(token)?).and_then(|()| output.flush())?;
        if decoder.steps_left() == 0 {
            break;
        }
        decoder.step()?;
        (token, steps) = (decoder.tokens().item()?, steps + 1);
    }
    let decode = start.elapsed().as_secs_f64();
    writeln!(output)?;
    eprintln!("{model:?} on {}", device.info().name);
    eprintln!("prefill: {} tokens, {:.1} tokens/s, with any compiling", prompt.len(), prompt.len() as f64 / prefill);
    eprintln!("decode: {steps} tokens, {:.1} tokens/s", f64::from(steps) / decode);
    Ok(())
}
