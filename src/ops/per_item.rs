//! Settings that are either one for a whole batch or one for each of its items.

use std::fmt::{Debug, Display};

use crate::{Device, Element, Error, Result, Tensor};

/// A setting of an image or audio op: a value `V` for the whole batch, or a `&Tensor` with one for each item.
///
/// The tensor has the shape of `V` after a batch axis: a vector for `f32`, and [batch, 2, 3] for `[[f32; 3]; 2]`.
/// Without that axis, or with 1 there, all items share it. It is read on the device, so a captured graph sees its new
/// values at each replay. For the same reason only a plain value is tested, and each op says what a tensor's bad
/// value gives.
pub trait PerItem<V: sealed::Value>: sealed::Sealed<V> {}

mod sealed {
    use crate::{Element, Tensor};

    /// An element, or an array of values.
    pub trait Value: Copy + std::fmt::Debug {
        type Element: Element;
        fn shape() -> Vec<usize>;
        fn elements(self) -> Vec<Self::Element>;
    }

    pub enum Given<'a, V: Value> {
        Plain(V),
        Tensor(&'a Tensor<V::Element>),
    }

    pub trait Sealed<V: Value> {
        fn given(&self) -> Given<'_, V>;
    }
}
use sealed::{Given, Sealed, Value};

macro_rules! values {
    ($($type:ty),*) => {$(
        impl Value for $type {
            type Element = Self;

            fn shape() -> Vec<usize> {
                Vec::new()
            }

            fn elements(self) -> Vec<Self> {
                vec![self]
            }
        }
    )*};
}
values!(f32, i32, bool);

impl<V: Value, const N: usize> Value for [V; N] {
    type Element = V::Element;

    fn shape() -> Vec<usize> {
        [vec![N], V::shape()].concat()
    }

    fn elements(self) -> Vec<V::Element> {
        self.into_iter().flat_map(V::elements).collect()
    }
}

impl<V: Value> PerItem<V> for V {}

impl<V: Value> Sealed<V> for V {
    fn given(&self) -> Given<'_, V> {
        Given::Plain(*self)
    }
}

impl<V: Value> PerItem<V> for &Tensor<V::Element> {}

impl<V: Value> Sealed<V> for &Tensor<V::Element> {
    fn given(&self) -> Given<'_, V> {
        Given::Tensor(self)
    }
}

/// The batch that an op's settings are for.
#[derive(Clone, Copy)]
pub struct Items<'a> {
    pub op: &'static str,
    pub device: &'a Device,
    pub count: usize,
}

impl Items<'_> {
    /// A setting as a contiguous tensor, which a kernel indexes modulo its length. A plain value must be `valid`.
    pub fn setting<V: Value>(
        self,
        name: &'static str,
        setting: impl PerItem<V>,
        expected: impl Display,
        valid: impl Fn(V) -> bool,
    ) -> Result<Tensor<V::Element>> {
        let op = self.op;
        let shape = V::shape();
        match setting.given() {
            Given::Plain(value) if valid(value) => Tensor::from_slice(self.device, &value.elements(), shape),
            Given::Plain(value) => Err(Error::argument(op, name, expected, value)),
            Given::Tensor(tensor) => match tensor.shape().strip_suffix(&shape[..]) {
                Some([] | [1]) => self.operand(name, tensor),
                Some(&[count]) if count == self.count => self.operand(name, tensor),
                _ => {
                    let each = [&[self.count][..], &shape].concat();
                    Err(Error::shape(op, name, format_args!("shape {each:?} or {shape:?}"), tensor.shape()))
                }
            },
        }
    }

    pub fn finite(self, name: &'static str, setting: impl PerItem<f32>) -> Result<Tensor<f32>> {
        self.setting(name, setting, "finite", f32::is_finite)
    }

    pub fn not_negative(self, name: &'static str, setting: impl PerItem<f32>) -> Result<Tensor<f32>> {
        self.setting(name, setting, "finite and not negative", |value| value.is_finite() && value >= 0.0)
    }

    pub fn fraction(self, name: &'static str, setting: impl PerItem<f32>) -> Result<Tensor<f32>> {
        self.setting(name, setting, "from 0 to 1", |value| (0.0..=1.0).contains(&value))
    }

    /// The two ends of a range, either of which may be infinite.
    pub fn bounds(self, low: impl PerItem<f32>, high: impl PerItem<f32>) -> Result<[Tensor<f32>; 2]> {
        let least = if let Given::Plain(low) = low.given() { low } else { f32::NEG_INFINITY };
        let low = self.setting("low", low, "a number", |low| !low.is_nan())?;
        Ok([low, self.setting("high", high, "at least `low`", |high| high >= least)?])
    }

    /// Any other tensor that the op reads, made contiguous.
    pub fn operand<T: Element>(self, name: &'static str, tensor: &Tensor<T>) -> Result<Tensor<T>> {
        tensor.expect_device(self.op, name, self.device)?;
        tensor.expect_untracked(self.op)?;
        tensor.untracked_contiguous(self.op)
    }

    /// An error that names the argument, unless its value is `valid`.
    pub fn expect(self, valid: bool, name: &'static str, expected: impl Display, got: impl Debug) -> Result<()> {
        if valid { Ok(()) } else { Err(Error::argument(self.op, name, expected, got)) }
    }
}
