//! From the element types of a file to those of tensors.

use bytemuck::pod_read_unaligned as read;
use safetensors::Dtype;

use crate::{DType, bf16, f16};

pub fn stored_as(dtype: DType) -> Dtype {
    match dtype {
        DType::F32 => Dtype::F32,
        DType::F16 => Dtype::F16,
        DType::Bf16 => Dtype::BF16,
        DType::I64 => Dtype::I64,
        DType::I8 => Dtype::I8,
        DType::I32 => Dtype::I32,
        DType::U32 => Dtype::U32,
        DType::U8 => Dtype::U8,
        DType::Bool => Dtype::BOOL,
    }
}

/// How the elements of one type become those of another. They pass through `f64`, which holds all that can fit,
/// but from `u64` to `i64`.
pub struct Conversion {
    from_bytes: usize,
    decode: fn(&[u8]) -> f64,
    to: DType,
    /// The bits stay, and are only checked.
    is_u64_to_i64: bool,
}

impl Conversion {
    /// `None` if the bytes serve as they are.
    pub fn between(from: Dtype, to: DType) -> Result<Option<Self>, String> {
        let decode: fn(&[u8]) -> f64 = match from {
            // Kernels take a bool for 0 or 1, and a file may hold any byte.
            Dtype::BOOL => |bytes| bytes[0].min(1).into(),
            _ if from == stored_as(to) => return Ok(None),
            Dtype::U8 => |bytes| read::<u8>(bytes).into(),
            Dtype::I8 => |bytes| read::<i8>(bytes).into(),
            Dtype::U16 => |bytes| read::<u16>(bytes).into(),
            Dtype::I16 => |bytes| read::<i16>(bytes).into(),
            Dtype::U32 => |bytes| read::<u32>(bytes).into(),
            Dtype::I32 => |bytes| read::<i32>(bytes).into(),
            Dtype::U64 => |bytes| read::<u64>(bytes) as f64,
            Dtype::I64 => |bytes| read::<i64>(bytes) as f64,
            Dtype::F16 => |bytes| read::<f16>(bytes).into(),
            Dtype::BF16 => |bytes| read::<bf16>(bytes).into(),
            Dtype::F32 => |bytes| read::<f32>(bytes).into(),
            Dtype::F64 => read::<f64>,
            _ => return Err(format!("has the type {from}, which vulkern does not read")),
        };
        let is_u64_to_i64 = (from, to) == (Dtype::U64, DType::I64);
        Ok(Some(Self { from_bytes: from.bitsize() / 8, decode, to, is_u64_to_i64 }))
    }

    /// A finite value must stay finite as a float, and any value must stay the same as an integer. `data` starts at
    /// element `first`.
    pub fn check(&self, data: &[u8], first: usize) -> Result<(), String> {
        let fits = |value: f64, bytes: &[u8]| match (self.to.is_float(), encode(self.to, value).1) {
            _ if self.is_u64_to_i64 => read::<i64>(bytes) >= 0,
            (true, rounded) => rounded.is_finite() || !value.is_finite(),
            // The greatest `i64` rounds up to 2⁶³.
            (false, rounded) => rounded == value && value < i64::MAX as f64,
        };
        let elements = self.values(data).zip(data.chunks_exact(self.from_bytes));
        match (first..).zip(elements).find(|&(_, (value, bytes))| !fits(value, bytes)) {
            Some((at, (value, _))) => Err(format!("has {value:?} at element {at}, which does not fit {}", self.to)),
            None => Ok(()),
        }
    }

    pub fn apply(&self, data: &[u8]) -> Vec<u8> {
        if self.is_u64_to_i64 {
            return data.to_vec();
        }
        let mut bytes = vec![0; data.len() / self.from_bytes * self.to.bytes()];
        for (element, value) in bytes.chunks_exact_mut(self.to.bytes()).zip(self.values(data)) {
            element.copy_from_slice(&encode(self.to, value).0.to_le_bytes()[..element.len()]);
        }
        bytes
    }

    fn values(&self, data: &[u8]) -> impl Iterator<Item = f64> {
        data.chunks_exact(self.from_bytes).map(self.decode)
    }
}

/// The bits of the nearest element, and its value. Halves round from `f32`, as in PyTorch.
fn encode(dtype: DType, value: f64) -> (u64, f64) {
    let single = value as f32;
    match dtype {
        DType::F32 => (single.to_bits().into(), single.into()),
        DType::F16 => (f16::from_f32(single).to_bits().into(), f16::from_f32(single).into()),
        DType::Bf16 => (bf16::from_f32(single).to_bits().into(), bf16::from_f32(single).into()),
        DType::I64 => (value as i64 as u64, value as i64 as f64),
        DType::I32 => (value as i32 as u64, (value as i32).into()),
        DType::U32 => ((value as u32).into(), (value as u32).into()),
        DType::I8 => (value as i8 as u64, (value as i8).into()),
        DType::U8 => ((value as u8).into(), (value as u8).into()),
        DType::Bool => ((value != 0.0).into(), (value != 0.0).into()),
    }
}
