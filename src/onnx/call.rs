//! How an op reads its inputs and attributes. Whatever is missing, or has the wrong type, is an error.

use super::file::tensors;
use super::graph::{Attribute, Call, FixedMask, Graph};
use super::host::{Host, Scalar, ensure, invalid};
use super::value::{Value, joint_type, position, wrong_type};
use crate::{DType, Device, Element, Result, Tensor};

/// A size, a count or a step. The limit keeps the product of two from overflowing.
pub fn size(value: i64) -> Result<usize> {
    ensure!((0..=i32::MAX.into()).contains(&value), "{value} is no size");
    Ok(value as usize)
}

pub fn sizes(values: &[i64]) -> Result<Vec<usize>> {
    values.iter().copied().map(size).collect()
}

/// Declares a method that gives an attribute of one type, if the node has it.
macro_rules! attributes {
    ($($name:ident: $variant:ident($value:ident) -> $type:ty = $result:expr;)*) => {$(
        pub fn $name(&self, name: &str) -> Result<Option<$type>> {
            match self.node.attributes.get(name) {
                None => Ok(None),
                Some(Attribute::$variant($value)) => Ok(Some($result)),
                Some(_) => Err(invalid(format_args!("the attribute `{name}` has the wrong type"))),
            }
        }
    )*};
}

pub fn required<V>(value: Option<V>, name: &str) -> Result<V> {
    value.ok_or_else(|| invalid(format_args!("`{name}` is missing")))
}

impl Call<'_> {
    attributes! {
        int: Int(value) -> i64 = *value;
        float: Float(value) -> f32 = *value;
        text: Text(value) -> &str = value;
        ints: Ints(values) -> &[i64] = values;
        floats: Floats(values) -> &[f32] = values;
        texts: Texts(values) -> &[String] = values;
        table: Tensor(value) -> &Host = value;
        subgraph: Graph(value) -> &Graph = value;
        mask: Mask(value) -> &FixedMask = value;
    }

    pub fn int_or(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.int(name)?.unwrap_or(default))
    }

    pub fn float_or(&self, name: &str, default: f32) -> Result<f32> {
        Ok(self.float(name)?.unwrap_or(default))
    }

    pub fn text_or(&self, name: &str, default: &'static str) -> Result<&str> {
        Ok(self.text(name)?.unwrap_or(default))
    }

    /// An attribute that names a type. 0 leaves it open.
    pub fn element_type(&self, name: &str) -> Result<Option<DType>> {
        self.int(name)?.filter(|&code| code != 0).map(|code| tensors::dtype(code).map_err(invalid)).transpose()
    }

    /// An attribute that is off by default.
    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.int_or(name, 0)? != 0)
    }

    /// An attribute that must be there, and at least 1.
    pub fn count(&self, name: &str) -> Result<usize> {
        let value = size(required(self.int(name)?, name)?)?;
        ensure!(value > 0, "`{name}` is 0");
        Ok(value)
    }

    /// The attribute `axis`, among those of the first input.
    pub fn axis_or(&self, default: i64) -> Result<usize> {
        position(self.int_or("axis", default)?, self.input(0)?.rank())
    }

    pub fn device(&self) -> &Device {
        self.frame.device
    }

    pub fn wants(&self, output: usize) -> bool {
        self.node.output(output).is_some()
    }

    pub fn optional(&self, at: usize) -> Option<&Value> {
        self.inputs.get(at)?.as_ref()
    }

    pub fn input(&self, at: usize) -> Result<&Value> {
        self.optional(at).ok_or_else(|| invalid(format_args!("input {at} is missing")))
    }

    pub fn picked<const N: usize>(&self, inputs: [usize; N]) -> [Option<Value>; N] {
        inputs.map(|at| self.optional(at).cloned())
    }

    /// The same node on other inputs, for an op that is another one in disguise.
    pub fn with_inputs(&self, inputs: impl Into<Vec<Option<Value>>>) -> Self {
        Call { inputs: inputs.into(), ..*self }
    }

    /// The inputs from `start` on, none of which may be left out.
    pub fn rest(&self, start: usize) -> Result<Vec<Value>> {
        (start..self.inputs.len()).map(|at| self.input(at).cloned()).collect()
    }

    /// The type in which to work on those of these inputs that are there.
    pub fn dtype(&self, inputs: &[usize]) -> Result<DType> {
        joint_type(inputs.iter().filter_map(|&at| self.optional(at)))
    }

    pub fn typed<T: Element>(&self, value: &Value) -> Result<Tensor<T>> {
        value.matched(T::DTYPE)?.to_device(self.device())?.to_typed()
    }

    pub fn tensor<T: Element>(&self, at: usize) -> Result<Tensor<T>> {
        self.typed(self.input(at)?)
    }

    pub fn optional_tensor<T: Element>(&self, at: usize) -> Result<Option<Tensor<T>>> {
        self.optional(at).map(|value| self.typed(value)).transpose()
    }

    /// An input of any type, as `T`.
    pub fn converted<T: Element>(&self, at: usize) -> Result<Tensor<T>> {
        self.typed(&self.input(at)?.cast(T::DTYPE)?)
    }

    /// Runs `body` on the first input in `f32`, and rounds once: for an op that is several of ours.
    pub fn in_f32(&self, body: impl FnOnce(Tensor<f32>) -> Result<Tensor<f32>>) -> Result<Value> {
        Value::from(body(self.tensor(0)?)?).cast(self.input(0)?.dtype())
    }

    /// An input of integers as `i32`. What does not fit stays out of every range.
    pub fn indices(&self, at: usize) -> Result<Tensor<i32>> {
        let (least, most) = (i32::MIN.into(), i32::MAX.into());
        match self.input(at)? {
            x if x.dtype().is_float() || x.dtype() == DType::Bool => Err(wrong_type("an integer", x.dtype())),
            Value::Host(x) => {
                let values = x.values().map(|value| Scalar::Int(value.int().clamp(least, most)));
                self.typed(&Host::new(DType::I32, &x.shape, values).into())
            }
            x if x.dtype() == DType::I64 => self.tensor::<i64>(at)?.clamp(least as f64, most as f64)?.cast(),
            _ => self.converted(at),
        }
    }

    /// The elements of an input that is a setting. If they depend on data, the graph is split here.
    pub fn host_values(&self, at: usize) -> Result<Option<Vec<Scalar>>> {
        const MOST: usize = 1 << 20;
        let read = |value: &Value| {
            ensure!(value.numel() <= MOST, "input {at} is a setting, and has {} elements", value.numel());
            Ok(value.to_host()?.values().collect())
        };
        self.optional(at).map(read).transpose()
    }

    pub fn host_ints(&self, at: usize) -> Result<Option<Vec<i64>>> {
        Ok(self.host_values(at)?.map(|values| values.into_iter().map(Scalar::int).collect()))
    }

    pub fn host_sizes(&self, at: usize) -> Result<Vec<usize>> {
        sizes(&required(self.host_ints(at)?, "an input of sizes")?)
    }

    pub fn host_scalar(&self, at: usize) -> Result<Option<Scalar>> {
        let Some(values) = self.host_values(at)? else { return Ok(None) };
        ensure!(values.len() == 1, "input {at} has {} elements, not one", values.len());
        Ok(Some(values[0]))
    }

    pub fn host_int(&self, at: usize) -> Result<i64> {
        Ok(required(self.host_scalar(at)?, "a scalar input")?.int())
    }

    /// A list that is an input in newer opsets, and the attribute `name` in older ones.
    pub fn list(&self, at: usize, name: &str) -> Result<Option<Vec<i64>>> {
        match self.ints(name)? {
            Some(values) => {
                ensure!(self.optional(at).is_none(), "`{name}` is both an attribute and an input");
                Ok(Some(values.to_vec()))
            }
            None => self.host_ints(at),
        }
    }

    /// 0, 1, … along the first of `rank` axes.
    pub fn positions(&self, len: usize, rank: usize) -> Result<Tensor<i32>> {
        Tensor::arange(self.device(), 0, len as f64, 1)?.reshape([&[len][..], &vec![1; rank - 1]].concat())
    }
}
