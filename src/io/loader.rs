//! Batches that worker threads make and upload ahead, in an order that depends only on the seed.

use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{Builder, JoinHandle};

use crate::ops::setters;
use crate::tensor::Origin;
use crate::{AnyTensor, Device, Error, Result, StateDict, Tensor};

const OP: &str = "Loader";

/// Settings for a [`Loader`].
#[derive(Debug, Clone, Copy)]
pub struct LoaderOptions {
    shuffle: bool,
    seed: u64,
    drop_last: bool,
    workers: usize,
    prefetch: usize,
    rank: usize,
    ranks: usize,
}

impl Default for LoaderOptions {
    fn default() -> Self {
        Self { shuffle: true, seed: 0, drop_last: false, workers: 2, prefetch: 2, rank: 0, ranks: 1 }
    }
}

impl LoaderOptions {
    setters! {
        /// Whether each epoch has a new order, as it does by default.
        shuffle: bool;
        /// Decides the orders and each batch's own seed. All ranks need the same.
        seed: u64;
        /// Leaves out an epoch's last batch if it is short, as a captured step needs.
        drop_last: bool;
        /// The threads that make batches. The default is 2.
        workers: usize;
        /// The finished batches that each may hold. The default is 2.
        prefetch: usize;
    }

    /// Takes only the share of process `rank` among `ranks`. All get as many items, so an epoch may leave a few out.
    #[must_use]
    pub fn split(self, rank: usize, ranks: usize) -> Self {
        Self { rank, ranks, ..self }
    }
}

/// What a worker is to put in a batch.
#[derive(Debug)]
#[non_exhaustive]
pub struct BatchPlan<'a> {
    /// The items of the data set.
    pub indices: &'a [usize],
    /// The epoch, from 0.
    pub epoch: usize,
    /// For random augmentation. It differs from batch to batch and from rank to rank, and is the same after resuming.
    pub seed: u64,
}

/// An endless iterator over the batches of a data set, epoch after epoch.
///
/// ```
/// use vulkern::io::{Loader, LoaderOptions};
/// use vulkern::{Device, Tensor};
///
/// let device = Device::new()?;
/// let (data, own) = (vec![0.5f32; 100], device.clone());
/// let mut loader = Loader::new(&device, data.len(), 32, LoaderOptions::default(), move |plan| {
///     let values: Vec<f32> = plan.indices.iter().map(|&at| data[at]).collect();
///     Tensor::from_slice(&own, &values, [values.len()])
/// })?;
/// let sizes: vulkern::Result<Vec<_>> = loader.epoch().map(|batch| Ok(batch?.numel())).collect();
/// assert_eq!(sizes?, [32, 32, 32, 4]);
/// # Ok::<(), vulkern::Error>(())
/// ```
pub struct Loader<B> {
    order: Order,
    make: Arc<Make<B>>,
    /// The batches given out so far, and their copy for checkpoints with the version that this loader gave it.
    position: usize,
    stored: Tensor<u32>,
    version: u64,
    /// Batch `n` comes from worker `n` modulo their number. They start at the first use.
    workers: Vec<(Receiver<Result<B>>, JoinHandle<()>)>,
}

type Make<B> = dyn Fn(BatchPlan) -> Result<B> + Send + Sync;

impl<B: Send + 'static> Loader<B> {
    /// A loader of `len` items, whose workers call `make` for each batch. That should upload it too.
    ///
    /// # Errors
    /// [`Error::Argument`] for a bad setting, or if there are too few items for a batch.
    pub fn new(
        device: &Device,
        len: usize,
        batch_size: usize,
        options: LoaderOptions,
        make: impl Fn(BatchPlan) -> Result<B> + Send + Sync + 'static,
    ) -> Result<Self> {
        crate::runtime::refuse_in_capture(OP, "no replay would load anything: make it before the capture")?;
        for (name, count) in [("batch_size", batch_size), ("workers", options.workers)] {
            if count == 0 {
                return Err(Error::argument(OP, name, "at least 1", count));
            }
        }
        Error::within(OP, options.workers.max(options.prefetch), 1024, "workers, or batches held by one")?;
        if options.rank >= options.ranks {
            return Err(Error::argument(OP, "rank", format_args!("below {}", options.ranks), options.rank));
        }
        let share = len / options.ranks;
        let batches = if options.drop_last { share / batch_size } else { share.div_ceil(batch_size) };
        if batches == 0 {
            return Err(Error::argument(OP, "len", "enough items for a batch on each rank", len));
        }
        let stored = Tensor::zeros(device, [])?;
        let (order, version) = (Order { len, batch_size, batches, options }, stored.storage().version());
        Ok(Self { order, make: Arc::new(make), position: 0, stored, version, workers: Vec::new() })
    }

    /// The batches in an epoch.
    pub fn batches_per_epoch(&self) -> usize {
        self.order.batches
    }

    /// The batches up to the end of the present epoch.
    pub fn epoch(&mut self) -> impl Iterator<Item = Result<B>> {
        let mut ended = false;
        std::iter::from_fn(move || {
            let batch = (!ended).then(|| self.next_batch())?;
            ended = self.position.is_multiple_of(self.order.batches);
            Some(batch)
        })
    }

    /// The next batch, or the error that `make` gave for it.
    ///
    /// # Errors
    /// Also [`Error::Capture`] inside a capture, and [`Error::Unsupported`] if `make` has panicked.
    pub fn next_batch(&mut self) -> Result<B> {
        crate::runtime::refuse_in_capture(OP, "every replay would see this batch: copy each into the graph's input")?;
        if self.stored.storage().version() != self.version {
            self.position = self.stored.item()? as usize;
            self.stop();
        }
        if self.workers.is_empty() {
            self.workers = (0..self.order.options.workers).map(|worker| self.start(worker)).collect::<Result<_>>()?;
        }
        Error::within(OP, self.position + 1, u32::MAX as usize, "batches")?;
        self.stored.write(&[self.position as u32 + 1])?;
        self.version = self.stored.storage().version();
        let batch = self.workers[self.position % self.workers.len()].0.recv();
        self.position += 1;
        batch.unwrap_or_else(|_| {
            self.stop();
            Err(Error::Unsupported { op: OP, reason: "the function that makes its batches has panicked".into() })
        })
    }

    /// For a checkpoint: the number of batches given out, as `position`. After a load it goes on from there.
    /// The position of a loader with another order is refused.
    pub fn state_dict(&self) -> StateDict {
        let Order { len, batch_size, options: LoaderOptions { shuffle, seed, drop_last, ranks, .. }, .. } = self.order;
        let order = format!(
            "len {len}, batch_size {batch_size}, shuffle {shuffle}, seed {seed}, drop_last {drop_last}, ranks {ranks}"
        );
        [("position".into(), AnyTensor::from(&self.stored).with_origin(Origin::Order(order)))].into()
    }

    fn start(&self, worker: usize) -> Result<(Receiver<Result<B>>, JoinHandle<()>)> {
        let (order, make, first) = (self.order, self.make.clone(), self.position);
        let LoaderOptions { workers, prefetch, seed, rank, .. } = order.options;
        let (sender, receiver) = sync_channel(prefetch.saturating_sub(1));
        let work = move || {
            let mut shuffled = (usize::MAX, Vec::new());
            for position in (first..).filter(|position| position % workers == worker) {
                let epoch = position / order.batches;
                if shuffled.0 != epoch {
                    shuffled = (epoch, order.share(epoch));
                }
                let rest = &shuffled.1[position % order.batches * order.batch_size..];
                let seed = mix(mix(mix(!seed) ^ rank as u64) ^ position as u64);
                if sender
                    .send(make(BatchPlan { indices: &rest[..order.batch_size.min(rest.len())], epoch, seed }))
                    .is_err()
                {
                    return;
                }
            }
        };
        let thread = Builder::new().name(format!("loader {worker}")).spawn(work);
        Ok((
            receiver,
            thread.map_err(|error| Error::Unsupported { op: OP, reason: format!("no thread started: {error}") })?,
        ))
    }
}

impl<B> Loader<B> {
    fn stop(&mut self) {
        let threads: Vec<_> = self.workers.drain(..).map(|(_, thread)| thread).collect();
        // A panic has been reported with its batch, or was in one that nobody asked for.
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

impl<B> Drop for Loader<B> {
    fn drop(&mut self) {
        self.stop();
    }
}

impl<B: Send + 'static> Iterator for Loader<B> {
    type Item = Result<B>;

    fn next(&mut self) -> Option<Result<B>> {
        Some(self.next_batch())
    }
}

impl<B> fmt::Debug for Loader<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(OP).field("order", &self.order).field("position", &self.position).finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, Copy)]
struct Order {
    len: usize,
    batch_size: usize,
    batches: usize,
    options: LoaderOptions,
}

impl Order {
    /// This rank's items in an epoch, by Fisher and Yates' shuffle.
    fn share(&self, epoch: usize) -> Vec<usize> {
        let LoaderOptions { shuffle, seed, rank, ranks, .. } = self.options;
        let mut items: Vec<usize> = (0..self.len).collect();
        let key = mix(mix(seed) ^ epoch as u64);
        for last in (1..self.len).rev().filter(|_| shuffle) {
            items.swap(last, ((u128::from(mix(key ^ mix(last as u64))) * (last as u128 + 1)) >> 64) as usize);
        }
        items.into_iter().skip(rank).step_by(ranks).take(self.len / ranks).collect()
    }
}

/// SplitMix64's output for the state `x`.
fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}
