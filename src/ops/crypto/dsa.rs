//! ML-DSA: its parameter sets, keys and verification. sign.rs has the signing.
//!
//! Reference: FIPS 204.

use super::batch::{Rows, count_rows, equal_rows, expect_keys, packed, parts};
use super::keccak::{Prefix, SHAKE256};
use super::matrix::{self, POLY_BYTES};
use super::secret::{Suffix, copy, embed, public_part};
use super::{KeyPairs, Messages, Payload, Secret};
use crate::runtime::SecretRows;
use crate::{Device, Result, Tensor, kernels};

const Q: usize = 8_380_417;
/// The words of SHAKE256 that SampleInBall and RejBoundedPoly get: whole blocks, past the bounds of appendix C.
pub(super) const BALL_WORDS: usize = 68;
const BOUNDED_WORDS: usize = 136;
const TR_BYTES: usize = 64;

/// A parameter set of ML-DSA, the signature scheme of FIPS 204.
///
/// Each op takes a row for each item, and one key may serve all of them. A wrong length is an
/// [`Error::Shape`](crate::Error::Shape) and a long context an [`Error::Argument`](crate::Error::Argument), before any
/// launch. A malformed key or signature fails its own item alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MlDsa {
    pub(super) k: usize,
    pub(super) l: usize,
    pub(super) eta: usize,
    pub(super) tau: usize,
    pub(super) omega: usize,
    pub(super) gamma2: usize,
    /// One more than log₂ γ₁.
    pub(super) z_bits: usize,
    /// The words of the commitment's hash: λ / 16.
    pub(super) c_words: usize,
}

/// The parts of private keys.
pub(super) struct Fields {
    pub rho: SecretRows,
    /// The standard's K.
    pub seed: SecretRows,
    pub tr: SecretRows,
    /// s₁, s₂ and t₀.
    pub vectors: SecretRows,
}

impl Fields {
    pub fn of(keys: &SecretRows) -> Self {
        let vectors = keys.columns(32, keys.words() - 32);
        Self { rho: keys.columns(0, 8), seed: keys.columns(8, 8), tr: keys.columns(16, 16), vectors }
    }
}

impl MlDsa {
    /// ML-DSA-44.
    pub const DSA_44: Self =
        Self { k: 4, l: 4, eta: 2, tau: 39, omega: 80, gamma2: (Q - 1) / 88, z_bits: 18, c_words: 8 };
    /// ML-DSA-65.
    pub const DSA_65: Self =
        Self { k: 6, l: 5, eta: 4, tau: 49, omega: 55, gamma2: (Q - 1) / 32, z_bits: 20, c_words: 12 };
    /// ML-DSA-87.
    pub const DSA_87: Self =
        Self { k: 8, l: 7, eta: 2, tau: 60, omega: 75, gamma2: (Q - 1) / 32, z_bits: 20, c_words: 16 };

    /// The bytes of a public key.
    pub const fn public_key_len(self) -> usize {
        32 + 320 * self.k
    }

    /// The bytes of a private key.
    pub const fn secret_key_len(self) -> usize {
        128 + 32 * ((self.k + self.l) * self.eta_bits() + 13 * self.k)
    }

    /// The bytes of a signature.
    pub const fn signature_len(self) -> usize {
        4 * self.c_words + 32 * self.l * self.z_bits + self.omega + self.k
    }

    /// Makes `count` key pairs from the operating system's randomness.
    pub fn keygen(self, device: &Device, count: usize) -> Result<KeyPairs> {
        self.generate(device, count, None)
    }

    /// Makes the key pair of each seed of 32 bytes.
    pub fn keygen_from_seeds(self, seeds: &Secret) -> Result<KeyPairs> {
        self.generate(seeds.device(), count_rows("MlDsa::keygen", "seeds", &seeds.shape(), 32)?, Some(seeds))
    }

    /// The 64 bytes of μ that bind each item of `payload` to its public key, for [`Payload::Mu`].
    pub fn mu(self, keys: &Tensor<u8>, payload: Payload) -> Result<Tensor<u8>> {
        const OP: &str = "MlDsa::mu";
        let count = payload.count(OP, keys.device())?;
        expect_keys(OP, keys.shape(), count, self.public_key_len())?;
        payload.mu(OP, || SHAKE256.hash_rows(OP, &packed(OP, keys, count)?, TR_BYTES))
    }

    /// Whether each signature is valid for its public key and its item of `payload`.
    pub fn verify(self, keys: &Tensor<u8>, payload: Payload, signatures: &Tensor<u8>) -> Result<Tensor<bool>> {
        const OP: &str = "MlDsa::verify";
        let Self { k, l, eta, tau, omega, gamma2, z_bits, c_words } = self;
        let device = keys.device();
        let count = payload.count(OP, device)?;
        let c_bytes = 4 * c_words;
        let w1_bits = self.w1_bits();
        expect_keys(OP, keys.shape(), count, self.public_key_len())?;
        signatures.expect_shape(OP, "signatures", [count, self.signature_len()])?;
        signatures.expect_device(OP, "signatures", device)?;
        let (keys, signatures) = (packed(OP, keys, count)?, packed(OP, signatures, count)?);

        let mu = payload.mu(OP, || SHAKE256.hash_rows(OP, &keys, TR_BYTES))?;
        let claimed = signatures.columns(0, c_bytes);
        let streams = SHAKE256.hash(OP, Prefix::default(), &Messages::of_rows(&claimed), 4 * BALL_WORDS)?;
        let (w1, sound) =
            (Tensor::uninit(OP, device, [count, 32 * k * w1_bits])?, Tensor::uninit(OP, device, [count])?);
        for part in parts(device, count, k * l * POLY_BYTES) {
            let keys = keys.rows(part.clone());
            let matrix = &self.matrix(OP, &keys.columns(0, 32))?;
            kernels::CryptoDsaVerify {
                t1: &keys.columns(32, 320 * k),
                matrix,
                responses: &signatures.rows(part.clone()).columns(c_bytes, self.signature_len() - c_bytes),
                streams: &streams.rows(part.clone()),
                w1: &w1.rows(part.clone()),
                sound: &sound.rows(part.clone()),
                count: part.len(),
                k,
                l,
                eta,
                z_bits,
                w1_bits,
                gamma2,
                tau,
                omega,
                key_stride: keys.stride(),
                matrix_stride: matrix.stride(),
                response_stride: signatures.stride(),
            }
            .launch_as(OP)?;
        }
        let found = SHAKE256.hash(OP, Prefix { heads: Some(&mu), label: None }, &Messages::of_rows(&w1), c_bytes)?;
        equal_rows(&found, &claimed)?.logical_and(&sound)
    }

    pub(super) const fn eta_bits(self) -> usize {
        (2 * self.eta).ilog2() as usize + 1
    }

    pub(super) const fn w1_bits(self) -> usize {
        ((Q - 1) / (2 * self.gamma2) - 1).ilog2() as usize + 1
    }

    pub(super) fn matrix(self, op: &'static str, rho: &Tensor<u8>) -> Result<Tensor<u32>> {
        matrix::expand(op, rho, [self.k, self.l], Q)
    }

    fn generate(self, device: &Device, count: usize, seeds: Option<&Secret>) -> Result<KeyPairs> {
        const OP: &str = "MlDsa::keygen";
        let Self { k, l, eta, .. } = self;
        let eta_bits = self.eta_bits();
        let polys = self.k + self.l;
        let keys = SecretRows::uninit(OP, device, count, self.secret_key_len() / 4)?;
        let public = Tensor::uninit(OP, device, [count, self.public_key_len()])?;
        let seeds = Secret::given_or_fresh(OP, seeds, device, [count, 32])?;
        let fields = Fields::of(&keys);
        let sizes = k | l << 8;
        let key_stride = keys.stride();
        let public_stride = public.stride();
        let expanded = SHAKE256.derive(OP, &seeds, Suffix::nonces(sizes..sizes + 1, 2), 32)?;
        let rho = public_part(OP, &expanded.columns(0, 8))?;
        for part in parts(device, count, k * l * POLY_BYTES + 4 * polys * BOUNDED_WORDS) {
            let count = part.len();
            let vectors = &fields.vectors.rows(part.clone());
            let sigma = expanded.columns(8, 16).rows(part.clone());
            let streams = &SHAKE256.derive(OP, &sigma, Suffix::nonces(0..polys, 2), BOUNDED_WORDS)?;
            kernels::CryptoDsaBounded { streams, small: vectors, count, polys, eta_bits, key_stride }.launch_as(OP)?;
            let matrix = &self.matrix(OP, &rho.rows(part.clone()))?;
            let t1 = &public.rows(part).columns(32, 320 * k);
            kernels::CryptoDsaKeygen { matrix, vectors, t1, count, k, l, eta, eta_bits, key_stride, public_stride }
                .launch_as(OP)?;
        }
        public.columns(0, 32).assign(OP, &rho)?;
        embed(OP, &rho, &fields.rho)?;
        copy(OP, &expanded.columns(24, 8), None, &fields.seed)?;
        embed(OP, &SHAKE256.hash_rows(OP, &public, TR_BYTES)?, &fields.tr)?;
        Ok(KeyPairs { public, secret: Secret(keys) })
    }
}
