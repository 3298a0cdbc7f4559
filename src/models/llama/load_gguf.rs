//! Reading a model from a GGUF file, under llama.cpp's names.

use std::path::Path;

use super::{Llama, LlamaOptions};
use crate::io::Splits;
use crate::models::LlamaConfig;
use crate::models::architectures::original_context;
use crate::models::blocks::FeedForward;
use crate::models::settings::Settings;
use crate::models::source::Taken;
use crate::models::tokenizer::end_tokens;
use crate::{Device, Float, QuantTensor, Result};

/// The parts of Hugging Face's names, and what a GGUF file has in their place.
const NAMES: &[(&str, &str)] = &[
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("lm_head", "output"),
    ("model.layers", "blk"),
    ("input_layernorm", "attn_norm"),
    ("pre_feedforward_layernorm", "ffn_norm"),
    ("post_feedforward_layernorm", "post_ffw_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.qkv_proj", "attn_qkv"),
    ("self_attn.o_proj", "attn_output"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("self_attn.sinks", "attn_sinks.weight"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.gate_up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
    ("mlp.gate.", "ffn_gate_inp."),
    ("mlp.experts.gate_proj", "ffn_gate_exps"),
    ("mlp.experts.up_proj", "ffn_up_exps"),
    ("mlp.experts.down_proj", "ffn_down_exps"),
];

impl<T: Float> Llama<T> {
    pub(super) fn of_gguf(device: &Device, path: &Path, options: LlamaOptions) -> Result<Self> {
        let files = Splits::open(path)?;
        let header = Settings::of_gguf(path, files.first());
        let mut taken = Taken::new(path);
        let mut config =
            LlamaConfig { end_tokens: end_tokens(files.first(), &header)?, ..LlamaConfig::of_gguf(&header)? };
        // Hugging Face has one name for the norm after attention and for the one before the feed-forward block.
        let second_norm =
            if files.shape("blk.0.post_attention_norm.weight").is_some() { "post_attention_norm" } else { "ffn_norm" };
        let mut read = |name: &str, shape: &[usize]| -> Result<QuantTensor> {
            let own = name.replace("post_attention_layernorm", second_norm);
            let own = NAMES.iter().fold(own, |own, (theirs, ours)| own.replace(theirs, ours));
            taken.take(&own, files.shape(&own), shape)?;
            let stored = files.tensor(device, &own)?;
            match options.format_for(name, stored.format(), shape) {
                format if format == stored.format() => Ok(stored),
                format => stored.dequantize::<f32>()?.quantize(format),
            }
        };
        let has = |name: &str| files.shape(name).is_some();
        config.vocabulary = files.shape("token_embd.weight").and_then(<[_]>::first).copied().unwrap_or(0);
        config.tied = !has("output.weight");

        let pairs = config.layer(0).attention.rotary.as_ref().map_or(0, |rotary| rotary.frequencies.len());
        let mut divisors = |name: &str| -> Result<Vec<f64>> {
            Ok(read(name, &[pairs])?.dequantize::<f32>()?.to_vec()?.into_iter().map(f64::from).collect())
        };
        let (short, long) = if has("rope_factors_long.weight") {
            let long = (original_context(&header.of_architecture())?, divisors("rope_factors_long.weight")?);
            (Some(divisors("rope_factors_short.weight")?), Some(long))
        } else {
            (has("rope_freqs.weight").then(|| divisors("rope_freqs.weight")).transpose()?, None)
        };
        config.each_layer(|index, layer| {
            let has_bias = |linear: &str| has(&format!("blk.{index}.{linear}.bias"));
            layer.attention.qkv_bias = has_bias("attn_q") || has_bias("attn_qkv");
            layer.attention.output_bias = has_bias("attn_output");
            if let FeedForward::Mlp(mlp) = &mut layer.feed_forward {
                mlp.bias = has_bias("ffn_up");
            }
            if let Some((rotary, short)) = layer.attention.rotary.as_mut().zip(short.as_ref()) {
                rotary.long = long.as_ref().map(|(past, long)| (*past, rotary.divided(long)));
                rotary.frequencies = rotary.divided(short);
            }
        });
        let model = Self::from_weights(config, read)?;
        taken.expect_all(files.names()).map(|()| model)
    }
}
