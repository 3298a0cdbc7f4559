//! A stable sort of integer keys, eight bits a pass. No workgroup waits for another.

use crate::{Result, Tensor, kernels};

/// As in the schema.
const TILE: usize = 1024;
const DIGITS: usize = 256;

impl Tensor<u32> {
    /// The keys in the order of their low `bits`, and the position that each came from. The keys are contiguous.
    pub(crate) fn radix_sort(&self, op: &'static str, bits: u32) -> Result<(Self, Self)> {
        let (device, count) = (self.device(), self.numel());
        let tiles = count.div_ceil(TILE);
        let pass = |keys: &Self, order: Option<&Self>, shift| {
            let (offsets, totals) = (&Self::uninit(op, device, [DIGITS, tiles])?, &Self::uninit(op, device, [DIGITS])?);
            let (sorted, sorted_order) = (self.uninit_like(op)?, self.uninit_like(op)?);
            kernels::RadixCount { keys, counts: offsets, count, shift }.launch_as(op)?;
            kernels::RadixOffsets { counts: offsets, totals, tiles }.launch_as(op)?;
            kernels::RadixScatter {
                keys,
                order,
                offsets,
                totals,
                sorted: &sorted,
                sorted_order: &sorted_order,
                count,
                shift,
            }
            .launch_as(op)?;
            Ok((sorted, sorted_order))
        };
        (8..bits as usize)
            .step_by(8)
            .try_fold(pass(self, None, 0)?, |(keys, order), shift| pass(&keys, Some(&order), shift))
    }
}
