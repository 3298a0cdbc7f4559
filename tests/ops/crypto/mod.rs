//! The references are NIST's vectors and the RustCrypto crates, so this family has no fixtures.

mod acvp;
mod dsa;
mod keccak;
mod kem;
mod merkle;
mod secret;

use std::sync::LazyLock;

use fastrand::Rng;
use sha3::digest::{ExtendableOutput, Update};
use vulkern::crypto::Secret;
use vulkern::{DeviceKind, Mode};

use crate::common;
use crate::harness::*;

/// The smallest device, with so little work to a submission that a few items are cut into parts and their grids split.
fn cramped() -> &'static Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| {
        let options = common::smallest(common::options(Mode::Fast)).max_work(1 << 26).max_groups(4);
        common::share(Device::with_options(options).unwrap())
    });
    &DEVICE
}

fn all_devices() -> [&'static Device; 3] {
    let [audit, fast] = both_modes();
    [audit, fast, cramped()]
}

/// The size of a case: `large` on a GPU without lowered limits.
fn sized(device: &Device, large: usize, small: usize) -> usize {
    if device.info().kind == DeviceKind::Software || device.info().limits.groups < 100 { small } else { large }
}

fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

fn random_rows(rng: &mut Rng, count: usize, len: usize) -> Vec<Vec<u8>> {
    (0..count).map(|_| random_bytes(rng, len)).collect()
}

fn public(device: &Device, rows: &[Vec<u8>]) -> Result<Tensor<u8>> {
    Tensor::from_slice(device, &rows.concat(), [rows.len(), rows[0].len()])
}

/// The same rows as views: from an odd address, with gaps between the rows, and transposed.
fn views(device: &Device, rows: &[Vec<u8>]) -> Result<[Tensor<u8>; 3]> {
    let (count, len) = (rows.len(), rows[0].len());
    let shifted = Tensor::from_slice(device, &[vec![9], rows.concat()].concat(), [1 + count * len])?;
    let gapped: Vec<_> = rows.iter().map(|row| [row, &[9; 3][..]].concat()).collect();
    let columns: Vec<_> = (0..len).map(|at| rows.iter().map(|row| row[at]).collect()).collect();
    Ok([
        shifted.narrow(0, 1, count * len)?.reshape([count, len])?,
        public(device, &gapped)?.narrow(1, 0, len)?,
        public(device, &columns)?.transpose(0, 1)?,
    ])
}

fn hidden(device: &Device, rows: &[Vec<u8>]) -> Result<Secret> {
    Secret::import(device, &rows.concat(), [rows.len(), rows[0].len()])
}

fn rows_of(tensor: &Tensor<u8>) -> Result<Vec<Vec<u8>>> {
    Ok(tensor.to_vec()?.chunks(tensor.shape()[1]).map(Vec::from).collect())
}

fn exported(secret: &Secret) -> Result<Vec<Vec<u8>>> {
    Ok(secret.export_secret_bytes()?.chunks(secret.shape()[1]).map(Vec::from).collect())
}

/// Names the first row that differs, and not the thousands of bytes in it.
#[track_caller]
fn expect_rows(got: &[Vec<u8>], expected: &[Vec<u8>], what: &str) {
    assert_eq!(got.len(), expected.len(), "{what}");
    for (row, (got, expected)) in got.iter().zip(expected).enumerate() {
        let byte = got.iter().zip(expected).position(|(got, expected)| got != expected);
        assert!(got == expected, "{what}: row {row} differs, from byte {byte:?}");
    }
}

/// `len` bytes of the `sha3` crate's function `X`.
fn xof<X: Default + Update + ExtendableOutput>(message: &[u8], len: usize) -> Vec<u8> {
    X::default().chain(message).finalize_boxed(len).into()
}

/// Runs `body` on a device of its own, and asserts that it launched nothing.
fn without_a_launch(body: impl FnOnce(&Device) -> Result<()>) -> Result<()> {
    let device = Device::with_options(common::options(Mode::Fast))?;
    body(&device)?;
    device.synchronize()?;
    assert_eq!(device.statistics().dispatches, 0);
    Ok(())
}

/// Zeros that come by upload, and so without a launch.
fn blank(device: &Device, count: usize, len: usize) -> Result<Tensor<u8>> {
    Tensor::from_slice(device, &vec![0; count * len], [count, len])
}
