//! The host's half of a contract: one launch's arguments, checked against the schema.

use std::sync::Arc;

use smallvec::SmallVec;

use super::command::{Bound, BoundItem, Region, WORK_PER_BYTE};
use super::{Device, Storage};
use crate::kernel::contract::{Access, BufferContract, Expr, Extent, Kernel, Typing, Variant};
use crate::{DType, Error, Result, Tier};

/// A tensor or a secret as a launch sees it.
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    pub(crate) storage: &'a Storage,
    pub(crate) offset: usize,
    /// The elements from the view's first to its last.
    pub(crate) span: usize,
    /// The product of the view's axes that are not empty, which bounds any index that a kernel makes of them.
    pub(crate) volume: usize,
    pub(crate) contiguous: bool,
}

impl Binding<'_> {
    /// From its first element to its last.
    pub(super) fn region(&self) -> Region {
        let size = self.storage.element_bytes;
        Region::new(&self.storage.memory, self.offset * size..(self.offset + self.span) * size)
    }
}

/// The arguments of a launch, in the order of the schema.
pub struct Item<'a> {
    pub(super) buffers: SmallVec<[Option<Binding<'a>>; 8]>,
    pub(super) values: SmallVec<[u64; 32]>,
}

impl<'a> Item<'a> {
    /// `values` are the parameters' words and then the constants.
    pub fn new(buffers: &[Option<Binding<'a>>], values: &[u64]) -> Self {
        Self { buffers: SmallVec::from_slice(buffers), values: SmallVec::from_slice(values) }
    }
}

/// An item that has passed, with what it asks of the pipeline.
#[derive(Default)]
pub struct Passed {
    pub item: BoundItem,
    pub wide: bool,
    pub work: u64,
}

/// What all the items of a launch have in common.
pub struct Site<'a> {
    pub op: &'static str,
    pub kernel: &'static Kernel,
    pub variant: &'static Variant,
    pub types: &'a [DType],
    pub device: &'a Device,
}

impl Site<'_> {
    fn broken(&self, reason: String) -> Error {
        Error::Contract { op: self.op, kernel: self.kernel.name, reason }
    }

    fn eval(&self, expr: &Expr, values: &[u64]) -> Result<u64> {
        (expr.eval)(values).ok_or_else(|| self.broken(format!("`{}` overflows or divides by zero", expr.text)))
    }

    pub fn within(&self, got: u64, limit: u32, what: &'static str) -> Result<u32> {
        Error::within(self.op, got, limit, what).map(|()| got as u32)
    }

    /// Calls `visit` with the size and the stride of each axis.
    pub fn each_axis(&self, extent: &Extent, values: &[u64], mut visit: impl FnMut(u64, u64)) -> Result<()> {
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
    pub fn check(&self, item: &Item, passed: &mut Passed) -> Result<()> {
        let (kernel, values) = (self.kernel, &item.values[..]);
        let Passed { item: BoundItem { buffers, params, groups }, wide, work } = passed;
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
        for (at, (contract, binding)) in kernel.buffers.iter().zip(&item.buffers).enumerate() {
            let bound = match binding {
                Some(binding) => Some(self.bind(contract, binding, values)?),
                None if contract.access == Access::Scratch => Some(self.scratch(contract, values)?),
                None => None,
            };
            if let (Some(binding), true) = (binding, *wide && self.variant.wide_buffers >> at & 1 == 1) {
                *wide = binding.offset % 4 == 0;
                let note = |size, stride| *wide &= size <= 1 || stride == 1 || stride % 4 == 0;
                self.each_axis(&contract.extent, values, note)?;
            }
            bytes += bound.as_ref().map_or(0, |bound| bound.data.len());
            buffers.push(bound);
        }
        *groups = self.within(self.eval(&kernel.groups, values)?, i32::MAX as u32, "workgroups")?;
        params.extend(values[..kernel.params.len()].iter().map(|&value| value as u32));
        let speedup = if self.variant.tier.has_matrices() { 16 } else { 1 };
        *work = (self.eval(&kernel.work, values)? / speedup).max(bytes * WORK_PER_BYTE);
        Ok(())
    }

    fn check_workgroup(&self, values: &[u64]) -> Result<()> {
        let info = self.device.info();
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
        let (mut span, mut count, mut empty, mut repeats) = (1u64, 1u64, false, false);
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

    fn bind(&self, contract: &BufferContract, binding: &Binding, values: &[u64]) -> Result<Bound> {
        let (name, Binding { storage, offset, .. }) = (contract.name, *binding);
        if storage.device() != self.device {
            return Err(Error::WrongDevice { op: self.op, argument: name });
        }
        if contract.secret != storage.memory.is_secret() {
            let (is, refused) = if contract.secret { ("is", "tensor") } else { ("is not", "secret") };
            return Err(self.broken(format!("`{name}` {is} secret, so it does not take a {refused}")));
        }
        let (span, gapless) = self.span(contract, values)?;
        if span > binding.span as u64 {
            return Err(self.broken(format!("`{name}` needs {span} elements and has {}", binding.span)));
        }
        self.device.expect_indexable(self.op, binding.volume.max(span as usize))?;
        if matches!(contract.extent, Extent::Dense(_)) && !binding.contiguous {
            return Err(self.broken(format!("`{name}` is not contiguous")));
        }
        let align = self.eval(&contract.align, values)?;
        if span > 0 && !(offset as u64).is_multiple_of(align.max(1)) {
            return Err(self.broken(format!("`{name}` starts at element {offset}, not at a multiple of {align}")));
        }
        let elements = if span == 0 { 0..0 } else { offset..offset + span as usize };
        let region = |memory: &Arc<_>, size| Region::new(memory, elements.start * size..elements.end * size);
        Ok(Bound {
            data: region(&storage.memory, storage.element_bytes),
            shadow: storage.shadow.as_ref().map(|shadow| region(shadow, 4)),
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
        let storage = Storage::with_secrecy(self.op, self.device, dtype, span, contract.secret)?;
        self.bind(contract, &Binding { storage: &storage, offset: 0, span, volume: span, contiguous: true }, values)
    }

    /// A written buffer may overlap another, of any item, only where its contract says so.
    pub fn check_aliases<'a>(&self, items: impl Iterator<Item = &'a BoundItem>) -> Result<()> {
        let mut regions: SmallVec<[_; 16]> = items
            .flat_map(|item| item.buffers.iter().enumerate())
            .filter_map(|(at, bound)| Some((at, &bound.as_ref()?.data)))
            .map(|(at, region)| (Arc::as_ptr(&region.memory), region.bytes.start, region.bytes.end, at))
            .collect();
        regions.sort_unstable();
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
