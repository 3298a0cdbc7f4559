//! The device's one ordered stream of work: what is being recorded, and what is in flight.

use std::collections::VecDeque;
use std::sync::Arc;

use super::command::Command;
use super::faults::Watchers;
use super::pipelines::Pipelines;
use super::pool::Block;
use super::profile::Tick;
use super::recorder::{Batch, Recorder};
use crate::vulkan::Gpu;
use crate::{Error, Result};

/// The host waits when it is this many submissions ahead, which bounds the memory that they hold.
const IN_FLIGHT: usize = 16;

pub struct Stream {
    pub watchers: Watchers,
    /// Timed commands that have finished.
    pub ticks: Vec<Tick>,
    pub submissions: u64,
    pub dispatches: u64,
    pub barriers: u64,
    pub recorder: Recorder,
    gpu: Arc<Gpu>,
    in_flight: VecDeque<Arc<Batch>>,
    /// Once work has been dropped, no tensor can be trusted.
    lost: bool,
}

impl Stream {
    pub fn new(gpu: &Arc<Gpu>, recorder: Recorder) -> Self {
        Self {
            watchers: Watchers::default(),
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

    /// Records all of `commands` or none.
    pub fn record(&mut self, commands: &[Command], pipelines: &Pipelines, slot: &Arc<Block>) -> Result<()> {
        self.guarded(|stream| {
            stream.recorder.record(commands, pipelines, slot)?;
            stream.submit_finished()
        })
    }

    /// Submits all that is recorded, and gives the serial to wait for.
    pub fn flush(&mut self) -> Result<u64> {
        self.guarded(|stream| {
            stream.recorder.close()?;
            stream.submit_finished().map(|()| stream.submissions)
        })
    }

    /// Waits for everything.
    pub fn finish(&mut self) -> Result<()> {
        let serial = self.flush()?;
        self.guarded(|stream| stream.gpu.wait(serial).and_then(|()| stream.retire()))
    }

    /// Submits a graph's batches after all that is recorded.
    pub fn replay(&mut self, batches: &[Arc<Batch>]) -> Result<()> {
        self.flush()?;
        self.guarded(|stream| batches.iter().try_for_each(|batch| stream.submit(batch.clone())))
    }

    fn submit_finished(&mut self) -> Result<()> {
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

    /// Releases what finished submissions held.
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
        Ok(())
    }
}

impl Drop for Stream {
    /// What was never submitted has nobody left to read it.
    fn drop(&mut self) {
        let _ = self.gpu.wait(self.submissions);
    }
}
