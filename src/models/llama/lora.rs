//! Low-rank adapters (LoRA, arXiv:2106.09685), in the files of Hugging Face's PEFT.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use serde_json::json;

use super::Llama;
use super::adapters::Adapters;
use super::linears::Linear;
use super::peft::AdapterSettings;
use crate::io::atomic::Staged;
use crate::io::{Weights, failure, save};
use crate::models::source::{Folder, Source, Taken};
use crate::nn::{Members, Module};
use crate::ops::setters;
use crate::{Error, Float, QuantFormat, Result, Rng, Tensor, no_grad};

const OP: &str = "Lora";
const SETTINGS: &str = "adapter_config.json";
const WEIGHTS: &str = "adapter_model.safetensors";

/// Settings for [`Lora::new`].
#[derive(Debug, Clone, Copy)]
pub struct LoraOptions<'a> {
    rank: usize,
    alpha: f64,
    targets: &'a [&'a str],
}

impl Default for LoraOptions<'_> {
    fn default() -> Self {
        Self { rank: 8, alpha: 8.0, targets: &["q_proj", "v_proj"] }
    }
}

impl<'a> LoraOptions<'a> {
    setters! {
        /// The default is 8.
        rank: usize;
        /// An adapter's result is scaled by alpha / rank. The default is 8.
        alpha: f64;
        /// Any of `q_proj`, `k_proj`, `v_proj`, `o_proj`, `gate_proj`, `up_proj` and `down_proj`, or for Phi-3
        /// `qkv_proj` and `gate_up_proj`. A DeltaNet has `in_proj_qkv`, `in_proj_z`, `in_proj_b`, `in_proj_a` and
        /// `out_proj`. Routed experts take none. The default is the queries and the values.
        targets: &'a [&'a str];
    }
}

/// The trainable adapters of a [`Llama`], which takes them with [`with_lora`](Llama::with_lora).
///
/// It is a [`Module`] with PEFT's names. Clones share the parameters.
#[derive(Debug, Clone)]
pub struct Lora<T: Float> {
    pub(super) layers: Vec<Adapters<T>>,
    rank: usize,
    alpha: f64,
    /// The name or the path of the model that it was made for.
    base: Option<String>,
}

fn prefix(layer: usize, linear: Linear) -> String {
    format!("base_model.model.model.layers.{layer}.{}", linear.name())
}

impl<T: Float> Lora<T> {
    /// Adapters that change nothing yet: each A is drawn as a linear layer's weight, and each B is zero.
    ///
    /// # Errors
    /// [`Error::Argument`] for an unknown target, a rank of 0 or past the model's width, or a bad alpha.
    pub fn new(model: &Llama<T>, rng: &Rng, LoraOptions { rank, alpha, targets }: LoraOptions) -> Result<Self> {
        let linears = (0..model.config.layers).flat_map(|layer| Linear::of_layer(&model.config, layer));
        let known: BTreeSet<_> = linears.map(Linear::target).collect();
        if targets.is_empty() || !targets.iter().all(|name| known.contains(name)) {
            return Err(Error::argument(OP, "targets", format_args!("some of {:?}", Vec::from_iter(known)), targets));
        }
        if !(1..=model.config.width).contains(&rank) {
            return Err(Error::argument(OP, "rank", format_args!("from 1 to {}", model.config.width), rank));
        }
        if !(alpha > 0.0 && alpha.is_finite()) {
            return Err(Error::argument(OP, "alpha", "positive and finite", alpha));
        }
        Self::build(model, rank, alpha, |_, linear, [outputs, inputs]| {
            let bound = (inputs as f32).sqrt().recip();
            let pair =
                || Ok([rng.uniform([rank, inputs], -bound, bound)?, Tensor::zeros(rng.device(), [outputs, rank])?]);
            targets.contains(&linear.target()).then(pair).transpose()
        })
    }

    /// Reads a folder that PEFT or [`save`](Self::save) has written.
    ///
    /// # Errors
    /// [`Error::File`] for another kind of adapter, such as DoRA or PiSSA, and [`Error::Weights`] if it does not fit `model`.
    pub fn load(model: &Llama<T>, folder: impl AsRef<Path>) -> Result<Self> {
        let settings = AdapterSettings::read(&folder.as_ref().join(SETTINGS))?;
        let path = folder.as_ref().join(WEIGHTS);
        let weights = Weights::open(&path)?;
        let rank = settings.rank;
        let mut taken = Taken::new(&path);
        let lora = Self::build(model, rank, settings.alpha, |layer, linear, [outputs, inputs]| {
            let [a, b] = ["A", "B"].map(|part| format!("{}.lora_{part}.weight", prefix(layer, linear)));
            let mut read = |name: &str, shape: [usize; 2]| {
                taken.take(name, weights.shape(name), &shape)?;
                weights.tensor(model.device(), name)
            };
            let is_adapted = settings.adapts(layer, linear.name())?.unwrap_or(weights.shape(&a).is_some());
            is_adapted.then(|| Ok([read(&a, [rank, inputs])?, read(&b, [outputs, rank])?])).transpose()
        })?;
        taken.expect_all(weights.names())?;
        if lora.pairs().next().is_some() { Ok(lora) } else { Err(failure(&path, "holds no adapter")) }
    }

    /// `pair` gives A and B for a layer, one of its linear layers, and that one's shape.
    fn build(
        model: &Llama<T>,
        rank: usize,
        alpha: f64,
        mut pair: impl FnMut(usize, Linear, [usize; 2]) -> Result<Option<[Tensor<T>; 2]>>,
    ) -> Result<Self> {
        let adapters = |layer| {
            let mut pairs = BTreeMap::new();
            for linear in Linear::of_layer(&model.config, layer) {
                let own = pair(layer, linear, linear.shape(&model.config, layer))?;
                pairs.extend(own.map(|pair| (linear, pair.map(Tensor::requires_grad))));
            }
            Ok(Adapters { pairs, scale: (alpha / rank as f64) as f32, reorderings: BTreeMap::new() })
        };
        let base = model.source.as_ref().map(|source| match source {
            Source::Gguf(path) | Source::Folder(Folder::Local(path)) => path.display().to_string(),
            Source::Folder(Folder::Hub(repository)) => repository.name.clone(),
        });
        Ok(Self { layers: (0..model.config.layers).map(adapters).collect::<Result<_>>()?, rank, alpha, base })
    }

    /// Writes `adapter_model.safetensors` and `adapter_config.json` into `folder`, for PEFT's `from_pretrained`.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        std::fs::create_dir_all(folder).map_err(|error| failure(folder, format_args!("cannot be made: {error}")))?;
        let weights = save::stage(&folder.join(WEIGHTS), &self.state_dict(), HashMap::new())?;
        let mut targets: BTreeSet<_> = self.pairs().map(|(_, linear, _)| linear.target().to_owned()).collect();
        if self.pairs().count() < targets.len() * self.layers.len() {
            targets =
                self.pairs().map(|(layer, linear, _)| format!("model.layers.{layer}.{}", linear.name())).collect();
        }
        let settings = json!({
            "peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": self.base,
            "r": self.rank, "lora_alpha": self.alpha, "target_modules": targets,
        });
        // Both are written before either takes the old one's place.
        let settings = Staged::new(&folder.join(SETTINGS), None, |sink| sink(format!("{settings:#}\n").as_bytes()))?;
        weights.commit().and_then(|()| settings.commit())
    }

    fn pairs(&self) -> impl Iterator<Item = (usize, Linear, &[Tensor<T>; 2])> {
        let layers = self.layers.iter().enumerate();
        layers.flat_map(|(layer, own)| own.pairs.iter().map(move |(&linear, pair)| (layer, linear, pair)))
    }
}

impl<T: Float> Module for Lora<T> {
    fn members(&self, members: &mut Members) {
        for (layer, linear, [a, b]) in self.pairs() {
            let prefix = prefix(layer, linear);
            members.parameter(&format!("{prefix}.lora_A.weight"), a).parameter(&format!("{prefix}.lora_B.weight"), b);
        }
    }
}

impl<T: Float> Llama<T> {
    /// This model with `lora` in place of any adapters that it had. Both share their tensors with the result.
    ///
    /// # Errors
    /// [`Error::Argument`] if `lora` was made for a model of other sizes.
    pub fn with_lora(&self, lora: &Lora<T>) -> Result<Self> {
        let config = &self.config;
        let mut lora = lora.clone();
        let fits = |(layer, linear, [a, b]): (_, Linear, &[Tensor<T>; 2])| {
            Linear::of_layer(config, layer).contains(&linear)
                && [b.shape()[0], a.shape()[1]] == linear.shape(config, layer)
        };
        if lora.layers.len() != config.layers || !lora.pairs().all(fits) {
            return Err(Error::argument(
                OP,
                "lora",
                format_args!("made for {self:?}"),
                format_args!("one for other sizes"),
            ));
        }
        for (index, layer) in lora.layers.iter_mut().enumerate() {
            let reordering = |&linear: &Linear| Some((linear, linear.reordering(config, index)?));
            layer.reorderings = layer.pairs.keys().filter_map(reordering).collect();
        }
        Ok(Self { lora: Some(lora), ..self.clone() })
    }

    /// A model without adapters, whose matrices have this one's added to them, so that it decodes as fast as the base.
    /// Those matrices are stored in `format`, whose rounding can swallow a small change. The others are shared.
    ///
    /// # Errors
    /// [`Error::Argument`] unless `format` [is writable](QuantFormat::is_writable), and [`Error::Shape`] unless their rows
    /// are whole blocks of it.
    pub fn merge_lora(&self, format: QuantFormat) -> Result<Self> {
        format.expect_writable(OP)?;
        let Some(lora) = &self.lora else { return Ok(self.clone()) };
        let layers = self.layers.iter().zip(&lora.layers).map(|(layer, adapters)| layer.merged(adapters, format));
        Ok(Self { layers: no_grad(|| layers.collect::<Result<_>>())?, lora: None, ..self.clone() })
    }
}
