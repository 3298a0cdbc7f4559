//! Language models from Hugging Face folders and GGUF files.
//!
//! ```no_run
//! use vulkern::models::{DecoderOptions, Llama, LlamaOptions};
//! use vulkern::{Device, QuantFormat, bf16};
//!
//! let options = LlamaOptions::default().quantize(QuantFormat::Q8_0);
//! let model = Llama::<bf16>::load(&Device::new()?, "HuggingFaceTB/SmolLM2-135M-Instruct", options)?;
//! let tokenizer = model.tokenizer()?;
//! let prompt = tokenizer.chat(&[("user", "What is the capital of France?")])?;
//! let mut decoder = model.decoder(&[prompt], DecoderOptions::default().steps(16))?;
//! let mut answer = vec![decoder.tokens().item()?];
//! while decoder.steps_left() > 0 && !model.config().end_tokens.contains(&answer[answer.len() - 1]) {
//!     decoder.step()?;
//!     answer.push(decoder.tokens().item()?);
//! }
//! println!("{}", tokenizer.decode(&answer)?);
//! # Ok::<(), vulkern::Error>(())
//! ```

mod architectures;
mod bert;
pub mod blocks;
mod llama;
mod pooling;
mod settings;
mod source;
mod tokenizer;

pub use bert::Bert;
pub use blocks::config::LlamaConfig;
pub use llama::{
    Batch, BatchOptions, Decoder, DecoderOptions, Drawn, Llama, LlamaOptions, Lora, LoraOptions, SequenceId,
    SequenceOptions,
};
pub use tokenizer::{ChatOptions, Tokenizer};
