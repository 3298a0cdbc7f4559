//! The memory that kernels report faults to, and the two kernels that read it on the device.

use std::sync::Arc;

use smallvec::smallvec;

use super::raised::Sources;
use super::report::Report;
use crate::Result;
use crate::kernel::contract::Kernel;
use crate::kernel::registry::{FAULT_GUARD, FAULT_PUBLISH};
use crate::runtime::command::{Bound, BoundItem, Command, Dispatch, Role};
use crate::runtime::memory::{Memory, Pool, Region};
use crate::runtime::pipelines::Pipelines;
use crate::vulkan::Usage;

const SLOT_WORDS: u32 = FAULT_PUBLISH.constant("SLOT");
const SLOT_BYTES: u64 = 4 * SLOT_WORDS as u64;
/// The slots in a page.
const PAGE: usize = FAULT_PUBLISH.constant("WORKGROUP") as usize;
/// The replays whose reports a graph keeps apart.
pub const TURNS: usize = FAULT_PUBLISH.constant("TURNS") as usize;

fn placed(pool: &Arc<Pool>, bytes: u64, usage: Usage) -> Result<Arc<Memory>> {
    pool.allocate(bytes, usage).map(|block| Memory::of(block, bytes))
}

pub fn new_word(pool: &Arc<Pool>) -> Result<Region> {
    placed(pool, 4, Usage::Device).map(|memory| Region::whole(&memory))
}

/// The slots of one run of a flow, in host memory.
#[derive(Clone, Default)]
pub struct Pages(Vec<Region>);

impl Pages {
    /// Makes room for `count` slots, all clear.
    pub fn reserve(&mut self, pool: &Arc<Pool>, count: usize) -> Result<()> {
        const ZEROS: [u8; PAGE * SLOT_BYTES as usize] = [0; _];
        while self.0.len() * PAGE < count {
            let page = placed(pool, ZEROS.len() as u64, Usage::Staging)?;
            page.block("fault")?.write(0, &ZEROS);
            self.0.push(Region::whole(&page));
        }
        Ok(())
    }

    pub fn slot(&self, index: usize) -> Region {
        let Region { memory, bytes } = &self.0[index / PAGE];
        let start = bytes.start + (index % PAGE) as u64 * SLOT_BYTES;
        Region { memory: memory.clone(), bytes: start..start + SLOT_BYTES }
    }

    /// What a slot holds, once its work has finished.
    pub fn report(&self, index: usize) -> Option<Report> {
        let Region { memory, bytes } = &self.0[index / PAGE];
        let mut report = Report::default();
        let start = bytes.start + (index % PAGE) as u64 * SLOT_BYTES;
        memory.block("fault").ok()?.read(start, bytemuck::bytes_of_mut(&mut report));
        (report.code != 0).then_some(report)
    }
}

/// A graph's slots. Its command buffers hold fixed addresses while several replays are in flight, so each replay ends
/// by moving its reports to the next of [`TURNS`] places in host memory.
pub struct GraphSlots {
    /// Where the kernels report. It must start as zeros.
    pub on_device: Vec<Region>,
    published: Vec<Arc<Memory>>,
}

impl GraphSlots {
    pub fn new(pool: &Arc<Pool>, count: usize) -> Result<Self> {
        let (mut on_device, mut published) = (Vec::new(), Vec::new());
        for first in (0..count).step_by(PAGE) {
            let bytes = (count - first).min(PAGE) as u64 * SLOT_BYTES;
            on_device.push(Region::whole(&placed(pool, bytes, Usage::Device)?));
            published.push(placed(pool, TURNS as u64 * bytes, Usage::Staging)?);
        }
        Ok(Self { on_device, published })
    }

    pub fn while_running(&self) -> Pages {
        Pages(self.on_device.clone())
    }

    /// Where the reports of a replay end up, counting replays from 0.
    pub fn after(&self, replay: u64) -> Pages {
        let turn = replay % TURNS as u64;
        let place = |(memory, page): (&Arc<Memory>, &Region)| Region {
            memory: memory.clone(),
            bytes: turn * page.len()..(turn + 1) * page.len(),
        };
        Pages(self.published.iter().zip(&self.on_device).map(place).collect())
    }

    pub fn publish(&self, pipelines: &Pipelines) -> Result<Option<Command>> {
        let item = |(page, published): (&Region, &Arc<Memory>)| BoundItem {
            buffers: smallvec![words(page.clone()), words(Region::whole(published))],
            params: smallvec![(page.len() / SLOT_BYTES) as u32],
            workgroups: 1,
        };
        compiled(pipelines, &FAULT_PUBLISH, self.on_device.iter().zip(&self.published).map(item).collect())
    }
}

fn words(data: Region) -> Option<Bound> {
    Some(Bound { len: (data.len() / 4) as u32, data, shadow: None, gapless: true })
}

/// The command that sets `word` if any of `sources` is a fault.
pub fn check(pipelines: &Pipelines, sources: Sources, word: &Region) -> Result<Option<Command>> {
    match sources.known {
        Some(_) => Ok(Some(Command::fill(word.clone(), 1))),
        None => guard_on(pipelines, sources.unread_slots, word),
    }
}

/// The dispatch that sets `word` if the first word of any of `slots` is set.
pub fn guard_on(pipelines: &Pipelines, mut slots: Vec<Region>, word: &Region) -> Result<Option<Command>> {
    slots.sort_by_key(|slot| (Arc::as_ptr(&slot.memory), slot.bytes.start));
    let runs = slots.chunk_by(|a, b| Arc::ptr_eq(&a.memory, &b.memory) && a.bytes.end == b.bytes.start);
    let item = |run: &[Region]| {
        let bytes = run[0].bytes.start..run[run.len() - 1].bytes.start + 4;
        BoundItem {
            buffers: smallvec![words(Region { memory: run[0].memory.clone(), bytes }), words(word.clone())],
            params: smallvec![run.len() as u32, SLOT_WORDS],
            workgroups: (run.len() as u32).div_ceil(FAULT_GUARD.constant("WORKGROUP")),
        }
    };
    compiled(pipelines, &FAULT_GUARD, runs.map(item).collect())
}

fn compiled(pipelines: &Pipelines, kernel: &'static Kernel, items: Vec<BoundItem>) -> Result<Option<Command>> {
    if items.is_empty() {
        return Ok(None);
    }
    let dispatch = runtime_dispatch(pipelines, "faults", kernel, items);
    pipelines.compiled(&dispatch.pipeline)?;
    Ok(Some(Command::Dispatch(dispatch)))
}

/// A dispatch of one of the runtime's own list kernels, whose buffers have no shadows.
pub fn runtime_dispatch(
    pipelines: &Pipelines,
    op: &'static str,
    kernel: &'static Kernel,
    items: Vec<BoundItem>,
) -> Dispatch {
    let (pipeline, tag) = pipelines.of_runtime(op, kernel);
    let workgroups = items.iter().map(|item| item.workgroups).sum();
    Dispatch { pipeline, op, tag, workgroups, work: 0, items: items.into(), slot: None, role: Role::Ordinary }
}
