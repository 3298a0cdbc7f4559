//! Captured work that is recorded once and replayed.

use std::fmt;
use std::sync::Arc;

use super::command::{Command, Region};
use super::pool::Block;
use super::recorder::Batch;
use super::storage::Memory;
use super::{Device, capture, faults, plan};
use crate::Result;

/// The work of a closure, ready to run again. It owns all that it refers to.
///
/// ```
/// use vulkern::{Device, Tensor};
///
/// let device = Device::new()?;
/// let x = Tensor::<f32>::zeros(&device, [2])?;
/// let graph = device.capture(|| x.square()?.sum(..))?;
/// x.write(&[3.0, 4.0])?;
/// graph.replay()?;
/// assert_eq!(graph.output().item()?, 25.0);
/// # Ok::<(), vulkern::Error>(())
/// ```
pub struct Graph<R> {
    output: R,
    recording: Recording,
}

/// The device comes last, since the rest holds its memory.
struct Recording {
    commands: Vec<Command>,
    batches: Vec<Arc<Batch>>,
    written: Vec<Arc<Memory>>,
    slot: Arc<Block>,
    device: Device,
}

impl Device {
    /// Notes the ops that `body` calls on this thread, and runs none of them.
    ///
    /// Each replay reads and writes the same tensors, so feed new data with [`Tensor::write`](crate::Tensor::write).
    /// State that outlives a step (weights, optimisers, an [`Rng`](crate::Rng)) is made before the capture. Tensors
    /// made inside hold zeros until the first replay. Host values, such as scalar operands, are fixed.
    ///
    /// # Errors
    /// Whatever `body` returns, and [`Error::Capture`](crate::Error::Capture) for a read or a wait inside it.
    pub fn capture<R>(&self, body: impl FnOnce() -> Result<R>) -> Result<Graph<R>> {
        let (output, capture) = capture::collect(self, body)?;
        Ok(Graph { output, recording: Recording::new(self, capture)? })
    }
}

impl Recording {
    fn new(device: &Device, capture: capture::Capture) -> Result<Self> {
        let levels = plan::levels(capture.commands, &capture.fences);
        let kept = plan::place(device, &levels, capture.made)?;
        let commands: Vec<Command> = levels.into_iter().flatten().collect();
        device.pipelines().compile_all(commands.iter().filter_map(|command| match command {
            Command::Dispatch(dispatch) => Some(&dispatch.pipeline),
            _ => None,
        }))?;

        let (slot, batches) = device.retrying(|| {
            let (slot, mut recorder) = (faults::new_slot(device.pool())?, device.graph_recorder());
            commands.chunks(1).try_for_each(|command| recorder.record(command, device.pipelines(), &slot))?;
            recorder.close().map(|()| (slot, recorder.finished.into_iter().map(Arc::new).collect()))
        })?;
        let mut written = Vec::new();
        for command in &commands {
            command.each_access(|region, writes| written.extend(writes.then(|| region.memory.clone())));
        }
        written.sort_by_key(Arc::as_ptr);
        written.dedup_by_key(|memory| Arc::as_ptr(memory));

        let zeros = kept.iter().filter(|memory| memory.bytes > 0).map(|memory| Command::fill(Region::whole(memory), 0));
        device.enqueue("capture", zeros)?;
        Ok(Self { commands, batches, written, slot, device: device.clone() })
    }

    fn replay(&self) -> Result<()> {
        capture::refuse("replay", "a graph cannot be replayed inside a capture")?;
        let (mut stream, pipelines) = (self.device.stream(), self.device.pipelines());
        if faults::is_raised(&self.slot) {
            stream.finish()?;
            faults::take(&self.slot, pipelines)?;
        }
        stream.watchers.watch_graph(&self.slot);
        self.written.iter().for_each(|memory| memory.note_write());
        match stream.recorder.profiling {
            // The recorded batches have no timestamps.
            true => stream.record(&self.commands, pipelines, &self.slot),
            false => stream.replay(&self.batches),
        }
    }
}

impl<R> Graph<R> {
    /// Runs the work again, after all that is already in the stream. It does not wait for it.
    ///
    /// # Errors
    /// A fault that an earlier replay has met; this one is then not run.
    pub fn replay(&self) -> Result<()> {
        self.recording.replay()
    }

    /// What the closure returned. Its tensors hold the results of the latest replay.
    pub fn output(&self) -> &R {
        &self.output
    }
}

impl<R: fmt::Debug> fmt::Debug for Graph<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("commands", &self.recording.commands.len()).field("output", &self.output).finish()
    }
}
