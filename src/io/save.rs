//! Writing tensors as a safetensors file.

use std::collections::HashMap;
use std::path::Path;

use safetensors::tensor::{Metadata, TensorInfo};
use serde_json::json;

use super::atomic::{Sink, Staged};
use super::file::MAX_JSON_BYTES;
use super::{bytes, convert, failure, origins};
use crate::runtime::Hold;
use crate::{AnyTensor, Device, Error, Result, StateDict};

const OP: &str = "save";

/// Writes `state` as a safetensors file that PyTorch loads. The file is replaced whole or not at all, and keeps its
/// mode and any symbolic link to it.
///
/// It waits for the device. The tensors are those of one moment: another thread that would write one waits meanwhile.
///
/// # Errors
/// [`Error::File`] if it cannot be written; a fault that the tensors depend on, such as [`Error::Index`]; and as
/// [`Device::synchronize`].
pub fn save(path: impl AsRef<Path>, state: &StateDict) -> Result<()> {
    stage(path.as_ref(), state, HashMap::new())?.commit()
}

pub(crate) fn stage(path: &Path, state: &StateDict, metadata: HashMap<String, String>) -> Result<Staged> {
    let mut snapshot = Snapshot::of(state)?;
    snapshot.metadata.extend(metadata);
    Staged::new(path, None, move |sink| snapshot.write(path, state, sink))
}

/// A state that no thread can change.
pub(super) struct Snapshot {
    _hold: Hold,
    metadata: HashMap<String, String>,
}

impl Snapshot {
    pub fn of(state: &StateDict) -> Result<Self> {
        if state.contains_key("__metadata__") {
            return Err(Error::argument(OP, "state", "free of the name that safetensors reserves", "__metadata__"));
        }
        origins::expect_named_apart(OP, state)?;
        let hold = Hold::new(state.values().map(AnyTensor::storage));
        hold.devices().try_for_each(Device::synchronize)?;
        // Hugging Face's loaders ask for the format.
        let metadata = origins::metadata(state).into_iter().chain([("format".into(), "pt".into())]).collect();
        Ok(Self { _hold: hold, metadata })
    }

    /// Writes a part of the state. The crate's own writer wants all the data at hand.
    pub fn write(&self, path: &Path, part: &StateDict, sink: Sink) -> Result<()> {
        // The widest types come first, so that every tensor is aligned.
        let mut tensors: Vec<_> = part.iter().collect();
        tensors.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype().bytes()));
        let infos = tensors.iter().scan(0, |end, &(name, tensor)| {
            let data_offsets = (*end, *end + size(tensor));
            *end = data_offsets.1;
            let dtype = convert::stored_as(tensor.dtype());
            let shape = tensor.shape().to_vec();
            Some((name.clone(), TensorInfo { dtype, shape, data_offsets }))
        });
        let header =
            Metadata::new(Some(self.metadata.clone()), infos.collect()).map_err(|error| failure(path, error))?;
        // With sorted keys, equal states give equal files.
        let mut header = json!(header);
        header.sort_all_objects();
        let mut header = header.to_string().into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');
        Error::within(OP, header.len(), MAX_JSON_BYTES, "bytes in a header")?;
        sink(&(header.len() as u64).to_le_bytes())?;
        sink(&header)?;
        tensors.iter().try_for_each(|(_, tensor)| bytes::read_into(OP, tensor, sink))
    }
}

pub(super) fn size(tensor: &AnyTensor) -> usize {
    tensor.numel() * tensor.dtype().bytes()
}
