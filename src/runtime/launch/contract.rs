//! The host's half of a contract: one launch's arguments, checked against the schema.

use std::sync::Arc;

use smallvec::SmallVec;

use super::step::{Launch, Passed};
use crate::kernel::contract::{Access, BufferContract, Expr, Extent, Kernel, Typing, Variant};
use crate::runtime::command::{Bound, BoundItem, Role, WORK_PER_BYTE};
use crate::runtime::memory::{Memory, Region};
use crate::{DType, DeviceInfo, Error, Result, Tier};

/// Some elements of a memory, as a launch names them.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub memory: &'a Arc<Memory>,
    pub shadow: Option<&'a Arc<Memory>>,
    pub element_bytes: usize,
    pub offset: usize,
    /// The elements from the first to the last.
    pub span: usize,
    /// A bound on any index that a kernel makes of its axes.
    pub volume: usize,
    pub contiguous: bool,
}

/// Makes scratch of a type and a length, secret or not, and gives its memory and its shadow.
pub type Scratch<'a> = &'a dyn Fn(DType, usize, bool) -> Result<(Arc<Memory>, Option<Arc<Memory>>)>;

/// What all the items of a launch have in common.
pub struct Site<'a> {
    pub op: &'static str,
    pub kernel: &'static Kernel,
    pub variant: &'static Variant,
    pub types: &'a [DType],
    pub info: &'a DeviceInfo,
    pub scratch: Scratch<'a>,
}

impl Site<'_> {
    /// A launch of `count` items, which [`Self::check`] has yet to fill in.
    pub fn launch(&self, count: usize, trusted: bool) -> Launch {
        let Self { op, kernel, variant, types, .. } = *self;
        let mut launch =
            Launch { op, kernel, variant, types: types.into(), trusted, role: Role::Ordinary, items: SmallVec::new() };
        launch.items.resize_with(count, Passed::default);
        launch
    }

    fn broken(&self, reason: String) -> Error {
        Error::Contract { op: self.op, kernel: self.kernel.name, reason }
    }

    fn eval(&self, expr: &Expr, values: &[u64]) -> Result<u64> {
        (expr.eval)(values).ok_or_else(|| self.broken(format!("`{}` overflows or divides by zero", expr.text)))
    }

    fn within(&self, got: u64, limit: u32, what: &'static str) -> Result<u32> {
        Error::within(self.op, got, limit, what).map(|()| got as u32)
    }

    /// Calls `visit` with the size and the stride of each axis.
    fn each_axis(&self, extent: &Extent, values: &[u64], mut visit: impl FnMut(u64, u64)) -> Result<()> {
        match extent {
            Extent::Dense(len) => visit(self.eval(len, values)?, 1),
            Extent::Strided(axes) => {
                for (size, stride) in *axes {
                    visit(self.eval(size, values)?, self.eval(stride, values)?);
                }
            }
        }
        Ok(())
    }

    /// Fills in `passed`, which is too large to be returned cheaply.
    pub fn check<'a>(
        &self,
        views: impl Iterator<Item = Option<View<'a>>>,
        values: &[u64],
        passed: &mut Passed,
    ) -> Result<()> {
        let kernel = self.kernel;
        let Passed { item: BoundItem { buffers, params, workgroups }, constants, wide, work } = passed;
        for &value in values {
            self.within(value, u32::MAX, "in a kernel's parameter")?;
        }
        for condition in self.variant.requires {
            if self.eval(condition, values)? == 0 {
                return Err(self.broken(format!("`{}` does not hold", condition.text)));
            }
        }
        self.check_workgroup(values)?;

        let mut bytes = 0;
        *wide = self.eval(&self.variant.wide, values)? != 0;
        for (at, (contract, view)) in kernel.buffers.iter().zip(views).enumerate() {
            let bound = match &view {
                Some(view) => Some(self.bind(contract, view, values)?),
                None if contract.access == Access::Scratch => Some(self.scratch(contract, values)?),
                None => None,
            };
            if let (Some(view), true) = (view, *wide && self.variant.wide_buffers >> at & 1 == 1) {
                *wide = view.offset % 4 == 0;
                let note = |size, stride| *wide &= size <= 1 || stride == 1 || stride % 4 == 0;
                self.each_axis(&contract.extent, values, note)?;
            }
            bytes += bound.as_ref().map_or(0, |bound| bound.data.len());
            buffers.push(bound);
        }
        *workgroups = self.within(self.eval(&kernel.groups, values)?, i32::MAX as u32, "workgroups")?;
        params.extend(values[..kernel.params.len()].iter().map(|&value| value as u32));
        constants.extend(values[kernel.params.len()..].iter().map(|&value| value as u32));
        let speedup = if self.variant.tier.has_matrices() { self.info.matrix_speedup } else { 1 };
        *work = (self.eval(&kernel.work, values)? / speedup).max(bytes * WORK_PER_BYTE);
        Ok(())
    }

    fn check_workgroup(&self, values: &[u64]) -> Result<()> {
        let info = self.info;
        let lanes = self.within(
            self.eval(&self.kernel.workgroup, values)?,
            info.limits.invocations,
            "invocations in a workgroup",
        )?;
        self.within(self.eval(&self.variant.shared, values)?, info.limits.shared_bytes, "bytes of shared memory")?;
        if lanes == 0 || self.variant.tier != Tier::Baseline && lanes % info.subgroup_size != 0 {
            return Err(self.broken(format!("{lanes} invocations are not whole subgroups of {}", info.subgroup_size)));
        }
        Ok(())
    }

    /// The elements from the first of an extent to its last, and whether it has all of them.
    fn span(&self, contract: &BufferContract, values: &[u64]) -> Result<(u64, bool)> {
        let mut span = 1u64;
        let mut count = 1u64;
        let mut empty = false;
        let mut repeats = false;
        self.each_axis(&contract.extent, values, |size, stride| {
            span = span.saturating_add(size.saturating_sub(1).saturating_mul(stride));
            count = count.saturating_mul(size);
            (empty, repeats) = (empty || size == 0, repeats || size > 1 && stride == 0);
        })?;
        if contract.write.is_some() && repeats && !empty {
            return Err(self.broken(format!("`{}` is written, and repeats an element", contract.name)));
        }
        Ok((if empty { 0 } else { span }, count == span))
    }

    fn bind(&self, contract: &BufferContract, view: &View, values: &[u64]) -> Result<Bound> {
        let name = contract.name;
        let View { memory, shadow, element_bytes, offset, .. } = *view;
        if contract.secret != memory.is_secret() {
            let (is, refused) = if contract.secret { ("is", "tensor") } else { ("is not", "secret") };
            return Err(self.broken(format!("`{name}` {is} secret, so it does not take a {refused}")));
        }
        let (span, gapless) = self.span(contract, values)?;
        if span > view.span as u64 {
            return Err(self.broken(format!("`{name}` needs {span} elements and has {}", view.span)));
        }
        self.within(span.max(view.volume as u64), self.info.limits.kernel_elements, "elements that a kernel indexes")?;
        if matches!(contract.extent, Extent::Dense(_)) && !view.contiguous {
            return Err(self.broken(format!("`{name}` is not contiguous")));
        }
        let align = self.eval(&contract.align, values)?;
        if span > 0 && !(offset as u64).is_multiple_of(align.max(1)) {
            return Err(self.broken(format!("`{name}` starts at element {offset}, not at a multiple of {align}")));
        }
        let elements = if span == 0 { 0..0 } else { offset..offset + span as usize };
        let region = |memory: &Arc<_>, size| Region::new(memory, elements.start * size..elements.end * size);
        Ok(Bound {
            data: region(memory, element_bytes),
            shadow: shadow.map(|shadow| region(shadow, 4)),
            len: span as u32,
            gapless,
        })
    }

    fn scratch(&self, contract: &BufferContract, values: &[u64]) -> Result<Bound> {
        let dtype = match contract.typing {
            Typing::Fixed(dtype) => dtype,
            Typing::Variable(at) => self.types[at],
        };
        let span = self.within(self.span(contract, values)?.0, i32::MAX as u32, "elements of scratch")? as usize;
        let (memory, shadow) = (self.scratch)(dtype, span, contract.secret)?;
        let view = View {
            memory: &memory,
            shadow: shadow.as_ref(),
            element_bytes: dtype.bytes(),
            offset: 0,
            span,
            volume: span,
            contiguous: true,
        };
        self.bind(contract, &view, values)
    }

    /// A written buffer may overlap another, of any item, only where its contract says so.
    pub fn check_aliases(&self, items: &[Passed]) -> Result<()> {
        // Nearly always each written buffer is alone in its memory, which is quicker to see than to sort.
        if let ([Passed { item, .. }], contracts) = (items, self.kernel.buffers) {
            let memories =
                || item.buffers.iter().map(|bound| bound.as_ref().map(|bound| Arc::as_ptr(&bound.data.memory)));
            let mut written =
                memories().zip(contracts).filter(|(memory, contract)| memory.is_some() && contract.write.is_some());
            if written.all(|(memory, _)| memories().filter(|other| *other == memory).count() == 1) {
                return Ok(());
            }
        }
        let mut regions = Vec::with_capacity(items.len() * self.kernel.buffers.len());
        for Passed { item, .. } in items {
            let bound = item.buffers.iter().enumerate().filter_map(|(at, bound)| Some((at, &bound.as_ref()?.data)));
            regions.extend(bound.map(|(at, data)| (Arc::as_ptr(&data.memory), data.bytes.start, data.bytes.end, at)));
        }
        regions.sort_unstable_by_key(|&(memory, start, ..)| (memory, start));
        let contracts = self.kernel.buffers;
        let allows =
            |own: usize, other: usize| contracts[own].write.as_ref().map(|write| write.aliases >> other & 1 == 1);
        for same_memory in regions.chunk_by(|a, b| a.0 == b.0).filter(|chunk| chunk.len() > 1) {
            let mut ends = [0; 32];
            for &(_, start, end, at) in same_memory {
                for earlier in (0..contracts.len()).filter(|&earlier| ends[earlier] > start && end > start) {
                    if let (Some(false), Some(false) | None) | (None, Some(false)) =
                        (allows(at, earlier), allows(earlier, at))
                    {
                        return Err(
                            self.broken(format!("`{}` overlaps `{}`", contracts[earlier].name, contracts[at].name))
                        );
                    }
                }
                ends[at] = ends[at].max(end);
            }
        }
        Ok(())
    }
}
