//! Optimisers and all that surrounds their step.

mod algorithms;
mod fixture;
mod gradients;
mod parameters;
mod update_rule;

use vulkern::{AnyTensor, Device, Gradients, Result, Tensor, bf16, f16};

/// Gradients of ones for a parameter of each type, which are views of one element.
fn mixed(device: &Device, len: usize) -> Result<(Vec<AnyTensor>, Gradients)> {
    let a = Tensor::<f32>::ones(device, [len])?.requires_grad();
    let b = Tensor::<f16>::ones(device, [len])?.requires_grad();
    let c = Tensor::<bf16>::ones(device, [len])?.requires_grad();
    let sum = a.add(b.cast::<f32>()?)?.add(c.cast::<f32>()?)?;
    let gradients = sum.backward_with(&Tensor::ones(device, [])?.expand([len])?)?;
    Ok((vec![a.into(), b.into(), c.into()], gradients))
}
