//! A text as tokens, one for each distinct byte.

use std::io::Read;
use std::path::{Path, PathBuf};

/// The whole text is held in memory.
const MAX_BYTES: u64 = 1 << 30;
/// A target that the loss ignores.
const PADDING: i32 = -100;

pub struct Text {
    /// The byte for each token.
    pub alphabet: Vec<u8>,
    /// Tells it from another text of the same alphabet.
    pub checksum: u32,
    tokens: Vec<u8>,
}

impl Text {
    /// The file, or without one the crate's own sources.
    pub fn load(path: Option<&Path>) -> Result<Self, String> {
        let mut bytes = Vec::new();
        for file in path.map_or_else(own_sources, |path| Ok(vec![path.to_owned()]))? {
            let too_long = || format!("{file:?} is past the limit of 1 GiB");
            let unreadable = |error| format!("cannot read {file:?}: {error}");
            let source = std::fs::File::open(&file).map_err(unreadable)?;
            if source.metadata().map_err(unreadable)?.len() > MAX_BYTES {
                return Err(too_long());
            }
            // A pipe has no length to look at first.
            if source.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > MAX_BYTES {
                return Err(too_long());
            }
        }
        let mut crc = flate2::Crc::new();
        crc.update(&bytes);
        let mut seen = [false; 256];
        bytes.iter().for_each(|&byte| seen[usize::from(byte)] = true);
        let alphabet: Vec<u8> = (0..=255).filter(|&byte| seen[usize::from(byte)]).collect();
        let token: [u8; 256] = std::array::from_fn(|byte| alphabet.partition_point(|&b| usize::from(b) < byte) as u8);
        bytes.iter_mut().for_each(|byte| *byte = token[usize::from(*byte)]);
        Ok(Self { alphabet, checksum: crc.sum(), tokens: bytes })
    }

    /// The first nine tenths for training and the last for validation, which must hold a window and its targets.
    pub fn split(&self, context: usize) -> Result<(&[u8], &[u8]), String> {
        match (self.tokens.len(), 10 * (context + 1)) {
            (0, _) => Err("the text is empty".into()),
            (len, least) if len < least => {
                Err(format!("the text is too short: {len} bytes, and this preset needs {least}"))
            }
            (len, _) => Ok(self.tokens.split_at(len - len / 10)),
        }
    }
}

/// The ids and the targets of a batch of windows. Whatever lies past the end of `tokens` is padding.
pub fn windows(tokens: &[u8], starts: impl Iterator<Item = usize>, context: usize) -> (Vec<u32>, Vec<i32>) {
    let pair = |at: usize| tokens.get(at + 1).map_or((0, PADDING), |&next| (u32::from(tokens[at]), i32::from(next)));
    starts.flat_map(|start| start..start + context).map(pair).unzip()
}

fn own_sources() -> Result<Vec<PathBuf>, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut pending = vec![root.join("src"), root.join("shaders")];
    let mut files = Vec::new();
    while let Some(path) = pending.pop() {
        if path.is_file() {
            files.push(path);
        } else {
            let entries =
                path.read_dir().map_err(|error| format!("cannot read {path:?}: {error}; pass --text FILE"))?;
            pending.extend(entries.flatten().map(|entry| entry.path()));
        }
    }
    // In an order that mixes the folders, so that the last tenth is like the rest.
    files.sort();
    fastrand::Rng::with_seed(0).shuffle(&mut files);
    Ok(files)
}
