//! The driver's pipeline cache on disk: a SHA-256 of the driver's identity and the data, then the data.
//!
//! Drivers may crash on damaged data, so a file that does not match is ignored.

use std::io::Write;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use crate::{Error, Result};

/// A cache that has grown past this is started afresh: it holds kernels of many old builds.
const MAX_BYTES: u64 = 256 << 20;

pub struct CacheFile {
    folder: PathBuf,
    key: String,
}

impl CacheFile {
    pub fn new(folder: PathBuf, key: &str) -> Self {
        Self { folder, key: key.to_owned() }
    }

    fn path(&self) -> PathBuf {
        self.folder.join(format!("pipelines-{}.bin", self.key))
    }

    fn checksum(&self, data: &[u8]) -> [u8; 32] {
        Sha256::new_with_prefix(&self.key).chain_update(data).finalize().into()
    }

    pub fn load(&self) -> Option<Vec<u8>> {
        let path = self.path();
        path.metadata().ok().filter(|file| file.len() <= MAX_BYTES)?;
        let bytes = std::fs::read(&path).ok()?;
        let data = bytes.split_first_chunk().filter(|(checksum, data)| **checksum == self.checksum(data));
        if data.is_none() {
            log::warn!("ignoring the damaged pipeline cache {}", path.display());
        }
        data.map(|(_, data)| data.to_vec())
    }

    pub fn save(&self, data: &[u8]) -> Result<()> {
        let write = || {
            std::fs::create_dir_all(&self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&self.checksum(data))?;
            file.write_all(data)?;
            file.persist(self.path()).map_err(std::io::Error::from)
        };
        write()
            .map(drop)
            .map_err(|error| Error::File { path: self.path(), reason: format!("cannot be written: {error}") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_drivers_whole_file_is_loaded() {
        let folder = tempfile::tempdir().unwrap();
        let (own, other) = (CacheFile::new(folder.path().into(), "own"), CacheFile::new(folder.path().into(), "other"));
        own.save(&[7; 100]).unwrap();
        other.save(&[7; 100]).unwrap();
        assert_eq!(own.load().unwrap(), [7; 100]);

        let whole = std::fs::read(own.path()).unwrap();
        let mut flipped = whole.clone();
        flipped[70] ^= 1;
        for damaged in [Vec::new(), whole[..66].to_vec(), flipped, std::fs::read(other.path()).unwrap()] {
            std::fs::write(own.path(), damaged).unwrap();
            assert_eq!(own.load(), None);
        }
    }
}
