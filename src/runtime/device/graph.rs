//! Captured work that is recorded once and replayed.

use std::fmt;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::handle::Device;
use crate::Result;
use crate::runtime::command::Command;
use crate::runtime::faults::Replays;
use crate::runtime::launch::capture::{self, Capture, Hook};
use crate::runtime::lower::Lowered;
use crate::runtime::memory::Memory;
use crate::runtime::plan::{self, Blocks, Intermediates};
use crate::runtime::record::{Batch, MAX_BACKLOG, Stream};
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
    recording: Arc<Recording>,
}

/// A device's graphs, which share the blocks of their intermediates.
#[derive(Default)]
struct Graphs(Mutex<Vec<Weak<Recording>>>);

/// A smaller gain does not pay for recording a graph again.
const LEAST_BYTES_TO_MOVE: u64 = 1 << 18;

/// What depends on the addresses of the intermediates.
struct Recorded {
    batches: Vec<Arc<Batch>>,
    /// The batch that last writes each of `Recording::written`, counted from 1.
    last_writes: Vec<u64>,
}

/// The device comes last, since the rest holds its memory.
struct Recording {
    commands: Vec<Command>,
    recorded: RwLock<Recorded>,
    intermediates: Intermediates,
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
    fn new(device: &Device, Capture { steps, made, hooks, .. }: Capture) -> Result<Arc<Self>> {
        let context = Context::new(&made, device.info(), device.tuning(), device.fuses());
        let Lowered { mut commands, fences } = device.lowering().steps(rewrite(steps, &context)?)?;
        device.pipelines().compile_all(commands.iter().filter_map(|command| match command {
            Command::Dispatch(dispatch) => Some(&dispatch.pipeline),
            _ => None,
        }))?;
        let mut awaited = Vec::new();
        for command in &commands {
            command.each_effect(|region, effect| {
                awaited.extend((effect.reads() && region.memory.awaits_replay()).then(|| region.memory.clone()));
            });
        }
        awaited.sort_by_key(Arc::as_ptr);
        awaited.dedup_by_key(|memory| Arc::as_ptr(memory));
        let replays = device.retrying(|| {
            let made = made.iter().map(|made| &made.memory);
            Replays::new(&mut commands, made, |memory| context.is_private(memory), device.pool(), device.pipelines())
        })?;

        let levels = plan::levels(commands, &fences);
        let allocate = |bytes| device.allocate(bytes, Usage::Device);
        let (kept, intermediates) = plan::place_kept(allocate, &levels, made)?;
        let others = device.attached::<Graphs>().alive();
        let offered = by_address(others.iter().map(|other| &other.intermediates));
        let placement = intermediates.plan(device.pool(), &offered);
        let has_grown = placement.new_bytes() >= LEAST_BYTES_TO_MOVE;
        intermediates.place(placement.allocate(allocate)?);

        let commands: Vec<Command> = levels.into_iter().flatten().collect();
        let mut written = FxHashMap::default();
        for command in &commands {
            command.each_effect(|region, effect| {
                if effect.writes() && !context.is_private(key(&region.memory)) {
                    written.insert(key(&region.memory), region.memory.clone());
                }
            });
        }
        let written: Vec<_> = written.into_values().collect();
        let recorded = RwLock::new(record(device, &commands, &written)?);
        device.enqueue("capture", replays.setup())?;
        if has_grown {
            let mut blocks = by_address([&intermediates].into_iter());
            others.iter().rev().for_each(|other| other.move_onto(&mut blocks));
        }
        let (replays, device) = (Mutex::new(replays), device.clone());
        let own = Arc::new(Self { commands, recorded, intermediates, written, kept, awaited, hooks, replays, device });
        own.device.attached::<Graphs>().0.lock().push(Arc::downgrade(&own));
        Ok(own)
    }

    /// Takes the blocks of a later and larger graph in place of its own, if that frees most of those, and adds the ones
    /// that it then has. Where it cannot, it stays as it is.
    fn move_onto(&self, blocks: &mut Blocks) {
        let Self { intermediates, device, .. } = self;
        let own = by_address([intermediates].into_iter());
        let freed: u64 =
            own.values().filter(|block| !blocks.contains_key(&block.address)).map(|block| block.bytes).sum();
        if freed >= LEAST_BYTES_TO_MOVE
            && intermediates.can_move()
            && let Some(mut recorded) = self.recorded.try_write()
            && let placement = intermediates.plan(device.pool(), blocks)
            && placement.new_bytes() <= freed / 2
            && let Ok(next) = placement.allocate(|bytes| device.allocate(bytes, Usage::Device))
        {
            let before = intermediates.blocks().collect();
            intermediates.place(next);
            match record(device, &self.commands, &self.written) {
                Ok(again) => *recorded = again,
                Err(_) => intermediates.place(before),
            }
        }
        blocks.extend(by_address([intermediates].into_iter()));
    }

    /// Whether it has run, which without `may_wait` it need not.
    fn replay(&self, may_wait: bool) -> Result<bool> {
        const OP: &str = "replay";
        capture::refuse(OP, "a graph cannot be replayed inside a capture")?;
        self.awaited.iter().try_for_each(|memory| memory.expect_values(OP))?;
        let is_held_up = |stream: &Stream| self.written.iter().any(|memory| stream.holds(memory));
        let Recorded { batches, last_writes } = &*self.recorded.read_recursive();
        let mut stream = if may_wait { self.device.stream_for(MAX_BACKLOG, is_held_up)? } else { self.device.stream() };
        if !may_wait && (is_held_up(&stream) || stream.in_the_way(MAX_BACKLOG)?.is_some()) {
            return Ok(false);
        }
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
            false => {
                self.written
                    .iter()
                    .zip(last_writes)
                    .for_each(|(memory, batch)| memory.set_last_write(stream.submissions + batch));
                stream.replay(batches)?;
            }
        }
        let serial = stream.submissions;
        let is_clear = prelude.iter().all(|command| matches!(command, Command::Fill { word: 0, .. }));
        replays.note(&mut stream.ledger, serial, is_clear);
        self.written.iter().for_each(|memory| memory.note_write());
        self.kept.iter().for_each(|memory| memory.set_awaits_replay(false));
        self.hooks.iter().try_for_each(|hook| hook(true))?;
        repeated.map_or(Ok(true), Err)
    }
}

fn by_address<'a>(all: impl Iterator<Item = &'a Intermediates>) -> Blocks {
    all.flat_map(Intermediates::blocks).map(|block| (block.address, block)).collect()
}

fn record(device: &Device, commands: &[Command], written: &[Arc<Memory>]) -> Result<Recorded> {
    let places: FxHashMap<_, _> = written.iter().map(key).zip(0..).collect();
    device.retrying(|| {
        let (mut recorder, mut last_writes) = (device.graph_recorder(), vec![0; written.len()]);
        for command in commands {
            recorder.record(std::slice::from_ref(command), device.pipelines())?;
            command.each_effect(|region, effect| {
                if let Some(&at) = places.get(&key(&region.memory)).filter(|_| effect.writes()) {
                    last_writes[at] = recorder.unsubmitted();
                }
            });
        }
        recorder.close()?;
        Ok(Recorded { batches: recorder.finished.into_iter().map(Arc::new).collect(), last_writes })
    })
}

impl Graphs {
    fn alive(&self) -> Vec<Arc<Recording>> {
        let mut all = self.0.lock();
        all.retain(|graph| graph.strong_count() > 0);
        all.iter().filter_map(Weak::upgrade).collect()
    }
}

impl<R> Graph<R> {
    /// Runs the work again, after all that is already in the stream. It waits only while the
    /// [backlog](Device::backlog) is full, or another thread is saving what it writes.
    ///
    /// # Errors
    /// Without running: a fault of an earlier replay, which the error names, if no caller has had it yet; and
    /// [`Error::Capture`](crate::Error::Capture) if the graph is out of date, as when a parameter that it trains has been
    /// frozen. After running: a fault that a caller has had, if it still keeps an optimiser from stepping.
    pub fn replay(&self) -> Result<()> {
        self.recording.replay(true).map(drop)
    }

    /// As [`replay`](Self::replay), but where that would wait, this does nothing and returns `false`.
    pub fn try_replay(&self) -> Result<bool> {
        self.recording.replay(false)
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
