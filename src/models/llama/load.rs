//! Finding a model, and reading it from a Hugging Face folder.

use std::path::Path;

use super::{Llama, OP};
use crate::io::failure;
use crate::models::LlamaConfig;
use crate::models::settings::Settings;
use crate::models::source::{Folder, Source, Taken};
use crate::ops::setters;
use crate::tensor::with_float;
use crate::{Device, Float, QuantFormat, QuantTensor, Result};

const HEAD: &str = "lm_head.weight";
const EMBEDDING: &str = "model.embed_tokens.weight";

/// The parts of the usual names that differ in Mixtral's files, in a layer's feed-forward block.
const MIXTRAL_NAMES: [(&str, &str); 4] =
    [(".mlp.", ".block_sparse_moe."), (".gate_proj.", ".w1."), (".down_proj.", ".w2."), (".up_proj.", ".w3.")];

/// Settings for [`Llama::load`].
#[derive(Debug, Clone, Copy, Default)]
pub struct LlamaOptions {
    quantize: Option<QuantFormat>,
}

impl LlamaOptions {
    setters! {
        /// Packs each matrix of plain floats as it is loaded, if its rows are whole blocks. Routers stay as they are.
        quantize: QuantFormat => Some;
    }

    pub(super) fn format_for(&self, name: &str, stored: QuantFormat, shape: &[usize]) -> QuantFormat {
        let fits = |format: &QuantFormat| {
            stored.is_plain() && matches!(*shape, [_, .., width] if format.row_bytes(width).is_some())
        };
        self.quantize.filter(fits).filter(|_| !name.ends_with("mlp.gate.weight")).unwrap_or(stored)
    }
}

impl<T: Float> Llama<T> {
    /// Loads a GGUF file, a Hugging Face folder with a `config.json` and safetensors, or a model by its name, which
    /// [is downloaded](crate::io::download) once. The weights keep their format, whatever `T` is. Of a split GGUF
    /// file, give the first part.
    ///
    /// # Errors
    /// [`Error::File`](crate::Error::File) for a damaged file, an unknown architecture or a setting that vulkern does not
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
        let mut config = LlamaConfig::of_json(Settings::read(&folder.file("config.json")?)?)?;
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
        let is_mixtral = weights.names().any(|name| name.contains(MIXTRAL_NAMES[0].1));
        let mut read = |name: &str, shape: &[usize]| {
            let own = match name {
                EMBEDDING if tied && has_head && !has_embedding => HEAD.to_owned(),
                _ if is_mixtral => {
                    MIXTRAL_NAMES.iter().fold(name.to_owned(), |own, (usual, its)| own.replace(usual, its))
                }
                _ => name.to_owned(),
            };
            taken.take(&own, weights.shape(&own), shape)?;
            let dtype = weights.float_type(&own);
            let format = options.format_for(name, QuantFormat::plain(dtype), shape);
            with_float!(dtype, U => weights.tensor::<U>(device, &own)?.quantize(format))
        };
        let model = Self::from_weights(config, |name, shape| {
            let &[count, outputs, inputs] = shape else { return read(name, shape) };
            let expert = |index| read(&name.replace(".experts.", &format!(".experts.{index}.")), &[outputs, inputs]);
            let experts: Vec<QuantTensor> = (0..count).map(expert).collect::<Result<_>>()?;
            if experts.iter().any(|expert| expert.format() != experts[0].format()) {
                return Err(failure(&path, format_args!("holds the experts of {name:?} in different types")));
            }
            Ok(QuantTensor::stacked(OP, &experts)?.unstacked(count))
        });
        // Older files store the frequencies, which `transformers` too computes afresh.
        let counts = |name: &&str| !(name.ends_with("rotary_emb.inv_freq") || tied && *name == HEAD);
        model.and_then(|model| taken.expect_all(weights.names().filter(counts)).map(|()| model))
    }
}
