//! Tests of vulkern's checks and of the schema format, on kernels that are built as a user's would be.
//!
//! The kernels of schemas/broken.json keep or break their contracts as their arguments say.
#![cfg(test)]

#[path = "../../common/mod.rs"]
mod common;

mod kernels {
    vulkern::include_kernels!();
}

mod audit;
mod checked;
mod contracts;
mod custom;
mod features;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use vulkern::{Device, Element, Error, Fault, FaultKind, Mode, Result, Tensor};

/// `Fast` is among them because a user's kernel runs checked there too.
fn all_modes() -> &'static [Device; 3] {
    static DEVICES: LazyLock<[Device; 3]> =
        LazyLock::new(|| [Mode::Audit, Mode::Checked, Mode::Fast].map(common::own_device).map(common::share));
    // Tests take turns, since one would clear another's faults.
    static TURNS: Mutex<()> = Mutex::new(());
    thread_local!(static TURN: MutexGuard<'static, ()> = TURNS.lock().unwrap_or_else(PoisonError::into_inner));
    TURN.with(|_| &*DEVICES)
}

fn audited() -> &'static Device {
    &all_modes()[0]
}

fn tensor<T: Element>(device: &Device, data: &[T]) -> Result<Tensor<T>> {
    Tensor::from_slice(device, data, [data.len()])
}

/// Waits for the device, which must report a fault, and lets the test look at what the kernel has left.
#[track_caller]
fn next_fault(device: &Device) -> Fault {
    match device.synchronize() {
        Err(Error::Fault(fault)) => device.clear_faults().map(|()| *fault).unwrap(),
        other => panic!("expected a fault, got {other:?}"),
    }
}

#[track_caller]
fn expect_fault(device: &Device, kind: FaultKind, kernel: &str, buffer: &str, index: usize) -> Fault {
    let fault = next_fault(device);
    assert_eq!((fault.kind, fault.kernel, fault.buffer, fault.index), (kind, kernel, buffer, index), "{fault}");
    fault
}
