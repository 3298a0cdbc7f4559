//! The built-in architectures. Each starts from Llama's layers, and changes what differs.

mod architecture;
mod gemma;
mod gemma4;
mod gguf;
mod gpt_oss;
mod granite;
mod json;
mod llama;
mod olmo;
mod phi;
mod qwen;
mod qwen3_5;
mod smollm;

use std::path::Path;

use architecture::{Folder, Header};
pub(super) use gguf::original_context;

use super::LlamaConfig;
use super::settings::Settings;
use crate::Result;

/// By `model_type`.
const FOLDERS: &[(&str, &Folder)] = &[
    ("llama", &llama::LLAMA),
    ("mistral", &llama::MISTRAL),
    ("mixtral", &llama::MIXTRAL),
    ("qwen2", &qwen::QWEN2),
    ("qwen3", &qwen::QWEN3),
    ("qwen3_moe", &qwen::QWEN3_MOE),
    ("qwen3_5_text", &qwen3_5::QWEN3_5),
    ("qwen3_5_moe_text", &qwen3_5::QWEN3_5_MOE),
    ("gemma2", &gemma::GEMMA2),
    ("gemma3_text", &gemma::GEMMA3),
    ("gemma4_text", &gemma4::GEMMA4),
    ("gemma4_unified_text", &gemma4::GEMMA4_UNIFIED),
    ("phi3", &phi::PHI3),
    ("smollm3", &smollm::SMOLLM3),
    ("granite", &granite::GRANITE),
    ("olmo2", &olmo::OLMO2),
    ("gpt_oss", &gpt_oss::GPT_OSS),
];

/// Those whose `text_config` is a decoder, with `_text` after their name.
const MULTIMODAL: &[&str] = &["gemma3", "gemma4", "gemma4_unified", "qwen3_5", "qwen3_5_moe"];

/// By `general.architecture`.
const HEADERS: &[(&str, &Header)] = &[
    ("llama", &llama::LLAMA_GGUF),
    ("qwen2", &qwen::QWEN2_GGUF),
    ("qwen3", &qwen::QWEN3_GGUF),
    ("qwen3moe", &qwen::QWEN3_MOE_GGUF),
    ("qwen35", &qwen3_5::QWEN3_5_GGUF),
    ("qwen35moe", &qwen3_5::QWEN3_5_MOE_GGUF),
    ("gemma2", &gemma::GEMMA2_GGUF),
    ("gemma3", &gemma::GEMMA3_GGUF),
    ("gemma4", &gemma4::GEMMA4_GGUF),
    ("phi3", &phi::PHI3_GGUF),
    ("smollm3", &smollm::SMOLLM3_GGUF),
    ("granite", &granite::GRANITE_GGUF),
    ("olmo2", &olmo::OLMO2_GGUF),
    ("gpt-oss", &gpt_oss::GPT_OSS_GGUF),
];

impl LlamaConfig {
    /// From the text of a Hugging Face `config.json`.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File), which names the key, for an unknown architecture or a bad value.
    pub fn from_json(text: &str) -> Result<Self> {
        Self::of_json(Settings::parse(Path::new("config.json"), text)?)
    }

    /// The start of an architecture of your own: Llama's layers, with the sizes, the tying and the rotary embedding of
    /// this `config.json`. Its `model_type` and its other keys are yours to apply.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File), which names the key, for a bad value.
    pub fn sizes_from_json(text: &str) -> Result<Self> {
        json::sizes(&Settings::parse(Path::new("config.json"), text)?, true)
    }

    pub(super) fn of_json(settings: Settings) -> Result<Self> {
        if let Some(name) = MULTIMODAL.iter().find(|&name| settings.get("model_type") == name) {
            return Self::of_text_part(&settings, name);
        }
        let architecture = settings.choice("model_type", None, FOLDERS)?;
        let settings = settings.with_defaults(architecture.defaults);
        json::expect_applied(&settings, architecture.applies)?;
        let mut config = json::sizes(&settings, architecture.applies.contains(&"partial_rotary_factor"))?;
        (architecture.build)(&settings, &mut config).map(|()| config)
    }

    /// The decoder of a model that also takes images or sound.
    fn of_text_part(whole: &Settings, name: &str) -> Result<Self> {
        whole.expect_unset(&["quantization_config"])?;
        let text = whole.within("text_config")?.ok_or_else(|| whole.refuse("text_config", "an object"))?;
        let mut config = Self::of_json(text.with_defaults(&format!(r#"{{ "model_type": "{name}_text" }}"#)))?;
        config.end_tokens.extend(whole.tokens("eos_token_id")?);
        config.end_tokens.sort_unstable();
        config.end_tokens.dedup();
        config.tied = whole.flag("tie_word_embeddings", config.tied)?;
        Ok(config)
    }

    /// The tensors settle the vocabulary, the tying, the biases and RoPE's divisors, and the tokens which end a text.
    pub(super) fn of_gguf(header: &Settings) -> Result<Self> {
        let architecture = header.choice("general.architecture", None, HEADERS)?;
        let own = header.of_architecture();
        gguf::expect_applied(&own, architecture.applies)?;
        let mut config = gguf::sizes(&own, architecture)?;
        (architecture.build)(&own, &mut config).map(|()| config)
    }
}
