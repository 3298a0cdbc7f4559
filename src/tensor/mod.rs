//! Tensors: a storage, a layout over it, and a place on the tape. The ops are in `crate::ops`.

mod any;
mod autograd;
mod dispatch;
mod element;
mod gradients;
mod layout;
mod recompute;

use std::fmt;
use std::marker::PhantomData;

pub use any::{AnyTensor, StateDict};
pub(crate) use any::{Origin, with_float};
pub(crate) use autograd::{Direction, Tape, Unwind, with_recording};
pub use autograd::{Saved, no_grad};
pub use dispatch::Exhaustive;
pub use element::{Element, Float, Index, Integer, Number};
pub(crate) use gradients::Scaling;
pub use gradients::{Gradients, TensorId};
pub(crate) use layout::{Dims, Layout, MAX_RANK, axis, broadcast_shape};
pub(crate) use recompute::{Rerun, recompute, remembered, rerun};

use crate::runtime::{Binding, Storage};
use crate::{DType, Device, Error, Result};

/// An array of up to 8 axes on a [`Device`].
///
/// Views are strided and free, and clones share their storage. Ops return as soon as they are recorded.
///
/// ```
/// use vulkern::{Device, Tensor};
///
/// let x = Tensor::from_slice(&Device::new()?, &[1, 2, 3, 4, 5, 6], [2, 3])?;
/// assert_eq!(x.transpose(0, 1)?.mul(10)?.to_string(), "[[10 40]\n [20 50]\n [30 60]]");
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor<T: Element> {
    any: AnyTensor,
    element: PhantomData<T>,
}

impl<T: Element> Tensor<T> {
    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.any.shape()
    }

    /// The step, in elements, along each axis.
    pub fn strides(&self) -> &[usize] {
        self.layout().strides()
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    pub fn numel(&self) -> usize {
        self.layout().numel()
    }

    /// `T` as a value.
    pub fn dtype(&self) -> DType {
        T::DTYPE
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.any.device()
    }

    /// Whether the elements lie in row-major order without gaps.
    pub fn is_contiguous(&self) -> bool {
        self.layout().is_contiguous()
    }

    /// The same elements, cut off from the gradient.
    pub fn detach(&self) -> Self {
        self.with_layout(*self.layout())
    }

    #[doc(hidden)]
    pub fn binding(&self) -> Binding<'_> {
        recompute::note_use(&self.any.storage);
        let layout = self.layout();
        // Kernels see an `i64` as two words.
        let words = T::DTYPE.bytes().div_ceil(4);
        Binding {
            storage: self.storage(),
            offset: words * layout.offset,
            span: words * layout.span(),
            volume: layout.volume(),
            contiguous: layout.is_contiguous(),
        }
    }

    /// A tensor that a kernel must fill.
    pub(crate) fn uninit(op: &'static str, device: &Device, shape: impl AsRef<[usize]>) -> Result<Self> {
        let layout = Layout::contiguous(op, shape.as_ref())?;
        let storage = Storage::new(op, device, T::DTYPE, layout.numel())?;
        Ok(Self::from_any(AnyTensor { storage, layout, dtype: T::DTYPE, edge: None, origin: None }))
    }

    pub(crate) fn on_storage(storage: std::sync::Arc<Storage>, layout: Layout) -> Self {
        Self::from_any(AnyTensor { storage, layout, dtype: T::DTYPE, edge: None, origin: None })
    }

    /// A tensor in the place of one that could not be made. Every use of it gives `error`.
    pub(crate) fn failed(like: &Self, error: Error) -> Self {
        let layout = Layout::contiguous("failed", like.shape()).unwrap_or(*like.layout());
        let storage = Storage::failed(like.device(), T::DTYPE, layout.offset + layout.span(), error);
        Self::from_any(AnyTensor { storage, layout, dtype: T::DTYPE, edge: None, origin: None })
    }

    pub(crate) fn uninit_like<U: Element>(&self, op: &'static str) -> Result<Tensor<U>> {
        Tensor::uninit(op, self.device(), self.shape())
    }

    fn from_any(any: AnyTensor) -> Self {
        debug_assert_eq!(any.dtype, T::DTYPE);
        Self { any, element: PhantomData }
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.any.layout
    }

    pub(crate) fn storage(&self) -> &Storage {
        self.any.storage()
    }

    /// An untracked view. `layout` derives from this tensor's, so it stays inside the storage.
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        Self::from_any(AnyTensor {
            storage: self.any.storage.clone(),
            layout,
            dtype: T::DTYPE,
            edge: None,
            origin: None,
        })
    }

    /// The same bits as another type of the same width, untracked.
    pub(crate) fn reinterpret<U: Element>(&self) -> Tensor<U> {
        assert_eq!(T::DTYPE.bytes(), U::DTYPE.bytes());
        Tensor::from_any(AnyTensor { dtype: U::DTYPE, ..self.detach().any })
    }

    /// An untracked view of the storage as words. `layout` derives from this tensor's, and counts in those.
    pub(crate) fn word_view(&self, layout: Layout) -> Tensor<u32> {
        assert!(T::DTYPE.bytes() >= 4);
        Tensor::from_any(AnyTensor { dtype: DType::U32, ..self.with_layout(layout).any })
    }

    /// Gives this tensor the faults of `check`, which was computed only to test its inputs.
    pub(crate) fn depend_on<U: Element>(&self, op: &'static str, check: &Tensor<U>) -> Result<()> {
        self.device().link(op, check.binding(), self.binding())
    }

    pub(crate) fn shares_storage<U: Element>(&self, other: &Tensor<U>) -> bool {
        std::ptr::eq(self.storage(), other.storage())
    }

    /// The position of `axis`, which counts from the end when negative.
    pub(crate) fn axis(&self, op: &'static str, axis: isize) -> Result<usize> {
        layout::axis(op, axis, self.rank())
    }

    pub(crate) fn expect_shape(
        &self,
        op: &'static str,
        argument: &'static str,
        shape: impl AsRef<[usize]>,
    ) -> Result<()> {
        match self.shape() == shape.as_ref() {
            true => Ok(()),
            false => Err(Error::shape(op, argument, format_args!("shape {:?}", shape.as_ref()), self.shape())),
        }
    }

    pub(crate) fn expect_device(&self, op: &'static str, argument: &'static str, device: &Device) -> Result<()> {
        if self.device() == device { Ok(()) } else { Err(Error::WrongDevice { op, argument }) }
    }

    /// The tensor as a matrix whose rows are its last axis.
    pub(crate) fn rows_and_width(&self, op: &'static str) -> Result<(usize, usize)> {
        let (&width, rest) =
            self.shape().split_last().ok_or_else(|| Error::shape(op, "input", "at least one axis", &[]))?;
        Ok((rest.iter().product(), width))
    }
}

/// Describes the tensor without reading it. `Display` prints the elements.
impl<T: Element> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.any.fmt(f)
    }
}
