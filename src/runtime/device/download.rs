//! Copies from a tensor to the host, which wait only for the work that it depends on.

use std::ops::Range;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::handle::Device;
use super::storage::{STAGING_BYTES, Storage, WAVE, cut};
use crate::Result;
use crate::runtime::command::Command;
use crate::runtime::faults::{Verdict, Watch};
use crate::runtime::launch::capture;
use crate::runtime::memory::cores::read_slices;
use crate::runtime::memory::{Memory, Region};
use crate::runtime::record::{Copy, Stream};
use crate::vulkan::{Lane, Usage};

/// A lane, and a serial of it.
type Ticket = (Lane, u64);
const FINISHED: Ticket = (Lane::Main, 0);

/// Bytes on their way to the host.
pub struct Download {
    op: &'static str,
    /// In staging memory.
    pieces: SmallVec<[(Region, Ticket); 1]>,
    /// For a copy that is not in the stream, and so not in the ledger.
    watch: Option<Watch>,
    device: Device,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// The caller goes on meanwhile.
    Later,
    Now,
    /// As `Now`, and the caller asks for the faults afterwards. They are known only at the end of a replay.
    #[cfg_attr(not(feature = "mpi"), allow(dead_code))]
    Unjudged,
}

impl Storage {
    /// Fills `out` from element `offset` on. It waits for the values, and gives the faults that they depend on.
    pub fn download(&self, op: &'static str, offset: usize, out: &mut [u8]) -> Result<Verdict> {
        self.download_for(op, offset, out, Purpose::Now)
    }

    /// As [`Self::download`], without waiting for the faults to be known.
    #[cfg(feature = "mpi")]
    pub fn download_unjudged(&self, op: &'static str, offset: usize, out: &mut [u8]) -> Result<()> {
        self.download_for(op, offset, out, Purpose::Unjudged).map(drop)
    }

    /// Waits for the device, and gives the faults of all the elements.
    #[cfg(feature = "mpi")]
    pub fn verdict(&self) -> Result<Verdict> {
        self.device().wait(self.device().flush()?)?;
        self.device().verdict_on(&Region::whole(&self.memory))
    }

    /// Starts to copy `len` bytes from element `offset` on, as they are after all work so far. It never waits.
    pub fn start_download(&self, op: &'static str, offset: usize, len: usize) -> Result<Download> {
        let start = offset * self.element_bytes;
        self.request(op, start..start + len, Purpose::Later)
    }

    /// Whether a kernel that read it would have to wait for unrelated work.
    pub fn is_ahead_of_backlog(&self) -> Result<bool> {
        Ok(!capture::is_open()
            && self.device().stream().ahead_of_backlog(&Region::whole(&self.memory), true)?.is_some())
    }

    fn download_for(&self, op: &'static str, offset: usize, out: &mut [u8], purpose: Purpose) -> Result<Verdict> {
        refuse_in_capture(op)?;
        let mut verdict = Verdict::default();
        for (wave, start) in out.chunks_mut(WAVE).zip((offset * self.element_bytes..).step_by(WAVE)) {
            verdict = verdict.or(self.request(op, start..start + wave.len(), purpose)?.finish(wave)?);
        }
        // An empty result depends on nothing, so the fault of the op that made it would find no other way out.
        if out.is_empty() { self.device().synchronize().map(|()| verdict) } else { Ok(verdict) }
    }

    fn request(&self, op: &'static str, bytes: Range<usize>, purpose: Purpose) -> Result<Download> {
        refuse_in_capture(op)?;
        self.memory.expect_values(op)?;
        let device = self.device();
        let source = self.memory.block(op)?.into_owned();
        let stage = |piece: Range<usize>| {
            let to = device.allocate(piece.len() as u64, Usage::Staging)?;
            Ok(Copy { from: source.clone(), offset: piece.start as u64, to, bytes: piece.len() as u64 })
        };
        let copies: Vec<Copy> = cut(bytes.clone(), STAGING_BYTES).map(stage).collect::<Result<_>>()?;
        let staged = |copy: &Copy| Region::new(&Memory::of(copy.to.clone(), copy.bytes), 0..copy.bytes as usize);
        let pieces = copies.iter().map(|copy| (staged(copy), FINISHED)).collect();
        let mut download = Download { op, pieces, watch: None, device: device.clone() };
        let region = Region::new(&self.memory, bytes.clone());
        let judged = purpose != Purpose::Unjudged;
        let has_side_lanes = device.gpu().has_side_lanes();

        let mut stream = device.stream();
        let mut needed = if copies.is_empty() { None } else { stream.ahead_of_backlog(&region, judged)? };
        let is_finished = |stream: &Stream, serial| serial <= stream.completed();
        if let Some(serial) = needed.filter(|&serial| !is_finished(&stream, serial))
            && !has_side_lanes
            && source.is_mapped()
            && purpose != Purpose::Later
        {
            parking_lot::MutexGuard::unlocked(&mut stream, || device.wait(serial))?;
            needed = stream.ahead_of_backlog(&region, judged)?;
        }
        match needed {
            Some(serial) if has_side_lanes => {
                let lane = if is_finished(&stream, serial) { Lane::PromptRead } else { Lane::WaitingRead };
                let ticket = (lane, stream.copy_aside(lane, serial, copies)?);
                download.pieces.iter_mut().for_each(|piece| piece.1 = ticket);
                download.watch = Some(stream.ledger.watch(region, serial));
            }
            // While the stream is locked, nothing can come to write them.
            Some(serial) if source.is_mapped() && is_finished(&stream, serial) => {
                copies.iter().for_each(|copy| source.copy_to(copy.offset, &copy.to, copy.bytes as usize));
                download.watch = Some(stream.ledger.watch(region, serial));
            }
            _ => {
                drop(stream);
                device.retrying(|| {
                    let mut stream = device.stream();
                    for (from, (to, ticket)) in cut(bytes.clone(), STAGING_BYTES).zip(&mut download.pieces) {
                        let from = Region::new(&self.memory, from);
                        stream.record(&mut [Command::Copy { name: "download", from, to: to.clone() }])?;
                        *ticket = (Lane::Main, stream.flush()?);
                    }
                    Ok(())
                })?;
            }
        }
        Ok(download)
    }
}

fn refuse_in_capture(op: &'static str) -> Result<()> {
    capture::refuse(op, "reading a tensor would have to wait, which a capture cannot: return it from the closure")
}

impl Download {
    fn ticket(&self) -> Ticket {
        self.pieces.last().map_or(FINISHED, |(_, ticket)| *ticket)
    }

    /// Whether [`Self::finish`] would not wait.
    pub fn is_ready(&self) -> bool {
        self.device.has_reached(self.ticket())
    }

    /// Has another thread call `waker` once it is ready, in place of any that it was given before.
    pub fn wake(&self, waker: &Waker) {
        let key = self.pieces.first().map_or(0, |(piece, _)| std::sync::Arc::as_ptr(&piece.memory).addr());
        self.device.wake_at(key, self.ticket(), waker);
    }

    /// Waits for the bytes, and gives the faults that they depend on.
    pub fn finish(&self, out: &mut [u8]) -> Result<Verdict> {
        // The device copies the later pieces while the host copies the first.
        read_slices(out, |at, slice| {
            let (staging, (lane, serial)) = &self.pieces[at / STAGING_BYTES];
            self.device.wait_on(*lane, *serial)?;
            staging.memory.block(self.op).map(|block| block.read((at % STAGING_BYTES) as u64, slice))
        })?;
        match &self.watch {
            Some(watch) => self.device.stream().poll().map(|()| watch.take()),
            None => self
                .pieces
                .iter()
                .try_fold(Verdict::default(), |all, (piece, _)| Ok(all.or(self.device.verdict_on(piece)?))),
        }
    }
}

/// The tasks that wait for downloads, by download. A thread runs while there are any.
#[derive(Default)]
struct Sleepers(Mutex<rustc_hash::FxHashMap<usize, (Ticket, Waker)>>);

impl Device {
    /// After an error it has, so that the caller goes on to meet that.
    fn has_reached(&self, (lane, serial): Ticket) -> bool {
        self.gpu().completed(lane).map_or(true, |completed| completed >= serial)
    }

    fn wake_at(&self, key: usize, ticket: Ticket, waker: &Waker) {
        let all = self.attached::<Sleepers>();
        let mut sleepers = all.0.lock();
        if sleepers.is_empty() {
            let device = self.clone();
            if std::thread::Builder::new().name("vulkern reads".into()).spawn(move || device.wake_all()).is_err() {
                drop(sleepers);
                return waker.wake_by_ref();
            }
        }
        sleepers.insert(key, (ticket, waker.clone()));
    }

    fn wake_all(&self) {
        loop {
            let all = self.attached::<Sleepers>();
            let mut sleepers = all.0.lock();
            let woken: Vec<_> = sleepers.extract_if(|_, (ticket, _)| self.has_reached(*ticket)).collect();
            let next = sleepers.values().map(|(ticket, _)| *ticket).min_by_key(|&(_, serial)| serial);
            drop(sleepers);
            woken.into_iter().for_each(|(_, (_, waker))| waker.wake());
            let Some((lane, serial)) = next else { return };
            // One that comes meanwhile may be ready sooner.
            let _ = self.gpu().wait_at_most(lane, serial, Duration::from_micros(500));
        }
    }
}
