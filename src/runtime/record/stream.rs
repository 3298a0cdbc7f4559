//! The device's one ordered stream of work: what is being recorded, and what is in flight.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::recorder::{Batch, Recorder};
use super::timing::Tick;
use crate::runtime::command::Command;
use crate::runtime::faults::{Ledger, TURNS};
use crate::runtime::memory::{Memory, Pool};
use crate::runtime::pipelines::Pipelines;
use crate::vulkan::Gpu;
use crate::{Error, Result};

/// The host waits when it is this many submissions ahead, which bounds the memory that they hold.
const IN_FLIGHT: usize = 16;

const _: () = assert!(IN_FLIGHT + 1 < TURNS, "a replay's reports must be read before their place is used again");

pub struct Stream {
    pub ledger: Ledger,
    /// Sets of memories, by address, that nothing may write for now.
    pub held: Vec<Arc<FxHashSet<usize>>>,
    /// Timed commands that have finished.
    pub ticks: Vec<Tick>,
    pub submissions: u64,
    pub dispatches: u64,
    pub barriers: u64,
    pub recorder: Recorder,
    pool: Arc<Pool>,
    pipelines: Arc<Pipelines>,
    gpu: Arc<Gpu>,
    in_flight: VecDeque<Arc<Batch>>,
    /// Once work has been dropped, no tensor can be trusted.
    lost: bool,
}

impl Stream {
    pub fn new(gpu: &Arc<Gpu>, pool: &Arc<Pool>, pipelines: &Arc<Pipelines>, recorder: Recorder) -> Self {
        Self {
            ledger: Ledger::default(),
            held: Vec::new(),
            pool: pool.clone(),
            pipelines: pipelines.clone(),
            ticks: Vec::new(),
            submissions: 0,
            dispatches: 0,
            barriers: 0,
            recorder,
            gpu: gpu.clone(),
            in_flight: VecDeque::new(),
            lost: false,
        }
    }

    fn guarded<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = if self.lost { Err(Error::DeviceLost) } else { step(self) };
        if let Err(Error::DeviceLost) = result {
            self.lose();
        }
        result
    }

    /// Refuses all further work. A device that has only refused some may still be running the rest.
    pub fn lose(&mut self) {
        if !std::mem::replace(&mut self.lost, true) {
            let _ = self.gpu.wait(self.submissions);
        }
    }

    pub fn holds(&self, memory: &Arc<Memory>) -> bool {
        self.held.iter().any(|set| set.contains(&Arc::as_ptr(memory).addr()))
    }

    /// Records all of `commands` or none.
    pub fn record(&mut self, commands: &mut [Command]) -> Result<()> {
        self.guarded(|stream| {
            stream.ledger.prepare(commands, &stream.pool, &stream.pipelines)?;
            stream.recorder.record(commands, &stream.pipelines)?;
            stream.ledger.note(commands);
            if stream.recorder.finished.is_empty() { Ok(()) } else { stream.submit_finished() }
        })
    }

    /// Records and submits commands of a graph, whose flow the ledger gets as a whole.
    pub fn run_unnoted(&mut self, commands: &[Command]) -> Result<()> {
        self.guarded(|stream| stream.recorder.record(commands, &stream.pipelines))?;
        self.flush().map(drop)
    }

    /// Submits all that is recorded, and gives the serial to wait for.
    pub fn flush(&mut self) -> Result<u64> {
        self.guarded(|stream| {
            stream.recorder.close()?;
            stream.submit_finished().map(|()| stream.submissions)
        })
    }

    /// Releases what finished submissions held, and reads their slots. It does not wait.
    pub fn poll(&mut self) -> Result<()> {
        self.guarded(Self::retire)
    }

    /// Waits for everything.
    pub fn finish(&mut self) -> Result<()> {
        let serial = self.flush()?;
        self.guarded(|stream| stream.gpu.wait(serial).and_then(|()| stream.retire()))
    }

    /// Submits a graph's batches. All that is recorded has been flushed.
    pub fn replay(&mut self, batches: &[Arc<Batch>]) -> Result<()> {
        self.guarded(|stream| batches.iter().try_for_each(|batch| stream.submit(batch.clone())))
    }

    fn submit_finished(&mut self) -> Result<()> {
        self.ledger.seal(self.submissions + self.recorder.unsubmitted());
        std::mem::take(&mut self.recorder.finished).into_iter().try_for_each(|batch| self.submit(Arc::new(batch)))
    }

    fn submit(&mut self, batch: Arc<Batch>) -> Result<()> {
        let attempt = |stream: &mut Self| {
            if stream.in_flight.len() >= IN_FLIGHT {
                stream.gpu.wait(stream.oldest())?;
            }
            stream.retire()?;
            stream.gpu.submit(&batch.commands, stream.submissions + 1)
        };
        attempt(self).map_err(|error| {
            log::error!("a submission failed: {error}");
            Error::DeviceLost
        })?;
        self.submissions += 1;
        self.dispatches += batch.dispatches;
        self.barriers += batch.barriers;
        self.in_flight.push_back(batch);
        Ok(())
    }

    /// Serials count the submissions from 1.
    fn oldest(&self) -> u64 {
        self.submissions + 1 - self.in_flight.len() as u64
    }

    fn retire(&mut self) -> Result<()> {
        let completed = self.gpu.completed()?.min(self.submissions);
        while self.oldest() <= completed {
            if let Some(batch) = self.in_flight.pop_front().and_then(Arc::into_inner) {
                if let Some(timing) = &batch.timing {
                    self.ticks.extend(timing.read()?);
                }
                if self.recorder.spare.len() < IN_FLIGHT {
                    self.recorder.spare.push(batch.commands);
                }
            }
        }
        self.ledger.settle(completed, &self.pipelines);
        Ok(())
    }
}

impl Drop for Stream {
    /// What was never submitted has nobody left to read it.
    fn drop(&mut self) {
        let _ = self.gpu.wait(self.submissions);
    }
}
