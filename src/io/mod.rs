//! Weights and checkpoints, as safetensors files under PyTorch's names.
//!
//! ```
//! use vulkern::io::{self, Weights};
//! use vulkern::nn::{Linear, Module};
//! use vulkern::{Device, Rng, bf16};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("model.safetensors");
//! let rng = Rng::new(&Device::new()?, 0)?;
//! let (trained, served) = (Linear::<f32>::new(&rng, 4, 2)?, Linear::<bf16>::new(&rng, 4, 2)?);
//! io::save(&path, &trained.state_dict())?;
//! Weights::open(&path)?.load_into(&served.state_dict())?;
//! assert_eq!(served.weight.to_vec()?, trained.weight.cast::<bf16>()?.to_vec()?);
//! # Ok::<(), vulkern::Error>(())
//! ```

pub(crate) mod atomic;
pub(crate) mod bytes;
mod checkpoint;
mod convert;
pub(crate) mod file;
#[cfg(feature = "llm")]
mod gguf;
#[cfg(feature = "hub")]
pub(crate) mod hub;
mod loader;
mod origins;
mod safetensors_file;
pub(crate) mod save;
mod shards;
mod weights;

pub use checkpoint::Checkpoint;
#[cfg(feature = "llm")]
pub(crate) use gguf::Splits;
#[cfg(feature = "llm")]
pub use gguf::{Gguf, GgufArray, GgufValue};
#[cfg(feature = "hub")]
pub use hub::download;
pub use loader::{BatchPlan, Loader, LoaderOptions};
pub use save::save;
pub use shards::save_sharded;
pub use weights::Weights;

use std::path::Path;

use crate::Error;

/// What Hugging Face calls a model's one file, and the index of its shards.
pub(crate) const SINGLE: &str = "model.safetensors";
pub(crate) const INDEX: &str = "model.safetensors.index.json";

pub(crate) fn failure(path: &Path, reason: impl std::fmt::Display) -> Error {
    Error::File { path: path.to_owned(), reason: reason.to_string() }
}
