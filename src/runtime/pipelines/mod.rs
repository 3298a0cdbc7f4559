//! Pipelines, kept by artifact and specialisation and compiled on first use.

mod cache_file;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap as HashMap;
use smallvec::SmallVec;

use self::cache_file::CacheFile;
use crate::abi::RuntimeConstants;
use crate::kernel::contract::{Kernel, Variant};
use crate::vulkan::{Capabilities, Gpu, MatrixShape, Pipeline, PipelineCache};
use crate::{Error, Result};

/// Specialisation constants by id: the runtime's, then the kernel's own.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Constants {
    by_id: SmallVec<[u32; 24]>,
    /// A baseline kernel leaves it to the driver.
    subgroup: Option<u32>,
}

impl Constants {
    pub fn new(
        device: &Capabilities,
        subgroup: Option<u32>,
        audit: bool,
        wide: bool,
        present: u32,
        own: &[u32],
    ) -> Self {
        let MatrixShape { m, n, k } = device.matrix;
        let common = RuntimeConstants {
            audit,
            loop_cap: device.loop_cap,
            wide,
            present,
            subgroup: subgroup.unwrap_or(1),
            mma_m: m,
            mma_n: n,
            mma_k: k,
        };
        let mut by_id = SmallVec::from_slice(&common.by_id());
        by_id.extend_from_slice(own);
        Self { by_id, subgroup }
    }
}

/// An artifact with its constants.
pub struct Specialised {
    pub kernel: &'static Kernel,
    pub checked: bool,
    variant: &'static Variant,
    constants: Constants,
    compiled: OnceLock<Pipeline>,
    /// The time that it took, which is locked meanwhile.
    compiling: Mutex<Duration>,
}

/// A pipeline, and what the driver's compiler says of it.
#[allow(missing_docs)] // Public only for the command `vulkern`.
pub struct Compiled {
    pub kernel: &'static Kernel,
    pub variant: &'static Variant,
    /// The kernel's own.
    pub constants: Vec<u32>,
    pub time: Duration,
    pub statistics: Vec<(String, f64)>,
}

impl Specialised {
    /// Whether it needs a slot. Only compiling tells, since the constants may rule out every fault.
    pub fn can_fault(&self) -> bool {
        self.checked || self.compiled.get().is_none_or(|pipeline| pipeline.can_fault)
    }
}

/// An op and its kernel, which for WGSL is none.
type Tagged = (&'static str, Option<&'static Kernel>);

#[derive(Default)]
struct Tables {
    /// By the address of the variant, each with the number of the launch that last asked for it.
    pipelines: HashMap<(usize, bool, Constants), (Arc<Specialised>, u64)>,
    launches: u64,
    tags: HashMap<(&'static str, usize), u32>,
    tagged: Vec<Tagged>,
}

impl Tables {
    /// Drops the pipeline that has lain unused the longest. Commands and batches hold those that they need.
    fn evict(&mut self) -> bool {
        let idle = self.pipelines.iter().filter(|(_, (pipeline, _))| Arc::strong_count(pipeline) == 1);
        let oldest = idle.min_by_key(|(_, (_, used))| *used).map(|(key, _)| key.clone());
        oldest.and_then(|key| self.pipelines.remove(&key)).is_some()
    }

    fn tag(&mut self, op: &'static str, kernel: Option<&'static Kernel>) -> u32 {
        *self.tags.entry((op, kernel.map_or(0, |kernel| std::ptr::from_ref(kernel).addr()))).or_insert_with(|| {
            self.tagged.push((op, kernel));
            self.tagged.len() as u32 - 1
        })
    }
}

pub struct Pipelines {
    tables: Mutex<Tables>,
    most: usize,
    pub cache: PipelineCache,
    file: Option<CacheFile>,
    /// Whether the runtime's own kernels run checked.
    checked: bool,
    gpu: Arc<Gpu>,
}

impl Pipelines {
    pub fn new(gpu: &Arc<Gpu>, folder: Option<PathBuf>, most: usize, checked: bool) -> Result<Self> {
        let file = folder.map(|folder| CacheFile::new(folder, &gpu.capabilities.cache_key));
        let cache = PipelineCache::new(gpu, &file.as_ref().and_then(CacheFile::load).unwrap_or_default())?;
        Ok(Self { tables: Mutex::default(), most, cache, file, checked, gpu: gpu.clone() })
    }

    pub fn count(&self) -> usize {
        self.tables.lock().pipelines.len()
    }

    pub fn describe(&self) -> Vec<Compiled> {
        let describe = |(one, _): &(Arc<Specialised>, u64)| {
            Some(Compiled {
                kernel: one.kernel,
                variant: one.variant,
                constants: one.constants.by_id[RuntimeConstants::NAMES_AND_TYPES.len()..].to_vec(),
                statistics: one.compiled.get()?.statistics(),
                time: *one.compiling.lock(),
            })
        };
        self.tables.lock().pipelines.values().filter_map(describe).collect()
    }

    pub fn save(&self) -> Result<()> {
        self.file.as_ref().filter(|_| self.count() > 0).map_or(Ok(()), |file| file.save(&self.cache.data()?))
    }

    /// The pipeline, which may not be compiled yet, and the launch's tag.
    pub fn get(
        &self,
        op: &'static str,
        kernel: &'static Kernel,
        variant: &'static Variant,
        checked: bool,
        constants: Constants,
    ) -> (Arc<Specialised>, u32) {
        let tables = &mut *self.tables.lock();
        tables.launches += 1;
        let known = tables.pipelines.len();
        let entry = tables.pipelines.entry((std::ptr::from_ref(variant).addr(), checked, constants));
        let (pipeline, used) = entry.or_insert_with_key(|(.., constants)| {
            let constants = constants.clone();
            let compiled = OnceLock::new();
            let compiling = Mutex::default();
            (Arc::new(Specialised { kernel, checked, variant, constants, compiled, compiling }), 0)
        });
        *used = tables.launches;
        let pipeline = pipeline.clone();
        // Only a miss pays for the search, which is little beside compiling.
        if tables.pipelines.len() > known {
            while tables.pipelines.len() > self.most && tables.evict() {}
        }
        (pipeline, tables.tag(op, Some(kernel)))
    }

    /// As [`Self::get`], for one of the runtime's own kernels.
    pub fn of_runtime(&self, op: &'static str, kernel: &'static Kernel) -> (Arc<Specialised>, u32) {
        let variant = &kernel.variants[0];
        self.get(op, kernel, variant, self.checked, Constants::new(&self.gpu.capabilities, None, false, false, !0, &[]))
    }

    /// The number by which a fault report names an op and its kernel.
    pub fn tag(&self, op: &'static str, kernel: Option<&'static Kernel>) -> u32 {
        self.tables.lock().tag(op, kernel)
    }

    pub fn tagged(&self, tag: u32) -> Option<Tagged> {
        self.tables.lock().tagged.get(tag as usize).copied()
    }

    pub fn compiled<'a>(&self, wanted: &'a Specialised) -> Result<&'a Pipeline> {
        if let Some(pipeline) = wanted.compiled.get() {
            return Ok(pipeline);
        }
        let mut time = wanted.compiling.lock();
        if let Some(pipeline) = wanted.compiled.get() {
            return Ok(pipeline);
        }
        let Specialised { kernel, variant, constants, .. } = wanted;
        let start = Instant::now();
        let artifact = if wanted.checked { &variant.checked } else { &variant.plain };
        if artifact.spirv.is_empty() {
            let reason = "the crate was built with DOCS_RS set, so it has no shaders".into();
            return Err(Error::Unsupported { op: kernel.name, reason });
        }
        let spirv = artifact.spirv;
        #[cfg(test)]
        let spirv = &match self.gpu.capabilities.broken_tier == Some(variant.tier) {
            true => crate::vulkan::spirv::miscompiled(spirv),
            false => spirv.to_vec(),
        };
        let pipeline = self.cache.compile(spirv, &constants.by_id, constants.subgroup)?;
        *time = start.elapsed();
        log::debug!(
            target: "vulkern::pipelines",
            "{} {} {} {:?} {:?} in {:.0?}", artifact.sha256, kernel.name, variant.tier, variant.types, constants.by_id, *time
        );
        Ok(wanted.compiled.get_or_init(|| pipeline))
    }

    /// Compiles on all cores.
    pub fn compile_all<'a>(&self, wanted: impl Iterator<Item = &'a Arc<Specialised>>) -> Result<()> {
        let mut missing: Vec<_> = wanted.filter(|wanted| wanted.compiled.get().is_none()).collect();
        missing.sort_by_key(|wanted| Arc::as_ptr(wanted));
        missing.dedup_by_key(|wanted| Arc::as_ptr(wanted));
        let next = AtomicUsize::new(0);
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(missing.len());
        std::thread::scope(|scope| {
            for _ in 0..threads {
                // Whatever fails here, or finds no thread, is tried again below.
                let _ = std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, || {
                    while missing.get(next.fetch_add(1, Relaxed)).is_some_and(|wanted| self.compiled(wanted).is_ok()) {}
                });
            }
        });
        missing.iter().try_for_each(|wanted| self.compiled(wanted).map(drop))
    }
}

impl Drop for Pipelines {
    fn drop(&mut self) {
        if let Err(error) = self.save() {
            log::warn!("the pipeline cache was not saved: {error}");
        }
    }
}
