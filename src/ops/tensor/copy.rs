//! Copies between layouts and between element types.

use super::strided::Walk;
use crate::kernels::{self, Kind};
use crate::tensor::MAX_RANK;
use crate::{AnyTensor, DType, Element, Error, Float, Result, Tensor};

/// Below this many rows or columns, most of a transposing tile would be empty.
const TRANSPOSE_FROM: usize = 16;

impl<T: Element> Tensor<T> {
    /// This tensor if it is contiguous, and otherwise a copy that is.
    pub fn contiguous(&self) -> Result<Self> {
        if self.is_contiguous() {
            return Ok(self.clone());
        }
        Ok(self
            .untracked_copy::<T>("contiguous")?
            .with_higher_gradient("contiguous", [Some(self)], |dy, _, _| Ok([Some(dy)])))
    }

    /// The elements as type `U`; this very tensor if that is `T`.
    ///
    /// Floats round to nearest even. A float becomes an integer by truncation, saturating at the range of `i64`, `i32`
    /// or `u32`, with NaN as 0, and a byte through `i32`; integers wrap. Anything but zero is `true`. The gradient passes
    /// between floats.
    pub fn cast<U: Element>(&self) -> Result<Tensor<U>> {
        if let Some(same) = AnyTensor::from(self).downcast() {
            return Ok(same);
        }
        Ok(self.untracked_copy("cast")?.with_higher_gradient("cast", [Some(self)], |dy, _, _| Ok([Some(dy.cast()?)])))
    }

    /// Overwrites this tensor, or the part of another that it views, with `source` broadcast to its shape.
    ///
    /// # Errors
    /// [`Error::Argument`] for an expanded view, and [`Error::Gradient`] where a gradient would be lost: outside
    /// [`no_grad`](crate::no_grad), `source` must be untracked, and this tensor untracked or a parameter.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        source.expect_device("copy_from", "source", self.device())?;
        source.expect_untracked("copy_from")?;
        self.expect_writable("copy_from")?;
        source.untracked_broadcast("copy_from", "source", self.shape())?;
        let source = if source.shares_storage(self) { source.untracked_copy("copy_from")? } else { source.clone() };
        self.assign("copy_from", &source.untracked_broadcast("copy_from", "source", self.shape())?)
    }

    pub(crate) fn expect_writable(&self, op: &'static str) -> Result<()> {
        if self.layout().repeats() {
            return Err(Error::argument(op, "input", "a view in which no element repeats", self.strides()));
        }
        if AnyTensor::from(self).leaf_id().is_some() { Ok(()) } else { self.expect_untracked(op) }
    }

    /// [`Self::contiguous`] for a kernel's operand: untracked, and under the op's own name.
    pub(crate) fn untracked_contiguous(&self, op: &'static str) -> Result<Self> {
        if self.is_contiguous() { Ok(self.detach()) } else { self.untracked_copy(op) }
    }

    /// An untracked, contiguous copy.
    pub(crate) fn untracked_copy<U: Element>(&self, op: &'static str) -> Result<Tensor<U>> {
        if Self::IS_INT64 != Tensor::<U>::IS_INT64 {
            return self.int64_cast(op);
        }
        let y = self.uninit_like(op)?;
        y.assign(op, self).map(|()| y)
    }

    /// Overwrites this view with `x`, which has its shape and does not overlap it.
    pub(crate) fn assign<U: Element>(&self, op: &'static str, x: &Tensor<U>) -> Result<()> {
        if Self::IS_INT64 || Tensor::<U>::IS_INT64 {
            return self.int64_assign(op, x);
        }
        if !(self.is_indexable() && x.is_indexable()) {
            return self.assign_halves(op, x);
        }
        let (walk, plain) = (walk(x, self), U::DTYPE == T::DTYPE);
        let Walk { shape, strides: [x_strides, y_strides], dense } = walk;
        if let Some(across) = tiled_axis(&walk).filter(|_| plain) {
            let [shape, x_strides, y_strides] = [shape, x_strides, y_strides].map(|mut axes| {
                axes.swap(1, across);
                axes
            });
            return kernels::Transpose { x: &x.reinterpret(), y: self, shape, x_strides, y_strides }.launch_as(op);
        }
        let (from, to) = if plain { (Kind::U32, Kind::U32) } else { (kind(U::DTYPE), kind(T::DTYPE)) };
        kernels::Cast { x, y: self, shape, x_strides, y_strides, dense, from, to }.launch_as(op)
    }

    /// Overwrites the second of each pair with the first, in one dispatch. Not for `i64`.
    pub(super) fn assign_all<'a>(op: &'static str, pairs: impl Iterator<Item = (&'a Self, &'a Self)>) -> Result<()> {
        let (small, large): (Vec<_>, Vec<_>) = pairs.partition(|(x, y)| x.is_indexable() && y.is_indexable());
        let items = small.into_iter().map(|(x, y)| {
            let Walk { shape, strides: [x_strides, y_strides], dense } = walk(x, y);
            // Each further axis costs more than the copy does, but each rank is a dispatch of its own.
            let rank = [2, 3].into_iter().find(|&rank| shape[rank] == 1).unwrap_or(MAX_RANK);
            kernels::Concat { x, y, shape, x_strides, y_strides, dense, rank }
        });
        kernels::Concat::launch_all(op, items)?;
        large.into_iter().try_for_each(|(x, y)| y.assign(op, x))
    }
}

impl<T: Float> Tensor<T> {
    /// [`Self::untracked_contiguous`] of each, in place. The copies that need no tiles share a dispatch.
    pub(crate) fn make_contiguous<'a>(op: &'static str, all: impl Iterator<Item = &'a mut Self>) -> Result<()> {
        let mut pairs = Vec::new();
        for x in all.filter(|x| !x.is_contiguous()) {
            let y = x.uninit_like(op)?;
            match tiled_axis(&walk(x, &y)) {
                Some(_) => y.assign(op, x)?,
                None => pairs.push((x.detach(), y.clone())),
            }
            *x = y;
        }
        Self::assign_all(op, pairs.iter().map(|(x, y)| (x, y)))
    }
}

/// The source's innermost axis, if the two run along different ones. Tiles then keep both the loads and the stores whole.
fn tiled_axis(Walk { shape, strides: [x_strides, y_strides], .. }: &Walk<MAX_RANK, 2>) -> Option<usize> {
    let across = (1..MAX_RANK).find(|&axis| x_strides[axis] == 1 && shape[axis] >= TRANSPOSE_FROM);
    across.filter(|_| y_strides[0] == 1 && x_strides[0] > 1 && shape[0] >= TRANSPOSE_FROM)
}

pub(super) fn walk<T: Element, U: Element>(x: &Tensor<T>, y: &Tensor<U>) -> Walk<MAX_RANK, 2> {
    Walk::new(y.shape(), [x.strides(), y.strides()]).expect("a tensor has at most MAX_RANK axes")
}

fn kind(dtype: DType) -> Kind {
    match dtype {
        DType::F32 => Kind::F32,
        DType::F16 => Kind::F16,
        DType::Bf16 => Kind::Bf16,
        DType::I32 => Kind::I32,
        DType::U32 => Kind::U32,
        DType::U8 => Kind::U8,
        DType::Bool => Kind::Bool,
        DType::I8 => Kind::I8,
        DType::I64 => unreachable!("it is copied as words"),
    }
}
