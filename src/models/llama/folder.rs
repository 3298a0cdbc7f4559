//! The tensors of a Hugging Face folder under the names that the blocks ask for, however an architecture stores them.

use std::collections::HashSet;
use std::path::Path;

use super::{LlamaOptions, OP};
use crate::io::{Weights, failure};
use crate::models::LlamaConfig;
use crate::models::source::Taken;
use crate::tensor::with_float;
use crate::{Device, QuantFormat, QuantTensor, Result};

pub const HEAD: &str = "lm_head.weight";
pub const EMBEDDING: &str = "model.embed_tokens.weight";

/// The parts of the usual names, and what some files have in their place. A row applies if a file has its first.
const RENAMINGS: &[&[(&str, &str)]] = &[
    &[(".mlp.", ".block_sparse_moe."), (".gate_proj.", ".w1."), (".down_proj.", ".w2."), (".up_proj.", ".w3.")],
    &[(".mlp.gate.", ".mlp.router.")],
    &[("model.", "language_model.model."), ("lm_head.", "language_model.lm_head.")],
    &[("model.", "model.language_model.")],
];
/// The parts of a model that only images and sound go through, and Qwen's head that predicts further tokens.
const BESIDE_THE_DECODER: &[&str] = &[
    "vision_tower.",
    "multi_modal_projector.",
    "visual.",
    "audio_tower.",
    "embed_vision.",
    "embed_audio.",
    "vision_embedder.",
    "mtp.",
];

/// Tensors that a file may hold although the model has no use for them: a layer's that shares another's keys.
pub fn superseded(config: &LlamaConfig) -> Vec<String> {
    let layers = (0..config.layers).filter(|&index| config.lender_to(index).is_some());
    let parts = ["k_proj.weight", "k_proj.bias", "v_proj.weight", "v_proj.bias", "k_norm.weight"];
    layers.flat_map(|index| parts.map(|part| format!("model.layers.{index}.self_attn.{part}"))).collect()
}

pub struct FolderTensors<'a> {
    device: &'a Device,
    weights: &'a Weights,
    path: &'a Path,
    options: LlamaOptions,
    renamings: Vec<(&'static str, &'static str)>,
    taken: Taken<'a>,
}

impl<'a> FolderTensors<'a> {
    pub fn new(device: &'a Device, weights: &'a Weights, path: &'a Path, options: LlamaOptions) -> Self {
        let rows = RENAMINGS.iter().filter(|row| weights.names().any(|name| name.contains(row[0].1)));
        let renamings = rows.flat_map(|row| row.iter().copied()).collect();
        Self { device, weights, path, options, renamings, taken: Taken::new(path) }
    }

    pub fn stored_name(&self, name: &str) -> String {
        self.renamings.iter().fold(name.into(), |name, (usual, own)| name.replace(usual, own))
    }

    /// Refuses a tensor that was not read. Older files store the frequencies, which `transformers` too computes afresh.
    pub fn expect_all_read(&self, config: &LlamaConfig) -> Result<()> {
        let unused = superseded(config).into_iter().chain(config.tied.then(|| HEAD.into()));
        let unused: HashSet<_> = unused.map(|name| self.stored_name(&name)).collect();
        let is_beside =
            |name: &str| BESIDE_THE_DECODER.iter().any(|part| name.trim_start_matches("model.").starts_with(part));
        let counts =
            |name: &&str| !(name.ends_with("rotary_emb.inv_freq") || unused.contains(*name) || is_beside(name));
        self.taken.expect_all(self.weights.names().filter(counts))
    }

    pub fn read(&mut self, name: &str, shape: &[usize]) -> Result<QuantTensor> {
        match name.split_once(".experts.") {
            Some((block, part)) if self.weights.shape(&format!("{block}.experts.down_proj_bias")).is_some() => {
                self.joined_experts(block, part, shape)
            }
            Some((block, part))
                if self.weights.shape(&self.stored_name(&format!("{block}.experts.down_proj"))).is_some() =>
            {
                self.stacked_experts(block, part, shape)
            }
            Some((block, part)) => self.separate_experts(block, part, shape),
            None => self.plain(name, shape),
        }
    }

    fn take(&mut self, name: &str, shape: &[usize]) -> Result<()> {
        self.taken.take(name, self.weights.shape(name), shape)
    }

    fn plain(&mut self, name: &str, shape: &[usize]) -> Result<QuantTensor> {
        let own = self.stored_name(name);
        self.take(&own, shape)?;
        let dtype = self.weights.float_type(&own);
        let format = self.options.format_for(name, QuantFormat::plain(dtype), shape);
        with_float!(dtype, U => self.weights.tensor::<U>(self.device, &own)?.quantize(format))
    }

    fn separate_experts(&mut self, block: &str, part: &str, shape: &[usize]) -> Result<QuantTensor> {
        let expert = |index| self.plain(&format!("{block}.experts.{index}.{part}"), &shape[1..]);
        let experts: Vec<_> = (0..shape[0]).map(expert).collect::<Result<_>>()?;
        if experts.iter().any(|expert| expert.format() != experts[0].format()) {
            return Err(failure(self.path, format_args!("holds the experts of {block:?} in different types")));
        }
        Ok(QuantTensor::stacked(OP, &experts)?.reshaped(shape))
    }

    /// All experts are in one tensor, and each has its gate's rows before those of its up projection.
    fn stacked_experts(&mut self, block: &str, part: &str, shape: &[usize]) -> Result<QuantTensor> {
        let Some(half) = ["gate_proj.weight", "up_proj.weight"].iter().position(|&own| own == part) else {
            return self.plain(&format!("{block}.experts.{}", part.trim_end_matches(".weight")), shape);
        };
        self.plain(&format!("{block}.experts.gate_up_proj"), &[shape[0], 2 * shape[1], shape[2]])?
            .half_of_each(OP, half)
    }

    /// gpt-oss has all experts in one tensor, whose outputs alternate between the gate and the up projection.
    fn joined_experts(&mut self, block: &str, part: &str, shape: &[usize]) -> Result<QuantTensor> {
        let (own, first, step) = match part.split('.').next() {
            Some("gate_proj") => ("gate_up_proj", 0, 2),
            Some("up_proj") => ("gate_up_proj", 1, 2),
            _ => ("down_proj", 0, 1),
        };
        let name = format!("{block}.experts.{own}");
        let (count, outputs) = (shape[0], step * shape[1]);
        let Some(&inputs) = shape.get(2) else {
            let name = format!("{name}_bias");
            self.take(&name, &[count, outputs])?;
            let all = self.weights.tensor::<f32>(self.device, &name)?;
            return all.slice(1, first as isize.., step)?.quantize(QuantFormat::F32);
        };
        let [blocks, scales] = ["blocks", "scales"].map(|part| format!("{name}_{part}"));
        if self.weights.shape(&blocks).is_none() {
            self.take(&name, &[count, inputs, outputs])?;
            let dtype = self.weights.float_type(&name);
            let format = self.options.format_for(&name, QuantFormat::plain(dtype), shape);
            return with_float!(dtype, U => {
                self.weights.tensor::<U>(self.device, &name)?.slice(2, first as isize.., step)?.transpose(1, 2)?.quantize(format)
            });
        }
        let per_row = inputs.div_ceil(QuantFormat::MXFP4.block_len());
        self.take(&blocks, &[count, outputs, per_row, 16])?;
        self.take(&scales, &[count, outputs, per_row])?;
        let [blocks, scales] = [blocks, scales].map(|name| self.weights.tensor::<u8>(self.device, &name)?.to_vec());
        let (blocks, scales) = (blocks?, scales?);
        let rows = blocks.chunks(16 * per_row).zip(scales.chunks(per_row)).skip(first).step_by(step);
        let bytes = rows.flat_map(|(blocks, scales)| blocks.chunks(16).zip(scales)).flat_map(ggml_block);
        QuantTensor::from_bytes(self.device, QuantFormat::MXFP4, shape, &bytes.collect::<Vec<_>>())
    }
}

/// Hugging Face packs neighbours into a byte. ggml has the scale first, and packs values that are 16 apart.
fn ggml_block((codes, &scale): (&[u8], &u8)) -> [u8; 17] {
    let code = |i: usize| (codes[i / 2] >> (i % 2 * 4)) & 15;
    std::array::from_fn(|at| if at == 0 { scale } else { code(at - 1) | (code(at + 15) << 4) })
}
