//! Small tensors on the host: shapes, settings and the arithmetic between them.

use crate::tensor::broadcast_shape;
use crate::{AnyTensor, DType, Device, Element, Error, Result, Tensor, bf16, dispatch, f16};

pub const OP: &str = "onnx";
/// The most elements that are folded on the host. Past that, a kernel is cheaper than an upload at each replay.
pub const MAX_FOLDED: usize = 1024;

/// One element of any type. A float is rounded to its type, and `bool` is 0 or 1.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Scalar {
    Int(i64),
    Float(f64),
}

impl Scalar {
    pub fn int(self) -> i64 {
        match self {
            Self::Int(value) => value,
            Self::Float(value) => value as i64,
        }
    }

    pub fn float(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// The bits of the element that [`Tensor::cast`] would give.
    fn bits(self, dtype: DType) -> u64 {
        let single = self.float() as f32;
        match (dtype, self) {
            (DType::F32, _) => single.to_bits().into(),
            (DType::F16, _) => f16::from_f32(single).to_bits().into(),
            (DType::Bf16, _) => bf16::from_f32(single).to_bits().into(),
            (DType::Bool, _) => (self.float() != 0.0).into(),
            (DType::I32, Self::Float(value)) => value as i32 as u64,
            (DType::U32, Self::Float(value)) => (value as u32).into(),
            (DType::I64 | DType::I32 | DType::I8 | DType::U32 | DType::U8, _) => self.int() as u64,
        }
    }

    fn of(dtype: DType, bytes: &[u8]) -> Self {
        use bytemuck::pod_read_unaligned as read;
        match dtype {
            DType::F32 => Self::Float(read::<f32>(bytes).into()),
            DType::F16 => Self::Float(read::<f16>(bytes).into()),
            DType::Bf16 => Self::Float(read::<bf16>(bytes).into()),
            DType::I64 => Self::Int(read(bytes)),
            DType::I32 => Self::Int(read::<i32>(bytes).into()),
            DType::I8 => Self::Int(read::<i8>(bytes).into()),
            DType::U32 => Self::Int(read::<u32>(bytes).into()),
            DType::U8 => Self::Int(bytes[0].into()),
            DType::Bool => Self::Int((bytes[0] != 0).into()),
        }
    }
}

impl From<bool> for Scalar {
    fn from(value: bool) -> Self {
        Self::Int(value.into())
    }
}

/// A dense tensor on the host. Two are equal if their bits are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

/// The elements of `shape`, or `usize::MAX` if they cannot be counted.
pub fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}

/// Whether a tensor of this shape is small enough to fold. An empty axis counts as 1, which bounds every loop.
pub fn folds(shape: &[usize]) -> bool {
    shape.iter().fold(1usize, |count, &size| count.saturating_mul(size.max(1))) <= MAX_FOLDED
}

impl Host {
    /// `values`, which fill `shape`, as `dtype`.
    pub fn new(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = Scalar>) -> Self {
        let element = |value: Scalar| value.bits(dtype).to_le_bytes().into_iter().take(dtype.bytes());
        Self { dtype, shape: shape.to_vec(), bytes: values.into_iter().flat_map(element).collect() }
    }

    pub fn scalar(dtype: DType, value: Scalar) -> Self {
        Self::new(dtype, &[], [value])
    }

    pub fn ints(values: impl IntoIterator<Item = i64, IntoIter: ExactSizeIterator>) -> Self {
        let values = values.into_iter();
        Self::new(DType::I64, &[values.len()], values.map(Scalar::Int))
    }

    /// It waits for the device, so in a capture it is an [`Error::Capture`].
    pub fn read(x: &AnyTensor) -> Result<Self> {
        let bytes = dispatch!(x.dtype(), T => bytemuck::cast_slice(&x.to_typed::<T>()?.to_vec()?).to_vec());
        Ok(Self { dtype: x.dtype(), shape: x.shape().to_vec(), bytes })
    }

    pub fn upload(&self, device: &Device) -> Result<AnyTensor> {
        upload(device, self.dtype, &self.shape, &self.bytes)
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.bytes()
    }

    pub fn get(&self, at: usize) -> Scalar {
        Scalar::of(self.dtype, &self.bytes[at * self.dtype.bytes()..][..self.dtype.bytes()])
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = Scalar> {
        (0..self.len()).map(|at| self.get(at))
    }

    /// The one element, if there is only one.
    pub fn item(&self) -> Option<Scalar> {
        (self.len() == 1).then(|| self.get(0))
    }

    pub fn cast(&self, dtype: DType) -> Self {
        if dtype == self.dtype { self.clone() } else { Self::new(dtype, &self.shape, self.values()) }
    }

    /// As a narrower float, in which finite values stay finite: masks are often the least `f32`, times 0 or 1.
    pub fn saturated(&self, dtype: DType) -> Self {
        let most = largest(dtype);
        let limited = |value: f64| if value.is_finite() { value.clamp(-most, most) } else { value };
        Self::new(dtype, &self.shape, self.values().map(|value| Scalar::Float(limited(value.float()))))
    }

    pub fn strides(&self) -> Vec<usize> {
        (0..self.shape.len()).map(|axis| count(&self.shape[axis + 1..])).collect()
    }

    /// The tensor of `shape` whose elements come from the places that `place` gives for their indices.
    pub fn picked(&self, shape: &[usize], place: impl Fn(&[usize]) -> usize) -> Self {
        let (mut index, size) = (vec![0; shape.len()], self.dtype.bytes());
        let mut bytes = Vec::new();
        for mut rest in 0..count(shape) {
            for axis in (0..shape.len()).rev() {
                (index[axis], rest) = (rest % shape[axis], rest / shape[axis]);
            }
            bytes.extend_from_slice(&self.bytes[place(&index) * size..][..size]);
        }
        Self { dtype: self.dtype, shape: shape.to_vec(), bytes }
    }

    /// `shape` is one to which this broadcasts.
    pub fn expanded(&self, shape: &[usize]) -> Self {
        let strides = self.strides();
        let steps: Vec<_> =
            self.shape.iter().zip(strides).map(|(&size, stride)| stride * usize::from(size > 1)).collect();
        self.picked(shape, |index| dot(&index[shape.len() - steps.len()..], &steps))
    }

    /// The indices `chosen` of `axis`, each of which is in range.
    pub fn selected(&self, axis: usize, chosen: &[usize]) -> Self {
        let (mut shape, strides) = (self.shape.clone(), self.strides());
        shape[axis] = chosen.len();
        self.picked(&shape, |index| {
            dot(index, &strides) - index[axis] * strides[axis] + chosen[index[axis]] * strides[axis]
        })
    }

    /// `function` of the operands' elements, broadcast. `None` if the result is too large, or if `function` declines.
    pub fn zip<const N: usize>(
        operands: [&Self; N],
        dtype: DType,
        function: impl Fn([Scalar; N]) -> Option<Scalar>,
    ) -> Option<Self> {
        let shape =
            operands.iter().try_fold(Vec::new(), |shape, x| Some(broadcast_shape(&shape, &x.shape)?.to_vec()))?;
        let full = folds(&shape).then(|| operands.map(|x| x.expanded(&shape)))?;
        let values = (0..count(&shape)).map(|at| function(full.each_ref().map(|x| x.get(at))));
        Some(Self::new(dtype, &shape, values.collect::<Option<Vec<_>>>()?))
    }
}

pub fn dot(index: &[usize], strides: &[usize]) -> usize {
    index.iter().zip(strides).map(|(index, stride)| index * stride).sum()
}

/// The largest finite value of a float type.
pub fn largest(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => f16::MAX.into(),
        DType::Bf16 => bf16::MAX.into(),
        _ => f32::MAX.into(),
    }
}

/// A tensor of these bytes, which need not be aligned.
pub fn upload(device: &Device, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<AnyTensor> {
    fn plain<T: Element + bytemuck::Pod>(device: &Device, shape: &[usize], bytes: &[u8]) -> Result<AnyTensor> {
        match bytemuck::try_cast_slice::<u8, T>(bytes) {
            // A fill fuses with what reads it.
            _ if bytes.len() == size_of::<T>() => {
                Tensor::<T>::full(device, shape, bytemuck::pod_read_unaligned(bytes)).map(Into::into)
            }
            Ok(values) => Tensor::from_slice(device, values, shape).map(Into::into),
            Err(_) => Tensor::<T>::from_slice(device, &bytemuck::pod_collect_to_vec(bytes), shape).map(Into::into),
        }
    }
    let flags = || Tensor::from_slice(device, &bytes.iter().map(|&byte| byte != 0).collect::<Vec<_>>(), shape);
    dispatch!(dtype, T =>
        float: plain::<T>(device, shape, bytes),
        integer: plain::<T>(device, shape, bytes),
        bool: flags().map(Into::into),
    )
}

/// A node that breaks the standard, or asks for what we lack.
pub fn invalid(reason: impl std::fmt::Display) -> Error {
    Error::Unsupported { op: OP, reason: reason.to_string() }
}

/// Returns [`invalid`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($reason:tt)*) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::onnx::host::invalid(format_args!($($reason)*)));
        }
    }};
}
pub(super) use ensure;
