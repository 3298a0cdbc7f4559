//! Captured work that is recorded once and replayed.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::handle::Device;
use crate::Result;
use crate::runtime::command::Command;
use crate::runtime::faults::Replays;
use crate::runtime::launch::capture::{self, Capture, Hook};
use crate::runtime::lower::Lowered;
use crate::runtime::memory::Memory;
use crate::runtime::plan;
use crate::runtime::record::Batch;
use crate::runtime::rewrite::{Context, key, rewrite};
use crate::vulkan::Usage;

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
    /// What the capture has made and tensors still refer to.
    kept: Vec<Arc<Memory>>,
    /// Inputs that another graph makes, and had not yet at the capture.
    awaited: Vec<Arc<Memory>>,
    hooks: Vec<Hook>,
    replays: Mutex<Replays>,
    device: Device,
}

impl Device {
    /// Notes the ops that `body` calls on this thread, and runs none of them.
    ///
    /// Each replay reads and writes the same tensors, so feed new data with [`Tensor::write`](crate::Tensor::write).
    /// State that outlives a step (weights, optimisers, an [`Rng`](crate::Rng)) is made before the capture. Tensors
    /// made inside have no values until the first replay. Host values, such as scalar operands, are fixed.
    /// Work is left out if no tensor that outlives `body` depends on it.
    ///
    /// # Errors
    /// Whatever `body` returns, and [`Error::Capture`](crate::Error::Capture) for what a replay could not repeat: a
    /// read, a wait, a `write` to a tensor from outside, or the gradient of a forward pass from outside.
    pub fn capture<R>(&self, body: impl FnOnce() -> Result<R>) -> Result<Graph<R>> {
        let (output, capture) = capture::collect(self.id(), body)?;
        Ok(Graph { output, recording: Recording::new(self, capture)? })
    }
}

impl Recording {
    fn new(device: &Device, Capture { steps, made, hooks, .. }: Capture) -> Result<Self> {
        let context = Context::new(&made, device.info(), device.fuses());
        let Lowered { mut commands, fences } = device.lowering().steps(rewrite(steps, &context)?)?;
        device.pipelines().compile_all(commands.iter().filter_map(|command| match command {
            Command::Dispatch(dispatch) => Some(&dispatch.pipeline),
            _ => None,
        }))?;
        let (mut written, mut awaited) = (Vec::new(), Vec::new());
        for command in &commands {
            command.each_effect(|region, effect| {
                written.extend(effect.writes().then(|| region.memory.clone()));
                awaited.extend((effect.reads() && region.memory.awaits_replay()).then(|| region.memory.clone()));
            });
        }
        written.retain(|memory| !context.is_private(key(memory)));
        for memories in [&mut written, &mut awaited] {
            memories.sort_by_key(Arc::as_ptr);
            memories.dedup_by_key(|memory| Arc::as_ptr(memory));
        }
        let replays = device.retrying(|| {
            let made = made.iter().map(|made| &made.memory);
            Replays::new(&mut commands, made, |memory| context.is_private(memory), device.pool(), device.pipelines())
        })?;

        let levels = plan::levels(commands, &fences);
        let kept = plan::place(device.pool(), |bytes| device.allocate(bytes, Usage::Device), &levels, made)?;
        let commands: Vec<Command> = levels.into_iter().flatten().collect();
        let batches = device.retrying(|| {
            let mut recorder = device.graph_recorder();
            commands.chunks(1).try_for_each(|command| recorder.record(command, device.pipelines()))?;
            recorder.close().map(|()| recorder.finished.into_iter().map(Arc::new).collect())
        })?;
        device.enqueue("capture", replays.setup())?;
        Ok(Self {
            commands,
            batches,
            written,
            kept,
            awaited,
            hooks,
            replays: Mutex::new(replays),
            device: device.clone(),
        })
    }

    fn replay(&self) -> Result<()> {
        const OP: &str = "replay";
        capture::refuse(OP, "a graph cannot be replayed inside a capture")?;
        self.awaited.iter().try_for_each(|memory| memory.expect_values(OP))?;
        let mut stream = self.device.stream_for(|stream| self.written.iter().any(|memory| stream.holds(memory)));
        let mut replays = self.replays.lock();
        self.hooks.iter().try_for_each(|hook| hook(false))?;
        stream.flush()?;
        if !stream.ledger.is_clear() {
            stream.poll()?;
        }
        replays.report_earlier()?;

        let (prelude, repeated) = replays.prelude(&stream.ledger, self.device.pipelines())?;
        if !prelude.is_empty() {
            stream.run_unnoted(&prelude)?;
        }
        match stream.recorder.profiling {
            // The recorded batches have no timestamps.
            true => stream.run_unnoted(&self.commands)?,
            false => stream.replay(&self.batches)?,
        }
        let serial = stream.submissions;
        let is_clear = prelude.iter().all(|command| matches!(command, Command::Fill { word: 0, .. }));
        replays.note(&mut stream.ledger, serial, is_clear);
        self.written.iter().for_each(|memory| memory.note_write());
        self.kept.iter().for_each(|memory| memory.set_awaits_replay(false));
        self.hooks.iter().try_for_each(|hook| hook(true))?;
        repeated.map_or(Ok(()), Err)
    }
}

impl<R> Graph<R> {
    /// Runs the work again, after all that is already in the stream. It does not wait for it.
    ///
    /// # Errors
    /// Without running: a fault of an earlier replay, which the error names, if no caller has had it yet; and
    /// [`Error::Capture`](crate::Error::Capture) if the graph is out of date, as when a parameter that it trains has been
    /// frozen. After running: a fault that a caller has had, if it still keeps an optimiser from stepping.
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
