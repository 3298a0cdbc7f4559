//! The elements of a tensor of any type, as bytes on the host.

use crate::{AnyTensor, DType, Result, bf16, f16, no_grad};

macro_rules! with_typed {
    ($any:expr, $tensor:ident => $body:expr) => {
        with_typed!($any, $tensor => $body; F32: f32, F16: f16, Bf16: bf16, I32: i32, U32: u32, U8: u8, Bool: bool)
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

/// In row-major order. It waits for the device, and reports this thread's faults.
pub fn read(op: &'static str, any: &AnyTensor) -> Result<Vec<u8>> {
    let mut bytes = vec![0; any.numel() * any.dtype().bytes()];
    with_typed!(any, tensor => tensor.dense(op).and_then(|x| x.storage().download(op, x.layout().offset, &mut bytes)))?;
    Ok(bytes)
}

pub fn expect_writable(op: &'static str, any: &AnyTensor) -> Result<()> {
    no_grad(|| with_typed!(any, tensor => tensor.expect_writable(op)))
}

/// Overwrites a writable tensor with `pieces`, which hold whole elements and together all of them.
pub fn write(op: &'static str, any: &AnyTensor, pieces: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<()> {
    with_typed!(any, tensor => {
        let dense = if tensor.is_contiguous() { tensor.clone() } else { tensor.uninit_like(op)? };
        let mut at = dense.layout().offset;
        for piece in pieces {
            dense.storage().upload(op, at, piece.as_ref())?;
            at += piece.as_ref().len() / any.dtype().bytes();
        }
        if tensor.is_contiguous() { Ok(()) } else { tensor.assign(op, &dense) }
    })
}

/// Equal for tensors that are the same elements, as tied weights are.
pub fn identity(any: &AnyTensor) -> (usize, usize, Vec<usize>) {
    with_typed!(any, x => (std::ptr::from_ref(x.storage()).addr(), x.layout().offset, [x.shape(), x.strides()].concat()))
}
