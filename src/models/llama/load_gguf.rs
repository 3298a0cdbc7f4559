//! Reading a model from a GGUF file, under llama.cpp's names.

use std::collections::HashSet;
use std::path::Path;

use super::folder::superseded;
use super::{Llama, LlamaOptions, OP};
use crate::io::Splits;
use crate::models::LlamaConfig;
use crate::models::architectures::original_context;
use crate::models::blocks::{FeedForward, KeysAndValues};
use crate::models::settings::Settings;
use crate::models::source::Taken;
use crate::models::tokenizer::end_tokens;
use crate::{Device, Float, QuantFormat, QuantTensor, Result};

/// The parts of Hugging Face's names, and what a GGUF file has in their place. They are replaced in this order.
const NAMES: &[(&str, &str)] = &[
    ("model.embed_tokens_per_layer", "per_layer_token_embd"),
    ("model.per_layer_model_projection", "per_layer_model_proj"),
    ("model.per_layer_projection_norm", "per_layer_proj_norm"),
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("lm_head", "output"),
    ("model.layers", "blk"),
    ("input_layernorm", "attn_norm"),
    ("pre_feedforward_layernorm_2", "pre_ffw_norm_2"),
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
    ("mlp.experts.", "experts."),
    ("experts.gate_proj", "ffn_gate_exps"),
    ("experts.up_proj", "ffn_up_exps"),
    ("experts.down_proj", "ffn_down_exps"),
    ("mlp.shared_expert.gate_proj", "ffn_gate_shexp"),
    ("mlp.shared_expert.up_proj", "ffn_up_shexp"),
    ("mlp.shared_expert.down_proj", "ffn_down_shexp"),
    ("mlp.shared_expert_gate", "ffn_gate_inp_shexp"),
    ("router.proj", "ffn_gate_inp"),
    ("router.scale", "ffn_gate_inp.scale"),
    ("router.per_expert_scale", "ffn_down_exps.scale"),
    ("linear_attn.in_proj_qkv", "attn_qkv"),
    ("linear_attn.in_proj_z", "attn_gate"),
    ("linear_attn.in_proj_b", "ssm_beta"),
    ("linear_attn.in_proj_a", "ssm_alpha"),
    ("linear_attn.conv1d", "ssm_conv1d"),
    ("linear_attn.A_log", "ssm_a"),
    ("linear_attn.dt_bias", "ssm_dt.bias"),
    ("linear_attn.norm", "ssm_norm"),
    ("linear_attn.out_proj", "ssm_out"),
    ("per_layer_input_gate", "inp_gate"),
    ("per_layer_projection", "proj"),
    ("post_per_layer_input_norm", "post_norm"),
    ("layer_scalar", "layer_output_scale.weight"),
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
        let stored_name = |name: &str| {
            let own = name.replace("post_attention_layernorm", second_norm);
            NAMES.iter().fold(own, |own, (theirs, ours)| own.replace(theirs, ours))
        };
        let mut read = |name: &str, shape: &[usize]| -> Result<QuantTensor> {
            let stored = tensor(device, &files, &mut taken, &stored_name(name), shape)?;
            match options.format_for(name, stored.format(), shape) {
                format if format == stored.format() => Ok(stored),
                format => stored.dequantize::<f32>()?.quantize(format),
            }
        };
        let has = |name: &str| files.shape(name).is_some();
        config.vocabulary = files.shape("token_embd.weight").and_then(<[_]>::first).copied().unwrap_or(0);
        config.tied = !has("output.weight");

        // Where only some layers have a window, those have a rotary embedding of their own, which is not stretched.
        let global = config.pattern.iter().find(|layer| layer.attention.window.is_none());
        let all_slide = global.is_none();
        let pairs =
            global.unwrap_or(config.layer(0)).attention.rotary.as_ref().map_or(0, |rotary| rotary.frequencies.len());
        let mut divisors = |name: &str| -> Result<Vec<f64>> {
            Ok(read(name, &[pairs])?.dequantize::<f32>()?.to_vec()?.into_iter().map(f64::from).collect())
        };
        let (short, long) = if has("rope_factors_long.weight") {
            let long = (original_context(&header.of_architecture())?, divisors("rope_factors_long.weight")?);
            (Some(divisors("rope_factors_short.weight")?), Some(long))
        } else {
            (has("rope_freqs.weight").then(|| divisors("rope_freqs.weight")).transpose()?, None)
        };
        let is_gemma4 = header.get("general.architecture") == "gemma4";
        config.each_layer(|index, layer| {
            if is_gemma4 {
                layer.scalar = has(&format!("blk.{index}.layer_output_scale.weight"));
                if layer.attention.keys_and_values == KeysAndValues::Separate
                    && !has(&format!("blk.{index}.attn_v.weight"))
                {
                    layer.attention.keys_and_values = KeysAndValues::Tied;
                }
            }
            let short = short.as_ref().filter(|_| all_slide || layer.attention.window.is_none());
            let has_bias = |linear: &str| has(&format!("blk.{index}.{linear}.bias"));
            layer.attention.qkv_bias = has_bias("attn_q") || has_bias("attn_qkv");
            layer.attention.output_bias = has_bias("attn_output");
            if let FeedForward::Mlp(mlp) = &mut layer.feed_forward {
                mlp.bias = has_bias("ffn_up");
            }
            if let Some((rotary, short)) = layer.attention.rotary.as_mut().zip(short) {
                rotary.long = long.as_ref().map(|(past, long)| (*past, rotary.divided(long)));
                rotary.frequencies = rotary.divided(short);
            }
        });
        let model = Self::from_weights(config, read)?;
        let unused: HashSet<_> = superseded(&model.config).iter().map(|name| stored_name(name)).collect();
        // A file may count further layers, which only predict later tokens.
        let extra = model.config.layers..header.of_architecture().layers("block_count")?;
        let layer_of = |name: &str| name.strip_prefix("blk.")?.split('.').next()?.parse::<usize>().ok();
        let counts =
            |name: &&str| !unused.contains(*name) && !layer_of(name).is_some_and(|index| extra.contains(&index));
        taken.expect_all(files.names().filter(counts)).map(|()| model)
    }
}

/// A tensor as Hugging Face has it, however llama.cpp's converter has changed its form.
fn tensor(device: &Device, files: &Splits, taken: &mut Taken, name: &str, shape: &[usize]) -> Result<QuantTensor> {
    let mut take = |name: &str, shape: &[usize]| {
        taken.take(name, files.shape(name), shape)?;
        files.tensor(device, name)
    };
    for (half, part) in ["ffn_gate_exps.weight", "ffn_up_exps.weight"].into_iter().enumerate() {
        let joined = name.strip_suffix(part).map(|block| format!("{block}ffn_gate_up_exps.weight"));
        if let Some(joined) = joined.filter(|joined| files.shape(joined).is_some()) {
            return take(&joined, &[shape[0], 2 * shape[1], shape[2]])?.half_of_each(OP, half);
        }
    }
    if name.ends_with(".ssm_a") {
        return take(name, shape)?.dequantize::<f32>()?.neg()?.log()?.quantize(QuantFormat::F32);
    }
    // Axes of one element before the last may be left out.
    let squeezed = |shape: &[usize]| {
        shape
            .iter()
            .enumerate()
            .filter(|&(axis, &size)| size != 1 || axis + 1 == shape.len())
            .map(|(_, &size)| size)
            .collect::<Vec<_>>()
    };
    let stored = files.shape(name).filter(|stored| squeezed(stored) == squeezed(shape));
    Ok(take(name, stored.unwrap_or(shape))?.reshaped(shape))
}
