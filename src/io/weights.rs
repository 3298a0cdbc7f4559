//! Reading the tensors of a safetensors file, or of its shards.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use safetensors::tensor::TensorInfo;

use super::convert::Conversion;
use super::file::{self, MAX_JSON_BYTES, Mapped};
use super::{INDEX, SINGLE, bytes, failure};
use crate::{AnyTensor, Device, Element, Error, IncompatibleKeys, Result, StateDict, Tensor};

const OP: &str = "load";
/// Elements that are converted at a time, which bounds the host's memory.
const PIECE: usize = 1 << 20;

/// The tensors of a safetensors file or of its shards, mapped into memory and read only when they are asked for.
///
/// They convert to the type that is asked for, from any float of 16 bits or more, any integer or a bool. A finite
/// value that would become infinite is an error, and so is one that an integer type cannot hold exactly.
#[derive(Debug)]
pub struct Weights {
    path: PathBuf,
    files: Vec<Mapped>,
    /// The file that holds each tensor.
    places: BTreeMap<String, usize>,
}

impl Weights {
    /// Opens a safetensors file, an index of shards (a name that ends in `.json`), or a folder that holds
    /// `model.safetensors` or else `model.safetensors.index.json`. The files must not be changed in place meanwhile.
    ///
    /// # Errors
    /// [`Error::File`] for a file that is missing, cut short or of another kind.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let mut path = path.as_ref().to_owned();
        if path.is_dir() {
            let found = [SINGLE, INDEX].map(|name| path.join(name)).into_iter().find(|file| file.exists());
            path = found.ok_or_else(|| failure(&path, format_args!("is a folder with no {SINGLE} or {INDEX}")))?;
        }
        match path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            true => Self::open_shards(path),
            false => Self::open_file(&path),
        }
    }

    pub(super) fn open_file(path: &Path) -> Result<Self> {
        let file = Mapped::open(path)?;
        let places = file.header.offset_keys().into_iter().map(|name| (name, 0)).collect();
        Ok(Self { path: path.to_owned(), files: vec![file], places })
    }

    fn open_shards(path: PathBuf) -> Result<Self> {
        let foreign = |why: &dyn fmt::Display| failure(&path, format_args!("is not an index of shards: {why}"));
        let text = file::map(&path)?;
        if text.len() as u64 > MAX_JSON_BYTES {
            return Err(foreign(&format_args!("it is past the limit of {MAX_JSON_BYTES} bytes")));
        }
        let index: serde_json::Value = serde_json::from_slice(&text).map_err(|error| foreign(&error))?;
        let map = index["weight_map"].as_object().ok_or_else(|| foreign(&"it has no object \"weight_map\""))?;
        let mut shards: BTreeMap<&str, Vec<&String>> = BTreeMap::new();
        for (name, shard) in map {
            // A downloaded index has no business outside its folder.
            let beside = shard.as_str().filter(|shard| Path::new(shard).file_name() == Some(shard.as_ref()));
            let beside = beside.ok_or_else(|| foreign(&format_args!("{shard} is not the name of a file beside it")))?;
            shards.entry(beside).or_default().push(name);
        }
        let (mut files, mut places) = (Vec::new(), BTreeMap::new());
        for (shard, names) in shards {
            let file = Mapped::open(&path.with_file_name(shard))?;
            if let Some(name) = names.iter().find(|name| file.header.info(name).is_none()) {
                return Err(failure(&file.path, format_args!("lacks {name:?}, which its index puts there")));
            }
            places.extend(names.into_iter().map(|name| (name.clone(), files.len())));
            files.push(file);
        }
        Ok(Self { path, files, places })
    }

    /// The names of the tensors, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.places.keys().map(String::as_str)
    }

    /// The shape of a tensor, if there is one of that name.
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        self.find(name).map(|(_, info)| &info.shape[..])
    }

    /// The narrowest float type that holds a tensor of floats as it is.
    #[cfg(feature = "llm")]
    pub(crate) fn float_type(&self, name: &str) -> crate::DType {
        let stored =
            |dtype: &_| self.find(name).is_some_and(|(_, info)| info.dtype == super::convert::stored_as(*dtype));
        [crate::DType::F16, crate::DType::Bf16].into_iter().find(stored).unwrap_or(crate::DType::F32)
    }

    /// A text from the file's `__metadata__`, or from that of the first shard which has it.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.files.iter().find_map(|file| file.header.metadata().as_ref()?.get(key)).map(String::as_str)
    }

    /// A new tensor with the elements of the named one.
    ///
    /// # Errors
    /// [`Error::Weights`] if there is none, and [`Error::File`] if it does not convert.
    pub fn tensor<T: Element>(&self, device: &Device, name: &str) -> Result<Tensor<T>> {
        let missing = || self.misfit(IncompatibleKeys { missing: vec![name.into()], ..Default::default() });
        let tensor = Tensor::uninit(OP, device, self.shape(name).ok_or_else(missing)?)?;
        self.write(&[(name.into(), AnyTensor::from(&tensor))].into()).map(|()| tensor)
    }

    /// Overwrites each tensor of `state` with the one of its name, as PyTorch's `load_state_dict`. It works in place,
    /// so optimisers and graphs stay valid. A tied weight need be in the file under only one of its names.
    ///
    /// # Errors
    /// [`Error::Weights`], which lists every missing, extra and misshapen tensor, and [`Error::File`] for one that
    /// does not convert. Nothing has been overwritten then.
    pub fn load_into(&self, state: &StateDict) -> Result<()> {
        self.load_strictly(state, |_| true)
    }

    /// As [`load_into`](Self::load_into), but missing and extra tensors are returned and not refused: `strict=False`.
    pub fn load_matching(&self, state: &StateDict) -> Result<IncompatibleKeys> {
        let keys = self.compare(state);
        if keys.misshapen.is_empty() { self.write(state).map(|()| keys) } else { Err(self.misfit(keys)) }
    }

    /// Only the names that `counts` accepts can be extra.
    pub(super) fn load_strictly(&self, state: &StateDict, counts: impl Fn(&str) -> bool) -> Result<()> {
        let mut keys = self.compare(state);
        keys.extra.retain(|name| counts(name));
        if keys == IncompatibleKeys::default() { self.write(state) } else { Err(self.misfit(keys)) }
    }

    fn find(&self, name: &str) -> Option<(&Mapped, &TensorInfo)> {
        let file = &self.files[*self.places.get(name)?];
        Some((file, file.header.info(name)?))
    }

    fn misfit(&self, keys: IncompatibleKeys) -> Error {
        Error::Weights { path: self.path.clone(), keys: Box::new(keys) }
    }

    fn compare(&self, state: &StateDict) -> IncompatibleKeys {
        let found = state.iter().filter_map(|(name, tensor)| Some((name, self.shape(name)?, tensor)));
        let filled: HashSet<_> = found.clone().map(|(.., tensor)| bytes::identity(tensor)).collect();
        let missing = state.iter().filter(|(_, tensor)| !filled.contains(&bytes::identity(tensor)));
        let misshapen = found.filter(|(_, shape, tensor)| *shape != tensor.shape());
        IncompatibleKeys {
            missing: missing.map(|(name, _)| name.clone()).collect(),
            extra: self.names().filter(|name| !state.contains_key(*name)).map(String::from).collect(),
            misshapen: misshapen.map(|(name, shape, x)| (name.clone(), shape.to_vec(), x.shape().to_vec())).collect(),
        }
    }

    /// Checks all that is both here and in `state`, with the same shape, and then writes it.
    fn write(&self, state: &StateDict) -> Result<()> {
        let mut checked = Vec::new();
        for (name, tensor) in state {
            let Some((file, info)) = self.find(name) else { continue };
            let refuse = |why| failure(&file.path, format_args!("holds a tensor {name:?} that {why}"));
            let conversion = Conversion::between(info.dtype, tensor.dtype()).map_err(refuse)?;
            conversion.iter().try_for_each(|conversion| conversion.check(file.data(info))).map_err(refuse)?;
            bytes::expect_writable(OP, tensor)?;
            checked.push((tensor, file.data(info), conversion));
        }
        checked.into_iter().try_for_each(|(tensor, data, conversion)| match conversion {
            Some(how) => bytes::write(OP, tensor, data.chunks(PIECE * how.from_bytes).map(|piece| how.apply(piece))),
            None => bytes::write(OP, tensor, [data]),
        })
    }
}
