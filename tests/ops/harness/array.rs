//! Arrays of `f64` on the host, and their way to a device in any type and layout.

use vulkern::{Device, Element, Result, Tensor, bf16, f16};

/// An element that converts to and from `f64`.
pub trait Value: Element {
    /// The greatest relative error of one rounding, and the gap between subnormals.
    const ROUNDING: (f64, f64);
    fn narrow(value: f64) -> Self;
    fn widen(self) -> f64;
}

macro_rules! values {
    ($($type:ty: $rounding:expr, $narrow:expr;)*) => {$(
        impl Value for $type {
            const ROUNDING: (f64, f64) = $rounding;

            fn narrow(value: f64) -> Self {
                $narrow(value)
            }

            fn widen(self) -> f64 {
                self.into()
            }
        }
    )*};
}

// Vulkan lets a device flush the subnormals of `f32`, which are also those of `bf16`.
values! {
    f32: (f32::EPSILON as f64 / 2.0, f32::MIN_POSITIVE as f64), |value| value as f32;
    f16: (1.0 / 2048.0, 1.0 / 16_777_216.0), f16::from_f64;
    bf16: (1.0 / 256.0, f32::MIN_POSITIVE as f64), bf16::from_f64;
    i32: (0.0, 0.0), |value| value as i32;
    u32: (0.0, 0.0), |value| value as u32;
    u8: (0.0, 0.0), |value| value as u8;
    bool: (0.0, 0.0), |value| value != 0.0;
}

/// How a tensor lies in its storage. What a view skips is NaN, so that reading it shows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Layout {
    Contiguous,
    /// Contiguous from element 1, so that no wide access is aligned.
    Offset,
    /// With the axes in reverse order, on every other element.
    Strided,
    /// With axis 1 innermost, as a convolution leaves it.
    ChannelsLast,
}

impl Layout {
    pub const ALL: [Self; 4] = [Self::Contiguous, Self::Offset, Self::Strided, Self::ChannelsLast];
}

#[derive(Debug, Clone)]
pub struct Array {
    pub shape: Vec<usize>,
    /// In row-major order.
    pub values: Vec<f64>,
}

impl Array {
    pub fn new(shape: &[usize], values: impl IntoIterator<Item = f64>) -> Self {
        let values: Vec<f64> = values.into_iter().collect();
        assert_eq!(values.len(), shape.iter().product::<usize>());
        Self { shape: shape.to_vec(), values }
    }

    pub fn from_fn(shape: &[usize], mut value: impl FnMut(&[usize]) -> f64) -> Self {
        let mut index = vec![0; shape.len()];
        let next = |_| {
            let value = value(&index);
            for axis in (0..shape.len()).rev() {
                index[axis] = (index[axis] + 1) % shape[axis];
                if index[axis] > 0 {
                    break;
                }
            }
            value
        };
        Self::new(shape, (0..shape.iter().product::<usize>()).map(next))
    }

    /// Multiples of 1/16 in [-2, 2]. Every float type holds them, and `f32` their sums and sums of products.
    pub fn random(rng: &mut fastrand::Rng, shape: &[usize]) -> Self {
        Self::from_fn(shape, |_| f64::from(rng.i32(-32..=32)) / 16.0)
    }

    /// Whole numbers below `end`.
    pub fn whole(rng: &mut fastrand::Rng, shape: &[usize], end: u32) -> Self {
        Self::from_fn(shape, |_| rng.u32(..end).into())
    }

    pub fn read<T: Value>(tensor: &Tensor<T>) -> Result<Self> {
        Ok(Self::new(tensor.shape(), tensor.to_vec()?.into_iter().map(T::widen)))
    }

    /// The position of an index in `values`.
    pub fn position(&self, index: &[usize]) -> usize {
        index.iter().zip(&self.shape).fold(0, |position, (i, size)| position * size + i)
    }

    pub fn at(&self, index: &[usize]) -> f64 {
        self.values[self.position(index)]
    }

    pub fn map(&self, function: impl Fn(f64) -> f64) -> Self {
        Self::new(&self.shape, self.values.iter().copied().map(function))
    }

    /// The sum of each row of a matrix.
    pub fn row_sums(&self) -> Vec<f64> {
        (0..self.shape[0]).map(|row| self.values[row * self.shape[1]..][..self.shape[1]].iter().sum()).collect()
    }

    /// Axis `i` of the result is `axes[i]` of this array.
    pub fn permute(&self, axes: &[usize]) -> Self {
        let (shape, mut source): (Vec<_>, _) = (axes.iter().map(|&axis| self.shape[axis]).collect(), axes.to_vec());
        Self::from_fn(&shape, |index| {
            axes.iter().zip(index).for_each(|(&axis, &i)| source[axis] = i);
            self.at(&source)
        })
    }

    pub fn upload<T: Value>(&self, device: &Device, layout: Layout) -> Result<Tensor<T>> {
        let count = self.values.len();
        match layout {
            Layout::Contiguous => tensor(device, &self.values, &self.shape),
            Layout::ChannelsLast => {
                let rank = self.shape.len();
                let there: Vec<usize> = (0..rank).filter(|&axis| axis != 1).chain((rank > 1).then_some(1)).collect();
                let back: Vec<_> =
                    (0..rank).map(|axis| there.iter().position(|&a| a == axis).unwrap() as isize).collect();
                self.permute(&there).upload(device, Layout::Contiguous)?.permute(back)
            }
            Layout::Offset => {
                let padded = [&[f64::NAN][..], &self.values, &[f64::NAN]].concat();
                vector(device, &padded)?.narrow(0, 1, count)?.reshape(&self.shape)
            }
            Layout::Strided => {
                let axes: Vec<usize> = (0..self.shape.len()).rev().collect();
                let reversed = self.permute(&axes);
                let spaced: Vec<f64> = reversed.values.iter().flat_map(|&value| [f64::NAN, value]).collect();
                let axes: Vec<isize> = axes.iter().map(|&axis| axis as isize).collect();
                vector(device, &spaced)?.slice(0, 1.., 2)?.reshape(&reversed.shape)?.permute(axes)
            }
        }
    }
}

pub fn tensor<T: Value>(device: &Device, values: &[f64], shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
    Tensor::from_slice(device, &values.iter().map(|&value| T::narrow(value)).collect::<Vec<_>>(), shape)
}

pub fn vector<T: Value>(device: &Device, values: &[f64]) -> Result<Tensor<T>> {
    tensor(device, values, [values.len()])
}
