//! What vulkern has learnt of one device and driver, as JSON in the cache folder with a checksum.

use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::vulkan::Capabilities;
use crate::{Error, Result};

const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    device: String,
    driver: String,
    sha256: String,
    content: Value,
}

pub struct DeviceFile {
    pub path: PathBuf,
    device: String,
    driver: String,
}

/// Of a value, whatever the order of its keys.
pub fn digest(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    format!("{:x}", Sha256::digest(sorted.to_string()))
}

/// For what a user must see, with a logger or without.
pub fn warn(message: std::fmt::Arguments) {
    if log::log_enabled!(log::Level::Warn) {
        log::warn!("{message}");
    } else {
        let _ = writeln!(std::io::stderr(), "vulkern: warning: {message}");
    }
}

impl DeviceFile {
    pub fn new(folder: &Path, name: &str, device: &Capabilities) -> Self {
        let path = folder.join(format!("{name}-{:x}-{:x}.json", device.vendor, device.model));
        Self { path, device: device.info.name.clone(), driver: device.info.driver.clone() }
    }

    /// Nothing if there is no file, and the reason if there is one that cannot serve.
    pub fn load<T: DeserializeOwned>(&self) -> Result<Option<T>, String> {
        let mut bytes = Vec::new();
        match std::fs::File::open(&self.path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
            other => other.map_err(|error| format!("cannot be read ({error})"))?,
        };
        let damaged = |error| format!("is damaged ({error})");
        let Stored { format, device, driver, sha256, content } = serde_json::from_slice(&bytes).map_err(damaged)?;
        if format != FORMAT {
            return Err(format!("has format {format}, and this vulkern reads {FORMAT}"));
        }
        if (&device, &driver) != (&self.device, &self.driver) {
            return Err(format!("was made for {device:?} with {driver:?}"));
        }
        if sha256 != digest(&content) {
            return Err("is damaged (its checksum differs)".into());
        }
        serde_json::from_value(content).map(Some).map_err(damaged)
    }

    pub fn save(&self, content: &impl Serialize) -> Result<()> {
        let write = || {
            // Through text, as it will be read: an f32 would otherwise gain digits.
            let content: Value = serde_json::from_str(&serde_json::to_string(content)?)?;
            let (device, driver) = (self.device.clone(), self.driver.clone());
            let stored = Stored { format: FORMAT, device, driver, sha256: digest(&content), content };
            let mut file = self.draft()?;
            file.write_all(&serde_json::to_vec_pretty(&stored)?)?;
            file.persist(&self.path).map(drop).map_err(std::io::Error::from)
        };
        write().map_err(|error| self.unwritable(error))
    }

    /// Fails as [`Self::save`] would in a folder that cannot be written, and changes no file.
    pub fn expect_writable(&self) -> Result<()> {
        self.draft().map(drop).map_err(|error| self.unwritable(error))
    }

    fn draft(&self) -> std::io::Result<tempfile::NamedTempFile> {
        let folder = self.path.parent().unwrap_or(&self.path);
        std::fs::create_dir_all(folder)?;
        tempfile::NamedTempFile::new_in(folder)
    }

    fn unwritable(&self, error: std::io::Error) -> Error {
        Error::File { path: self.path.clone(), reason: format!("cannot be written: {error}") }
    }
}
