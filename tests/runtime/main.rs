//! Tests of all that surrounds the ops: the runtime, training, files and the examples.

#[path = "../common/mod.rs"]
mod common;

mod artifacts;
mod bad_batches;
mod capture;
mod checkpoint;
#[cfg(feature = "hub")]
mod classify;
mod diffusion;
#[cfg(all(feature = "mpi", target_os = "linux"))]
mod distributed;
mod endurance;
mod faults;
mod fusion;
mod gpt;
#[cfg(feature = "hub")]
mod hub;
mod interleaving;
mod interop;
mod layers;
mod lifecycle;
mod limits;
mod loader;
mod memory;
mod misuse;
mod nn;
mod optim;
mod pinn;
mod pipeline_cache;
mod process;
mod profile;
mod reads;
mod reference;
mod saving;
mod train_gpt;
mod train_mnist;
mod weights;
#[cfg(feature = "wgpu")]
mod with_wgpu;

use vulkern::{Device, DeviceOptions, Element, Mode, Result, Tensor};

/// A device of the test's own, for its settings or because the test counts what the device does.
fn open(settings: impl FnOnce(DeviceOptions) -> DeviceOptions) -> Result<Device> {
    Device::with_options(settings(common::options(Mode::Fast)))
}

/// The shared device in `Fast`.
fn fast() -> &'static Device {
    common::both_modes()[1]
}

fn vector<T: Element>(device: &Device, data: &[T]) -> Result<Tensor<T>> {
    Tensor::from_slice(device, data, [data.len()])
}

/// Asserts that a result is an error whose message has all of `words`.
#[track_caller]
fn refused<T>(result: Result<T>, words: &[&str]) {
    let Err(error) = result else { panic!("expected an error with {words:?}") };
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "expected {words:?} in: {message}");
}
