//! The elements of a tensor of any type, as bytes on the host.

use std::ops::Range;

use super::atomic::Sink;
use crate::error::zeroed;
use crate::{AnyTensor, DType, Element, Result, Tensor, bf16, f16, no_grad};

/// The bytes of a tensor that the host holds at a time.
const READ_BYTES: usize = 64 << 20;

macro_rules! with_typed {
    ($any:expr, $tensor:ident => $body:expr) => {
        with_typed!($any, $tensor => $body;
            F32: f32, F16: f16, Bf16: bf16, I64: i64, I32: i32, U32: u32, I8: i8, U8: u8, Bool: bool)
    };
    ($any:expr, $tensor:ident => $body:expr; $($dtype:ident: $type:ty),*) => {
        match $any.dtype() {
            $(DType::$dtype => {
                let $tensor = $any.typed::<$type>();
                $body
            })*
        }
    };
}

/// Gives `sink` the elements in row-major order. It waits for the device, and reports their faults.
pub fn read_into(op: &'static str, any: &AnyTensor, sink: Sink) -> Result<()> {
    let (size, len) = (any.dtype().bytes(), any.numel() * any.dtype().bytes());
    let (dense, offset) =
        with_typed!(any, tensor => tensor.untracked_contiguous(op).map(|x| (AnyTensor::from(&x), x.layout().offset)))?;
    let mut bytes = zeroed(op, len.min(READ_BYTES))?;
    for start in (0..len).step_by(READ_BYTES) {
        let piece = &mut bytes[..(len - start).min(READ_BYTES)];
        dense.storage().download(op, offset + start / size, piece)?.report()?;
        sink(piece)?;
    }
    Ok(())
}

#[cfg(any(test, feature = "mpi"))]
pub fn read(op: &'static str, any: &AnyTensor) -> Result<Vec<u8>> {
    let mut bytes = zeroed(op, any.numel() * any.dtype().bytes())?;
    let mut rest = &mut bytes[..];
    read_into(op, any, &mut |piece| {
        rest.split_off_mut(..piece.len()).into_iter().for_each(|own| own.copy_from_slice(piece));
        Ok(())
    })?;
    Ok(bytes)
}

/// A copy on the device.
pub fn copied(op: &'static str, any: &AnyTensor) -> Result<AnyTensor> {
    with_typed!(any, tensor => copy_of(op, &tensor))
}

fn copy_of<T: Element>(op: &'static str, tensor: &Tensor<T>) -> Result<AnyTensor> {
    let copy = tensor.uninit_like::<T>(op)?;
    copy.assign(op, tensor)?;
    Ok(copy.into())
}

pub fn expect_writable(op: &'static str, any: &AnyTensor) -> Result<()> {
    any.storage().expect_writable_by_host(op)?;
    no_grad(|| with_typed!(any, tensor => tensor.expect_writable(op)))
}

/// Overwrites a writable tensor with the bytes that `source` gives for each range of its elements, on any thread.
pub fn write(op: &'static str, any: &AnyTensor, source: impl Fn(Range<usize>) -> Result<Vec<u8>> + Sync) -> Result<()> {
    let size = any.dtype().bytes();
    with_typed!(any, tensor => {
        let dense = if tensor.is_contiguous() { tensor.clone() } else { tensor.uninit_like(op)? };
        dense.storage().upload_from(op, dense.layout().offset, size * any.numel(), |bytes, write| {
            source(bytes.start / size..bytes.end / size).map(|piece| write(&piece))
        })?;
        if tensor.is_contiguous() { Ok(()) } else { tensor.assign(op, &dense) }
    })
}
