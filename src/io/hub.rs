//! Files from Hugging Face, in the cache that its Python library uses.

use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;
use std::{env, fmt, fs, thread};

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::repository::RepoTypeModel;
use hf_hub::{HFClient, HFError, HFRepositorySync, HFResult};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::failure;
use crate::{Error, Result};

/// How long a hub may take to answer before the cache does, unless `HF_HUB_ETAG_TIMEOUT` gives other seconds.
const PATIENCE: u64 = 10;
/// The size from which a download gets a progress bar.
const LARGE: u64 = 8 << 20;

/// The path of a file of a Hugging Face model, which is downloaded unless the cache has its latest version.
///
/// `repository` is `owner/name` or an old name such as `gpt2`, and may go on with `/subfolder` and then `@revision`.
/// The cache, the token and the variables `HF_HOME`, `HF_HUB_CACHE`, `HF_TOKEN`, `HF_ENDPOINT` and `HF_HUB_OFFLINE` are
/// those of `huggingface_hub`. Without a network the cached file serves. On a terminal a large one shows its progress.
///
/// # Errors
/// [`Error::File`] if there is no such file, or the download fails.
pub fn download(repository: &str, name: &str) -> Result<PathBuf> {
    Repository::new(repository)?.file(name)
}

/// A model on the hub. All its files come from the commit of the first.
pub(crate) struct Repository {
    pub name: String,
    subfolder: Vec<String>,
    revision: String,
    hub: HFRepositorySync<RepoTypeModel>,
    pinned: OnceLock<Pinned>,
}

struct Pinned {
    commit: String,
    is_offline: bool,
}

/// Safe as a path inside the cache, and as a part of a URL.
fn is_plain(path: &str) -> bool {
    let is_name = |part: &str| matches!(Path::new(part).components().next(), Some(Component::Normal(_)));
    path.split('/').all(is_name) && !path.contains(|c: char| c.is_control() || "\\:".contains(c))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn is_set(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}

impl Repository {
    pub fn is_name(text: &str) -> bool {
        let (path, revision) = text.split_once('@').unwrap_or((text, "main"));
        let is_id = |part: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        is_plain(path) && is_plain(revision) && path.split('/').take(2).all(is_id)
    }

    pub fn new(text: &str) -> Result<Self> {
        let refuse = |why: &dyn fmt::Display| failure(text.as_ref(), format_args!("cannot be downloaded: {why}"));
        if !Self::is_name(text) {
            return Err(refuse(&"it is not of the form owner/name/file"));
        }
        let (path, revision) = text.split_once('@').unwrap_or((text, "main"));
        let parts: Vec<&str> = path.split('/').collect();
        let (id, subfolder) = parts.split_at(parts.len().min(2));

        let mut client = HFClient::builder().retry_max_attempts(2);
        client = client.endpoint(variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()));
        if let Some(token) = variable("HF_TOKEN").filter(|_| !is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
            client = client.token(token);
        }
        // The crate knows a home only by `HOME`, which Windows lacks.
        let settings = ["HOME", "HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME"];
        if let Some(home) = dirs::home_dir().filter(|_| settings.into_iter().all(|name| env::var_os(name).is_none())) {
            client = client.cache_dir(home.join(".cache/huggingface/hub"));
        }
        let id = id.join("/");
        let (owner, name) = hf_hub::split_id(&id);
        Ok(Self {
            hub: client.build_sync().map_err(|error| refuse(&error))?.model(owner, name),
            name: id.clone(),
            subfolder: subfolder.iter().map(|&part| part.into()).collect(),
            revision: revision.into(),
            pinned: OnceLock::new(),
        })
    }

    pub fn file(&self, name: &str) -> Result<PathBuf> {
        let is_offline = || is_set("HF_HUB_OFFLINE") || self.pinned.get().is_some_and(|pinned| pinned.is_offline);
        let why = || {
            if is_offline() { "the hub is offline, and the cache has no such file" } else { "the hub has no such file" }
        };
        self.optional(name)?.ok_or_else(|| self.refuse(name, why()))
    }

    /// `None` if the hub has no such file or, offline, the cache has none.
    pub fn optional(&self, name: &str) -> Result<Option<PathBuf>> {
        if !is_plain(name) {
            return Err(self.refuse(name, "it is not of the form owner/name/file"));
        }
        let path = [&self.subfolder[..], &[name.into()]].concat().join("/");
        let (revision, is_offline) = match self.pinned.get() {
            Some(Pinned { commit, is_offline }) => (commit, *is_offline),
            None => (
                &self.revision,
                is_set("HF_HUB_OFFLINE") || self.cached(&path, &self.revision).is_ok() && !self.answers(&path),
            ),
        };
        let found = match if is_offline { self.cached(&path, revision) } else { self.fetch(&path, revision) } {
            Ok(found) => found,
            Err(HFError::EntryNotFound { .. } | HFError::LocalEntryNotFound { .. }) => return Ok(None),
            Err(HFError::AuthRequired { .. } | HFError::Forbidden { .. } | HFError::RepoNotFound { .. }) => {
                return Err(self.refuse(name, "there is no such model, or it needs HF_TOKEN or a login"));
            }
            Err(error) => return Err(self.refuse(name, error)),
        };
        // A file lies in the cache as snapshots/COMMIT/PATH.
        let commit = found.ancestors().nth(path.split('/').count()).and_then(Path::file_name).unwrap_or_default();
        self.pinned.get_or_init(|| Pinned { commit: commit.to_string_lossy().into(), is_offline });
        Ok(Some(found))
    }

    fn refuse(&self, name: &str, why: impl fmt::Display) -> Error {
        let path: PathBuf = [&self.name].into_iter().chain(&self.subfolder).map(String::as_str).chain([name]).collect();
        failure(&path, format_args!("cannot be downloaded: {why}"))
    }

    fn cached(&self, path: &str, revision: &str) -> HFResult<PathBuf> {
        self.hub.download_file().filename(path).revision(revision).local_files_only(true).send()
    }

    /// Whether it is the hub that answers, in time. The crate itself would wait on a dead network for minutes.
    fn answers(&self, path: &str) -> bool {
        let hub = self.hub.clone();
        let path = path.to_owned();
        let revision = self.revision.clone();
        let (sender, receiver) = mpsc::channel();
        let ask = move || {
            let answer = hub.get_file_metadata().filepath(path).revision(&revision).send();
            sender.send(!matches!(
                answer,
                Err(HFError::Request { .. } | HFError::Http { .. } | HFError::RateLimited { .. })
            ))
        };
        let seconds = variable("HF_HUB_ETAG_TIMEOUT").and_then(|seconds| seconds.parse().ok()).unwrap_or(PATIENCE);
        thread::Builder::new().spawn(ask).is_ok() && receiver.recv_timeout(Duration::from_secs(seconds)) == Ok(true)
    }

    fn fetch(&self, path: &str, revision: &str) -> HFResult<PathBuf> {
        let progress = Arc::new(Progress::new(path));
        let found = loop {
            match self.hub.download_file().filename(path).revision(revision).progress(progress.clone()).send() {
                // Another process is downloading the same file.
                Err(HFError::CacheLockTimeout { .. }) => {}
                outcome => break outcome?,
            }
        };
        // The crate caches whatever body it gets, be it that of a login page or of an error.
        let promised = progress.promised.load(Relaxed);
        let got = found.metadata()?.len();
        if promised != 0 && promised != got {
            let _ = found.canonicalize().and_then(fs::remove_file);
            let _ = fs::remove_file(&found);
            return Err(HFError::Other(format!("the hub promised {promised} bytes, and {got} came")));
        }
        Ok(found)
    }
}

impl fmt::Debug for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Repository({:?})", self.name)
    }
}

struct Progress {
    /// The file's size, or 0 if the hub has not told it.
    promised: AtomicU64,
    bar: ProgressBar,
}

impl Progress {
    fn new(path: &str) -> Self {
        let style = ProgressStyle::with_template("{msg} {bar:30} {bytes}/{total_bytes} {eta}");
        let bar = ProgressBar::hidden().with_style(style.unwrap_or(ProgressStyle::default_bar()));
        Self { promised: AtomicU64::new(0), bar: bar.with_message(path.to_owned()) }
    }
}

impl ProgressHandler for Progress {
    fn on_progress(&self, event: &ProgressEvent) {
        match event {
            ProgressEvent::Download(DownloadEvent::Start { total_bytes, .. }) => {
                self.promised.store(*total_bytes, Relaxed);
                self.bar.set_length(*total_bytes);
                if *total_bytes >= LARGE && !is_set("HF_HUB_DISABLE_PROGRESS_BARS") {
                    self.bar.set_draw_target(ProgressDrawTarget::stderr());
                }
            }
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                files.iter().for_each(|file| self.bar.set_position(file.bytes_completed));
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress { bytes_completed, .. }) => {
                self.bar.set_position(*bytes_completed);
            }
            _ => {}
        }
    }
}
