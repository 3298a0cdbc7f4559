//! Replacing a file so that a kill, a crash or a full disk leaves the old one whole.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use super::failure;
use crate::Result;

const SUFFIX: &str = ".partial";
const RANDOM_LEN: usize = 8;

/// Writes `pieces` to a temporary file beside `path`, syncs it, and renames it.
pub fn replace(path: &Path, mut pieces: impl Iterator<Item = Result<Vec<u8>>>) -> Result<()> {
    let unwritable = |error| failure(path, format_args!("cannot be written: {error}"));
    let name = path.file_name().ok_or_else(|| failure(path, "is not the name of a file"))?;
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let prefix = OsString::from_iter([name, ".".as_ref()]);
    remove_abandoned(folder, &prefix);

    // `create_new` gives the user's usual permissions, where tempfile's own would shut out everyone else.
    let mut builder = tempfile::Builder::new();
    builder.prefix(&prefix).rand_bytes(RANDOM_LEN).suffix(SUFFIX);
    let partial = builder.make_in(folder, |path| File::create_new(path)).map_err(unwritable)?;
    // Where there are no locks, no other save takes the file for abandoned either.
    let _ = partial.as_file().try_lock();
    let mut writer = BufWriter::new(partial.as_file());
    pieces.try_for_each(|piece| writer.write_all(&piece?).map_err(unwritable))?;
    writer.into_inner().map_err(Into::into).and_then(File::sync_all).map_err(unwritable)?;
    partial.persist(path).map_err(|error| unwritable(error.error))?;
    // This makes the rename last through a crash. Not every system can sync a folder, and either file is whole.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

/// Removes what killed saves of the same file have left. A live one holds its lock.
fn remove_abandoned(folder: &Path, prefix: &OsString) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        let rest = name.as_encoded_bytes().strip_prefix(prefix.as_encoded_bytes());
        if rest.and_then(|rest| rest.strip_suffix(SUFFIX.as_bytes())).is_some_and(|random| random.len() == RANDOM_LEN)
            && File::options().write(true).open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}
