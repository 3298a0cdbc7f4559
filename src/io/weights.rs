//! Reading the tensors of a safetensors file, or of its shards.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use safetensors::tensor::TensorInfo;

use super::convert::Conversion;
use super::file::Opened;
use super::safetensors_file::SafetensorsFile;
use super::{INDEX, SINGLE, bytes, failure, origins};
use crate::{AnyTensor, DType, Device, Element, Error, IncompatibleKeys, Result, StateDict, Tensor};

const OP: &str = "load";
/// Elements that are tested at a time, which bounds the host's memory.
const TESTED_ELEMENTS: usize = 1 << 20;

/// The tensors of a safetensors file or of its shards, which are read only when they are asked for.
///
/// They convert to the type that is asked for, from any float of 16 bits or more, any integer or a bool. A finite
/// value that would become infinite is an error, and so is one that an integer type cannot hold exactly.
#[derive(Debug)]
pub struct Weights {
    path: PathBuf,
    files: Vec<SafetensorsFile>,
    /// The file that holds each tensor.
    places: BTreeMap<String, usize>,
}

impl Weights {
    /// Opens a safetensors file, an index of shards (a name that ends in `.json`), or a folder that holds
    /// `model.safetensors` or else `model.safetensors.index.json`.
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
        let file = SafetensorsFile::open(path)?;
        let places = file.header.offset_keys().into_iter().map(|name| (name, 0)).collect();
        Ok(Self { path: path.to_owned(), files: vec![file], places })
    }

    fn open_shards(path: PathBuf) -> Result<Self> {
        // A save replaces the index before any shard that it lists, so one that has stayed vouches for a single set.
        for _ in 0..100 {
            let index = Opened::new(&path)?;
            let opened = Self::open_listed(path.clone(), &index.text()?);
            if !index.is_replaced()? {
                return opened;
            }
        }
        Err(failure(&path, "is replaced faster than its shards can be opened"))
    }

    fn open_listed(path: PathBuf, index: &str) -> Result<Self> {
        let foreign = |why: &dyn fmt::Display| failure(&path, format_args!("is not an index of shards: {why}"));
        let index: serde_json::Value = serde_json::from_str(index).map_err(|error| foreign(&error))?;
        let map = index["weight_map"].as_object().ok_or_else(|| foreign(&"it has no object \"weight_map\""))?;
        let mut shards: BTreeMap<&str, Vec<&String>> = BTreeMap::new();
        for (name, shard) in map {
            // A downloaded index has no business outside its folder.
            let beside = shard.as_str().filter(|shard| Path::new(shard).file_name() == Some(shard.as_ref()));
            let beside = beside.ok_or_else(|| foreign(&format_args!("{shard} is not the name of a file beside it")))?;
            shards.entry(beside).or_default().push(name);
        }
        let mut files = Vec::new();
        let mut places = BTreeMap::new();
        for (shard, names) in shards {
            let file = SafetensorsFile::open(&path.with_file_name(shard))?;
            if let Some(name) = names.iter().find(|name| file.header.info(name).is_none()) {
                return Err(failure(&file.file.path, format_args!("lacks {name:?}, which its index puts there")));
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

    /// The type of a tensor, if there is one of that name and vulkern has its type.
    pub fn dtype(&self, name: &str) -> Option<DType> {
        let (_, info) = self.find(name)?;
        DType::ALL.iter().copied().find(|&dtype| info.dtype == super::convert::stored_as(dtype))
    }

    /// The narrowest float type that holds a tensor of floats as it is.
    #[cfg(feature = "llm")]
    pub(crate) fn float_type(&self, name: &str) -> crate::DType {
        self.dtype(name).filter(|dtype| dtype.is_float()).unwrap_or(DType::F32)
    }

    /// Whether two tensors are both there, and have the same shape and the same bits as `dtype`.
    pub(crate) fn are_equal(&self, names: [&str; 2], dtype: DType) -> Result<bool> {
        let [Some(a), Some(b)] = [self.stored(names[0], dtype)?, self.stored(names[1], dtype)?] else {
            return Ok(false);
        };
        if a.info.shape != b.info.shape {
            return Ok(false);
        }
        for piece in a.pieces() {
            if a.untracked_copy(piece.clone())? != b.untracked_copy(piece)? {
                return Ok(false);
            }
        }
        Ok(true)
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
    /// does not convert, for different values of tied weights, or if the file has changed since it was opened. Nothing has been overwritten then.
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

    fn find(&self, name: &str) -> Option<(&SafetensorsFile, &TensorInfo)> {
        let file = &self.files[*self.places.get(name)?];
        Some((file, file.header.info(name)?))
    }

    fn misfit(&self, keys: IncompatibleKeys) -> Error {
        Error::Weights { path: self.path.clone(), keys: Box::new(keys) }
    }

    fn compare(&self, state: &StateDict) -> IncompatibleKeys {
        let found = state.iter().filter_map(|(name, tensor)| Some((name, self.shape(name)?, tensor)));
        let filled: HashSet<_> = found.clone().map(|(.., tensor)| tensor.identity()).collect();
        let missing = state.iter().filter(|(_, tensor)| !filled.contains(&tensor.identity()));
        let misshapen = found.filter(|(_, shape, tensor)| *shape != tensor.shape());
        IncompatibleKeys {
            missing: missing.map(|(name, _)| name.clone()).collect(),
            extra: self.names().filter(|name| !state.contains_key(*name)).map(String::from).collect(),
            misshapen: misshapen.map(|(name, shape, x)| (name.clone(), shape.to_vec(), x.shape().to_vec())).collect(),
        }
    }

    fn stored<'a>(&'a self, name: &'a str, dtype: DType) -> Result<Option<Stored<'a>>> {
        let Some((file, info)) = self.find(name) else { return Ok(None) };
        let stored = Stored { name, file, info, conversion: None };
        let conversion = Conversion::between(info.dtype, dtype).map_err(|why| stored.refuse(why))?;
        Ok(Some(Stored { conversion, ..stored }))
    }

    /// Checks all that is both here and in `state`, with the same shape, and then writes it.
    fn write(&self, state: &StateDict) -> Result<()> {
        origins::expect_named_apart(OP, state)?;
        if let Some(why) = origins::mismatch(state, |key| self.metadata(key)) {
            return Err(failure(&self.path, why));
        }
        let mut checked = Vec::new();
        let mut first_names = HashMap::new();
        for (name, tensor) in state {
            let Some(stored) = self.stored(name, tensor.dtype())? else { continue };
            stored.check()?;
            bytes::expect_writable(OP, tensor)?;
            match *first_names.entry(tensor.identity()).or_insert(name) {
                first if first == name => checked.push((tensor, stored)),
                first if self.are_equal([first, name], tensor.dtype())? => {}
                first => return Err(stored.refuse(format!("differs from {first:?}, though the two are tied here"))),
            }
        }
        for (tensor, stored) in checked {
            bytes::write(OP, tensor, |elements| stored.untracked_copy(elements))?;
            stored.file.file.expect_unchanged()?;
        }
        Ok(())
    }
}

/// A tensor of a file, on its way to some element type.
struct Stored<'a> {
    name: &'a str,
    file: &'a SafetensorsFile,
    info: &'a TensorInfo,
    conversion: Option<Conversion>,
}

impl Stored<'_> {
    fn refuse(&self, why: String) -> Error {
        failure(&self.file.file.path, format_args!("holds a tensor {:?} that {why}", self.name))
    }

    fn pieces(&self) -> impl Iterator<Item = Range<usize>> {
        let len: usize = self.info.shape.iter().product();
        (0..len).step_by(TESTED_ELEMENTS).map(move |start| start..len.min(start + TESTED_ELEMENTS))
    }

    fn check(&self) -> Result<()> {
        self.file.file.expect_unchanged()?;
        let Some(conversion) = &self.conversion else { return Ok(()) };
        self.pieces().try_for_each(|piece| {
            conversion.check(&self.file.read(self.info, piece.clone())?, piece.start).map_err(|why| self.refuse(why))
        })
    }

    fn untracked_copy(&self, elements: Range<usize>) -> Result<Vec<u8>> {
        let bytes = self.file.read(self.info, elements)?;
        Ok(self.conversion.as_ref().map(|conversion| conversion.apply(&bytes)).unwrap_or(bytes))
    }
}
