//! Compiled artifacts on disk, named by the hash of their source, so that only changed shaders compile.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::{compiler, uniformity};

/// The whole text of an artifact, and the shader that it is made of.
pub struct Job {
    pub text: String,
    pub path: String,
}

impl Job {
    fn compile(&self) -> Result<Vec<u8>> {
        let spirv = compiler::compile(&self.text)?;
        match uniformity::divergent_parameter(&spirv) {
            None => Ok(spirv),
            Some(name) => Err(Error::new(format!(
                "{}: `args.{name}` has an index that can differ between lanes, which Vulkan forbids for push \
                 constants: copy the array to a variable, and index that",
                self.path
            ))),
        }
    }
}

pub struct Artifact {
    /// The file's name in the store.
    pub file: PathBuf,
    pub sha256: String,
}

/// An artifact for each job, and how many had to be compiled.
pub fn compile_all(jobs: &[Job], folder: &Path) -> Result<(Vec<Artifact>, usize)> {
    fs::create_dir_all(folder).map_err(|e| Error::io(folder, e))?;
    let identity = compiler::identity()?;
    let name =
        |text| PathBuf::from(format!("{:x}.spv", Sha256::new_with_prefix(&identity).chain_update(text).finalize()));
    let files: Vec<PathBuf> = jobs.iter().map(|job| name(&job.text)).collect();
    let mut wanted = HashSet::new();
    let missing: Vec<_> =
        files.iter().zip(jobs).filter(|(file, _)| wanted.insert(*file) && !folder.join(file).exists()).collect();

    let next = AtomicUsize::new(0);
    let failure = OnceLock::new();
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let threads = std::env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or_else(cores);
    std::thread::scope(|scope| {
        for _ in 0..threads.max(1) {
            scope.spawn(|| {
                while let (Some((file, job)), None) = (missing.get(next.fetch_add(1, Relaxed)), failure.get()) {
                    if let Err(error) = obtain(job, file).and_then(|spirv| save(folder, file, &spirv)) {
                        let _ = failure.set(error);
                    }
                }
            });
        }
    });
    if let Some(error) = failure.into_inner() {
        return Err(error);
    }

    for entry in fs::read_dir(folder).map_err(|e| Error::io(folder, e))?.flatten() {
        if !wanted.contains(&PathBuf::from(entry.file_name())) {
            let _ = fs::remove_file(entry.path());
        }
    }
    let describe = |file: &PathBuf| {
        let spirv = fs::read(folder.join(file)).map_err(|e| Error::io(file, e))?;
        Ok(Artifact { file: file.clone(), sha256: format!("{:x}", Sha256::digest(spirv)) })
    };
    Ok((files.iter().map(describe).collect::<Result<_>>()?, missing.len()))
}

/// Compiles `job`, unless another build has left `file` in the folder `VULKERN_SHADER_CACHE`.
fn obtain(job: &Job, file: &Path) -> Result<Vec<u8>> {
    let Some(folder) = std::env::var_os("VULKERN_SHADER_CACHE").map(PathBuf::from) else {
        return job.compile();
    };
    fs::read(folder.join(file)).or_else(|_| {
        let spirv = job.compile()?;
        fs::create_dir_all(&folder).map_err(|e| Error::io(&folder, e))?;
        save(&folder, file, &spirv).map(|()| spirv)
    })
}

/// Through a rename, so that an interrupted build leaves no half artifact to be taken for a whole one.
fn save(folder: &Path, file: &Path, spirv: &[u8]) -> Result<()> {
    let path = folder.join(file);
    let unwritable = |error| Error::io(&path, error);
    // `create_new` gives the usual permissions, where tempfile's own would shut other users out of a shared cache.
    let mut partial = tempfile::Builder::new().make_in(folder, |path| File::create_new(path)).map_err(unwritable)?;
    partial.write_all(spirv).map_err(unwritable)?;
    partial.into_temp_path().persist(&path).map_err(|error| unwritable(error.error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_can_save_the_same_artifact() {
        let folder = tempfile::tempdir().unwrap();
        let file = Path::new("same.spv");
        let spirv = [7; 4096];
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    for _ in 0..100 {
                        save(folder.path(), file, &spirv).unwrap();
                        assert!(fs::read(folder.path().join(file)).unwrap() == spirv, "a part of the artifact");
                    }
                });
            }
        });
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "partial files remain");
    }
}
