//! Reading a Llama's weights from a Hugging Face folder or a GGUF file.

use std::path::Path;

use super::{Llama, LlamaConfig, OP};
use crate::io::Gguf;
use crate::models::settings::Settings;
use crate::models::source::{Folder, Source, Taken};
use crate::models::tokenizer::end_tokens;
use crate::ops::setters;
use crate::tensor::with_float;
use crate::{Device, Float, QuantFormat, QuantTensor, Result};

const HEAD: &str = "lm_head.weight";
const EMBEDDING: &str = "model.embed_tokens.weight";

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
    /// [`Error::File`](crate::Error::File) for a damaged file, another architecture or a setting that vulkern does not
    /// apply, and [`Error::Weights`](crate::Error::Weights) for a tensor that is missing, unused or of another shape.
    pub fn load(device: &Device, model: impl AsRef<Path>, options: LlamaOptions) -> Result<Self> {
        options.quantize.iter().try_for_each(|format| format.expect_writable(OP))?;
        let source = Source::find(model.as_ref(), "config.json")?;
        let model = match &source {
            Source::Gguf(path) => Self::of_gguf(device, path, options),
            Source::Folder(folder) => Self::of_folder(device, folder, options),
        };
        Ok(Self { source: Some(source), ..model? })
    }

    fn of_folder(device: &Device, folder: &Folder, options: LlamaOptions) -> Result<Self> {
        let mut config = LlamaConfig::of_json(&Settings::read(&folder.file("config.json")?)?)?;
        if let Some(generation) = folder.optional_settings("generation_config.json")? {
            config.end_tokens.extend(generation.tokens("eos_token_id")?);
            config.end_tokens.sort_unstable();
            config.end_tokens.dedup();
        }
        let (weights, path) = folder.weights()?;
        // As in `transformers`, tied weights may be stored under either name, and a head that differs is used.
        let [has_head, has_embedding] = [HEAD, EMBEDDING].map(|name| weights.shape(name).is_some());
        config.tied = config.tied
            && (!has_head || !has_embedding || weights.are_equal([HEAD, EMBEDDING], weights.float_type(HEAD))?);
        let mut taken = Taken::new(&path);
        let tied = config.tied;
        let model = Self::from_weights(config, |name, shape| {
            let name = if name == EMBEDDING && tied && has_head && !has_embedding { HEAD } else { name };
            taken.take(name, weights.shape(name), shape)?;
            let dtype = weights.float_type(name);
            let format = options.format_for(QuantFormat::plain(dtype), shape);
            with_float!(dtype, U => weights.tensor::<U>(device, name)?.quantize(format))
        });
        // Older files store the frequencies, which `transformers` too computes afresh.
        let counts = |name: &&str| !(name.ends_with("rotary_emb.inv_freq") || tied && *name == HEAD);
        model.and_then(|model| taken.expect_all(weights.names().filter(counts)).map(|()| model))
    }

    fn of_gguf(device: &Device, path: &Path, options: LlamaOptions) -> Result<Self> {
        let gguf = Gguf::open(path)?;
        let header = Settings::of_gguf(path, &gguf);
        let mut taken = Taken::new(path);
        let mut config = LlamaConfig { end_tokens: end_tokens(&gguf, &header)?, ..LlamaConfig::of_gguf(&header)? };
        let mut read = |name: &str, shape: &[usize]| -> Result<QuantTensor> {
            let name = GGUF_NAMES.iter().fold(name.to_owned(), |name, (theirs, ours)| name.replace(theirs, ours));
            taken.take(&name, gguf.shape(&name), shape)?;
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
        let model = Self::from_weights(config, read)?;
        taken.expect_all(gguf.names()).map(|()| model)
    }
}
