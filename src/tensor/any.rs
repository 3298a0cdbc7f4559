//! A tensor whose element type is known only at run time.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::autograd::Edge;
use super::{Element, Layout, Tensor};
use crate::runtime::Storage;
use crate::{DType, Device};

/// A [`Tensor`] of any element type, as optimisers and [`Gradients`](crate::Gradients) hold them.
#[derive(Clone)]
pub struct AnyTensor {
    pub(super) storage: Arc<Storage>,
    pub(super) layout: Layout,
    pub(super) dtype: DType,
    pub(super) edge: Option<Edge>,
    pub(crate) origin: Option<Arc<Origin>>,
}

/// What an entry of a [`StateDict`] has to tell whoever saves or loads it.
#[allow(clippy::large_enum_variant)] // It lies behind an `Arc`.
pub(crate) enum Origin {
    /// It is part of an optimiser's state for one parameter, and fits no other.
    Optimizer {
        algorithm: &'static str,
        parameter: AnyTensor,
        /// How many of the optimiser's parameters were made before this one.
        seniority: usize,
    },
    /// It is a place in an order of data, and means nothing in any other than this.
    Order(String),
    /// A module has listed another tensor under the same name, which the map could not keep.
    NameClash,
}

/// Tensors by name. They share their owner's storage, so writing to them changes it.
pub type StateDict = BTreeMap<String, AnyTensor>;

impl AnyTensor {
    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The number of elements.
    pub fn numel(&self) -> usize {
        self.layout.numel()
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.storage.device()
    }

    /// The typed tensor, if the elements are `T`.
    pub fn downcast<T: Element>(&self) -> Option<Tensor<T>> {
        (self.dtype == T::DTYPE).then(|| Tensor::from_any(self.clone()))
    }

    /// As [`downcast`](Self::downcast), with an error for another type.
    pub fn to_typed<T: Element>(&self) -> crate::Result<Tensor<T>> {
        self.downcast()
            .ok_or_else(|| crate::Error::argument("to_typed", "self", format_args!("a tensor of {}", T::DTYPE), self))
    }

    pub(crate) fn with_origin(self, origin: Origin) -> Self {
        Self { origin: Some(Arc::new(origin)), ..self }
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    /// Equal for tensors that are the same elements, as tied weights are.
    pub(crate) fn identity(&self) -> (usize, usize, Vec<usize>) {
        (Arc::as_ptr(&self.storage).addr(), self.layout.offset, [self.shape(), self.layout.strides()].concat())
    }

    /// For callers that have matched on the element type.
    pub(crate) fn typed<T: Element>(&self) -> Tensor<T> {
        self.downcast().expect("the element type was checked")
    }
}

/// Evaluates `$body` with `$T` as the float type that `$dtype` names. Only floats are ever tracked.
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::DType::F16 => {
                type $T = $crate::f16;
                $body
            }
            $crate::DType::Bf16 => {
                type $T = $crate::bf16;
                $body
            }
            $crate::DType::F32 => {
                type $T = f32;
                $body
            }
            other => unreachable!("{other} is no float"),
        }
    };
}
pub(crate) use with_float;

impl<T: Element> From<Tensor<T>> for AnyTensor {
    fn from(tensor: Tensor<T>) -> Self {
        tensor.any
    }
}

impl<T: Element> From<&Tensor<T>> for AnyTensor {
    fn from(tensor: &Tensor<T>) -> Self {
        tensor.any.clone()
    }
}

impl From<&AnyTensor> for AnyTensor {
    fn from(tensor: &Self) -> Self {
        tensor.clone()
    }
}

impl fmt::Debug for AnyTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tracked = if self.is_tracked() { ", tracked" } else { "" };
        write!(f, "Tensor<{}>({:?}{tracked})", self.dtype, self.shape())
    }
}
