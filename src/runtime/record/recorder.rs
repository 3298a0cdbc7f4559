//! Turns commands into command buffers: gives them addresses and barriers, and cuts them into batches.

use std::sync::Arc;

use smallvec::SmallVec;

use super::encode::{Arena, Encoded, FIRST_GROUP};
use super::hazards::{Hazards, Touch};
use super::timing::Timing;
use super::verify::Checker;
use crate::runtime::command::{Command, Dispatch};
use crate::runtime::memory::{Block, Effect, Pool};
use crate::runtime::pipelines::{Pipelines, Specialised};
use crate::vulkan::{CommandBuffer, Gpu, Lane, Pipeline, Usage};
use crate::{Error, Result};

/// Few enough that the device starts while the host still records, and enough to hide the cost of a submission.
const EAGER_COMMANDS: usize = 128;
const GRAPH_COMMANDS: usize = 4096;
const STAGED_BYTES: u64 = 8 << 20;

/// One submission. It ends in a barrier, so hazards never cross from one to the next.
pub struct Batch {
    pub commands: CommandBuffer,
    pub dispatches: u64,
    pub barriers: u64,
    pub timing: Option<Timing>,
    /// Host-visible blocks that the commands use, and those of secrets that they wipe.
    held: Vec<Arc<Block>>,
    pipelines: Vec<Arc<Specialised>>,
    #[cfg(feature = "wgsl")]
    runs: crate::runtime::command::Held,
    count: usize,
    work: u64,
    staged: u64,
}

/// A command with all the memory that recording it needs.
struct Prepared<'a> {
    command: &'a Command,
    touches: SmallVec<[Touch; 16]>,
    /// The host memory among them.
    mapped: SmallVec<[Arc<Block>; 2]>,
    encoding: Option<Encoding<'a>>,
    is_awaited: bool,
}

struct Encoding<'a> {
    dispatch: &'a Dispatch,
    pipeline: &'a Pipeline,
    encoded: Encoded,
    /// The workgroups in each piece of the grid.
    step: u32,
}

pub struct Recorder {
    /// Whether to time each command.
    pub profiling: bool,
    /// When the first timed batch was submitted.
    pub first_timed: Option<std::time::Instant>,
    /// Batches to submit, in order.
    pub finished: Vec<Batch>,
    pub spare: Vec<CommandBuffer>,
    /// The serial before that of the first of them.
    pub submitted: u64,
    gpu: Arc<Gpu>,
    replayed: bool,
    open: Option<Batch>,
    arena: Arena,
    /// Where dispatches without a slot of their own would report.
    spare_slot: u64,
    hazards: Hazards,
    checker: Option<Checker>,
    /// Commands and pieces of grids recorded so far.
    recorded: u64,
}

impl Recorder {
    pub fn new(gpu: &Arc<Gpu>, pool: &Arc<Pool>, spare_slot: u64, verify: bool, replayed: bool) -> Self {
        Self {
            spare_slot,
            profiling: false,
            first_timed: None,
            finished: Vec::new(),
            spare: Vec::new(),
            submitted: 0,
            gpu: gpu.clone(),
            replayed,
            open: None,
            arena: Arena::new(pool.clone()),
            hazards: Hazards::default(),
            checker: verify.then(Checker::default),
            recorded: 0,
        }
    }

    /// The batches that hold recorded commands and have not been submitted.
    pub fn unsubmitted(&self) -> u64 {
        self.finished.len() as u64 + u64::from(self.open.is_some())
    }

    /// Records all of `commands` or none.
    pub fn record(&mut self, commands: &[Command], pipelines: &Pipelines) -> Result<()> {
        let mut prepared = SmallVec::<[Prepared; 1]>::new();
        for command in commands.iter().filter_map(Command::recorded) {
            prepared.push(self.prepare(command, pipelines)?);
        }
        self.reserve(&prepared)?;
        let before = self.recorded;
        let mut prepared = prepared.iter_mut();
        let appended = commands.iter().try_for_each(|command| {
            command.recorded().and_then(|_| prepared.next()).map_or(Ok(()), |prepared| self.append(prepared))?;
            self.note_writes(command)
        });
        appended.map_err(|error| match error {
            Error::Schedule { .. } => error,
            _ if self.recorded == before => error,
            _ => self.torn(error),
        })
    }

    fn note_writes(&mut self, command: &Command) -> Result<()> {
        let serial = self.submitted + self.unsubmitted();
        let mut is_awaited = false;
        command.each_effect(|region, effect| {
            if effect.writes() && !self.replayed {
                region.memory.set_last_write(serial);
            }
            is_awaited |= effect == Effect::Update && region.memory.is_awaited();
        });
        if is_awaited { self.close() } else { Ok(()) }
    }

    fn prepare<'a>(&mut self, command: &'a Command, pipelines: &Pipelines) -> Result<Prepared<'a>> {
        let (op, _) = command.names();
        let mut touches = SmallVec::new();
        let mut mapped = SmallVec::new();
        let mut placed = Ok(());
        let mut is_awaited = false;
        command.each_access(|region, writes| match region.memory.block(op) {
            Ok(block) => {
                let addresses = block.address + region.bytes.start..block.address + region.bytes.end;
                touches.push(Touch { addresses, writes });
                is_awaited |= writes && region.memory.is_awaited();
                if block.usage != Usage::Device {
                    mapped.push(block.into_owned());
                }
            }
            Err(error) => placed = Err(error),
        });
        placed?;
        let Command::Dispatch(dispatch) = command else {
            return Ok(Prepared { command, touches, mapped, encoding: None, is_awaited });
        };

        // The one place where a grid is split: to the device's limit on workgroups, and to the budget of work.
        let limits = self.gpu.capabilities.info.limits;
        let pieces = dispatch.work.div_ceil(limits.work).clamp(1, dispatch.workgroups.into());
        let step = dispatch.workgroups.div_ceil(pieces as u32).min(limits.groups);
        let pipeline = pipelines.compiled(&dispatch.pipeline)?;
        let encoded = self.arena.encode(dispatch, self.spare_slot)?;
        Ok(Prepared {
            command,
            touches,
            mapped,
            encoding: Some(Encoding { dispatch, pipeline, encoded, step }),
            is_awaited,
        })
    }

    /// Makes a command buffer for each batch that these may begin.
    fn reserve(&mut self, prepared: &[Prepared]) -> Result<()> {
        let pieces = |encoding: &Encoding| encoding.dispatch.workgroups.div_ceil(encoding.step) as usize;
        let pieces: usize = prepared.iter().map(|prepared| prepared.encoding.as_ref().map_or(1, pieces)).sum();
        if pieces <= 1 {
            return Ok(());
        }
        // Of two batches in a row that the budget of work has parted, one is more than half full.
        let work = prepared.iter().fold(0u64, |work, prepared| work.saturating_add(prepared.command.work()));
        let for_work = (work / self.gpu.capabilities.info.limits.work).min(pieces as u64) as usize * 2;
        let awaited = prepared.iter().filter(|prepared| prepared.is_awaited).count();
        let batches = pieces.min(3 + pieces / self.most_commands() + for_work + awaited);
        while self.spare.len() < batches {
            self.spare.push(CommandBuffer::new(&self.gpu, Lane::Main)?);
        }
        Ok(())
    }

    fn append(&mut self, Prepared { command, touches, mapped, encoding, .. }: &mut Prepared) -> Result<()> {
        if let Some(encoding) = encoding {
            return self.dispatch(command, encoding, touches, mapped);
        }
        let batch = self.admit(command, touches, command.work(), true)?;
        let (op, _) = command.names();
        batch.held.extend(mapped.iter().cloned());
        match command {
            Command::Dispatch(_) | Command::Guard(_) | Command::Discard(_) | Command::Link { .. } => {
                unreachable!("`prepare` leaves none")
            }
            #[cfg(feature = "wgsl")]
            Command::Run(run) => {
                run.record(&mut batch.commands, &mut batch.runs)?;
                batch.dispatches += 1;
            }
            Command::Copy { from, to, .. } => {
                let source = from.memory.block(op)?;
                batch.commands.copy(
                    (&source, from.bytes.start),
                    (&*to.memory.block(op)?, to.bytes.start),
                    from.len().min(to.len()),
                );
                batch.staged += if source.usage == Usage::Staging { source.bytes } else { 0 };
            }
            Command::Fill { to, word } => {
                let block = to.memory.block(op)?;
                batch.commands.fill(&block, to.bytes.start, to.len(), *word);
                batch.held.extend(block.apart.then(|| block.into_owned()));
            }
        }
        self.complete(command)
    }

    fn dispatch(
        &mut self,
        command: &Command,
        encoding: &mut Encoding,
        touches: &[Touch],
        mapped: &[Arc<Block>],
    ) -> Result<()> {
        let Encoding { dispatch, pipeline, encoded: Encoded { push, arguments }, step } = encoding;
        for first in (0..dispatch.workgroups).step_by(*step as usize) {
            let workgroups = (dispatch.workgroups - first).min(*step);
            let work = dispatch.work.div_ceil(dispatch.workgroups.into()).saturating_mul(workgroups.into());
            let batch = self.admit(command, touches, work, first == 0)?;
            push[FIRST_GROUP] = first;
            batch.commands.dispatch(pipeline, push, workgroups);
            batch.dispatches += 1;
            batch.pipelines.push(dispatch.pipeline.clone());
            for block in arguments.iter().chain(mapped) {
                if !batch.held.iter().rev().take(4).any(|held| Arc::ptr_eq(held, block)) {
                    batch.held.push(block.clone());
                }
            }
            self.complete(command)?;
        }
        Ok(())
    }

    /// The batch for the next piece of `command`, with a barrier if it needs one. Pieces need none between them.
    fn admit(&mut self, command: &Command, touches: &[Touch], work: u64, first: bool) -> Result<&mut Batch> {
        if self
            .open
            .as_ref()
            .is_some_and(|batch| batch.work.saturating_add(work) > self.gpu.capabilities.info.limits.work)
        {
            self.close()?;
        }
        let batch = match self.open.take() {
            Some(batch) => batch,
            None => self.begin()?,
        };
        let batch = self.open.insert(batch);
        if first || batch.count == 0 {
            // A timed command must run alone.
            let needed = batch.count > 0 && (self.profiling || self.hazards.conflict(touches));
            #[cfg(test)]
            let needed = needed && !super::verify::tests::DROP_BARRIERS.get();
            if needed {
                batch.commands.barrier();
                batch.barriers += 1;
                self.hazards.clear();
                self.checker.iter_mut().for_each(Checker::barrier);
            }
            if let Some(checker) = &mut self.checker {
                checker.command(command.names().0, touches)?;
            }
            self.hazards.add(touches);
        }
        if let Some(timing) = &mut batch.timing {
            batch.commands.stamp(&mut timing.stamps);
        }
        batch.count += 1;
        batch.work = batch.work.saturating_add(work);
        Ok(batch)
    }

    fn complete(&mut self, command: &Command) -> Result<()> {
        self.recorded += 1;
        let most = self.most_commands();
        let Some(batch) = &mut self.open else { return Ok(()) };
        if let Some(timing) = &mut batch.timing {
            batch.commands.stamp(&mut timing.stamps);
            timing.names.push(command.names());
        }
        if batch.count >= most || batch.staged >= STAGED_BYTES { self.close() } else { Ok(()) }
    }

    fn most_commands(&self) -> usize {
        if self.replayed { GRAPH_COMMANDS } else { EAGER_COMMANDS }
    }

    /// The error for work that is dropped or half recorded. A graph is just not made, but the stream cannot go on.
    fn torn(&self, error: Error) -> Error {
        log::error!("recording failed: {error}");
        if self.replayed { error } else { Error::DeviceLost }
    }

    fn begin(&mut self) -> Result<Batch> {
        let mut commands = self.spare.pop().map_or_else(|| CommandBuffer::new(&self.gpu, Lane::Main), Ok)?;
        commands.begin(self.replayed)?;
        let stamps = self.profiling.then(|| commands.timestamps(2 * EAGER_COMMANDS as u32)).transpose()?;
        let timing = stamps.map(|stamps| Timing { stamps, names: Vec::new() });
        let (held, pipelines) = (Vec::new(), Vec::new());
        Ok(Batch {
            commands,
            dispatches: 0,
            barriers: 0,
            timing,
            held,
            pipelines,
            #[cfg(feature = "wgsl")]
            runs: Default::default(),
            count: 0,
            work: 0,
            staged: 0,
        })
    }

    /// Moves the open batch, if there is one, to `finished`. If that fails, its commands are lost.
    pub fn close(&mut self) -> Result<()> {
        let Some(mut batch) = self.open.take() else { return Ok(()) };
        self.hazards.clear();
        self.checker.iter_mut().for_each(Checker::barrier);
        batch.commands.end().map_err(|error| self.torn(error))?;
        self.finished.push(batch);
        Ok(())
    }
}
