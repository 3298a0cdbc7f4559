//! Writing a model again, with new values for its initialisers.

use std::path::Path;

use prost::Message;
use prost::bytes::Bytes;

use super::proto::{self, Parsed, decode, encode};
use super::tensors::EXTERNAL;
use crate::io::atomic::{Staged, replace};
use crate::io::failure;
use crate::onnx::value::Value;
use crate::runtime::Hold;
use crate::{DType, Device, Result};

/// Protobuf's limit on a message is 2 GiB, which the graph has to share.
const MAX_INLINE: usize = 2_000_000_000;
/// Shape inference cannot read external data, so settings stay in the model.
const MIN_EXTERNAL: usize = 1024;
/// A page, so that a reader can map each tensor.
const ALIGNMENT: usize = 4096;

/// A file without the data of its initialisers.
pub struct Skeleton {
    bytes: Bytes,
    was_external: bool,
}

impl Skeleton {
    pub fn of(model: &proto::Model, graph: &proto::Graph) -> Parsed<Self> {
        let (mut graph, mut was_external) = (graph.clone(), false);
        for bytes in &mut graph.initializer {
            let mut tensor: proto::Tensor = decode(bytes)?;
            was_external |= tensor.data_location == EXTERNAL;
            (tensor.raw_data, tensor.data_location, tensor.external_data) = (None, 0, Vec::new());
            (tensor.float_data, tensor.int32_data, tensor.int64_data, tensor.uint64_data) = Default::default();
            *bytes = encode(&tensor);
        }
        let mut model = model.clone();
        model.graph = Some(encode(&graph));
        Ok(Self { bytes: encode(&model), was_external })
    }

    /// `values` has each initialiser, in the file's order, with the type that it has there.
    pub fn save(&self, path: &Path, device: &Device, values: &[(DType, &Value)]) -> Result<()> {
        let damaged = |reason| failure(path, reason);
        let mut model: proto::Model = decode(&self.bytes).map_err(damaged)?;
        let mut graph: proto::Graph = decode(&model.graph.take().unwrap_or_default()).map_err(damaged)?;
        let _hold = Hold::new(values.iter().filter_map(|(_, value)| match value {
            Value::Device(tensor) => Some(tensor.storage()),
            Value::Host(_) => None,
        }));
        device.synchronize()?;

        let total: usize = values.iter().map(|(dtype, value)| value.numel() * dtype.bytes()).sum();
        let is_external = self.was_external || total + self.bytes.len() > MAX_INLINE;
        let name =
            path.file_name().and_then(|name| name.to_str()).ok_or_else(|| failure(path, "has no name in UTF-8"))?;
        let location = format!("{name}.data");
        let mut fill = |sink: &mut dyn FnMut(&[u8]) -> Result<()>| {
            let mut end = 0usize;
            for (bytes, &(dtype, value)) in graph.initializer.iter_mut().zip(values) {
                let mut tensor: proto::Tensor = decode(bytes).map_err(damaged)?;
                let data = std::sync::Arc::unwrap_or_clone(crate::no_grad(|| value.cast(dtype))?.to_host()?).bytes;
                if is_external && data.len() >= MIN_EXTERNAL {
                    let start = end.next_multiple_of(ALIGNMENT);
                    sink(&[0; ALIGNMENT][..start - end]).and_then(|()| sink(&data))?;
                    end = start + data.len();
                    let entries = [
                        ("location", location.clone()),
                        ("offset", start.to_string()),
                        ("length", data.len().to_string()),
                    ];
                    tensor.external_data =
                        entries.map(|(key, value)| encode(&proto::Entry { key: key.into(), value })).into();
                    tensor.data_location = EXTERNAL;
                } else {
                    tensor.raw_data = Some(data.into());
                }
                *bytes = encode(&tensor);
            }
            Ok(())
        };
        let data = match is_external {
            true => Some(Staged::new(&path.with_file_name(&location), Some(path), fill)?),
            false => fill(&mut |_| Ok(())).map(|()| None)?,
        };
        model.graph = Some(encode(&graph));
        drop(graph);
        let Some(data) = data else { return replace(path, &model.encode_to_vec()) };
        // Both are whole on the disk before either replaces its old file.
        let staged = Staged::new(path, None, |sink| sink(&model.encode_to_vec()))?;
        data.commit().and_then(|()| staged.commit())
    }
}
