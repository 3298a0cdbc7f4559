//! Hashes, key exchanges and signatures, and the same on one CPU core with the RustCrypto crates.
//!
//! Every item has its own key, which both sides get in its standard encoding. All but `shake256` start and end in host
//! memory.

use std::hint::black_box;
use std::time::Instant;

use ml_dsa::{MlDsa65, Signature, VerifyingKey};
use ml_kem::{Decapsulate, DecapsulationKey768, EncapsulationKey768};
use sha3::digest::ExtendableOutput;
use vulkern::crypto::{Messages, MlDsa, MlKem, Payload, Secret, shake256};
use vulkern::{Device, Result, Tensor};

use crate::workload::{Setup, Workload, on_device, on_wall, sized};

pub const WORKLOADS: &[(&str, Setup)] = &[
    ("shake256", hash::<false>),
    ("ml-kem-768-encapsulate", encapsulate::<false>),
    ("ml-kem-768-decapsulate", decapsulate::<false>),
    ("ml-dsa-65-sign", sign::<false>),
    ("ml-dsa-65-verify", verify::<false>),
];

pub const ON_ONE_CORE: &[(&str, Setup)] = &[
    ("shake256", hash::<true>),
    ("ml-kem-768-encapsulate", encapsulate::<true>),
    ("ml-kem-768-decapsulate", decapsulate::<true>),
    ("ml-dsa-65-sign", sign::<true>),
    ("ml-dsa-65-verify", verify::<true>),
];

const KEM: MlKem = MlKem::KEM_768;
const DSA: MlDsa = MlDsa::DSA_65;
const MESSAGE_BYTES: usize = 32;
/// A core would take seconds for a whole batch, so it is timed on this many items, and its time scaled up.
const SAMPLE: usize = 512;

fn items(device: &Device) -> usize {
    sized(device, 1 << 16, 16)
}

fn random_bytes(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

fn row(rows: &[u8], len: usize, at: usize) -> &[u8] {
    &rows[at * len..][..len]
}

fn upload(device: &Device, rows: &[u8], len: usize) -> Result<Tensor<u8>> {
    Tensor::from_slice(device, rows, [rows.len() / len, len])
}

fn import(device: &Device, rows: &[u8], len: usize) -> Result<Secret> {
    Secret::import(device, rows, [rows.len() / len, len])
}

fn on_one_core<R>(count: usize, item: impl Fn(usize) -> R + 'static) -> Workload {
    let sample = count.min(SAMPLE);
    Box::new(move |runs| {
        let start = Instant::now();
        for at in (0..runs).flat_map(|_| 0..sample) {
            black_box(item(black_box(at)));
        }
        Ok(start.elapsed() * (count / sample) as u32)
    })
}

fn hash<const CPU: bool>(device: &Device) -> Result<Workload> {
    let count = sized(device, 1 << 20, 256);
    let host = random_bytes(count << 10);
    let messages = Messages::from_rows(&upload(device, &host, 1024)?)?;
    let theirs = move |at| {
        let mut digest = [0; 32];
        sha3::Shake256::digest_xof(row(&host, 1024, at), &mut digest);
        digest
    };
    assert_eq!(row(&shake256(&messages, 32)?.to_vec()?, 32, count - 1), theirs(count - 1));
    Ok(if CPU { on_one_core(count, theirs) } else { on_device(device, move || shake256(&messages, 32)) })
}

#[allow(deprecated)] // The crate prefers seeds to the standard's encoding.
fn their_decapsulation(keys: &[u8], ciphertexts: &[u8], at: usize) -> Vec<u8> {
    let key = DecapsulationKey768::from_expanded(row(keys, KEM.secret_key_len(), at).try_into().unwrap()).unwrap();
    key.decapsulate(row(ciphertexts, KEM.ciphertext_len(), at).try_into().unwrap()).to_vec()
}

fn encapsulate<const CPU: bool>(device: &Device) -> Result<Workload> {
    let count = items(device);
    let own = device.clone();
    let len = KEM.public_key_len();
    let pairs = KEM.keygen(device, count)?;
    let keys = pairs.public.to_vec()?;
    if CPU {
        // The core is spared the call for randomness.
        return Ok(on_one_core(count, move |at| {
            let key = EncapsulationKey768::new(row(&keys, len, at).try_into().unwrap()).unwrap();
            key.encapsulate_deterministic(&[at as u8; 32].into())
        }));
    }
    let ours = move || {
        let sent = KEM.encapsulate(&upload(&own, &keys, len)?)?;
        Ok((sent.ciphertexts.to_vec()?, sent.secrets.export_secret_bytes()?, sent.valid.to_vec()?))
    };
    let (ciphertexts, secrets, _) = ours()?;
    let expected = their_decapsulation(&pairs.secret.export_secret_bytes()?, &ciphertexts, count - 1);
    assert_eq!(row(&secrets, 32, count - 1), expected);
    Ok(on_wall(device, ours))
}

fn decapsulate<const CPU: bool>(device: &Device) -> Result<Workload> {
    let count = items(device);
    let own = device.clone();
    let pairs = KEM.keygen(device, count)?;
    let keys = pairs.secret.export_secret_bytes()?;
    let ciphertexts = KEM.encapsulate(&pairs.public)?.ciphertexts.to_vec()?;
    if CPU {
        return Ok(on_one_core(count, move |at| their_decapsulation(&keys, &ciphertexts, at)));
    }
    let expected = their_decapsulation(&keys, &ciphertexts, count - 1);
    let ours = move || {
        let keys = import(&own, &keys, KEM.secret_key_len())?;
        let received = KEM.decapsulate(&keys, &upload(&own, &ciphertexts, KEM.ciphertext_len())?)?;
        Ok((received.secrets.export_secret_bytes()?, received.valid.to_vec()?))
    };
    assert_eq!(row(&ours()?.0, 32, count - 1), expected);
    Ok(on_wall(device, ours))
}

fn their_verification(keys: &[u8], messages: &[u8], signatures: &[u8], at: usize) -> bool {
    let key = VerifyingKey::<MlDsa65>::decode(row(keys, DSA.public_key_len(), at).try_into().unwrap());
    Signature::try_from(row(signatures, DSA.signature_len(), at))
        .is_ok_and(|signature| key.verify_with_context(row(messages, MESSAGE_BYTES, at), &[], &signature))
}

fn our_signatures(keys: &Secret, messages: &[u8]) -> Result<Vec<u8>> {
    let messages = &Messages::from_rows(&upload(keys.device(), messages, MESSAGE_BYTES)?)?;
    DSA.sign(keys, Payload::Pure { messages, context: &[] })?.signatures.to_vec()
}

fn sign<const CPU: bool>(device: &Device) -> Result<Workload> {
    let count = items(device);
    let own = device.clone();
    let len = DSA.secret_key_len();
    let pairs = DSA.keygen(device, count)?;
    let messages = random_bytes(count * MESSAGE_BYTES);
    let keys = pairs.secret.export_secret_bytes()?;
    if CPU {
        return Ok(on_one_core(count, move |at| {
            #[allow(deprecated)] // The crate prefers seeds to the standard's encoding.
            let key = ml_dsa::ExpandedSigningKey::<MlDsa65>::from_expanded(row(&keys, len, at).try_into().unwrap());
            key.sign_deterministic(row(&messages, MESSAGE_BYTES, at), &[]).unwrap().encode()
        }));
    }
    let signatures = our_signatures(&pairs.secret, &messages)?;
    assert!(their_verification(&pairs.public.to_vec()?, &messages, &signatures, count - 1));
    Ok(on_wall(device, move || our_signatures(&import(&own, &keys, len)?, &messages)))
}

fn verify<const CPU: bool>(device: &Device) -> Result<Workload> {
    let count = items(device);
    let own = device.clone();
    let pairs = DSA.keygen(device, count)?;
    let messages = random_bytes(count * MESSAGE_BYTES);
    let keys = pairs.public.to_vec()?;
    let mut signatures = our_signatures(&pairs.secret, &messages)?;
    signatures[100] ^= 1;
    assert_eq!([0, count - 1].map(|at| their_verification(&keys, &messages, &signatures, at)), [false, true]);
    if CPU {
        return Ok(on_one_core(count, move |at| their_verification(&keys, &messages, &signatures, at)));
    }
    let ours = move || {
        let messages = &Messages::from_rows(&upload(&own, &messages, MESSAGE_BYTES)?)?;
        let (keys, signatures) =
            (upload(&own, &keys, DSA.public_key_len())?, upload(&own, &signatures, DSA.signature_len())?);
        DSA.verify(&keys, Payload::Pure { messages, context: &[] }, &signatures)?.to_vec()
    };
    assert!(ours()?.into_iter().eq((0..count).map(|at| at > 0)));
    Ok(on_wall(device, ours))
}
