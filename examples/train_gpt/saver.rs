//! Saves checkpoints on another thread, while the device trains on.

use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use vulkern::io::Checkpoint;
use vulkern::{Error, Tensor};

pub struct Saver {
    checkpoint: Checkpoint,
    path: PathBuf,
    running: Option<JoinHandle<Result<(), String>>>,
}

impl Saver {
    pub fn new(checkpoint: Checkpoint, path: &Path) -> Self {
        Self { checkpoint, path: path.into(), running: None }
    }

    /// Starts to save the state after `step`, once the last one is saved, unless `loss` shows it to be worthless.
    pub fn start(&mut self, step: u64, loss: &Tensor<f32>) -> Result<(), Box<dyn std::error::Error>> {
        self.finish()?;
        let (loss, path) = (loss.start_read()?, self.path.clone());
        let save = move |state: &Checkpoint| {
            if !loss.wait().map_err(|error| error.to_string())?[0].is_finite() {
                return Err(format!("the training diverged by step {step}, so {path:?} stays as it was"));
            }
            state.save(&path).map_err(|error| error.to_string())
        };
        match self.checkpoint.snapshot() {
            Ok(snapshot) => self.running = Some(std::thread::Builder::new().spawn(move || save(&snapshot))?),
            // With no room for a copy, the device has to wait.
            Err(Error::OutOfMemory { .. }) => save(&self.checkpoint)?,
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<(), String> {
        self.running
            .take()
            .map_or(Ok(()), |thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}

impl Drop for Saver {
    /// An error in a later step should not cost the checkpoint before it.
    fn drop(&mut self) {
        self.running.take().map(JoinHandle::join);
    }
}
