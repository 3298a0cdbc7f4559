//! What ML-DSA signs: messages, their digests, or μ.
//!
//! Reference: FIPS 204.

use sha2::Digest;

use super::Messages;
use super::batch::{count_rows, packed};
use super::keccak::{Prefix, SHAKE128, SHAKE256, Sponge};
use crate::{Device, Error, Result, Tensor};

pub(super) const MU_BYTES: usize = 64;
/// The DER encoding of the identifier of each of NIST's hashes, but for its last byte.
const OID: [u8; 10] = [0x06, 0x09, 0x60, 0x86, 0x48, 0x01, 0x65, 0x03, 0x04, 0x02];

/// What a batch of signatures is about. A `context` has at most 255 bytes, and serves the whole batch.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
#[allow(missing_docs)] // The variants explain their fields.
pub enum Payload<'a> {
    /// ML-DSA itself, over whole messages.
    Pure { messages: &'a Messages, context: &'a [u8] },
    /// HashML-DSA, over a row for each message: its digest under `hash`, as [`PreHash::digest`] gives it.
    PreHashed { digests: &'a Tensor<u8>, hash: PreHash, context: &'a [u8] },
    /// A row of 64 bytes for each message: the μ computed elsewhere, as by [`MlDsa::mu`](super::MlDsa::mu).
    Mu(&'a Tensor<u8>),
}

/// A hash that HashML-DSA can apply to a message first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PreHash {
    /// SHA-224.
    Sha224,
    /// SHA-256.
    Sha256,
    /// SHA-384.
    Sha384,
    /// SHA-512.
    Sha512,
    /// SHA-512/224.
    Sha512_224,
    /// SHA-512/256.
    Sha512_256,
    /// SHA3-224.
    Sha3_224,
    /// SHA3-256.
    Sha3_256,
    /// SHA3-384.
    Sha3_384,
    /// SHA3-512.
    Sha3_512,
    /// 32 bytes of SHAKE128.
    Shake128,
    /// 64 bytes of SHAKE256.
    Shake256,
}

enum Hasher {
    Host(fn(&[u8], &mut Vec<u8>)),
    Device(Sponge),
}

impl PreHash {
    /// The last byte of its identifier, the bytes of a digest, and what computes one.
    fn definition(self) -> (u8, usize, Hasher) {
        fn host<D: Digest>(id: u8) -> (u8, usize, Hasher) {
            (id, <D as Digest>::output_size(), Hasher::Host(|message, digests| digests.extend(D::digest(message))))
        }
        match self {
            Self::Sha256 => host::<sha2::Sha256>(1),
            Self::Sha384 => host::<sha2::Sha384>(2),
            Self::Sha512 => host::<sha2::Sha512>(3),
            Self::Sha224 => host::<sha2::Sha224>(4),
            Self::Sha512_224 => host::<sha2::Sha512_224>(5),
            Self::Sha512_256 => host::<sha2::Sha512_256>(6),
            Self::Sha3_224 => host::<sha3::Sha3_224>(7),
            Self::Sha3_256 => host::<sha3::Sha3_256>(8),
            Self::Sha3_384 => host::<sha3::Sha3_384>(9),
            Self::Sha3_512 => host::<sha3::Sha3_512>(10),
            Self::Shake128 => (11, 32, Hasher::Device(SHAKE128)),
            Self::Shake256 => (12, 64, Hasher::Device(SHAKE256)),
        }
    }

    /// The bytes of a digest.
    pub fn digest_len(self) -> usize {
        self.definition().1
    }

    /// A row for each message's digest. SHA-2 and SHA-3 run on the host, and SHAKE on the device.
    pub fn digest(self, device: &Device, messages: &[impl AsRef<[u8]>]) -> Result<Tensor<u8>> {
        match self.definition() {
            (_, len, Hasher::Host(append)) => {
                let mut digests = Vec::new();
                messages.iter().for_each(|message| append(message.as_ref(), &mut digests));
                Tensor::from_slice(device, &digests, [messages.len(), len])
            }
            (_, len, Hasher::Device(sponge)) => {
                sponge.hash("PreHash::digest", Prefix::default(), &Messages::from_slices(device, messages)?, len)
            }
        }
    }
}

impl Payload<'_> {
    /// The number of items, once all is checked.
    pub(super) fn count(self, op: &'static str, device: &Device) -> Result<usize> {
        let (count, home, context) = match self {
            Self::Pure { messages, context } => (messages.count(), messages.device(), context),
            Self::PreHashed { digests, hash, context } => {
                (count_rows(op, "digests", digests.shape(), hash.digest_len())?, digests.device(), context)
            }
            Self::Mu(mu) => (count_rows(op, "mu", mu.shape(), MU_BYTES)?, mu.device(), &[][..]),
        };
        if context.len() > 255 {
            return Err(Error::argument(op, "context", "at most 255 bytes long", context.len()));
        }
        if home == device { Ok(count) } else { Err(Error::WrongDevice { op, argument: "payload" }) }
    }

    /// Each item's μ. `tr` gives the hash of its public key, if that is needed.
    pub(super) fn mu(self, op: &'static str, tr: impl FnOnce() -> Result<Tensor<u8>>) -> Result<Tensor<u8>> {
        let (messages, label) = match self {
            Self::Pure { messages, context } => (messages.clone(), [&[0, context.len() as u8], context].concat()),
            Self::PreHashed { digests, hash, context } => (
                Messages::of_rows(digests),
                [&[1, context.len() as u8], context, &OID, &[hash.definition().0]].concat(),
            ),
            Self::Mu(mu) => return packed(op, mu, mu.shape()[0]),
        };
        let label = Tensor::from_slice(messages.device(), &label, [label.len()])?;
        SHAKE256.hash(op, Prefix { heads: Some(&tr()?), label: Some(&label) }, &messages, MU_BYTES)
    }
}
