//! ML-DSA's signing, in rounds of attempts.
//!
//! Reference: FIPS 204.

use std::ops::Range;

use super::batch::{Rows, expect_keys, parts};
use super::dsa::{BALL_WORDS, Fields};
use super::keccak::SHAKE256;
use super::matrix::POLY_BYTES;
use super::secret::{Suffix, copy, public_part};
use super::{MlDsa, Payload, Secret};
use crate::runtime::SecretRows;
use crate::{Device, Result, Tensor, kernels};

const OP: &str = "MlDsa::sign";
/// Appendix C's bound, as NIST's errata raise it. A sound key needs more attempts with a probability under 2⁻²⁵⁶.
const ATTEMPTS: usize = 821;
/// The most attempts that an item makes at once, and that a small batch may give each multiprocessor.
const AT_ONCE: usize = 16;
/// The verdict on an attempt, as in schemas/crypto/dsa.json.
const REJECTED: u32 = 1;

/// What [`MlDsa::sign`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Signatures {
    /// A row for each item.
    pub signatures: Tensor<u8>,
    /// Whether each was signed. A key whose s₁ or s₂ is out of range gives `false`, and a signature of zeros.
    pub valid: Tensor<bool>,
}

/// A row in each of these for each attempt of a round.
struct Scratch {
    seeds: SecretRows,
    /// A row for each polynomial.
    masks: SecretRows,
    w: SecretRows,
    commitments: SecretRows,
    challenges: SecretRows,
    streams: SecretRows,
    candidates: SecretRows,
}

/// The items of one part of a batch.
struct Items {
    vectors: SecretRows,
    /// The standard's ρ″.
    seeds: SecretRows,
    matrix: Tensor<u32>,
    mu: Tensor<u8>,
    out: Signatures,
}

impl MlDsa {
    /// Signs each item of `payload`, hedged with the operating system's randomness. It waits for the device.
    pub fn sign(self, keys: &Secret, payload: Payload) -> Result<Signatures> {
        let count = self.count_to_sign(keys, payload)?;
        self.sign_checked(keys, payload, &Secret::fresh(OP, keys.device(), count, 32)?.0)
    }

    /// As [`sign`](Self::sign), in the deterministic variant: a key and a message always give the same signature.
    pub fn sign_deterministic(self, keys: &Secret, payload: Payload) -> Result<Signatures> {
        let count = self.count_to_sign(keys, payload)?;
        self.sign_checked(keys, payload, &SecretRows::import(OP, keys.device(), &[0; 32], 1, 8)?.repeated(count))
    }

    /// As [`sign`](Self::sign), with the 32 bytes `rnd` of each item given.
    pub fn sign_with_randomness(self, keys: &Secret, payload: Payload, randomness: &Secret) -> Result<Signatures> {
        randomness.expect_randomness(OP, keys.device(), self.count_to_sign(keys, payload)?)?;
        self.sign_checked(keys, payload, &randomness.0)
    }

    fn count_to_sign(self, keys: &Secret, payload: Payload) -> Result<usize> {
        let count = payload.count(OP, keys.device())?;
        expect_keys(OP, &keys.shape(), count, self.secret_key_len()).map(|()| count)
    }

    fn sign_checked(self, keys: &Secret, payload: Payload, randomness: &SecretRows) -> Result<Signatures> {
        let device = keys.device();
        let count = randomness.count();
        let hedged = SecretRows::uninit(OP, device, count, 16)?;
        let signatures = Tensor::filled(OP, device, &[count, self.signature_len()], 0)?;
        let valid = Tensor::filled(OP, device, &[count], false)?;
        let fields = Fields::of(&keys.0.repeated(count));
        let (rho, mu) = (public_part(OP, &fields.rho)?, payload.mu(OP, || public_part(OP, &fields.tr))?);
        copy(OP, &fields.seed, None, &hedged.columns(0, 8))?;
        copy(OP, randomness, None, &hedged.columns(8, 8))?;
        let seeds = SHAKE256.derive(OP, &hedged, Suffix::known(&mu), 16)?;

        // An attempt's scratch is smaller than two vectors of k + l polynomials.
        let parts: Vec<_> = parts(device, count, (self.k * self.l + 2 * (self.k + self.l)) * POLY_BYTES).collect();
        let largest = parts.first().map_or(0, Range::len);
        let scratch =
            self.scratch(device, largest.max(AT_ONCE * largest.min(device.capabilities().multiprocessors)))?;
        for part in parts {
            let items = Items {
                vectors: fields.vectors.rows(part.clone()),
                seeds: seeds.rows(part.clone()),
                matrix: self.matrix(OP, &rho.rows(part.clone()))?,
                mu: mu.rows(part.clone()),
                out: Signatures { signatures: signatures.rows(part.clone()), valid: valid.rows(part) },
            };
            self.sign_part(&items, &scratch)?;
        }
        Ok(Signatures { signatures, valid })
    }

    fn scratch(self, device: &Device, attempts: usize) -> Result<Scratch> {
        let (Self { k, l, z_bits, .. }, each) = (self, |words| SecretRows::uninit(OP, device, attempts, words));
        Ok(Scratch {
            seeds: each(16)?,
            masks: SecretRows::uninit(OP, device, attempts * l, 8 * z_bits)?,
            w: each(256 * k)?,
            commitments: each(16 + 8 * k * self.w1_bits())?,
            challenges: each(self.c_words)?,
            streams: each(BALL_WORDS)?,
            candidates: each(8 * (l * z_bits + k))?,
        })
    }

    /// The host learns only which attempts were rejected. As items finish, the rest make several attempts at once.
    fn sign_part(self, items: &Items, scratch: &Scratch) -> Result<()> {
        let (mut pending, mut made): (Vec<u32>, _) = ((0..items.mu.count() as u32).collect(), 0);
        while !pending.is_empty() && made < ATTEMPTS {
            let attempts = (scratch.w.count() / pending.len()).min(AT_ONCE);
            let verdicts = self.round(items, scratch, &pending, made..made + attempts)?.read(OP)?;
            let mut of_item = verdicts.chunks(attempts);
            pending.retain(|_| of_item.next().is_some_and(|own| own.iter().all(|&verdict| verdict == REJECTED)));
            made += attempts;
        }
        Ok(())
    }

    /// Makes these attempts for each pending item, writes the signatures that they yield, and gives their verdicts.
    fn round(self, of: &Items, scratch: &Scratch, pending: &[u32], numbers: Range<usize>) -> Result<Tensor<u32>> {
        let Self { k, l, eta, tau, omega, gamma2, z_bits, c_words } = self;
        let Items { vectors, matrix, mu, out, .. } = of;
        let Scratch { masks, w, commitments, challenges, streams, candidates, .. } = scratch;
        let count = pending.len();
        let attempts = numbers.len();
        let items = mu.count();
        let pending = &Tensor::from_slice(mu.device(), pending, [count])?;
        let verdicts = &Tensor::uninit(OP, mu.device(), [count * attempts])?;

        let seeds = scratch.seeds.rows(0..count);
        copy(OP, &of.seeds, Some(pending), &seeds)?;
        SHAKE256.derive_into(OP, &seeds, Suffix::nonces(numbers.start * l..numbers.end * l, 2), masks)?;
        kernels::CryptoDsaCommit {
            pending,
            matrix,
            mu,
            masks,
            w,
            commitments,
            count,
            attempts,
            items,
            k,
            l,
            z_bits,
            w1_bits: self.w1_bits(),
            gamma2,
            matrix_stride: matrix.stride(),
            mu_stride: mu.stride(),
        }
        .launch_as(OP)?;
        SHAKE256.derive_into(OP, &commitments.rows(0..count * attempts), Suffix::NONE, challenges)?;
        SHAKE256.derive_into(OP, &challenges.rows(0..count * attempts), Suffix::NONE, streams)?;
        kernels::CryptoDsaRespond {
            pending,
            vectors,
            masks,
            streams,
            w,
            candidates,
            verdicts,
            count,
            attempts,
            items,
            k,
            l,
            eta,
            eta_bits: self.eta_bits(),
            z_bits,
            gamma2,
            tau,
            omega,
            key_stride: vectors.stride(),
        }
        .launch_as(OP)?;
        kernels::CryptoDsaEncode {
            pending,
            verdicts,
            challenges,
            candidates,
            signatures: &out.signatures,
            valid: &out.valid,
            count,
            attempts,
            items,
            k,
            c_words,
            z_words: 8 * l * z_bits,
            omega,
        }
        .launch_as(OP)?;
        Ok(verdicts.clone())
    }
}
