//! The device's one ordered stream of work: what is being recorded, and what is in flight.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::recorder::{Batch, Recorder};
use super::side::{Copy, SideLanes};
use super::timing::Timing;
use crate::runtime::command::Command;
use crate::runtime::faults::{Ledger, TURNS};
use crate::runtime::memory::{Memory, Pool, Region};
use crate::runtime::pipelines::Pipelines;
use crate::vulkan::{Gpu, Lane, Point};
use crate::{Error, Result};

/// A replay waits while the backlog is this long, which bounds the memory that it holds.
pub const MAX_BACKLOG: usize = 16;
/// An op waits only at this, so never for what the last replay and its inputs have added.
pub const MAX_EAGER_BACKLOG: usize = MAX_BACKLOG + 4;

const _: () = assert!(MAX_BACKLOG + 1 < TURNS, "a replay's reports must be read before their place is used again");

struct Submitted {
    /// Without one, it only waits or signals.
    batch: Option<Arc<Batch>>,
    /// All the batches of a replay count as one.
    counts: bool,
}

pub struct Stream {
    pub ledger: Ledger,
    /// Sets of memories, by address, that nothing may write for now.
    pub held: Vec<Arc<FxHashSet<usize>>>,
    /// Those of finished batches. They are read at the end of a profile, since on lavapipe that waits for all work.
    pub timings: Vec<Timing>,
    pub submissions: u64,
    pub dispatches: u64,
    pub barriers: u64,
    pub recorder: Recorder,
    pool: Arc<Pool>,
    pipelines: Arc<Pipelines>,
    gpu: Arc<Gpu>,
    in_flight: VecDeque<Submitted>,
    backlog: usize,
    side: SideLanes,
    /// What the next submission waits for.
    waits: Vec<Point>,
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
            timings: Vec::new(),
            submissions: 0,
            dispatches: 0,
            barriers: 0,
            recorder,
            gpu: gpu.clone(),
            in_flight: VecDeque::new(),
            backlog: 0,
            side: SideLanes::new(gpu),
            waits: Vec::new(),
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
            let _ = self.wait_for_all();
        }
    }

    fn wait_for_all(&self) -> Result<()> {
        self.gpu.wait(Lane::Main, self.submissions).and(self.side.wait_for_all())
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
        self.flush()?;
        self.guarded(|stream| stream.wait_for_all().and_then(|()| stream.retire()))
    }

    /// Submits a graph's batches. All that is recorded has been flushed.
    pub fn replay(&mut self, batches: &[Arc<Batch>]) -> Result<()> {
        let submitted = |(at, batch): (usize, &Arc<Batch>)| Submitted {
            batch: Some(batch.clone()),
            counts: at + 1 == batches.len(),
        };
        self.guarded(|stream| batches.iter().enumerate().try_for_each(|one| stream.submit(submitted(one), None)))
    }

    /// Puts all later work behind `wait`, or reaches `signal` after all earlier work.
    pub fn meet(&mut self, wait: Option<Point>, signal: Option<Point>) -> Result<()> {
        self.flush()?;
        self.waits.extend(wait);
        self.guarded(|stream| stream.submit(Submitted { batch: None, counts: false }, signal))
    }

    /// Copies on a side lane, after submission `after` and before any that is yet to be made. It gives the lane's serial.
    pub fn copy_aside(&mut self, lane: Lane, after: u64, copies: Vec<Copy>) -> Result<u64> {
        let serial = self.guarded(|stream| stream.side.submit(lane, after, copies))?;
        let point = self.gpu.point(lane, serial);
        self.waits.retain(|earlier| earlier.semaphore != point.semaphore);
        self.waits.push(point);
        Ok(serial)
    }

    /// The replays and eager batches that had not finished at the last poll.
    pub fn backlog(&self) -> usize {
        self.backlog
    }

    /// The submission to wait for, unless the backlog is shorter than `bound`.
    pub fn in_the_way(&mut self, bound: usize) -> Result<Option<u64>> {
        if self.backlog >= bound {
            self.poll()?;
        }
        Ok((self.backlog >= bound)
            .then(|| self.oldest() + self.in_flight.iter().take_while(|one| !one.counts).count() as u64))
    }

    /// The last submission that had finished at the last poll.
    pub fn completed(&self) -> u64 {
        self.oldest() - 1
    }

    pub fn is_computing(&self) -> bool {
        self.in_flight.iter().any(|one| one.batch.as_ref().is_some_and(|batch| batch.dispatches > 0))
    }

    /// The submission that ends the values of `region` and, if `judged`, its faults, if unfinished work follows that.
    pub fn ahead_of_backlog(&mut self, region: &Region, judged: bool) -> Result<Option<u64>> {
        let written = region.memory.last_write();
        if region.memory.is_shared() || written >= self.submissions + self.recorder.unsubmitted() {
            return Ok(None);
        }
        self.flush()?;
        self.poll()?;
        let needed = if judged { self.ledger.settles_at(region, written) } else { written };
        Ok((needed.max(self.completed()) < self.submissions).then_some(needed))
    }

    fn submit_finished(&mut self) -> Result<()> {
        self.ledger.seal(self.submissions + self.recorder.unsubmitted());
        let mut batches = std::mem::take(&mut self.recorder.finished).into_iter();
        batches.try_for_each(|batch| self.submit(Submitted { batch: Some(Arc::new(batch)), counts: true }, None))
    }

    fn submit(&mut self, submitted: Submitted, signal: Option<Point>) -> Result<()> {
        let commands = submitted.batch.as_ref().map(|batch| &batch.commands);
        if self.recorder.profiling {
            self.recorder.first_timed.get_or_insert_with(std::time::Instant::now);
        }
        let attempt = self
            .retire()
            .and_then(|()| self.gpu.submit(Lane::Main, commands, self.submissions + 1, &self.waits, signal));
        attempt.map_err(|error| {
            log::error!("a submission failed: {error}");
            Error::DeviceLost
        })?;
        self.waits.clear();
        self.submissions += 1;
        self.recorder.submitted = self.submissions;
        if let Some(batch) = &submitted.batch {
            self.dispatches += batch.dispatches;
            self.barriers += batch.barriers;
        }
        self.backlog += usize::from(submitted.counts);
        self.in_flight.push_back(submitted);
        Ok(())
    }

    /// Serials count the submissions from 1.
    fn oldest(&self) -> u64 {
        self.submissions + 1 - self.in_flight.len() as u64
    }

    fn retire(&mut self) -> Result<()> {
        let completed = self.gpu.completed(Lane::Main)?.min(self.submissions);
        while self.oldest() <= completed {
            let Some(Submitted { batch, counts }) = self.in_flight.pop_front() else { break };
            self.backlog -= usize::from(counts);
            if let Some(batch) = batch.and_then(Arc::into_inner) {
                self.timings.extend(batch.timing);
                if self.recorder.spare.len() < MAX_EAGER_BACKLOG {
                    self.recorder.spare.push(batch.commands);
                }
            }
        }
        self.ledger.settle(completed, &self.pipelines);
        self.side.retire()
    }
}

impl Drop for Stream {
    /// What was never submitted has nobody left to read it.
    fn drop(&mut self) {
        let _ = self.wait_for_all();
    }
}
