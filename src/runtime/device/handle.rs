//! The public handle to a device.

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::{Arc, OnceLock};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use super::options::{DeviceOptions, Mode};
use crate::runtime::command::{Command, Commands};
use crate::runtime::faults::Verdict;
use crate::runtime::launch::capture::{self, DeviceId};
use crate::runtime::launch::{Launch, Step};
use crate::runtime::lower::Lowering;
use crate::runtime::memory::{Block, Effect, Memory, Pool, Region, Wiper};
use crate::runtime::pipelines::{Compiled, Pipelines};
use crate::runtime::record::{MAX_BACKLOG, MAX_EAGER_BACKLOG, Recorder, Stream};
use crate::tuning::Tuning;
use crate::vulkan::{Adapter, Capabilities, DeviceInfo, Gpu, Lane, Usage};
use crate::{DType, Error, Result, Tier};

/// A GPU and its stream of work. Clones are handles to the same device.
///
/// Ops return as soon as they are recorded; only reading a result waits. A device may be shared between threads,
/// and lives until its last tensor is dropped.
///
/// ```
/// let device = vulkern::Device::new()?;
/// println!("{} has the tiers {:?}", device.info().name, device.info().tiers);
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<Shared>);

/// The stream comes first: its `drop` waits for the work that uses the rest.
struct Shared {
    stream: Mutex<Stream>,
    /// Wakes the writers that wait for a hold to end.
    released: Condvar,
    pipelines: Arc<Pipelines>,
    spare_slot: Arc<Block>,
    pool: Arc<Pool>,
    gpu: Arc<Gpu>,
    tuning: Tuning,
    fuses: bool,
    attached: Mutex<FxHashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
    fragment_layouts: [OnceLock<bool>; 2],
    mode: Mode,
    verify: bool,
}

/// A device's memory, and counts of what it has been given since it was opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Bytes that tensors, secrets and graphs hold.
    pub live_bytes: u64,
    /// The most that `live_bytes` has been since [`Device::reset_peak_memory`].
    pub peak_bytes: u64,
    /// `live_bytes` and the cache of freed blocks. It stays under twice the most that was ever live, plus 64 MiB.
    pub reserved_bytes: u64,
    /// Pipelines kept in memory. See [`DeviceOptions::max_pipelines`].
    pub pipelines: usize,
    /// Batches submitted to the queue.
    pub submissions: u64,
    /// Dispatches in them.
    pub dispatches: u64,
    /// Barriers in them, besides the one that ends each.
    pub barriers: u64,
}

impl Device {
    /// The [`backlog`](Self::backlog) from which a replay waits.
    pub const MAX_BACKLOG: usize = MAX_BACKLOG;

    /// The options have their environment, and the adapter and the tuning come from [`DeviceOptions::apply`].
    pub(crate) fn open(adapter: Adapter, tuning: Tuning, options: &DeviceOptions) -> Result<Self> {
        let gpu = Gpu::open(adapter)?;
        let mode = options.mode.unwrap_or_default();
        log::info!("opened {:?} in mode {mode:?}", gpu.capabilities.info);

        let verify = options.verify_schedule || mode == Mode::Audit;
        let pool = Pool::new(gpu.clone(), options.memory_budget);
        let most_pipelines = options.max_pipelines.unwrap_or(4096);
        let pipelines = Arc::new(Pipelines::new(&gpu, options.cache_folder(), most_pipelines, mode != Mode::Fast)?);
        let spare_slot = pool.allocate(1, Usage::Staging)?;
        let recorder = Recorder::new(&gpu, &pool, spare_slot.address, verify, false);
        let stream = Mutex::new(Stream::new(&gpu, &pool, &pipelines, recorder));
        Ok(Self(Arc::new(Shared {
            stream,
            released: Condvar::new(),
            pipelines,
            spare_slot,
            pool,
            gpu,
            tuning,
            fragment_layouts: Default::default(),
            attached: Mutex::default(),
            fuses: options.fusion.unwrap_or(true),
            mode,
            verify,
        })))
    }

    /// The device's name, tiers and limits.
    pub fn info(&self) -> &DeviceInfo {
        &self.capabilities().info
    }

    /// The mode in which it was opened.
    pub fn mode(&self) -> Mode {
        self.0.mode
    }

    /// The half type that this device multiplies faster than `f32`, if there is one: `bf16` where its matrix units take
    /// that, and otherwise `f16`. Training in `f16` needs a [`LossScaler`](crate::optim::LossScaler).
    pub fn fastest_half(&self) -> Option<DType> {
        let info = self.info();
        let has_f16 = info.has(Tier::CooperativeMatrix) || !self.tuning().gemm.packed_tiles.is_empty();
        [(DType::Bf16, info.has(Tier::Bfloat16)), (DType::F16, has_f16)]
            .into_iter()
            .find_map(|(dtype, has)| has.then_some(dtype))
    }

    /// How far the device is behind: the replays, and the batches of eager ops, that it has been given and has not
    /// finished. Below [`MAX_BACKLOG`](Self::MAX_BACKLOG), neither an op nor a replay waits for it.
    ///
    /// # Errors
    /// [`Error::DeviceLost`].
    pub fn backlog(&self) -> Result<usize> {
        let mut stream = self.stream();
        stream.poll().map(|()| stream.backlog())
    }

    /// Hands the device the ops so far, without waiting for them. It gets them by itself in batches, and at every read
    /// and replay.
    ///
    /// # Errors
    /// [`Error::DeviceLost`].
    pub fn submit(&self) -> Result<()> {
        self.flush().map(drop)
    }

    /// Waits until all work so far has finished.
    ///
    /// # Errors
    /// The first fault in what this thread has launched or replayed, unless a caller has had it already.
    pub fn synchronize(&self) -> Result<()> {
        capture::refuse("synchronize", "a capture cannot wait")?;
        self.wait(self.flush()?)?;
        let mut stream = self.stream();
        stream.poll()?;
        stream.ledger.report_own()
    }

    /// Waits for the device, and accepts every tensor as it is.
    ///
    /// A tensor that depends on a fault, such as an index out of range, gives that error at every read until it is
    /// overwritten. This is for state that you would rather keep, and for a look at what a kernel has left.
    ///
    /// ```
    /// use vulkern::{Device, Tensor};
    ///
    /// let device = Device::new()?;
    /// let rows = Tensor::<f32>::ones(&device, [3])?.index_select(0, &Tensor::from_slice(&device, &[0, 5], [2])?)?;
    /// assert!(rows.to_vec().is_err() && rows.sum(..)?.item().is_err());
    /// device.clear_faults()?;
    /// assert_eq!(rows.to_vec()?, [1.0, 0.0]);
    /// # Ok::<(), vulkern::Error>(())
    /// ```
    pub fn clear_faults(&self) -> Result<()> {
        capture::refuse("clear_faults", "a capture cannot wait")?;
        let mut stream = self.stream();
        stream.finish().map(|()| stream.ledger.clear())
    }

    /// Memory in use, and counts of the work submitted.
    pub fn statistics(&self) -> Statistics {
        let bytes = self.0.pool.bytes();
        let pipelines = self.pipelines().count();
        let stream = self.stream();
        Statistics {
            live_bytes: bytes.live,
            peak_bytes: bytes.peak,
            reserved_bytes: bytes.reserved,
            pipelines,
            submissions: stream.submissions,
            dispatches: stream.dispatches,
            barriers: stream.barriers,
        }
    }

    /// Starts [`Statistics::peak_bytes`] again from the bytes now live.
    pub fn reset_peak_memory(&self) {
        self.0.pool.reset_peak();
    }

    /// Changes the bound on [`Statistics::reserved_bytes`] for later allocations.
    pub fn set_memory_budget(&self, bytes: Option<u64>) {
        self.0.pool.set_budget(bytes);
    }

    /// Waits for the device, and gives the cache of freed blocks back to the driver.
    ///
    /// # Errors
    /// [`Error::DeviceLost`].
    pub fn empty_cache(&self) -> Result<()> {
        // With the stream locked and idle, nothing can be using a free block.
        let mut stream = self.stream();
        stream.finish()?;
        self.0.pool.empty();
        Ok(())
    }

    /// Saves the compiled pipelines in the [cache folder](DeviceOptions::cache_dir) now, for the next run to start
    /// sooner. Dropping the device does so too, but only logs a failure, and one in a `static` is never dropped.
    ///
    /// # Errors
    /// [`Error::File`] if the folder is read-only or full. An earlier cache there is kept.
    pub fn save_pipeline_cache(&self) -> Result<()> {
        self.pipelines().save()
    }

    pub(crate) fn capabilities(&self) -> &Capabilities {
        &self.0.gpu.capabilities
    }

    #[doc(hidden)]
    pub fn compiled(&self) -> Vec<Compiled> {
        self.pipelines().describe()
    }

    pub(crate) fn kernel_elements(&self) -> usize {
        self.info().limits.kernel_elements as usize
    }

    pub(crate) fn expect_indexable(&self, op: &'static str, elements: usize) -> Result<()> {
        Error::within(op, elements, self.kernel_elements(), "elements that a kernel indexes")
    }

    /// Whether the driver lays out fragments of f16 and of bf16 as the direct GEMM takes them, once that is probed.
    pub(crate) fn fragment_layouts(&self) -> &[OnceLock<bool>; 2] {
        &self.0.fragment_layouts
    }

    pub(crate) fn tuning(&self) -> &Tuning {
        &self.0.tuning
    }

    /// Keeps the launches that follow behind all those so far in a capture, as they are outside one.
    pub(crate) fn fence(&self, op: &'static str) -> Result<()> {
        capture::append(op, self.id(), [Step::Fence])
    }

    pub(super) fn fuses(&self) -> bool {
        self.0.fuses
    }

    /// The device's one `T`: state that belongs to a file which builds on this one.
    pub(crate) fn attached<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let any = self.0.attached.lock().entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default())).clone();
        any.downcast().expect("each is kept under its own type")
    }

    pub(super) fn gpu(&self) -> &Arc<Gpu> {
        &self.0.gpu
    }

    pub(super) fn id(&self) -> DeviceId {
        DeviceId(Arc::as_ptr(&self.0).addr())
    }

    pub(super) fn lowering(&self) -> Lowering<'_> {
        let Shared { pipelines, mode, .. } = &*self.0;
        Lowering {
            pipelines,
            capabilities: self.capabilities(),
            tuning: self.tuning(),
            checked: *mode != Mode::Fast,
            audited: *mode == Mode::Audit,
        }
    }

    pub(super) fn pipelines(&self) -> &Pipelines {
        &self.0.pipelines
    }

    pub(super) fn pool(&self) -> &Arc<Pool> {
        &self.0.pool
    }

    pub(super) fn stream(&self) -> MutexGuard<'_, Stream> {
        self.0.stream.lock()
    }

    /// The stream, once its backlog is under `bound` and `is_held_up` finds no hold in the way. Other threads can use it
    /// meanwhile.
    pub(super) fn stream_for(
        &self,
        bound: usize,
        is_held_up: impl Fn(&Stream) -> bool,
    ) -> Result<MutexGuard<'_, Stream>> {
        let mut stream = self.stream();
        loop {
            if !stream.held.is_empty() && is_held_up(&stream) {
                self.0.released.wait(&mut stream);
            } else if let Some(serial) = stream.in_the_way(bound)? {
                MutexGuard::unlocked(&mut stream, || self.wait(serial))?;
            } else {
                return Ok(stream);
            }
        }
    }

    pub(super) fn wake_writers(&self) {
        self.0.released.notify_all();
    }

    pub(super) fn graph_recorder(&self) -> Recorder {
        Recorder::new(&self.0.gpu, &self.0.pool, self.0.spare_slot.address, self.0.verify, true)
    }

    pub(super) fn allocate(&self, bytes: u64, usage: Usage) -> Result<Arc<Block>> {
        self.0.pool.reuse(bytes, usage).map_or_else(|| self.create(bytes, usage, false), Ok)
    }

    pub(super) fn allocate_apart(&self, bytes: u64, usage: Usage) -> Result<Arc<Block>> {
        self.create(bytes, usage, true)
    }

    fn create(&self, bytes: u64, usage: Usage, apart: bool) -> Result<Arc<Block>> {
        if usage == Usage::Device && self.0.pool.is_crowded_by(bytes) {
            let mut stream = self.stream();
            stream.finish()?;
            self.0.pool.make_room(bytes);
        }
        self.retrying(|| self.0.pool.create(bytes, usage, apart))
    }

    /// Makes a second attempt with the cache emptied, if the first runs out of memory.
    pub(super) fn retrying<R>(&self, mut attempt: impl FnMut() -> Result<R>) -> Result<R> {
        match attempt() {
            Err(Error::OutOfMemory { .. }) => self.empty_cache().and_then(|()| attempt()),
            other => other,
        }
    }

    /// Appends to this thread's capture or to the stream, all or none, with no other thread's commands in between.
    pub(super) fn enqueue(&self, op: &'static str, commands: impl IntoIterator<Item = Command>) -> Result<()> {
        self.enqueue_listed(op, &mut commands.into_iter().collect())
    }

    /// A capture takes the launch as it is. Otherwise it is lowered at once.
    pub(super) fn enqueue_launch(&self, launch: &mut Launch) -> Result<()> {
        if capture::is_open() {
            launch.each_effect(|region, effect| {
                if effect.writes() {
                    region.memory.note_write();
                }
            });
            return capture::append(launch.op, self.id(), [Step::Launch(Box::new(launch.take()))]);
        }
        let mut commands = Commands::new();
        self.lowering().launch(launch, &mut commands)?;
        self.enqueue_listed(launch.op, &mut commands)
    }

    /// [`Self::enqueue`] without moving the commands, which are large.
    pub(super) fn enqueue_listed(&self, op: &'static str, commands: &mut Commands) -> Result<()> {
        let mut has_values = Ok(());
        let is_eager = !capture::is_open();
        for command in &*commands {
            command.each_effect(|region, effect| {
                if is_eager && region.memory.awaits_replay() {
                    match effect {
                        Effect::Replace if region.len() + 4 > region.memory.bytes => {
                            region.memory.set_awaits_replay(false)
                        }
                        _ => has_values = region.memory.expect_values(op),
                    }
                }
                if effect.writes() {
                    region.memory.note_write();
                }
            });
        }
        has_values?;
        if !is_eager {
            return capture::append(op, self.id(), commands.drain(..).map(Step::Command));
        }
        for command in &*commands {
            // Compiling is slow, so it happens before the stream is locked.
            if let Command::Dispatch(dispatch) = command {
                self.pipelines().compiled(&dispatch.pipeline)?;
            }
        }
        self.retrying(|| {
            let writes_held = |stream: &Stream| {
                let mut found = false;
                for command in &*commands {
                    command.each_effect(|region, effect| found |= effect.writes() && stream.holds(&region.memory));
                }
                found
            };
            self.stream_for(MAX_EAGER_BACKLOG, writes_held)?.record(commands)
        })
    }

    /// Submits a fill with zeros, whose batch keeps the block until it has run. It passes by any open capture.
    pub(super) fn wiper(&self) -> Wiper {
        let device = self.clone();
        Box::new(move |block| {
            let bytes = block.bytes / 4 * 4;
            let memory = Memory::of(block, bytes);
            let submit = || {
                let mut stream = device.stream();
                stream.record(&mut [Command::fill(Region::whole(&memory), 0)])?;
                stream.flush()
            };
            if let Err(error) = submit() {
                log::error!("a secret could not be wiped: {error}");
                device.drain();
            }
        })
    }

    /// After an error, waits until no submission can touch a buffer that is about to be wiped or destroyed.
    pub(super) fn drain(&self) {
        let _ = self.stream().finish();
    }

    /// The faults of a region whose last write has finished.
    pub(super) fn verdict_on(&self, region: &Region) -> Result<Verdict> {
        let mut stream = self.stream();
        if !stream.ledger.is_clear() {
            stream.poll()?;
        }
        Ok(stream.ledger.verdict_on(region))
    }

    pub(super) fn flush(&self) -> Result<u64> {
        self.stream().flush()
    }

    pub(super) fn wait(&self, serial: u64) -> Result<()> {
        self.wait_on(Lane::Main, serial)
    }

    /// Other threads go on recording meanwhile.
    pub(super) fn wait_on(&self, lane: Lane, serial: u64) -> Result<()> {
        self.0.gpu.wait(lane, serial).inspect_err(|error| {
            if let Error::DeviceLost = error {
                self.stream().lose();
            }
        })
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DeviceInfo { name, tiers, .. } = self.info();
        f.debug_struct("Device").field("name", name).field("mode", &self.mode()).field("tiers", tiers).finish()
    }
}
