//! The types and the bytes of a file's tensors, wherever they are stored.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use prost::bytes::Bytes;

use super::proto::{self, Parsed, decode};
use crate::DType;
use crate::io::file::Opened;
use crate::onnx::value::expect_shape;

/// `TensorProto.DataType`, from 0.
const TYPE_NAMES: &str = "undefined float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64 \
    complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1 float8e8m0 \
    uint2 int2 float6e2m3 float6e3m2";
pub const EXTERNAL: i32 = 1;

/// Our type for one of ONNX's, or else its name.
pub fn dtype(code: i64) -> Result<DType, String> {
    match code {
        1 => Ok(DType::F32),
        2 => Ok(DType::U8),
        3 => Ok(DType::I8),
        6 => Ok(DType::I32),
        7 => Ok(DType::I64),
        9 => Ok(DType::Bool),
        10 => Ok(DType::F16),
        12 => Ok(DType::U32),
        16 => Ok(DType::Bf16),
        _ => {
            let name = usize::try_from(code).ok().and_then(|code| TYPE_NAMES.split(' ').nth(code));
            Err(format!("type {}", name.map_or(code.to_string(), String::from)))
        }
    }
}

/// A tensor whose sizes agree with its data. External data has not been read yet.
pub struct Stored {
    pub dtype: DType,
    pub shape: Vec<usize>,
    data: Data,
}

enum Data {
    Inline(Bytes),
    External { file: PathBuf, start: u64, len: u64 },
}

impl Stored {
    pub fn inline(dtype: DType, shape: &[usize], bytes: Vec<u8>) -> Self {
        Self { dtype, shape: shape.to_vec(), data: Data::Inline(bytes.into()) }
    }

    pub fn is_external(&self) -> bool {
        matches!(self.data, Data::External { .. })
    }

    pub fn bytes(&self) -> crate::Result<Bytes> {
        match &self.data {
            Data::Inline(bytes) => Ok(bytes.clone()),
            Data::External { file, start, len } => {
                let opened = Opened::new(file)?;
                opened.read(*start..start + len).map(Bytes::from)
            }
        }
    }
}

/// The files beside a model.
pub struct Folder {
    model: PathBuf,
    /// For each file, its bytes that no tensor has claimed. Tensors cannot make a small file fill the memory.
    unclaimed: RefCell<BTreeMap<PathBuf, u64>>,
}

impl Folder {
    pub fn of(model: &Path) -> Self {
        Self { model: model.into(), unclaimed: RefCell::default() }
    }

    /// The model's file, and those of the external data that has been met.
    pub fn files(&self) -> Vec<PathBuf> {
        [&self.model].into_iter().chain(self.unclaimed.borrow().keys()).cloned().collect()
    }

    pub fn stored(&self, tensor: &proto::Tensor, dtype: DType) -> Parsed<Stored> {
        let fault = |reason: String| format!("has a tensor {:?} {reason}", tensor.name);
        let shape: Result<Vec<usize>, _> = tensor.dims.iter().map(|&size| usize::try_from(size)).collect();
        let shape = shape.map_err(|_| fault("with a negative size".into()))?;
        expect_shape(&shape).map_err(|error| fault(format!("that is too large: {error}")))?;
        let len = (shape.iter().product::<usize>() * dtype.bytes()) as u64;
        if tensor.segment.is_some() {
            return Err(fault("in segments".into()));
        }
        if tensor.data_location == EXTERNAL {
            return Ok(Stored { dtype, shape, data: self.external(tensor, len).map_err(fault)? });
        }
        let words = |words: &mut dyn Iterator<Item = u64>| {
            words.flat_map(|word| word.to_le_bytes().into_iter().take(dtype.bytes())).collect::<Vec<u8>>().into()
        };
        let bytes: Bytes = match (tensor.raw_data.as_ref().filter(|raw| !raw.is_empty()), dtype) {
            (Some(raw), _) => raw.clone(),
            (None, DType::F32) => bytemuck::cast_slice(&tensor.float_data).to_vec().into(),
            (None, DType::I64) => bytemuck::cast_slice(&tensor.int64_data).to_vec().into(),
            (None, DType::U32) => words(&mut tensor.uint64_data.iter().copied()),
            (None, _) => words(&mut tensor.int32_data.iter().map(|&word| word as u64)),
        };
        if bytes.len() as u64 != len {
            return Err(fault(format!("whose shape {shape:?} needs {len} bytes, with {}", bytes.len())));
        }
        Ok(Stored { dtype, shape, data: Data::Inline(bytes) })
    }

    fn external(&self, tensor: &proto::Tensor, len: u64) -> Parsed<Data> {
        let entry = |bytes| decode::<proto::Entry>(bytes).map(|entry| (entry.key, entry.value));
        let entries: BTreeMap<String, String> = tensor.external_data.iter().map(entry).collect::<Parsed<_>>()?;
        let number = |key: &str, default: u64| {
            entries.get(key).map_or(Ok(default), |text| text.parse().map_err(|_| format!("whose {key} is {text:?}")))
        };
        let location = entries.get("location").ok_or("whose external data has no location")?;
        let file = self.resolve(location).map_err(|reason| format!("whose data {location:?} {reason}"))?;
        let size = file.metadata().map_err(|error| format!("whose data {location:?} cannot be read: {error}"))?.len();
        let start = number("offset", 0)?;
        if number("length", len)? != len || start.checked_add(len).is_none_or(|end| end > size) {
            return Err(format!("whose {len} bytes from {start} do not fit its entry or the {size} of {location:?}"));
        }
        let mut unclaimed = self.unclaimed.borrow_mut();
        // Tied weights may be stored once and listed twice.
        let left = unclaimed.entry(file.clone()).or_insert(size.saturating_mul(2));
        *left = left.checked_sub(len).ok_or(format!("that overlaps too many others in {location:?}"))?;
        Ok(Data::External { file, start, len })
    }

    /// A link may lead into the folder of the model, or into that of the file to which the model is a link. That is how
    /// Hugging Face's cache keeps them.
    fn resolve(&self, location: &str) -> Parsed<PathBuf> {
        const OUTSIDE: &str = "is outside the model's folder";
        if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(OUTSIDE.into());
        }
        let real = |path: &Path| path.canonicalize().map_err(|error| format!("cannot be read: {error}"));
        let folder = real(&self.model.with_file_name("."))?;
        let (file, model) = (real(&folder.join(location))?, real(&self.model)?);
        let inside = file.starts_with(&folder) || file.parent() == model.parent();
        if inside { Ok(file) } else { Err(OUTSIDE.into()) }
    }
}
