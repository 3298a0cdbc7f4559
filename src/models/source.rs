//! Where a model's files are: in a GGUF file, in a folder, or on the hub.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::settings::Settings;
use crate::io::hub::Repository;
use crate::io::{INDEX, SINGLE, Splits, Weights, download, failure};
use crate::{Error, IncompatibleKeys, Result};

#[derive(Debug, Clone)]
pub enum Source {
    Gguf(PathBuf),
    Folder(Folder),
}

#[derive(Debug, Clone)]
pub enum Folder {
    Local(PathBuf),
    Hub(Arc<Repository>),
}

impl Source {
    /// A model on the hub must have the file `first`, which settles its commit.
    pub fn find(model: &Path, first: &str) -> Result<Self> {
        if model.exists() {
            return Ok(if model.is_dir() {
                Self::Folder(Folder::Local(model.into()))
            } else {
                Self::Gguf(model.into())
            });
        }
        let missing = |why: &dyn std::fmt::Display| {
            failure(model, format_args!("is not there: no such folder or file, and {why}"))
        };
        let no_name = || missing(&"no model's name of the form owner/name");
        let name = model.to_str().filter(|name| Repository::is_name(name)).ok_or_else(no_name)?;
        let (path, revision) = name.split_at(name.find('@').unwrap_or(name.len()));
        let found = match path.rsplit_once('/').unwrap_or(("", path)) {
            (repository, file) if file.ends_with(".gguf") && repository.contains('/') => {
                let fetch = |file: &str| download(&format!("{repository}{revision}"), file);
                let later = Splits::later_names(file);
                fetch(file).and_then(|first| {
                    later.iter().try_for_each(|file| fetch(file).map(drop)).map(|()| Self::Gguf(first))
                })
            }
            (_, file) if file.ends_with(".gguf") => return Err(no_name()),
            _ => Repository::new(name).and_then(|hub| hub.file(first).map(|_| Self::Folder(Folder::Hub(hub.into())))),
        };
        found.map_err(|error| missing(&error))
    }
}

impl Folder {
    /// The path of a file, which may turn out not to be there.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        match self {
            Self::Local(folder) => Ok(folder.join(name)),
            Self::Hub(repository) => repository.file(name),
        }
    }

    pub fn optional(&self, name: &str) -> Result<Option<PathBuf>> {
        match self {
            // A broken link is an error once it is read.
            Self::Local(folder) => Ok(Some(folder.join(name)).filter(|path| path.symlink_metadata().is_ok())),
            Self::Hub(repository) => repository.optional(name),
        }
    }

    pub fn optional_settings(&self, name: &str) -> Result<Option<Settings>> {
        self.optional(name)?.map(|path| Settings::read(&path)).transpose()
    }

    pub fn weights(&self) -> Result<(Weights, PathBuf)> {
        let path = match (self, self.optional(SINGLE)?) {
            (_, Some(path)) => path,
            (Self::Local(folder), None) => folder.clone(),
            (Self::Hub(_), None) => {
                let index = self.optional_settings(INDEX)?.map_or_else(|| Settings::read(&self.file(SINGLE)?), Ok)?;
                let shards = index.get("weight_map").as_object().into_iter().flat_map(|map| map.values());
                shards.filter_map(|shard| shard.as_str()).try_for_each(|shard| self.file(shard).map(drop))?;
                index.path
            }
        };
        Ok((Weights::open(&path)?, path))
    }
}

/// The tensors that a model has taken from a file.
pub struct Taken<'a> {
    path: &'a Path,
    names: HashSet<String>,
}

impl<'a> Taken<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self { path, names: HashSet::new() }
    }

    /// Tests a tensor's shape in the file against the one that the model's settings give it, before any is allocated.
    pub fn take(&mut self, name: &str, stored: Option<&[usize]>, wanted: &[usize]) -> Result<()> {
        self.names.insert(name.into());
        match stored {
            Some(stored) if stored == wanted => Ok(()),
            Some(stored) => self.misfit(IncompatibleKeys {
                misshapen: vec![(name.into(), stored.into(), wanted.into())],
                ..Default::default()
            }),
            None => self.misfit(IncompatibleKeys { missing: vec![name.into()], ..Default::default() }),
        }
    }

    /// A tensor that is left over is part of a computation that the model would not do.
    pub fn expect_all<'n>(&self, names: impl Iterator<Item = &'n str>) -> Result<()> {
        let extra: Vec<String> = names.filter(|name| !self.names.contains(*name)).map(String::from).collect();
        if extra.is_empty() { Ok(()) } else { self.misfit(IncompatibleKeys { extra, ..Default::default() }) }
    }

    fn misfit(&self, keys: IncompatibleKeys) -> Result<()> {
        Err(Error::Weights { path: self.path.into(), keys: Box::new(keys) })
    }
}
