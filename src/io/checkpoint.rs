//! All that a run needs in order to go on, in one file. docs/training.md has the format.

use std::collections::BTreeMap;
use std::path::Path;

use super::save::stage;
use super::{Weights, bytes, failure, origins};
use crate::runtime::{Hold, refuse_in_capture};
use crate::{AnyTensor, Error, Result, StateDict};

const VERSION_KEY: &str = "vulkern.checkpoint";
const VERSION: &str = "1";

/// The state of a run, in named parts. It shares their tensors, so it is made once and saved as often as needed.
///
/// ```
/// use vulkern::io::Checkpoint;
/// use vulkern::nn::{Linear, Module};
/// use vulkern::optim::AdamW;
/// use vulkern::{Device, Rng};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("run.safetensors");
/// let rng = Rng::new(&Device::new()?, 0)?;
/// let model = Linear::<f32>::new(&rng, 4, 2)?;
/// let optimizer = AdamW::new(model.parameters(), Default::default())?;
/// let checkpoint = Checkpoint::default()
///     .part("model", model.state_dict())
///     .part("optimizer", optimizer.state_dict())
///     .part("rng", rng.state_dict());
/// if path.exists() {
///     checkpoint.load(&path)?;
/// }
/// checkpoint.save(&path)?;
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Checkpoint {
    parts: Vec<(String, StateDict)>,
    settings: BTreeMap<String, String>,
    /// What the tensors of a snapshot would say of themselves, were they not copies.
    origins: Vec<(String, String)>,
}

impl Checkpoint {
    /// Adds the `state_dict` of a model, an optimiser, a schedule, a loss scaler, an `Rng` or anything else.
    pub fn part(mut self, name: &str, state: StateDict) -> Self {
        self.parts.push((format!("{name}."), state));
        self
    }

    /// Adds a setting that a file must have been saved with in order to load, such as the model's configuration.
    pub fn setting(mut self, name: &str, value: impl ToString) -> Self {
        self.settings.insert(name.into(), value.to_string());
        self
    }

    /// The tensors of all parts, each with its part's name and a dot before its own.
    ///
    /// # Errors
    /// [`Error::Argument`] if two get the same name.
    pub fn state_dict(&self) -> Result<StateDict> {
        let mut all = StateDict::new();
        for (prefix, state) in &self.parts {
            for (name, tensor) in state {
                if all.insert(prefix.clone() + name, tensor.clone()).is_some() {
                    return Err(Error::argument("Checkpoint", "parts", "named apart", prefix.clone() + name));
                }
            }
        }
        Ok(all)
    }

    /// A copy of the state as it is after all work so far, made on the device without waiting for it. Another thread
    /// can [`save`](Self::save) that while the training goes on. It takes as much memory as the state.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`], after which `save` itself still works.
    pub fn snapshot(&self) -> Result<Self> {
        const OP: &str = "snapshot";
        refuse_in_capture(OP, "every replay would overwrite it")?;
        let state = self.state_dict()?;
        origins::expect_named_apart(OP, &state)?;
        let _hold = Hold::new(state.values().map(AnyTensor::storage));
        let copy = |(name, tensor): (&String, &AnyTensor)| Ok((name.clone(), bytes::copied(OP, tensor)?));
        let part =
            |(prefix, part): &(String, StateDict)| Ok((prefix.clone(), part.iter().map(copy).collect::<Result<_>>()?));
        Ok(Self {
            parts: self.parts.iter().map(part).collect::<Result<_>>()?,
            settings: self.settings.clone(),
            origins: origins::metadata(&state).into_iter().chain(self.origins.clone()).collect(),
        })
    }

    /// Waits for the device and writes the state. A kill or a full disk leaves the last file whole.
    ///
    /// # Errors
    /// As [`save`](super::save): a state that a fault has spoilt never replaces a good one.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let settings = self.settings.iter().map(|(name, value)| (format!("setting.{name}"), value.clone()));
        let metadata = settings.chain(self.origins.clone()).chain([(VERSION_KEY.into(), VERSION.into())]).collect();
        stage(path.as_ref(), &self.state_dict()?, metadata)?.commit()
    }

    /// Overwrites the state in place, so graphs stay valid. Parts that only the file has are passed over, so the
    /// model alone can be loaded.
    ///
    /// # Errors
    /// [`Error::File`] for a damaged file, another version, another setting, or the state of another optimiser or of
    /// other parameters, and [`Error::Weights`] if a part's tensors differ. Nothing has been overwritten then.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let file = Weights::open_file(path)?;
        match file.metadata(VERSION_KEY) {
            Some(VERSION) => {}
            Some(other) => {
                return Err(failure(
                    path,
                    format_args!("has checkpoint version {other:?}, and this vulkern reads {VERSION}"),
                ));
            }
            None => return Err(failure(path, "holds tensors, but is not a checkpoint")),
        }
        for (name, own) in &self.settings {
            match file.metadata(&format!("setting.{name}")) {
                Some(saved) if saved == own => {}
                Some(saved) => return Err(failure(path, format_args!("was saved with {name} {saved:?}, not {own:?}"))),
                None => return Err(failure(path, format_args!("was saved without the setting {name}"))),
            }
        }
        file.load_strictly(&self.state_dict()?, |name| self.parts.iter().any(|(prefix, _)| name.starts_with(prefix)))
    }
}
