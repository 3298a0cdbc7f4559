//! Files from Hugging Face, kept in the user's cache folder.
//!
//! curl fetches them. It follows the system's proxies and certificates, and spares every build of the examples and
//! the tests a TLS library.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn file(repository: &str, name: &str) -> Result<PathBuf, String> {
    let folder = dirs::cache_dir().ok_or("there is no cache folder to download to; pass --model PATH")?;
    let path = folder.join("vulkern/models").join(repository).join(name);
    if !path.exists() {
        let hub = std::env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let url = format!("{hub}/{repository}/resolve/main/{name}");
        eprintln!("Downloading {url} to {}", path.display());
        download(&url, &path).map_err(|error| format!("cannot download {url}: {error}; or pass --model PATH"))?;
    }
    Ok(path)
}

/// Through a temporary file, so that half a download is never taken for a whole one.
fn download(url: &str, path: &Path) -> Result<(), Box<dyn Error>> {
    let folder = path.parent().ok_or("it has no folder")?;
    std::fs::create_dir_all(folder)?;
    let partial = tempfile::NamedTempFile::new_in(folder)?;
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--location", "--silent", "--show-error", "--connect-timeout", "30", "--speed-time", "300"]);
    let output =
        curl.args(["--url", url]).stdout(partial.reopen()?).output().map_err(|error| format!("curl: {error}"))?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("curl failed").into());
    }
    partial.persist(path)?;
    Ok(())
}
