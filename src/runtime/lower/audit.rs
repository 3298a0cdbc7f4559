//! Audit's work after a dispatch: checks that all was written, and clears the owners from the shadow words.

use std::ops::Range;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::abi::SHADOW_SETTLED;
use crate::kernel::contract::{Expr, Extent, Kernel, Owner};
use crate::kernel::registry::AUDIT_SWEEP;
use crate::runtime::command::{Bound, BoundItem, Command, Dispatch, Role, WORK_PER_BYTE};
use crate::runtime::faults::runtime_dispatch;
use crate::runtime::memory::{Memory, Region};
use crate::runtime::pipelines::Pipelines;

const SWEEP_AXES: usize = 8;

/// What a sweep expects of each word, as the constants in schemas/runtime/audit_sweep.json.
#[derive(Clone, Copy)]
enum Expect {
    Anything,
    Writer,
    NoWriter,
}

/// Marks elements that a transfer has written.
pub fn settle(shadow: &Arc<Memory>, elements: Range<usize>) -> Command {
    Command::fill(Region::new(shadow, 4 * elements.start..4 * elements.end), SHADOW_SETTLED)
}

/// A size and a stride for each axis.
type Axes = SmallVec<[(u64, u64); SWEEP_AXES]>;

#[derive(Default)]
pub struct Sweeps {
    /// First every view that may be written, then the gaps in them and whatever was only read.
    passes: [Vec<BoundItem>; 2],
    outputs: Vec<Region>,
}

impl Sweeps {
    pub fn add(&mut self, kernel: &Kernel, item: &BoundItem, values: &[u64]) {
        for (at, (bound, contract)) in item.buffers.iter().zip(kernel.buffers).enumerate() {
            let (Some(Bound { data, shadow: Some(shadow), len: len @ 1.., .. }), true) = (bound, contract.contested)
            else {
                continue;
            };
            if let Some(write) = &contract.write {
                let expect =
                    if write.covers_all && write.owner != Owner::Shared { Expect::Writer } else { Expect::Anything };
                let eval = |expr: &Expr| (expr.eval)(values).expect("the launch has evaluated it");
                let axes = match &contract.extent {
                    Extent::Dense(len) => smallvec![(eval(len), 1)],
                    Extent::Strided(axes) => axes.iter().map(|(size, stride)| (eval(size), eval(stride))).collect(),
                };
                self.outputs.push(data.clone());
                self.passes[0].push(sweep(shadow, *len, at, axes, expect));
            }
            if contract.write.is_none() || matches!(contract.extent, Extent::Strided(_)) {
                self.passes[1].push(sweep(shadow, *len, at, smallvec![((*len).into(), 1)], Expect::NoWriter));
            }
        }
    }

    /// They carry the tag of the kernel that they check, so that a fault names that one.
    pub fn into_dispatches(self, pipelines: &Pipelines, op: &'static str, kernel: &'static Kernel) -> Vec<Dispatch> {
        let outputs = Arc::<[Region]>::from(self.outputs);
        let dispatch = |items: Vec<BoundItem>| Dispatch {
            tag: pipelines.tag(op, Some(kernel)),
            work: items.iter().map(|item| 8 * WORK_PER_BYTE * u64::from(item.params[0])).sum(),
            role: Role::Auditing(outputs.clone()),
            ..runtime_dispatch(pipelines, "audit", &AUDIT_SWEEP, items)
        };
        self.passes.into_iter().filter(|items| !items.is_empty()).map(dispatch).collect()
    }
}

fn sweep(shadow: &Region, len: u32, buffer: usize, mut axes: Axes, expect: Expect) -> BoundItem {
    axes.retain(|&mut (size, _)| size > 1);
    axes.sort_by_key(|&(_, stride)| stride);
    let count = axes.iter().map(|&(size, _)| size).product();
    let rank = axes.len() as u64;
    axes.resize(SWEEP_AXES, (1, 0));
    let scalars = [count, rank, buffer as u64, len.into(), expect as u64];
    let values: Vec<u64> =
        scalars.into_iter().chain(axes.iter().map(|a| a.0)).chain(axes.iter().map(|a| a.1)).collect();
    BoundItem {
        buffers: smallvec![Some(Bound { data: shadow.clone(), shadow: None, len, gapless: false })],
        workgroups: (AUDIT_SWEEP.groups.eval)(&values).expect("a division by a constant") as u32,
        params: values.iter().map(|&value| value as u32).collect(),
    }
}
