//! Files from Hugging Face, kept in the user's cache folder.
//!
//! curl fetches them. It follows the system's proxies and certificates, and spares every build a TLS library.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use super::failure;
use crate::Result;

/// The path of a file of a Hugging Face repository such as `owner/name`, which the program `curl` downloads the first
/// time. `HF_ENDPOINT` names a mirror, and `HF_TOKEN` opens gated models. On a terminal it shows its progress.
///
/// # Errors
/// [`Error::File`](crate::Error::File) if there is no such file, or the download fails.
pub fn download(repository: &str, name: &str) -> Result<PathBuf> {
    let missing = || failure(&Path::new(repository).join(name), "cannot be downloaded: the hub has no such file");
    fetch(repository, name, false)?.ok_or_else(missing)
}

pub(crate) fn is_repository(name: &str) -> bool {
    name.split_once('/').is_some_and(|(owner, name)| is_plain(owner) && is_plain(name))
}

/// Safe as one part of a path and of a URL.
fn is_plain(part: &str) -> bool {
    part.starts_with(|c| c != '.') && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// `None` if the hub has no such file. For an `optional` one that is noted, so that a model loads again offline.
pub(crate) fn fetch(repository: &str, name: &str, optional: bool) -> Result<Option<PathBuf>> {
    let shown = Path::new(repository).join(name);
    let refuse = |why: &dyn std::fmt::Display| failure(&shown, format_args!("cannot be downloaded: {why}"));
    if !is_repository(repository) || !is_plain(name) {
        return Err(refuse(&"it is not of the form owner/name/file"));
    }
    let cache = dirs::cache_dir().ok_or_else(|| refuse(&"there is no cache folder"))?;
    let folder = cache.join("vulkern/models").join(repository);
    let (path, absent) = (folder.join(name), folder.join(format!(".no-{name}")));
    if path.exists() || optional && absent.exists() {
        return Ok(path.exists().then_some(path));
    }
    let hub = env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let url = format!("{}/{repository}/resolve/main/{name}", hub.trim_end_matches('/'));
    log::info!("downloading {url} to {}", path.display());

    // Through a temporary file, so that half a download is never taken for a whole one.
    let partial = fs::create_dir_all(&folder).and_then(|()| tempfile::NamedTempFile::new_in(&folder));
    let partial = partial.map_err(|error| refuse(&error))?.into_temp_path();
    let (succeeded, report) = curl(&url, &partial).map_err(|error| refuse(&format_args!("curl: {error}")))?;
    match report.split_once(' ').unwrap_or_default() {
        _ if succeeded => partial.persist(&path).map(|()| Some(path)).map_err(|error| refuse(&error)),
        ("404", _) if optional => fs::write(absent, "").map(|()| None).map_err(|error| refuse(&error)),
        ("404", _) => Ok(None),
        ("401" | "403", _) => Err(refuse(&"there is no such model, or it needs HF_TOKEN")),
        (_, message) => Err(refuse(&format_args!("{url}: {message}"))),
    }
}

/// Whether it succeeded, and the HTTP status followed by curl's message.
fn curl(url: &str, output: &Path) -> std::io::Result<(bool, String)> {
    let mut command = Command::new("curl");
    command.args(["--fail", "--location", "--connect-timeout", "30", "--speed-time", "300", "--header", "@-"]);
    command.args(["--write-out", "%{http_code} %{errormsg}", "--url", url, "--output"]).arg(output);
    command.arg(if std::io::stderr().is_terminal() && url.ends_with("safetensors") {
        "--progress-bar"
    } else {
        "--silent"
    });
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    // On the command line, other users could read the token.
    if let (Some(mut headers), Some(token)) =
        (child.stdin.take(), env::var("HF_TOKEN").ok().filter(|token| !token.is_empty()))
    {
        writeln!(headers, "Authorization: Bearer {}", token.trim())?;
    }
    let output = child.wait_with_output()?;
    Ok((output.status.success(), String::from_utf8_lossy(&output.stdout).into_owned()))
}
