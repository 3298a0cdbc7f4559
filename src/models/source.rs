//! Where a model's files are: in a GGUF file, in a folder, or on the hub.

use std::path::{Path, PathBuf};

use super::settings::Settings;
use crate::io::{INDEX, SINGLE, Weights, download, failure, hub};
use crate::{Error, IncompatibleKeys, Result};

#[derive(Debug, Clone)]
pub enum Source {
    Gguf(PathBuf),
    Folder(Folder),
}

#[derive(Debug, Clone)]
pub enum Folder {
    Local(PathBuf),
    Hub(String),
}

impl Source {
    pub fn find(model: &Path) -> Result<Self> {
        let name = model.to_str().filter(|name| hub::is_repository(name) && !name.ends_with(".gguf"));
        match name {
            _ if model.is_dir() => Ok(Self::Folder(Folder::Local(model.into()))),
            _ if model.exists() => Ok(Self::Gguf(model.into())),
            Some(name) => Ok(Self::Folder(Folder::Hub(name.into()))),
            None => Err(failure(model, "is no file, no folder, and no model's name of the form owner/name")),
        }
    }
}

impl Folder {
    /// The path of a file, which may turn out not to be there.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        match self {
            Self::Local(folder) => Ok(folder.join(name)),
            Self::Hub(repository) => download(repository, name),
        }
    }

    pub fn optional(&self, name: &str) -> Result<Option<PathBuf>> {
        match self {
            Self::Local(folder) => Ok(Some(folder.join(name)).filter(|path| path.exists())),
            Self::Hub(repository) => hub::fetch(repository, name, true),
        }
    }

    pub fn weights(&self) -> Result<(Weights, PathBuf)> {
        let path = match (self, self.optional(SINGLE)?) {
            (_, Some(path)) => path,
            (Self::Local(folder), None) => folder.clone(),
            (Self::Hub(_), None) => {
                let index = Settings::read(&self.file(INDEX)?)?;
                let shards = index.get("weight_map").as_object().into_iter().flat_map(|map| map.values());
                shards.filter_map(|shard| shard.as_str()).try_for_each(|shard| self.file(shard).map(drop))?;
                index.path
            }
        };
        Ok((Weights::open(&path)?, path))
    }
}

/// Tests a tensor's shape in a file against the one that the model's settings give it, before any is allocated.
pub fn expect_stored(path: &Path, name: &str, stored: Option<&[usize]>, wanted: &[usize]) -> Result<()> {
    let keys = match stored {
        Some(stored) if stored == wanted => return Ok(()),
        Some(stored) => {
            IncompatibleKeys { misshapen: vec![(name.into(), stored.into(), wanted.into())], ..Default::default() }
        }
        None => IncompatibleKeys { missing: vec![name.into()], ..Default::default() },
    };
    Err(Error::Weights { path: path.into(), keys: Box::new(keys) })
}
