//! Compares sentences by their BERT embeddings.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use vulkern::models::Bert;
use vulkern::{Device, Result};

/// Prints the cosine similarity of each pair of sentences.
#[derive(Parser)]
struct Args {
    /// A model's name on Hugging Face, or a folder
    #[arg(long, value_name = "NAME|DIR", default_value = "sentence-transformers/all-MiniLM-L6-v2")]
    model: PathBuf,
    /// Prints each sentence's embedding instead, one to a line
    #[arg(long)]
    vectors: bool,
    /// The sentences
    #[arg(default_values = ["A cat sleeps on the sofa.", "The kitten is napping on a couch.", "Interest rates rose again."])]
    sentences: Vec<String>,
}

fn main() -> ExitCode {
    run(Args::parse())
        .inspect_err(|error| eprintln!("embed: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(args: Args) -> Result<()> {
    let model = Bert::<f32>::load(&Device::new()?, &args.model)?;
    let tokenizer = model.tokenizer()?;
    let sequences: Vec<_> = args.sentences.iter().map(|sentence| tokenizer.encode(sentence)).collect::<Result<_>>()?;
    let embeddings = model.embed(&sequences)?;
    if args.vectors {
        for row in embeddings.to_vec()?.chunks(embeddings.shape()[1]) {
            println!("{}", row.iter().map(f32::to_string).collect::<Vec<_>>().join(" "));
        }
        return Ok(());
    }
    // Not every model's own pooling ends at unit length.
    let units = embeddings.l2_normalize(1, 1e-12)?;
    let similarities = units.linear(&units, None)?.to_vec()?;
    for (row, sentence) in similarities.chunks(sequences.len()).zip(&args.sentences) {
        println!("{}  {sentence:?}", row.iter().map(|cosine| format!("{cosine:6.3}")).collect::<Vec<_>>().join(" "));
    }
    Ok(())
}
