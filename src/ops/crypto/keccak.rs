//! Keccak, and its sponge over public bytes.
//!
//! Reference: FIPS 202.

use super::Messages;
use super::batch::Rows;
use super::messages::Placed;
use crate::{Error, Result, Tensor, kernels};

const STATE_BYTES: usize = 200;

/// The permutations that a launch makes of one item, so that no long message meets a driver's watchdog.
const STEPS: usize = 1024;
/// The same under a cap on loop trips, of which a step in `Audit` can take a thousand.
const CAPPED_STEPS: usize = 32;
/// Fewer items than this for each multiprocessor take no less time.
const SATURATING: usize = 128;

/// A function of FIPS 202.
#[derive(Clone, Copy)]
pub(super) struct Sponge {
    /// In words.
    pub rate: usize,
    /// The bits that follow the message, with the first of the padding.
    pub suffix: usize,
}

pub(super) const SHAKE128: Sponge = Sponge { rate: 42, suffix: 0x1f };
pub(super) const SHAKE256: Sponge = Sponge { rate: 34, suffix: 0x1f };
pub(super) const SHA3_256: Sponge = Sponge { rate: 34, suffix: 0x06 };
pub(super) const SHA3_512: Sponge = Sponge { rate: 18, suffix: 0x06 };

/// Applies `Keccak-f[1600]` to each state: the 200 bytes of the last axis, as 25 little-endian lanes.
///
/// # Errors
/// [`Error::Shape`] unless the last axis has 200 bytes.
pub fn keccak_f1600(states: &Tensor<u8>) -> Result<Tensor<u8>> {
    const OP: &str = "keccak_f1600";
    if states.shape().last() != Some(&STATE_BYTES) {
        return Err(Error::shape(OP, "states", "a last axis of 200 bytes", states.shape()));
    }
    let x = states.untracked_contiguous(OP)?;
    let y = states.uninit_like(OP)?;
    kernels::CryptoPermute { x: &x, y: &y, count: x.numel() / STATE_BYTES }.launch_as(OP)?;
    Ok(y)
}

/// The first `len` bytes of each message's SHAKE128, as `[count, len]`.
pub fn shake128(messages: &Messages, len: usize) -> Result<Tensor<u8>> {
    SHAKE128.hash("shake128", Prefix::default(), messages, len)
}

/// The first `len` bytes of each message's SHAKE256, as `[count, len]`.
pub fn shake256(messages: &Messages, len: usize) -> Result<Tensor<u8>> {
    SHAKE256.hash("shake256", Prefix::default(), messages, len)
}

/// What comes before each message: its own row of `heads`, and then the `label` that all share.
#[derive(Clone, Copy, Default)]
pub(super) struct Prefix<'a> {
    pub heads: Option<&'a Tensor<u8>>,
    pub label: Option<&'a Tensor<u8>>,
}

impl Sponge {
    pub fn hash(self, op: &'static str, prefix: Prefix, messages: &Messages, len: usize) -> Result<Tensor<u8>> {
        let digests = Tensor::uninit(op, messages.device(), [messages.count(), len])?;
        self.hash_into(op, prefix, messages, &digests).map(|()| digests)
    }

    pub fn hash_rows(self, op: &'static str, rows: &Tensor<u8>, len: usize) -> Result<Tensor<u8>> {
        rows.map_distinct(op, rows.count(), |rows| self.hash(op, Prefix::default(), &Messages::of_rows(rows), len))
    }

    pub fn hash_into(self, op: &'static str, prefix: Prefix, messages: &Messages, digests: &Tensor<u8>) -> Result<()> {
        if digests.numel() == 0 {
            return Ok(());
        }
        let Self { rate, suffix } = self;
        let device = digests.device();
        let count = digests.count();
        let out_len = digests.shape()[1];
        let Placed { bytes, spans, stride, width, total } = messages.placed(op)?;
        // What is absent is an empty buffer and not an optional one, which would cost a pipeline.
        let (head_len, head_stride) = prefix.heads.map_or((0, 0), |heads| (heads.shape()[1], heads.stride()));
        let label_len = prefix.label.map_or(0, Tensor::numel);
        let (heads, label) = (prefix.heads.unwrap_or(digests), prefix.label.unwrap_or(digests));

        let capabilities = device.capabilities();
        let block = 4 * rate;
        let most = (head_len + label_len + width) / block + out_len.div_ceil(block);
        let all = (total + count * (head_len + label_len + out_len)) / block + count;
        let steps = most.min(if capabilities.loop_cap { CAPPED_STEPS } else { STEPS });
        let saved = if most > steps { count } else { 0 };
        let states = Tensor::uninit(op, device, [saved * STATE_BYTES / 4])?;
        let launch = kernels::CryptoSponge {
            bytes: &bytes,
            spans: &spans,
            heads,
            label,
            states: &states,
            digests,
            count,
            size: bytes.layout().span(),
            stride,
            width,
            places: spans.count(),
            head_len,
            head_stride,
            label_len,
            rate,
            suffix,
            out_len,
            first: 0,
            steps,
            saved,
            permutations: all.min(count * steps).max(SATURATING * capabilities.multiprocessors * steps),
            team: count <= device.tuning().keccak.teams_per_multiprocessor * capabilities.multiprocessors,
        };
        (0..most).step_by(steps).try_for_each(|first| kernels::CryptoSponge { first, ..launch }.launch_as(op))
    }
}
