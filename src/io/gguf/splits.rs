//! A model that `llama-gguf-split` has cut into files named `NAME-00001-of-00003.gguf` and so on.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Gguf, GgufValue};
use crate::io::failure;
use crate::{Device, QuantTensor, Result};

/// One GGUF file or more. The first has the metadata.
pub(crate) struct Splits {
    files: Vec<Gguf>,
    /// The file that holds each tensor.
    holders: BTreeMap<String, usize>,
}

impl Splits {
    /// The names of the files that follow the first of a set. Any other name has none.
    pub fn later_names(first: &str) -> Vec<String> {
        let parts = first.strip_suffix(".gguf").and_then(|name| name.rsplit_once("-00001-of-"));
        let Some((stem, count)) = parts else { return Vec::new() };
        (2..=count.parse::<u16>().unwrap_or(0)).map(|number| format!("{stem}-{number:05}-of-{count}.gguf")).collect()
    }

    pub fn open(path: &Path) -> Result<Self> {
        let integer = |gguf: &Gguf, key| match gguf.metadata(key) {
            Some(GgufValue::Integer(value)) => value,
            _ => 0,
        };
        let mut files = vec![Gguf::open(path)?];
        let count = integer(&files[0], "split.count");
        if count > 1 {
            let later = Self::later_names(&path.file_name().unwrap_or_default().to_string_lossy());
            if integer(&files[0], "split.no") != 0 || later.len() as i128 + 1 != count {
                let why = format_args!("is one of {count} files: give the first, named NAME-00001-of-{count:05}.gguf");
                return Err(failure(path, why));
            }
            for (name, number) in later.into_iter().zip(1..) {
                let path = path.with_file_name(name);
                let file = Gguf::open(&path)?;
                if [integer(&file, "split.no"), integer(&file, "split.count")] != [number, count] {
                    return Err(failure(
                        &path,
                        format_args!("is not file {} of {count}, as its name says", number + 1),
                    ));
                }
                files.push(file);
            }
        }
        let mut holders = BTreeMap::new();
        for (index, file) in files.iter().enumerate() {
            if let Some(name) = file.names().find(|name| holders.insert(name.to_string(), index).is_some()) {
                return Err(failure(&file.file.path, format_args!("has {name:?}, as does an earlier file of its set")));
            }
        }
        Ok(Self { files, holders })
    }

    pub fn first(&self) -> &Gguf {
        &self.files[0]
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.holders.keys().map(String::as_str)
    }

    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        self.holder(name).shape(name)
    }

    pub fn tensor(&self, device: &Device, name: &str) -> Result<QuantTensor> {
        self.holder(name).tensor(device, name)
    }

    fn holder(&self, name: &str) -> &Gguf {
        &self.files[self.holders.get(name).copied().unwrap_or(0)]
    }
}
