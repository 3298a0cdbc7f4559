//! Fault slots: where kernels report, who is told, and what a report means.
//!
//! Each thread and each graph has a slot in host memory, to which the first faulting invocation writes.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use super::pipelines::Pipelines;
use super::pool::{Block, Pool};
use crate::error::{Fault, FaultKind};
use crate::vulkan::Usage;
use crate::{Error, Result};

/// As main.glsl writes it: kind and buffer, index, length, tag, workgroup, lane.
type Report = [u32; 6];

pub fn new_slot(pool: &Arc<Pool>) -> Result<Arc<Block>> {
    let slot = pool.allocate(size_of::<Report>() as u64, Usage::Staging)?;
    slot.write(0, &[0; size_of::<Report>()]);
    Ok(slot)
}

/// Whether a kernel has reported. It does not wait, so the report may still be incomplete.
pub fn is_raised(slot: &Block) -> bool {
    slot.peek() != 0
}

/// Reads and clears a slot, once the device is idle.
pub fn take(slot: &Block, pipelines: &Pipelines) -> Result<()> {
    let mut report = Report::default();
    slot.read(0, bytemuck::cast_slice_mut(&mut report));
    slot.write(0, &[0; size_of::<Report>()]);
    let [code, index, len, tag, group, lane] = report;
    let (Some((op, kernel)), 1..) = (pipelines.tagged(tag), code) else { return Ok(()) };

    let (size, buffer) = (len as usize, kernel.buffers.get(code as usize >> 8).map_or("?", |buffer| buffer.name));
    // The codes of checks.glsl.
    let kind = match code & 0xff {
        1 => FaultKind::ReadOutOfBounds,
        2 => FaultKind::WriteOutOfBounds,
        3 => FaultKind::Misaligned,
        4 => FaultKind::SecondWriter,
        5 => FaultKind::LeftUnwritten,
        6 => FaultKind::UnwrittenRead,
        7 => FaultKind::Race,
        8 => FaultKind::OutsideView,
        9 => return Err(Error::Index { op, index: (index as i32).into(), size }),
        10 => return Err(Error::Index { op, index: index.into(), size }),
        12 => {
            let expected = ["numbers that give finite, non-negative weights", "rows of positive, finite total weight"];
            return Err(Error::argument(op, "input", expected[usize::from(len != 0)], f32::from_bits(index)));
        }
        // That of shaders/llm/varlen_spans.comp.
        20 => {
            let expected = "lengths that rise from 0 to the number of rows, by no more than the longest sequence";
            return Err(Error::argument(op, "cumulative", expected, format_args!("{} at place {len}", index as i32)));
        }
        // Those of shaders/rl/faults.glsl.
        32 => return Err(Error::argument(op, "actions", format_args!("in 0..{len}"), index as i32)),
        33 => return Err(Error::argument(op, "buffer", "not yet full", format_args!("{index} of {len} steps"))),
        34 => return Err(Error::argument(op, "buffer", "not empty", format_args!("0 of {len} transitions"))),
        _ => {
            let reason = "the input needs more than this driver's 65,535 loop trips an invocation; update lavapipe";
            return Err(Error::Unsupported { op, reason: reason.into() });
        }
    };
    let invocation = (!matches!(kind, FaultKind::LeftUnwritten | FaultKind::OutsideView)).then_some((group, lane));
    Err(Error::Fault(Box::new(Fault {
        kind,
        op,
        kernel: kernel.name,
        buffer,
        index: index as usize,
        len: size,
        invocation,
    })))
}

struct Watch {
    thread: ThreadId,
    slot: Arc<Block>,
    /// The thread's own, and not that of a graph which it replayed.
    own: bool,
}

/// The slots that each thread must look at when it next reads.
#[derive(Default)]
pub struct Watchers(Vec<Watch>);

impl Watchers {
    pub fn own_slot(&mut self, pool: &Arc<Pool>) -> Result<Arc<Block>> {
        let thread = thread::current().id();
        if let Some(watch) = self.0.iter().find(|watch| watch.own && watch.thread == thread) {
            return Ok(watch.slot.clone());
        }
        let slot = new_slot(pool)?;
        self.add(Watch { thread, slot: slot.clone(), own: true });
        Ok(slot)
    }

    pub fn watch_graph(&mut self, slot: &Arc<Block>) {
        let thread = thread::current().id();
        if !self.0.iter().any(|watch| watch.thread == thread && Arc::ptr_eq(&watch.slot, slot)) {
            self.add(Watch { thread, slot: slot.clone(), own: false });
        }
    }

    fn add(&mut self, watch: Watch) {
        // A clean slot that no submission or graph holds has nothing more to tell.
        self.0.retain(|watch| Arc::strong_count(&watch.slot) > 1 || is_raised(&watch.slot));
        self.0.push(watch);
    }

    /// This thread's raised slots. Its work has finished, so it stops watching the graphs that it replayed.
    pub fn raised(&mut self) -> Vec<Arc<Block>> {
        let thread = thread::current().id();
        let raised = self.0.iter().filter(|watch| watch.thread == thread && is_raised(&watch.slot));
        let raised = raised.map(|watch| watch.slot.clone()).collect();
        self.0.retain(|watch| watch.own || watch.thread != thread);
        raised
    }
}
