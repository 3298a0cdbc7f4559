//! Data-parallel training on MPI. A step is two graphs, with the mean of the ranks' gradients taken between them.
//! That overlaps the first: each bucket of gradients travels as soon as the backward pass has finished it.
//!
//! ```no_run
//! use vulkern::distributed::World;
//! use vulkern::nn::{Linear, Module};
//! use vulkern::optim::{AdamW, GradientBuffer};
//! use vulkern::{Device, DeviceOptions, Rng};
//!
//! let world = World::init()?;
//! let device = Device::with_options(DeviceOptions::default().local_rank(world.local_rank()))?;
//! let rng = Rng::new(&device, world.rank() as u64)?;
//! let model = Linear::<f32>::new(&rng, 8, 1)?;
//! world.broadcast(&model.state_dict())?;
//!
//! let mut optimizer = AdamW::new(model.parameters(), Default::default())?;
//! let mut sums = GradientBuffer::new(model.parameters())?;
//! let loss = || model.forward(&rng.normal([16, 8], 0.0, 1.0)?)?.square()?.mean(..);
//! let backward = device.capture(|| sums.accumulate(&loss()?.backward()?))?;
//! let update = device.capture(|| optimizer.step(&sums.gradients()).and_then(|()| sums.zero()))?;
//! for _ in 0..100 {
//!     backward.replay()?;
//!     world.all_reduce(&mut sums)?;
//!     update.replay()?;
//! }
//! world.finish();
//! # Ok::<(), vulkern::Error>(())
//! ```

use std::fmt;
use std::mem::ManuallyDrop;

use half::bf16;
use mpi::collective::SystemOperation;
use mpi::environment::{Threading, Universe};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use sha2::{Digest, Sha256};

use crate::io::bytes;
use crate::optim::GradientBuffer;
use crate::{DType, Error, Float, Result, StateDict};

/// MPI counts in `i32`.
const MESSAGE_BYTES: usize = 1 << 30;

/// This process's place among those that `mpirun` has started. Every rank must make the same calls in the same order.
///
/// A rank that succeeds ends with [`finish`](Self::finish). If one exits without it, after an error, a panic or a
/// kill, `mpirun` ends the others and fails, where finalising would have left them waiting for ever.
pub struct World {
    all: SimpleCommunicator,
    local_rank: usize,
    universe: ManuallyDrop<Universe>,
}

impl World {
    /// Initialises MPI. The world stays on this thread.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if this process has done so before.
    pub fn init() -> Result<Self> {
        let again = || Error::Unsupported { op: "World", reason: "a process can initialise MPI only once".into() };
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled).ok_or_else(again)?;
        let all = universe.world();
        let local_rank = all.split_shared(all.rank()).rank() as usize;
        Ok(Self { all, local_rank, universe: ManuallyDrop::new(universe) })
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.all.rank() as usize
    }

    /// The number of processes.
    pub fn size(&self) -> usize {
        self.all.size() as usize
    }

    /// This process's number among those of its machine, for [`DeviceOptions::local_rank`](crate::DeviceOptions::local_rank).
    pub fn local_rank(&self) -> usize {
        self.local_rank
    }

    /// Overwrites `state` on every rank with that of rank 0.
    ///
    /// # Errors
    /// [`Error::Argument`] on every rank unless all have the same names, shapes and types.
    pub fn broadcast(&self, state: &StateDict) -> Result<()> {
        const OP: &str = "broadcast";
        crate::runtime::refuse_in_capture(OP, "a capture cannot wait for other ranks")?;
        self.expect_same(OP, "state", state.iter().map(|(name, x)| (name, x.dtype(), x.shape())).collect::<Vec<_>>())?;
        state.values().try_for_each(|tensor| bytes::expect_writable(OP, tensor))?;
        for tensor in state.values() {
            let mut data = match self.rank() {
                0 => bytes::read(OP, tensor)?,
                _ => crate::error::zeroed(OP, tensor.numel() * tensor.dtype().bytes())?,
            };
            data.chunks_mut(MESSAGE_BYTES).for_each(|message| self.all.process_at_rank(0).broadcast_into(message));
            if self.rank() != 0 {
                let size = tensor.dtype().bytes();
                bytes::write(OP, tensor, |elements| Ok(data[size * elements.start..size * elements.end].into()))?;
            }
        }
        Ok(())
    }

    /// Replaces each sum with its mean over the ranks, through the host's memory, with the same bits on every rank and
    /// in every run. It waits for the device and for the other ranks.
    ///
    /// The buckets go last first, each as soon as the replay that adds to it has done so, while that runs on.
    ///
    /// # Errors
    /// On every rank, with no sum changed: [`Error::Argument`] if their buffers differ in size, and an error if any
    /// rank's sums depend on a fault.
    pub fn all_reduce(&self, gradients: &mut GradientBuffer) -> Result<()> {
        self.all_reduce_as::<f32>(gradients)
    }

    /// As [`all_reduce`](Self::all_reduce), with half the traffic: the gradients travel as `bf16`, and are added in `f32`.
    pub fn all_reduce_bf16(&self, gradients: &mut GradientBuffer) -> Result<()> {
        self.all_reduce_as::<bf16>(gradients)
    }

    fn all_reduce_as<T: Float + bytemuck::Pod>(&self, gradients: &mut GradientBuffer) -> Result<()> {
        const OP: &str = "all_reduce";
        crate::runtime::refuse_in_capture(OP, "a capture cannot wait for other ranks: put this between two graphs")?;
        let buckets = &gradients.buckets;
        let layout: (DType, Vec<_>) = (T::DTYPE, buckets.iter().map(|bucket| bucket.numel()).collect());
        self.expect_same(OP, "gradients", layout)?;
        let mut means = Vec::new();
        for bucket in buckets.iter().rev() {
            let mut values = crate::error::zeroed(OP, bucket.numel())?;
            bucket.storage().download_unjudged(OP, 0, bytemuck::cast_slice_mut(&mut values))?;
            let piece = MESSAGE_BYTES / size_of::<f32>();
            bucket.device().on_host(OP, || values.chunks_mut(piece).for_each(|values| self.average::<T>(values)));
            means.push(values);
        }

        // The faults of a replay are known only at its end, so nothing is written before that.
        let own = buckets.iter().try_for_each(|bucket| bucket.storage().verdict()?.report());
        let mut faulty = -1;
        self.all.all_reduce_into(&if own.is_err() { self.all.rank() } else { -1 }, &mut faulty, SystemOperation::max());
        own?;
        if faulty >= 0 {
            return Err(Error::argument(OP, "gradients", "free of faults", format_args!("a fault on rank {faulty}")));
        }
        buckets.iter().rev().zip(means).try_for_each(|(bucket, mean)| bucket.write(&mean))
    }

    /// Each rank adds up one share, in the order of the ranks. MPI's own sum may take any order.
    fn average<T: Float + bytemuck::Pod>(&self, values: &mut [f32]) {
        let ranks = self.size();
        let share = values.len().div_ceil(ranks).max(1);
        let weight = (ranks as f32).recip();
        let mut sent: Vec<T> = values.iter().map(|&value| T::nearest((value * weight).into())).collect();
        sent.resize(share * ranks, T::default());
        let mut received = vec![T::default(); sent.len()];
        self.all
            .all_to_all_into(bytemuck::cast_slice::<T, u8>(&sent), bytemuck::cast_slice_mut::<T, u8>(&mut received));
        let mut sums = vec![0f32; share];
        for part in received.chunks(share) {
            sums.iter_mut().zip(part).for_each(|(sum, value)| *sum += value.to_double() as f32);
        }
        let sums: Vec<T> = sums.into_iter().map(|sum| T::nearest(sum.into())).collect();
        self.all
            .all_gather_into(bytemuck::cast_slice::<T, u8>(&sums), bytemuck::cast_slice_mut::<T, u8>(&mut received));
        values.iter_mut().zip(received).for_each(|(value, mean)| *value = mean.to_double() as f32);
    }

    /// Finalises MPI, which waits for the other ranks to do the same.
    pub fn finish(self) {
        drop(ManuallyDrop::into_inner(self.universe));
    }

    /// Ranks that disagree on the messages would hang, or mix up their tensors.
    fn expect_same(&self, op: &'static str, argument: &'static str, layout: impl fmt::Debug) -> Result<()> {
        let own: [u8; 32] = Sha256::digest(format!("{layout:?}")).into();
        let mut all = vec![0; own.len() * self.size()];
        self.all.all_gather_into(&own[..], &mut all[..]);
        match all.chunks(own.len()).position(|digest| digest != &all[..own.len()]) {
            Some(rank) => Err(Error::argument(
                op,
                argument,
                "alike on every rank",
                format_args!("others on rank {rank} than on rank 0"),
            )),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
