//! Answers a prompt with a language model, or chats with it.

use std::error::Error;
use std::io::{IsTerminal, Write};
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use vulkern::models::{BatchOptions, DecoderOptions, Llama, LlamaOptions, Lora, SequenceOptions};
use vulkern::{DType, Device, Float, QuantFormat, SampleOptions, Sampling, bf16, f16};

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
    /// Chats: answers each line of standard input, and keeps the conversation in the cache
    #[arg(long, conflicts_with_all = ["prompt", "raw"])]
    interactive: bool,
    /// The most tokens in a chat
    #[arg(long, value_name = "N", default_value = "4096", requires = "interactive")]
    context: NonZero<usize>,
    /// Packs the weights as they are loaded, as q8_0 or q4_0 for example
    #[arg(long, value_name = "FORMAT")]
    quantize: Option<QuantFormat>,
    /// A folder of adapters, from the example finetune or from PEFT
    #[arg(long, value_name = "DIR")]
    lora: Option<PathBuf>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let result = Device::new().map_err(Into::into).and_then(|device| match device.fastest_half() {
        Some(DType::Bf16) => run::<bf16>(&device, args),
        Some(_) => run::<f16>(&device, args),
        None => run::<f32>(&device, args),
    });
    result.inspect_err(|error| eprintln!("generate: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run<T: Float>(device: &Device, args: Args) -> Result<(), Box<dyn Error>> {
    let options = args.quantize.into_iter().fold(LlamaOptions::default(), LlamaOptions::quantize);
    let mut model = Llama::<T>::load(device, &args.model, options)?;
    if let Some(folder) = &args.lora {
        model = model.with_lora(&Lora::load(&model, folder)?)?;
    }
    if args.interactive {
        return chat(&model, &args);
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

fn chat<T: Float>(model: &Llama<T>, args: &Args) -> Result<(), Box<dyn Error>> {
    const PAGE: usize = 16;
    let (tokenizer, context) = (model.tokenizer()?, args.context.get().min(model.config().context));
    let mut batch =
        model.batch(BatchOptions::default().context(context).page_size(PAGE).pages(context.div_ceil(PAGE)))?;
    let sampling = Sampling::default().temperature(args.temperature).top_k(args.top_k).seed(args.seed);
    let (input, mut output) = (std::io::stdin(), std::io::stdout());
    let mut messages = Vec::new();
    let mut sequence = None;
    loop {
        if input.is_terminal() {
            eprint!("> ");
        }
        let mut line = String::new();
        if input.read_line(&mut line)? == 0 {
            return Ok(());
        }
        messages.push(("user", line.trim_end_matches(['\r', '\n']).to_owned()));
        let prompt = tokenizer.chat(&messages.iter().map(|(role, text)| (*role, text.as_str())).collect::<Vec<_>>())?;

        // A template may rewrite earlier turns, so the cache keeps only what still agrees with it.
        let cached = sequence.map_or(Ok(&[][..]), |id| batch.tokens(id))?;
        let kept = cached.iter().zip(&prompt).take_while(|(old, new)| old == new).count();
        let id = match sequence {
            Some(id) if kept > 0 => {
                batch.rewind(id, kept).and_then(|()| batch.extend(id, &prompt[kept..])).map(|()| id)?
            }
            _ => {
                sequence.map(|id| batch.leave(id)).transpose()?;
                batch.join(&prompt, SequenceOptions::default().sampling(sampling))?
            }
        };
        sequence = Some(id);

        let mut text_of = tokenizer.stream();
        let mut answer = String::new();
        while batch.running() > 0 && batch.tokens(id)?.len() - prompt.len() < args.tokens.get() {
            for (_, drawn) in batch.step()? {
                let drawn = drawn?;
                let text = if drawn.stopped { String::new() } else { text_of(drawn.token)? };
                write!(output, "{text}").and_then(|()| output.flush())?;
                answer += &text;
            }
        }
        writeln!(output)?;
        eprintln!("prompt: {kept} tokens kept, {} new", prompt.len() - kept);
        messages.push(("assistant", answer));
    }
}
