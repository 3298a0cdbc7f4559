//! Reinforcement learning.

mod buffers;
mod environment;
mod policy;
mod ppo;
mod targets;

use crate::harness::*;

/// Checks a case of tool/reference/rl.py in `f32`, in both modes and on views.
fn check(name: &'static str, op: fn(&mut Inputs) -> Result<vulkern::AnyTensor>) {
    let (case, [audit, fast]) = (Case::load("rl", name, Rounding::Once), both_modes());
    for (device, layout) in [(audit, Layout::Strided), (fast, Layout::Contiguous)] {
        case.check::<f32>(Run { device, dtype: vulkern::DType::F32, layout }, op);
    }
}

/// Asserts that the device reports a fault with this message.
#[track_caller]
fn faults(device: &Device, message: &str) {
    match device.synchronize() {
        Err(error @ Error::Argument { .. }) => assert_eq!(error.to_string(), message),
        other => panic!("expected {message:?}, got {other:?}"),
    }
}
