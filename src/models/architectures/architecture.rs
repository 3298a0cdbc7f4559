//! What an architecture says of itself, for each kind of file.

use crate::models::LlamaConfig;
use crate::models::settings::Settings;
use crate::{Result, RopePairing};

/// An architecture in a Hugging Face folder.
pub struct Folder {
    /// A JSON object of what `transformers` assumes for absent keys, where that differs from Llama's.
    pub defaults: &'static str,
    /// The keys that it applies among those that are otherwise refused.
    pub applies: &'static [&'static str],
    pub build: fn(&Settings, &mut LlamaConfig) -> Result<()>,
}

/// An architecture in a GGUF file. Its keys are given without its name.
pub struct Header {
    pub pairing: RopePairing,
    /// The keys that it applies besides the common ones.
    pub applies: &'static [&'static str],
    pub build: fn(&Settings, &mut LlamaConfig) -> Result<()>,
}
