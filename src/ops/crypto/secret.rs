//! Secrets: the public handle, and the hashes and copies through which the schemes reach them.

use std::fmt;
use std::ops::Range;

use zeroize::Zeroizing;

use super::batch::Rows;
use super::keccak::Sponge;
use crate::runtime::{SecretRows, on_cores};
use crate::{Device, Error, Result, Tensor, kernels};

/// The random bytes that are worth a thread: they come far slower than a copy's.
const RANDOM_PIECE: usize = 128 << 10;

/// Keys, seeds or shared secrets on the device: a row of bytes for each item.
///
/// A secret has memory of its own, which no tensor shares. That is wiped once the secret and all its views are dropped,
/// and so is the staging memory through which it came or went. Its bytes leave only through
/// [`export_secret_bytes`](Self::export_secret_bytes). No op that makes one can be captured in a graph.
///
/// ```
/// use vulkern::{Device, crypto::Secret};
///
/// let seeds = Secret::import(&Device::new()?, &[7; 64], [2, 32])?;
/// assert_eq!(format!("{seeds:?}"), "Secret { .. }");
/// assert_eq!(*seeds.narrow(1, 1)?.export_secret_bytes()?, [7; 32]);
/// # Ok::<(), vulkern::Error>(())
/// ```
///
/// A secret does not become a tensor:
///
/// ```compile_fail,E0277
/// fn leak(secret: vulkern::crypto::Secret) -> vulkern::Tensor<u8> {
///     secret.into()
/// }
/// ```
pub struct Secret(pub(super) SecretRows);

/// A batch of key pairs, in the encodings of their standard.
#[derive(Debug)]
#[non_exhaustive]
pub struct KeyPairs {
    /// A row for each encapsulation key or public key.
    pub public: Tensor<u8>,
    /// A row for each decapsulation key or private key.
    pub secret: Secret,
}

impl Secret {
    /// Uploads `count` rows of `len` bytes, and waits for the device. Wiping `bytes` is left to the caller.
    ///
    /// # Errors
    /// [`Error::Shape`] unless `len` is a multiple of 4, as that of every key and seed is, and `bytes` fills the rows.
    pub fn import(device: &Device, bytes: &[u8], [count, len]: [usize; 2]) -> Result<Self> {
        const OP: &str = "Secret::import";
        if count.checked_mul(len) != Some(bytes.len()) {
            return Err(Error::shape(OP, "bytes", format_args!("{count} rows of {len} bytes"), &[bytes.len()]));
        }
        SecretRows::import(OP, device, bytes, count, words(OP, count, len)?).map(Self)
    }

    /// `count` rows of `len` bytes from the operating system's generator. It waits for the device.
    ///
    /// # Errors
    /// [`Error::Shape`] unless `len` is a multiple of 4, and [`Error::Unsupported`] if the generator fails.
    pub fn random(device: &Device, [count, len]: [usize; 2]) -> Result<Self> {
        const OP: &str = "Secret::random";
        Self::fresh(OP, device, count, 4 * words(OP, count, len)?)
    }

    pub(super) fn fresh(op: &'static str, device: &Device, count: usize, len: usize) -> Result<Self> {
        let rows = SecretRows::uninit(op, device, count, len / 4)?;
        let mut bytes = Zeroizing::new(vec![0; count * len]);
        on_cores(bytes.chunks_mut(RANDOM_PIECE), |piece| {
            let reason = |error| format!("the operating system gives no random bytes: {error}");
            getrandom::fill(piece).map_err(|error| Error::Unsupported { op, reason: reason(error) })
        })?;
        rows.write(op, &bytes).map(|()| Self(rows))
    }

    pub(super) fn given_or_fresh(
        op: &'static str,
        given: Option<&Self>,
        device: &Device,
        [count, len]: [usize; 2],
    ) -> Result<SecretRows> {
        match given {
            Some(given) => Ok(given.0.clone()),
            None => Ok(Self::fresh(op, device, count, len)?.0),
        }
    }

    /// Copies the rows to the host, into a buffer that is wiped when it is dropped. It waits for the device.
    ///
    /// # Errors
    /// As [`Tensor::to_vec`].
    pub fn export_secret_bytes(&self) -> Result<Zeroizing<Vec<u8>>> {
        let mut bytes = Zeroizing::new(vec![0; self.shape().iter().product()]);
        self.0.read("export_secret_bytes", &mut bytes).map(|()| bytes)
    }

    /// A view of `count` rows from `start`. No row is wiped while it lives.
    ///
    /// Reference: `Tensor::narrow`, on the first axis.
    ///
    /// # Errors
    /// [`Error::Shape`] if they pass the last row.
    pub fn narrow(&self, start: usize, count: usize) -> Result<Self> {
        match start.checked_add(count) {
            Some(end) if end <= self.0.count() => Ok(Self(self.0.rows(start..end))),
            _ => Err(Error::shape("Secret::narrow", "input", format_args!("{start} + {count} rows"), &self.shape())),
        }
    }

    /// The number of rows, and the bytes in each.
    pub fn shape(&self) -> [usize; 2] {
        [self.0.count(), 4 * self.0.words()]
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        self.0.device()
    }

    /// An error unless it is on `device` and has `count` rows of 32 bytes.
    pub(super) fn expect_randomness(&self, op: &'static str, device: &Device, count: usize) -> Result<()> {
        if self.shape() != [count, 32] {
            return Err(Error::shape(op, "randomness", format_args!("shape [{count}, 32]"), &self.shape()));
        }
        if self.device() == device { Ok(()) } else { Err(Error::WrongDevice { op, argument: "randomness" }) }
    }
}

fn words(op: &'static str, count: usize, len: usize) -> Result<usize> {
    match len % 4 {
        0 => Ok(len / 4),
        _ => Err(Error::shape(op, "shape", "rows of a multiple of 4 bytes", &[count, len])),
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").finish_non_exhaustive()
    }
}

/// Columns are words here.
impl Rows for SecretRows {
    fn count(&self) -> usize {
        self.count()
    }

    fn stride(&self) -> usize {
        self.stride()
    }

    fn rows(&self, rows: Range<usize>) -> Self {
        self.rows(rows)
    }

    fn columns(&self, start: usize, len: usize) -> Self {
        self.columns(start, len)
    }
}

/// What follows each secret into its hash: a row of `known` bytes, and a little-endian nonce that rises by one for
/// each of the item's `streams`.
#[derive(Clone, Copy)]
pub(super) struct Suffix<'a> {
    known: Option<&'a Tensor<u8>>,
    nonce: usize,
    nonce_bytes: usize,
    streams: usize,
}

impl<'a> Suffix<'a> {
    pub const NONE: Self = Self::nonces(0..1, 0);

    pub const fn nonces(nonces: Range<usize>, nonce_bytes: usize) -> Self {
        Self { known: None, nonce: nonces.start, nonce_bytes, streams: nonces.end - nonces.start }
    }

    pub fn known(rows: &'a Tensor<u8>) -> Self {
        Self { known: Some(rows), ..Self::NONE }
    }
}

impl Sponge {
    /// A row of `words` for each stream of each secret.
    pub fn derive(self, op: &'static str, secrets: &SecretRows, suffix: Suffix, words: usize) -> Result<SecretRows> {
        let derived = SecretRows::uninit(op, secrets.device(), secrets.count() * suffix.streams, words)?;
        self.derive_into(op, secrets, suffix, &derived).map(|()| derived)
    }

    /// As [`Self::derive`], into the first rows of `derived`.
    pub fn derive_into(
        self,
        op: &'static str,
        secrets: &SecretRows,
        suffix: Suffix,
        derived: &SecretRows,
    ) -> Result<()> {
        let Suffix { known, nonce, nonce_bytes, streams } = suffix;
        let known = &known.cloned().map_or_else(|| Tensor::uninit(op, secrets.device(), [0, 0]), Ok)?;
        let known_words = known.shape()[1] / 4;
        kernels::CryptoDerive {
            secrets,
            known,
            derived,
            count: secrets.count(),
            streams,
            words: secrets.words(),
            stride: secrets.stride(),
            known_words,
            known_stride: known.stride(),
            nonce,
            nonce_bytes,
            rate: self.rate,
            suffix: self.suffix,
            out_words: derived.words(),
        }
        .launch_as(op)
    }
}

/// A copy of `count` rows of `words`, that still lacks its source and its target.
fn movement<'a>(count: usize, words: usize, from_stride: usize, to_stride: usize) -> kernels::CryptoMove<'a> {
    let (picks, from_secret, from_bytes, to_secret, to_bytes) = (None, None, None, None, None);
    let sources = count;
    kernels::CryptoMove {
        picks,
        from_secret,
        from_bytes,
        to_secret,
        to_bytes,
        count,
        sources,
        words,
        from_stride,
        to_stride,
    }
}

/// Fills `to` with the rows of `from`, or with those that `picks` names.
pub(super) fn copy(op: &'static str, from: &SecretRows, picks: Option<&Tensor<u32>>, to: &SecretRows) -> Result<()> {
    let rest = movement(to.count(), to.words(), from.stride(), to.stride());
    kernels::CryptoMove { picks, from_secret: Some(from), to_secret: Some(to), sources: from.count(), ..rest }
        .launch_as(op)
}

/// Fills a part of each private key with bytes that are public.
pub(super) fn embed(op: &'static str, from: &Tensor<u8>, to: &SecretRows) -> Result<()> {
    let rest = movement(to.count(), to.words(), from.stride(), to.stride());
    kernels::CryptoMove { from_bytes: Some(from), to_secret: Some(to), ..rest }.launch_as(op)
}

/// A part of each private key that its standard makes public. Nothing else may pass through here.
pub(super) fn public_part(op: &'static str, part: &SecretRows) -> Result<Tensor<u8>> {
    part.map_distinct(op, part.count(), |from| {
        let to = Tensor::uninit(op, from.device(), [from.count(), 4 * from.words()])?;
        let rest = movement(from.count(), from.words(), from.stride(), to.stride());
        kernels::CryptoMove { from_secret: Some(from), to_bytes: Some(&to), ..rest }.launch_as(op)?;
        Ok(to)
    })
}
