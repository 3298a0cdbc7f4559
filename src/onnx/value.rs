//! What flows along a graph's edges: a tensor on the host or on the device, with views that serve both.

use std::sync::Arc;

use super::host::{Host, OP, count, dot, ensure, folds, invalid};
use crate::tensor::{MAX_RANK, broadcast_shape};
use crate::{AnyTensor, DType, Device, Element, Error, Result, Tensor, dispatch};

#[derive(Debug, Clone)]
#[allow(clippy::large_enum_variant)] // Few are alive at a time.
pub enum Value {
    /// It depends only on constants and on shapes, so a graph may fix it.
    Host(Arc<Host>),
    Device(AnyTensor),
}

impl From<Host> for Value {
    fn from(host: Host) -> Self {
        Self::Host(Arc::new(host))
    }
}

impl From<AnyTensor> for Value {
    fn from(tensor: AnyTensor) -> Self {
        Self::Device(tensor)
    }
}

impl<T: Element> From<Tensor<T>> for Value {
    fn from(tensor: Tensor<T>) -> Self {
        Self::Device(tensor.into())
    }
}

/// Evaluates `$body` with `$T` as a type of one class, and returns an error for any other.
macro_rules! for_floats {
    ($dtype:expr, $T:ident => $body:expr) => {{
        let dtype = $dtype;
        let wrong = || $crate::onnx::value::wrong_type("a float", dtype);
        $crate::dispatch!(dtype, $T => float: $body, integer: return Err(wrong()), bool: return Err(wrong()))
    }};
}

macro_rules! for_integers {
    ($dtype:expr, $T:ident => $body:expr) => {{
        let dtype = $dtype;
        let wrong = || $crate::onnx::value::wrong_type("an integer", dtype);
        $crate::dispatch!(dtype, $T => float: return Err(wrong()), integer: $body, bool: return Err(wrong()))
    }};
}

macro_rules! for_numbers {
    ($dtype:expr, $T:ident => $body:expr) => {{
        let dtype = $dtype;
        let wrong = || $crate::onnx::value::wrong_type("a number", dtype);
        $crate::dispatch!(dtype, $T => float: $body, integer: $body, bool: return Err(wrong()))
    }};
}
pub(super) use {for_floats, for_integers, for_numbers};

pub fn wrong_type(expected: &str, got: DType) -> Error {
    invalid(format_args!("expected {expected} type, got {got}"))
}

/// The position of an axis that counts from the end when negative.
pub fn position(axis: i64, rank: usize) -> Result<usize> {
    crate::tensor::axis(OP, axis as isize, rank)
}

/// The positions of axes, none of which may come twice.
pub fn positions(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    ensure!(axes.len() <= rank, "{} axes are listed for rank {rank}", axes.len());
    let found: Vec<usize> = axes.iter().map(|&axis| position(axis, rank)).collect::<Result<_>>()?;
    ensure!((0..found.len()).all(|at| !found[..at].contains(&found[at])), "an axis is twice in {axes:?}");
    Ok(found)
}

pub fn joint_shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    Ok(broadcast_shape(a, b).ok_or_else(|| invalid(format_args!("{a:?} and {b:?} do not broadcast")))?.to_vec())
}

pub fn signed(values: &[usize]) -> Vec<isize> {
    values.iter().map(|&value| value as isize).collect()
}

/// Holds a shape on the host to a device's limits, so that no arithmetic on it overflows.
pub fn expect_shape(shape: &[usize]) -> Result<()> {
    Error::within(OP, shape.len(), MAX_RANK, "axes in a tensor")?;
    let elements = shape.iter().fold(1u128, |count, &size| count.saturating_mul(size.max(1) as u128));
    Error::within(OP, elements, u32::MAX, "elements in a tensor")
}

impl Value {
    pub fn dtype(&self) -> DType {
        match self {
            Self::Host(x) => x.dtype,
            Self::Device(x) => x.dtype(),
        }
    }

    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Host(x) => &x.shape,
            Self::Device(x) => x.shape(),
        }
    }

    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    pub fn numel(&self) -> usize {
        count(self.shape())
    }

    /// The sizes of exactly `N` axes.
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        dims(self.shape())
    }

    pub fn as_host(&self) -> Option<&Host> {
        match self {
            Self::Host(x) => Some(x),
            Self::Device(_) => None,
        }
    }

    /// The one element of a constant.
    pub fn known_number(&self) -> Option<f64> {
        Some(self.as_host()?.item()?.float())
    }

    /// The elements. Reading them from the device ends a captured graph.
    pub fn to_host(&self) -> Result<Arc<Host>> {
        match self {
            Self::Host(x) => Ok(x.clone()),
            Self::Device(x) => Host::read(x).map(Arc::new),
        }
    }

    pub fn to_device(&self, device: &Device) -> Result<AnyTensor> {
        match self {
            Self::Host(x) => x.upload(device),
            Self::Device(x) => Ok(x.clone()),
        }
    }

    pub fn cast(&self, dtype: DType) -> Result<Self> {
        match self {
            _ if self.dtype() == dtype => Ok(self.clone()),
            Self::Host(x) => Ok(x.cast(dtype).into()),
            Self::Device(x) => x.cast(dtype).map(Self::Device),
        }
    }

    /// As an operand of `dtype`. Only floats convert, as they must in a model that runs in a half type.
    pub fn matched(&self, dtype: DType) -> Result<Self> {
        let own = self.dtype();
        ensure!(own == dtype || own.is_float() && dtype.is_float(), "expected an input of {dtype}, got {own}");
        match self {
            Self::Host(x) if own != dtype => Ok(x.saturated(dtype).into()),
            _ => self.cast(dtype),
        }
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        expect_shape(shape)?;
        ensure!(count(shape) == self.numel(), "{:?} cannot be reshaped to {shape:?}", self.shape());
        match self {
            Self::Host(x) => Ok(Host { shape: shape.to_vec(), ..Host::clone(x) }.into()),
            Self::Device(x) => x.reshape(shape).map(Self::Device),
        }
    }

    /// `order` has each axis once.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        match self {
            Self::Host(x) => {
                let reordered = |values: &[usize]| order.iter().map(|&axis| values[axis]).collect::<Vec<_>>();
                let strides = reordered(&x.strides());
                Ok(x.picked(&reordered(&x.shape), |index| dot(index, &strides)).into())
            }
            Self::Device(x) => x.permute(signed(order)).map(Self::Device),
        }
    }

    /// Broadcast against `shape`, in both directions.
    pub fn expand(&self, shape: &[usize], device: &Device) -> Result<Self> {
        let shape = joint_shape(self.shape(), shape)?;
        expect_shape(&shape)?;
        match self {
            Self::Host(x) if folds(&shape) => Ok(x.expanded(&shape).into()),
            _ => self.to_device(device)?.expand(shape).map(Self::Device),
        }
    }

    /// `len` indices of `axis` from `start`, `step` apart. All are in range.
    pub fn strided(&self, axis: usize, start: usize, len: usize, step: isize) -> Result<Self> {
        let index = |at: usize| start.wrapping_add_signed(at as isize * step);
        match self {
            Self::Host(x) => Ok(x.selected(axis, &(0..len).map(index).collect::<Vec<_>>()).into()),
            Self::Device(x) if len <= 1 => x.narrow(axis as isize, start * len, len).map(Self::Device),
            Self::Device(x) => {
                let (first, last) = (start.min(index(len - 1)) as isize, start.max(index(len - 1)) as isize);
                let y = x.slice(axis as isize, first..=last, step.unsigned_abs())?;
                Ok(if step > 0 {
                    y.into()
                } else {
                    dispatch!(y.dtype(), T => y.to_typed::<T>()?.flip(axis as isize)?.into())
                })
            }
        }
    }

    pub fn narrow(&self, axis: usize, start: usize, len: usize) -> Result<Self> {
        let fits = self.shape().get(axis).is_some_and(|&size| start.saturating_add(len) <= size);
        ensure!(fits, "axis {axis} of {:?} has no {start} + {len} indices", self.shape());
        self.strided(axis, start, len, 1)
    }

    /// One index of `axis`, without that axis.
    pub fn select(&self, axis: usize, index: usize) -> Result<Self> {
        self.narrow(axis, index, 1)?.reshape(&[&self.shape()[..axis], &self.shape()[axis + 1..]].concat())
    }

    /// `axis` is at most the rank.
    pub fn unsqueeze(&self, axis: usize) -> Result<Self> {
        self.reshape(&[&self.shape()[..axis], &[1], &self.shape()[axis..]].concat())
    }

    pub fn concat(parts: &[Self], axis: i64, device: &Device) -> Result<Self> {
        let dtype = joint_type(parts)?;
        let axis = position(axis, parts[0].rank())?;
        let mut shape = parts[0].shape().to_vec();
        let others = |shape: &[usize]| [&shape[..axis], &shape[axis + 1..]].concat();
        let fits = |part: &Self| part.rank() == shape.len() && others(part.shape()) == others(&shape);
        ensure!(parts.iter().all(fits), "{:?} cannot be joined", parts.iter().map(Self::shape).collect::<Vec<_>>());
        shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
        let parts: Vec<Self> = parts.iter().map(|part| part.matched(dtype)).collect::<Result<_>>()?;
        if let (Some(hosts), true) = (parts.iter().map(Self::as_host).collect::<Option<Vec<_>>>(), folds(&shape)) {
            let (rows, mut bytes) = (count(&shape[..axis]), Vec::new());
            for row in 0..rows {
                hosts.iter().for_each(|x| bytes.extend(&x.bytes[row * x.bytes.len() / rows..][..x.bytes.len() / rows]));
            }
            return Ok(Host { dtype, shape, bytes }.into());
        }
        dispatch!(dtype, T => {
            let parts: Vec<Tensor<T>> = parts.iter().map(|x| x.to_device(device)?.to_typed()).collect::<Result<_>>()?;
            Ok(Tensor::concat(&parts, axis as isize)?.into())
        })
    }
}

pub fn dims<const N: usize>(shape: &[usize]) -> Result<[usize; N]> {
    shape.try_into().map_err(|_| Error::shape(OP, "input", format_args!("{N} axes"), shape))
}

/// The type in which an op on these works: the narrowest, so that a half spreads from the weights to all that meets them.
pub fn joint_type<'a>(values: impl IntoIterator<Item = &'a Value>) -> Result<DType> {
    values.into_iter().map(Value::dtype).min_by_key(|dtype| dtype.bytes()).ok_or_else(|| invalid("it has no inputs"))
}
