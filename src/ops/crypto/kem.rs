//! ML-KEM.
//!
//! Reference: FIPS 203.

use super::batch::{Rows, count_rows, equal_rows, expect_keys, packed, parts};
use super::keccak::{SHA3_256, SHA3_512, SHAKE256};
use super::matrix::{self, POLY_BYTES};
use super::secret::{Suffix, copy, embed, public_part};
use super::{KeyPairs, Secret};
use crate::runtime::SecretRows;
use crate::{Device, Result, Tensor, kernels};

const Q: usize = 3329;
/// The words of a seed, a hash, a message and a shared secret.
const SEED: usize = 8;

/// A parameter set of ML-KEM, the key-encapsulation mechanism of FIPS 203.
///
/// Each op takes a row for each item. A wrong length is an [`Error::Shape`](crate::Error::Shape) before any launch, and
/// a malformed key fails its own item alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MlKem {
    k: usize,
    /// The standard's η₁. Its η₂ is always 2.
    eta: usize,
    du: usize,
    dv: usize,
}

/// What [`MlKem::encapsulate`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Encapsulation {
    /// A row for each item.
    pub ciphertexts: Tensor<u8>,
    /// The shared secrets, of 32 bytes each.
    pub secrets: Secret,
    /// Whether each key passed its check. If not, the ciphertext is zeros and nobody shares the secret.
    pub valid: Tensor<bool>,
}

/// What [`MlKem::decapsulate`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Decapsulation {
    /// The shared secrets, of 32 bytes each. A bad ciphertext gives that of implicit rejection, and no other sign.
    pub secrets: Secret,
    /// Whether each key passed its check. If not, the secret is that of implicit rejection.
    pub valid: Tensor<bool>,
}

/// The encapsulation keys of a batch, with their hashes and the outcome of their check.
struct Recipients {
    keys: Tensor<u8>,
    hashes: Tensor<u8>,
    valid: Tensor<bool>,
}

/// What becomes of the ciphertexts of an encryption.
#[derive(Clone, Copy)]
enum Ciphertexts<'a> {
    Write(&'a Tensor<u8>),
    Compare { received: &'a Tensor<u8>, rejections: &'a SecretRows },
}

impl MlKem {
    /// ML-KEM-512.
    pub const KEM_512: Self = Self { k: 2, eta: 3, du: 10, dv: 4 };
    /// ML-KEM-768.
    pub const KEM_768: Self = Self { k: 3, eta: 2, du: 10, dv: 4 };
    /// ML-KEM-1024.
    pub const KEM_1024: Self = Self { k: 4, eta: 2, du: 11, dv: 5 };

    /// The bytes of an encapsulation key.
    pub const fn public_key_len(self) -> usize {
        384 * self.k + 32
    }

    /// The bytes of a decapsulation key.
    pub const fn secret_key_len(self) -> usize {
        768 * self.k + 96
    }

    /// The bytes of a ciphertext.
    pub const fn ciphertext_len(self) -> usize {
        32 * (self.k * self.du + self.dv)
    }

    /// Makes `count` key pairs from the operating system's randomness.
    pub fn keygen(self, device: &Device, count: usize) -> Result<KeyPairs> {
        self.generate(device, count, None)
    }

    /// Makes the key pair of each seed: 64 bytes, `d` and then `z`.
    pub fn keygen_from_seeds(self, seeds: &Secret) -> Result<KeyPairs> {
        self.generate(seeds.device(), count_rows("MlKem::keygen", "seeds", &seeds.shape(), 64)?, Some(seeds))
    }

    /// Checks each encapsulation key, and makes a shared secret and its ciphertext for it.
    ///
    /// For many ciphertexts under one key, pass that key's [`expand`](Tensor::expand).
    pub fn encapsulate(self, keys: &Tensor<u8>) -> Result<Encapsulation> {
        const OP: &str = "MlKem::encapsulate";
        let count = count_rows(OP, "keys", keys.shape(), self.public_key_len())?;
        self.encapsulate_with_randomness(keys, &Secret::fresh(OP, keys.device(), count, 32)?)
    }

    /// As [`encapsulate`](Self::encapsulate), with the 32 bytes `m` of each item given. The standard allows this
    /// only for tests.
    pub fn encapsulate_with_randomness(self, keys: &Tensor<u8>, randomness: &Secret) -> Result<Encapsulation> {
        const OP: &str = "MlKem::encapsulate";
        let count = count_rows(OP, "keys", keys.shape(), self.public_key_len())?;
        let device = keys.device();
        randomness.expect_randomness(OP, device, count)?;
        let ciphertexts = Tensor::uninit(OP, device, [count, self.ciphertext_len()])?;
        let keys = packed(OP, keys, count)?;
        let to = Recipients { hashes: SHA3_256.hash_rows(OP, &keys, 32)?, valid: self.reduced(OP, &keys)?, keys };
        let secrets = self.encrypt(OP, &to, &randomness.0, Ciphertexts::Write(&ciphertexts))?;
        Ok(Encapsulation { ciphertexts, secrets, valid: to.valid.untracked_contiguous(OP)? })
    }

    /// Checks each decapsulation key, and recovers the secret of its ciphertext. One key may serve all of them.
    pub fn decapsulate(self, keys: &Secret, ciphertexts: &Tensor<u8>) -> Result<Decapsulation> {
        const OP: &str = "MlKem::decapsulate";
        let Self { k, du, dv, .. } = self;
        let device = keys.device();
        let count = count_rows(OP, "ciphertexts", ciphertexts.shape(), self.ciphertext_len())?;
        expect_keys(OP, &keys.shape(), count, self.secret_key_len())?;
        ciphertexts.expect_device(OP, "ciphertexts", device)?;
        let messages = &SecretRows::uninit(OP, device, count, SEED)?;
        let keys = &keys.0.repeated(count);
        let ciphertexts = &packed(OP, ciphertexts, count)?;

        let key_stride = keys.stride();
        let ciphertext_stride = ciphertexts.stride();
        kernels::CryptoKemDecrypt { keys, ciphertexts, messages, count, k, du, dv, key_stride, ciphertext_stride }
            .launch_as(OP)?;
        let [.., z] = self.fields(keys);
        let rejections = &SHAKE256.derive(OP, &z, Suffix::known(ciphertexts), SEED)?;
        let to = self.embedded(OP, keys)?;
        let secrets = self.encrypt(OP, &to, messages, Ciphertexts::Compare { received: ciphertexts, rejections })?;
        Ok(Decapsulation { secrets, valid: to.valid.untracked_contiguous(OP)? })
    }

    /// Whether each encapsulation key passes the modulus check.
    pub fn check_public_keys(self, keys: &Tensor<u8>) -> Result<Tensor<bool>> {
        const OP: &str = "MlKem::check_public_keys";
        let count = count_rows(OP, "keys", keys.shape(), self.public_key_len())?;
        self.reduced(OP, &packed(OP, keys, count)?)?.untracked_contiguous(OP)
    }

    /// Whether each decapsulation key passes the hash check.
    pub fn check_secret_keys(self, keys: &Secret) -> Result<Tensor<bool>> {
        const OP: &str = "MlKem::check_secret_keys";
        count_rows(OP, "keys", &keys.shape(), self.secret_key_len())?;
        Ok(self.embedded(OP, &keys.0)?.valid)
    }

    /// The parts of decapsulation keys after s: the encapsulation key, its hash, and z.
    fn fields(self, keys: &SecretRows) -> [SecretRows; 3] {
        let s = 96 * self.k;
        let public = self.public_key_len() / 4;
        [keys.columns(s, public), keys.columns(s + public, SEED), keys.columns(s + public + SEED, SEED)]
    }

    fn embedded(self, op: &'static str, keys: &SecretRows) -> Result<Recipients> {
        let [public, hashes, _] = self.fields(keys);
        let (keys, hashes) = (public_part(op, &public)?, public_part(op, &hashes)?);
        Ok(Recipients { valid: equal_rows(&SHA3_256.hash_rows(op, &keys, 32)?, &hashes)?, keys, hashes })
    }

    fn reduced(self, op: &'static str, keys: &Tensor<u8>) -> Result<Tensor<bool>> {
        keys.map_distinct(op, keys.count(), |keys| {
            let count = keys.count();
            let key_stride = keys.stride();
            let valid = Tensor::uninit(op, keys.device(), [count])?;
            kernels::CryptoKemCheck { keys, valid: &valid, count, k: self.k, key_stride }.launch_as(op)?;
            Ok(valid)
        })
    }

    /// The bytes of an item's matrix and noise.
    fn scratch_bytes(self) -> usize {
        self.k * self.k * POLY_BYTES + (2 * self.k + 1) * 64 * self.eta
    }

    fn generate(self, device: &Device, count: usize, seeds: Option<&Secret>) -> Result<KeyPairs> {
        const OP: &str = "MlKem::keygen";
        let Self { k, eta, .. } = self;
        let keys = SecretRows::uninit(OP, device, count, self.secret_key_len() / 4)?;
        let seeds = Secret::given_or_fresh(OP, seeds, device, [count, 64])?;
        let expanded = SHA3_512.derive(OP, &seeds.columns(0, SEED), Suffix::nonces(k..k + 1, 1), 2 * SEED)?;
        let rho = public_part(OP, &expanded.columns(0, SEED))?;
        let sigma = expanded.columns(SEED, SEED);
        for part in parts(device, count, self.scratch_bytes()) {
            let matrix = &matrix::expand(OP, &rho.rows(part.clone()), [k, k], Q)?;
            let noise = &SHAKE256.derive(OP, &sigma.rows(part.clone()), Suffix::nonces(0..2 * k, 1), 16 * eta)?;
            let (count, keys, key_stride) = (part.len(), &keys.rows(part), keys.stride());
            kernels::CryptoKemKeygen { noise, matrix, keys, count, k, eta, key_stride }.launch_as(OP)?;
        }
        let [public, hashes, z] = self.fields(&keys);
        embed(OP, &rho, &public.columns(96 * k, SEED))?;
        let public = public_part(OP, &public)?;
        embed(OP, &SHA3_256.hash_rows(OP, &public, 32)?, &hashes)?;
        copy(OP, &seeds.columns(SEED, SEED), None, &z)?;
        Ok(KeyPairs { public, secret: Secret(keys) })
    }

    /// Encrypts each message under randomness derived from it, and gives the shared secrets.
    fn encrypt(self, op: &'static str, to: &Recipients, messages: &SecretRows, fate: Ciphertexts) -> Result<Secret> {
        let Self { k, eta, du, dv } = self;
        let device = messages.device();
        let secrets = SecretRows::uninit(op, device, messages.count(), SEED)?;
        let derived = SHA3_512.derive(op, messages, Suffix::known(&to.hashes), 2 * SEED)?;
        for part in parts(device, messages.count(), self.scratch_bytes()) {
            let (keys, derived) = (&to.keys.rows(part.clone()), &derived.rows(part.clone()));
            let matrix = &matrix::expand(op, &keys.columns(384 * k, 32), [k, k], Q)?;
            let noise =
                &SHAKE256.derive(op, &derived.columns(SEED, SEED), Suffix::nonces(0..2 * k + 1, 1), 16 * eta)?;
            let (ciphertexts, received, rejections) = match fate {
                Ciphertexts::Write(ciphertexts) => (Some(ciphertexts.rows(part.clone())), None, None),
                Ciphertexts::Compare { received, rejections } => {
                    (None, Some(received.rows(part.clone())), Some(rejections.rows(part.clone())))
                }
            };
            kernels::CryptoKemEncrypt {
                keys,
                matrix,
                valid: &to.valid.rows(part.clone()),
                noise,
                messages: &messages.rows(part.clone()),
                derived,
                received: received.as_ref(),
                rejections: rejections.as_ref(),
                ciphertexts: ciphertexts.as_ref(),
                secrets: &secrets.rows(part.clone()),
                count: part.len(),
                k,
                eta,
                du,
                dv,
                key_stride: keys.stride(),
                matrix_stride: matrix.stride(),
                valid_stride: to.valid.stride(),
                received_stride: received.as_ref().map_or(0, Rows::stride),
            }
            .launch_as(op)?;
        }
        Ok(Secret(secrets))
    }
}
