//! Finding a model, and reading it from a Hugging Face folder.

use std::path::Path;

use super::folder::{EMBEDDING, FolderTensors, HEAD};
use super::{Llama, OP};
use crate::models::LlamaConfig;
use crate::models::settings::Settings;
use crate::models::source::{Folder, Source};
use crate::ops::setters;
use crate::{Device, Float, QuantFormat, Result};

/// The ends of the names of tensors that are small, and that rounding would harm.
const NEVER_PACKED: &[&str] =
    &["mlp.gate.weight", "router.proj.weight", "shared_expert_gate.weight", "conv1d.weight", ".bias"];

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
        self.quantize.filter(fits).filter(|_| !NEVER_PACKED.iter().any(|end| name.ends_with(end))).unwrap_or(stored)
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
        let mut tensors = FolderTensors::new(device, &weights, &path, options);
        // As in `transformers`, tied weights may be stored under either name, and a head that differs is used.
        let [head, embedding] = [HEAD, EMBEDDING].map(|name| tensors.stored_name(name));
        let [has_head, has_embedding] = [&head, &embedding].map(|name| weights.shape(name).is_some());
        config.tied = config.tied
            && (!has_head || !has_embedding || weights.are_equal([&head, &embedding], weights.float_type(&head))?);
        let tied = config.tied;
        let model = Self::from_weights(config, |name, shape| {
            tensors.read(if name == EMBEDDING && tied && has_head && !has_embedding { HEAD } else { name }, shape)
        })?;
        tensors.expect_all_read(&model.config).map(|()| model)
    }
}
