//! `vulkern export` and `vulkern verify`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use serde_json::Value;
use sha2::{Digest, Sha256};
use vulkern::__private::KERNELS;

use crate::Result;
use crate::manifest::{self, FORMAT};

const MANIFEST: &str = "manifest.json";
/// The manifest's own digest, as `sha256sum` writes it.
const SEAL: &str = "manifest.json.sha256";
const FOLDER: &str = "spirv";

fn at<T>(path: &Path, outcome: io::Result<T>) -> Result<T> {
    outcome.map_err(|error| format!("{}: {error}", path.display()).into())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    at(path, fs::read(path))
}

fn digest(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

fn seal(manifest: &[u8]) -> String {
    format!("{}  {MANIFEST}\n", digest(manifest))
}

pub fn write(out: &mut impl Write, dir: &Path) -> Result {
    at(dir, fs::create_dir_all(dir))?;
    if at(dir, fs::read_dir(dir))?.next().is_some() {
        let earlier =
            listed(dir).map_err(|why| format!("{} is neither empty nor an earlier export: {why}", dir.display()))?;
        for path in earlier.keys().map(|file| dir.join(file)).filter(|path| path.exists()) {
            at(&path, fs::remove_file(&path))?;
        }
    }
    let save = |file: &str, bytes: &[u8]| at(&dir.join(file), fs::write(dir.join(file), bytes));
    // The manifest goes first, so that an interrupted export can be written over.
    let text = manifest::text(KERNELS);
    save(MANIFEST, text.as_bytes())?;
    save(SEAL, seal(text.as_bytes()).as_bytes())?;
    at(&dir.join(FOLDER), fs::create_dir_all(dir.join(FOLDER)))?;
    let artifacts = KERNELS
        .iter()
        .flat_map(|kernel| kernel.variants.iter().flat_map(|variant| manifest::artifacts(kernel, variant)));
    let mut count = 0;
    for (_, file, artifact) in artifacts {
        save(&file, artifact.spirv)?;
        count += 1;
    }
    Ok(writeln!(out, "wrote {count} artifacts of {} kernels to {}", KERNELS.len(), dir.display())?)
}

pub fn verify(out: &mut impl Write, dir: &Path) -> Result {
    let path = dir.join(MANIFEST);
    let sealed = dir.join(SEAL);
    if seal(&read(&path)?).as_bytes() != read(&sealed)? {
        return Err(format!("{} does not match its digest in {}", path.display(), sealed.display()).into());
    }
    let files = listed(dir)?;
    let mut faults = Vec::new();
    for (file, expected) in &files {
        let path = dir.join(file);
        match read(&path) {
            Ok(bytes) if digest(&bytes) == *expected => {}
            Ok(_) => faults.push(format!("{} does not match its digest", path.display())),
            Err(error) => faults.push(error.to_string()),
        }
    }
    let folder = dir.join(FOLDER);
    for entry in at(&folder, fs::read_dir(&folder))? {
        let name = at(&folder, entry)?.file_name().to_string_lossy().into_owned();
        if name.ends_with(".spv") && !files.contains_key(&format!("{FOLDER}/{name}")) {
            faults.push(format!("{} is not in the manifest", folder.join(name).display()));
        }
    }
    match faults.is_empty() {
        true => Ok(writeln!(out, "all {} artifacts match their digests", files.len())?),
        false => Err(faults.join("\nerror: ").into()),
    }
}

/// The digest of each file that the manifest names.
fn listed(dir: &Path) -> Result<BTreeMap<String, String>> {
    let path = dir.join(MANIFEST);
    let bad = |why: &str| format!("{} {why}", path.display());
    let manifest: Value =
        serde_json::from_slice(&read(&path)?).map_err(|error| bad(&format!("is not JSON: {error}")))?;
    if manifest["crate"]["name"] != "vulkern" {
        return Err(bad("is not a manifest of vulkern").into());
    }
    if manifest["format"] != FORMAT {
        return Err(bad(&format!("has format {}, and this version reads format {FORMAT}", manifest["format"])).into());
    }
    let mut files = BTreeMap::new();
    for kernel in manifest["kernels"].as_array().ok_or_else(|| bad("has no kernels"))? {
        for variant in kernel["variants"].as_array().ok_or_else(|| bad("has a kernel without variants"))? {
            for artifact in [&variant["plain"], &variant["checked"]] {
                let entry = artifact["file"].as_str().zip(artifact["sha256"].as_str());
                let (file, sha256) = entry.ok_or_else(|| bad("has an artifact without a file or a digest"))?;
                if Path::new(file).parent() != Some(Path::new(FOLDER)) || !file.ends_with(".spv") {
                    return Err(bad(&format!("names {file:?}, which is no artifact in {FOLDER}/")).into());
                }
                files.insert(file.to_owned(), sha256.to_owned());
            }
        }
    }
    Ok(files)
}
