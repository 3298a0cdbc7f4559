//! Reading a Llama's weights from a Hugging Face folder or a GGUF file.

use std::path::Path;

use super::{Llama, LlamaConfig, OP};
use crate::io::{Gguf, failure};
use crate::models::settings::Settings;
use crate::models::source::{Folder, Source, expect_stored};
use crate::ops::setters;
use crate::tensor::with_float;
use crate::{Device, Float, QuantFormat, QuantTensor, Result};

/// The parts of Hugging Face's names, and what a GGUF file has in their place.
const GGUF_NAMES: [(&str, &str); 13] = [
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("lm_head", "output"),
    ("model.layers", "blk"),
    ("input_layernorm", "attn_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

/// Settings for [`Llama::load`].
#[derive(Debug, Clone, Copy, Default)]
pub struct LlamaOptions {
    quantize: Option<QuantFormat>,
}

impl LlamaOptions {
    setters! {
        /// Packs each matrix of plain floats as it is loaded, if its rows are whole blocks.
        quantize: QuantFormat => Some;
    }

    fn format_for(&self, stored: QuantFormat, shape: &[usize]) -> QuantFormat {
        let fits = |format: &QuantFormat| {
            stored.is_plain() && matches!(*shape, [_, width] if format.row_bytes(width).is_some())
        };
        self.quantize.filter(fits).unwrap_or(stored)
    }
}

impl<T: Float> Llama<T> {
    /// Loads a GGUF file, a Hugging Face folder with a `config.json` and safetensors, or a model by its name, which
    /// [is downloaded](crate::io::download) once. The weights keep their format, whatever `T` is.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) for a damaged file or another architecture, and
    /// [`Error::Weights`](crate::Error::Weights) for a tensor that is missing or does not fit the settings.
    pub fn load(device: &Device, model: impl AsRef<Path>, options: LlamaOptions) -> Result<Self> {
        options.quantize.iter().try_for_each(|format| format.expect_writable(OP))?;
        let source = Source::find(model.as_ref())?;
        let model = match &source {
            Source::Gguf(path) => Self::of_gguf(device, path, options),
            Source::Folder(folder) => Self::of_folder(device, folder, options),
        };
        Ok(Self { source: Some(source), ..model? })
    }

    fn of_folder(device: &Device, folder: &Folder, options: LlamaOptions) -> Result<Self> {
        let mut config = LlamaConfig::of_json(&Settings::read(&folder.file("config.json")?)?)?;
        if let Some(path) = folder.optional("generation_config.json")? {
            config.end_tokens.extend(Settings::read(&path)?.tokens("eos_token_id")?);
            config.end_tokens.sort_unstable();
            config.end_tokens.dedup();
        }
        let (weights, path) = folder.weights()?;
        config.tied |= weights.shape("lm_head.weight").is_none();
        expect_no_more(&path, &config, weights.names(), "model.layers")?;
        Self::from_weights(config, |name, shape| {
            expect_stored(&path, name, weights.shape(name), shape)?;
            let dtype = weights.float_type(name);
            let format = options.format_for(QuantFormat::plain(dtype), shape);
            with_float!(dtype, U => weights.tensor::<U>(device, name)?.quantize(format))
        })
    }

    fn of_gguf(device: &Device, path: &Path, options: LlamaOptions) -> Result<Self> {
        let gguf = Gguf::open(path)?;
        let mut config = LlamaConfig::of_gguf(&Settings::of_gguf(path, &gguf))?;
        let read = |name: &str, shape: &[usize]| -> Result<QuantTensor> {
            let name = GGUF_NAMES.iter().fold(name.to_owned(), |name, (theirs, ours)| name.replace(theirs, ours));
            expect_stored(path, &name, gguf.shape(&name), shape)?;
            let stored = gguf.tensor(device, &name)?;
            match options.format_for(stored.format(), shape) {
                format if format == stored.format() => Ok(stored),
                format => stored.dequantize::<f32>()?.quantize(format),
            }
        };
        config.vocabulary = gguf.shape("token_embd.weight").and_then(<[_]>::first).copied().unwrap_or(0);
        config.tied = gguf.shape("output.weight").is_none();
        config.biased = ["blk.0.attn_q.bias", "blk.0.ffn_up.bias"].map(|name| gguf.shape(name).is_some());
        if gguf.shape("rope_freqs.weight").is_some() {
            let divisors = read("rope_freqs.weight", &[config.head_size / 2])?.dequantize::<f32>()?.to_vec()?;
            config
                .frequencies
                .iter_mut()
                .zip(divisors)
                .for_each(|(frequency, divisor)| *frequency /= f64::from(divisor));
        }
        expect_no_more(path, &config, gguf.names(), "blk")?;
        Self::from_weights(config, read)
    }
}

/// Settings that count too few layers would give a model that runs, and talks nonsense.
fn expect_no_more<'a>(
    path: &Path,
    config: &LlamaConfig,
    mut names: impl Iterator<Item = &'a str>,
    layers: &str,
) -> Result<()> {
    let next = format!("{layers}.{}.", config.layers);
    match names.find(|name| name.starts_with(&next)) {
        Some(name) => {
            Err(failure(path, format_args!("has {name:?}, though its settings say {} layers", config.layers)))
        }
        None => Ok(()),
    }
}
