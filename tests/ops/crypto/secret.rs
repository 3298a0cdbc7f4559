//! What a `Secret` shows and refuses. src/runtime/secret.rs tests that its memory is wiped.

use vulkern::crypto::{MlDsa, MlKem, Payload};

use super::*;

#[test]
fn bytes_come_back_only_by_export() {
    on(both_modes(), |device| {
        let rows = random_rows(&mut Rng::with_seed(1), 5, 36);
        let secret = hidden(device, &rows)?;
        assert_eq!((secret.shape(), secret.device()), ([5, 36], device));
        assert_eq!([format!("{secret:?}"), format!("{secret:#?}")], ["Secret { .. }"; 2]);
        assert_eq!(exported(&secret)?, rows);
        let view = secret.narrow(1, 3)?.narrow(1, 2)?;
        drop(secret);
        assert_eq!(exported(&view)?, rows[2..4]);
        assert!(view.narrow(2, 0)?.export_secret_bytes()?.is_empty());
        Ok(())
    });
}

#[test]
fn a_secret_larger_than_its_staging_buffer() -> Result<()> {
    let bytes = random_bytes(&mut Rng::with_seed(2), 4099).repeat(2052);
    assert!(*Secret::import(both_modes()[1], &bytes, [4099, 2052])?.export_secret_bytes()? == bytes);
    Ok(())
}

#[test]
fn random_rows_never_repeat() -> Result<()> {
    let draw = || exported(&Secret::random(both_modes()[0], [9000, 32])?);
    assert_eq!(std::collections::HashSet::<Vec<u8>>::from_iter([draw()?, draw()?].concat()).len(), 18_000);
    Ok(())
}

#[test]
fn secrets_count_against_the_budget_until_they_are_dropped() -> Result<()> {
    let device = Device::with_options(common::options(Mode::Fast).memory_budget(3 << 10))?;
    let first = Secret::random(&device, [2, 1024])?;
    assert!(matches!(Secret::random(&device, [2, 1024]), Err(Error::OutOfMemory { .. })));
    drop(first);
    // The last handle of the device is then a secret's.
    let second = Secret::random(&device, [2, 1024])?;
    drop(device);
    assert_eq!(second.export_secret_bytes()?.len(), 2048);
    Ok(())
}

#[test]
fn a_graph_takes_no_secret() -> Result<()> {
    without_a_launch(|device| {
        let (kem, dsa) = (MlKem::KEM_512, MlDsa::DSA_44);
        let (keys, mu) = (blank(device, 1, kem.public_key_len())?, blank(device, 1, 64)?);
        let signer = Secret::random(device, [1, dsa.secret_key_len()])?;
        refused!(device.capture(|| kem.keygen(device, 1)), Capture, "MlKem::keygen");
        refused!(device.capture(|| kem.encapsulate(&keys)), Capture, "MlKem::encapsulate");
        refused!(device.capture(|| dsa.sign(&signer, Payload::Mu(&mu))), Capture, "MlDsa::sign");
        refused!(device.capture(|| signer.export_secret_bytes()), Capture, "export_secret_bytes");
        Ok(())
    })
}

#[test]
fn bad_arguments_are_refused() -> Result<()> {
    without_a_launch(|device| {
        refused!(Secret::import(device, &[0; 8], [3, 4]), Shape, "Secret::import");
        refused!(Secret::import(device, &[0; 6], [2, 3]), Shape, "Secret::import");
        refused!(Secret::import(device, &[], [1 << 40, 1 << 40]), Shape, "Secret::import");
        refused!(Secret::random(device, [usize::MAX, 32]), Limit, "Secret::random");
        refused!(Secret::random(device, [2, 4])?.narrow(1, 2), Shape, "Secret::narrow");
        refused!(Secret::random(device, [2, 4])?.narrow(1, usize::MAX), Shape, "Secret::narrow");
        Ok(())
    })
}
