//! Replacing a file so that a kill, a crash or a full disk leaves the old one whole.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::failure;
use crate::{Error, Result};

const SUFFIX: &str = ".partial";
const RANDOM_LEN: usize = 8;
/// As in Linux.
const MAX_LINKS: usize = 40;

/// Takes a file's bytes, a piece at a time.
pub type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// A whole new file beside the one that it is to replace. Dropping it leaves the old one.
pub struct Staged {
    partial: NamedTempFile,
    path: PathBuf,
    /// Where `path` leads.
    target: PathBuf,
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| failure(path, format_args!("cannot be written: {error}"))
}

pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    Staged::new(path, None, |sink| sink(bytes))?.commit()
}

impl Staged {
    /// Writes and syncs what `write` gives. The file gets the owner and the mode of the old one, or else of `model`.
    pub fn new(path: &Path, model: Option<&Path>, write: impl FnOnce(Sink) -> Result<()>) -> Result<Self> {
        let target = follow_links(path).map_err(unwritable(path))?;
        let old = match target.metadata() {
            Ok(old) if !old.is_file() => return Err(failure(path, "cannot be written: it is not a regular file")),
            // A rename would get past the file's own protection.
            Ok(old) => File::options().write(true).open(&target).map(|_| Some(old)).map_err(unwritable(path))?,
            Err(_) => model.and_then(|model| model.metadata().ok()),
        };
        let name = target.file_name().ok_or_else(|| failure(path, "is not the name of a file"))?;
        let folder = folder_of(&target);
        let prefix = OsString::from_iter([name, ".".as_ref()]);
        remove_abandoned(folder, &prefix);

        let mut builder = tempfile::Builder::new();
        builder.prefix(&prefix).rand_bytes(RANDOM_LEN).suffix(SUFFIX);
        // tempfile's own permissions shut out everyone else, and `create_new` gives the user's usual ones.
        let partial = match &old {
            Some(old) => {
                builder.tempfile_in(folder).and_then(|partial| imitate(partial.as_file(), old).map(|()| partial))
            }
            None => builder.make_in(folder, |path| File::create_new(path)),
        };
        let partial = partial.map_err(unwritable(path))?;
        // Where there are no locks, no other save takes the file for abandoned either.
        let _ = partial.as_file().try_lock();
        let mut writer = BufWriter::new(partial.as_file());
        write(&mut |bytes| writer.write_all(bytes).map_err(unwritable(path)))?;
        writer.into_inner().map_err(Into::into).and_then(File::sync_all).map_err(unwritable(path))?;
        Ok(Self { partial, path: path.into(), target })
    }

    /// Gives the new file a second name, `path`, which it may have to be copied to.
    pub fn also_as(&self, path: &Path) -> Result<()> {
        let _ = std::fs::remove_file(path);
        let linked = std::fs::hard_link(self.partial.path(), path);
        let copy = |_| std::fs::copy(self.partial.path(), path).and_then(|_| File::open(path)?.sync_all());
        linked.or_else(copy).map_err(unwritable(path))
    }

    pub fn commit(self) -> Result<()> {
        self.partial.persist(&self.target).map_err(|error| unwritable(&self.path)(error.error))?;
        // This makes the rename last through a crash. Not every system can sync a folder, and either file is whole.
        let _ = File::open(folder_of(&self.target)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Unlike `canonicalize`, it takes a link to a file that is not there yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(next) = path.read_link() else { return Ok(path) };
        path = folder_of(&path).join(next);
    }
    Err(io::Error::new(ErrorKind::InvalidInput, "its symbolic links form a loop"))
}

fn imitate(file: &File, old: &Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root can give a file away, and others can still keep its group.
        let _ = fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
    }
    // Some file systems have one mode for all files, and refuse any other.
    let is_same = file.metadata()?.permissions() == old.permissions();
    if is_same { Ok(()) } else { file.set_permissions(old.permissions()) }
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
