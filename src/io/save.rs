//! Writing tensors as a safetensors file, or as shards with their index.

use std::collections::HashMap;
use std::path::Path;

use safetensors::tensor::{Metadata, TensorInfo};
use serde_json::json;

use super::file::MAX_JSON_BYTES;
use super::{INDEX, SINGLE, atomic, bytes, convert, failure};
use crate::{AnyTensor, Error, Result, StateDict};

const OP: &str = "save";

/// Writes `state` as a safetensors file that PyTorch loads. It waits for the device, and holds one tensor at a time
/// in the host's memory. The file is replaced whole or not at all.
///
/// # Errors
/// [`Error::File`] if it cannot be written, and any fault of this thread's work, such as [`Error::Index`].
pub fn save(path: impl AsRef<Path>, state: &StateDict) -> Result<()> {
    save_with(path.as_ref(), state, HashMap::new())
}

/// Writes `state` into `folder` as Hugging Face does: `model-00001-of-0000N.safetensors` and so on, and then
/// `model.safetensors.index.json`. Only a shard of one tensor has more than `max_shard_bytes` of data.
///
/// Each file is replaced whole, but the set is not: use a new folder where the old weights must survive a kill.
///
/// # Errors
/// As [`save`], and [`Error::File`] if the folder has a `model.safetensors`, which readers would take instead.
pub fn save_sharded(folder: impl AsRef<Path>, state: &StateDict, max_shard_bytes: u64) -> Result<()> {
    let folder = folder.as_ref();
    std::fs::create_dir_all(folder).map_err(|error| failure(folder, format_args!("cannot be made: {error}")))?;
    if folder.join(SINGLE).exists() {
        return Err(failure(&folder.join(SINGLE), "would hide the shards: remove it, or save to another folder"));
    }
    let mut shards: Vec<(u64, StateDict)> = Vec::new();
    for (name, tensor) in state {
        let open = shards.pop_if(|(used, _)| *used + size(tensor) as u64 <= max_shard_bytes);
        let (used, mut shard) = open.unwrap_or_default();
        shard.insert(name.clone(), tensor.clone());
        shards.push((used + size(tensor) as u64, shard));
    }
    let mut places = serde_json::Map::new();
    for ((_, shard), number) in shards.iter().zip(1..) {
        let file = format!("model-{number:05}-of-{:05}.safetensors", shards.len());
        save(folder.join(&file), shard)?;
        places.extend(shard.keys().map(|name| (name.clone(), file.clone().into())));
    }
    let total: u64 = shards.iter().map(|(used, _)| used).sum();
    let index = json!({ "metadata": { "total_size": total }, "weight_map": places });
    atomic::replace(&folder.join(INDEX), std::iter::once(Ok(format!("{index:#}\n").into_bytes())))
}

/// The crate's own writer wants all the data at hand, and does not sync.
pub(super) fn save_with(path: &Path, state: &StateDict, mut metadata: HashMap<String, String>) -> Result<()> {
    if state.contains_key("__metadata__") {
        return Err(Error::argument(OP, "state", "free of the name that safetensors reserves", "__metadata__"));
    }
    // The widest types come first, so that every tensor is aligned.
    let mut tensors: Vec<_> = state.iter().collect();
    tensors.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype().bytes()));
    let infos = tensors.iter().scan(0, |end, &(name, tensor)| {
        let data_offsets = (*end, *end + size(tensor));
        *end = data_offsets.1;
        let (dtype, shape) = (convert::stored_as(tensor.dtype()), tensor.shape().to_vec());
        Some((name.clone(), TensorInfo { dtype, shape, data_offsets }))
    });
    // Hugging Face's loaders ask for this.
    metadata.insert("format".into(), "pt".into());
    let header = Metadata::new(Some(metadata), infos.collect()).map_err(|error| failure(path, error))?;
    // With sorted keys, equal states give equal files.
    let mut header = json!(header);
    header.sort_all_objects();
    let mut header = header.to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    Error::within(OP, header.len(), MAX_JSON_BYTES, "bytes in a header")?;
    let start = [(header.len() as u64).to_le_bytes().to_vec(), header].map(Ok);
    atomic::replace(path, start.into_iter().chain(tensors.iter().map(|(_, tensor)| bytes::read(OP, tensor))))
}

fn size(tensor: &AnyTensor) -> usize {
    tensor.numel() * tensor.dtype().bytes()
}
