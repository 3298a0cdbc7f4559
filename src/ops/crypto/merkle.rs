//! Merkle trees.
//!
//! Reference: RFC 9162, section 2.1.1.

use super::Messages;
use super::batch::Rows;
use super::keccak::{Prefix, SHAKE256};
use crate::{Result, Tensor};

const OP: &str = "merkle_root";
const HASH_BYTES: usize = 32;

/// The 32 bytes of the root of the tree over any number of `leaves`, with 32 bytes of SHAKE256 as its hash.
///
/// A leaf is hashed after a byte 0, and a pair of nodes after a byte 1. No leaves give the hash of the empty string.
pub fn merkle_root(leaves: &Messages) -> Result<Tensor<u8>> {
    let device = leaves.device();
    if leaves.count() == 0 {
        return SHAKE256.hash_rows(OP, &Tensor::uninit(OP, device, [1, 0])?, HASH_BYTES)?.reshaped(OP, [HASH_BYTES]);
    }
    let labels = Tensor::from_slice(device, &[0, 1], [2])?;
    let (leaf, node) = (labels.rows(0..1), labels.rows(1..2));
    let mut level = SHAKE256.hash(OP, Prefix { heads: None, label: Some(&leaf) }, leaves, HASH_BYTES)?;
    // Pairing from the left, with an odd node passed up as it is, gives the RFC's split at a power of two.
    while let count @ 2.. = level.count() {
        let above = Tensor::uninit(OP, device, [count.div_ceil(2), HASH_BYTES])?;
        let pairs = count / 2;
        let children = Messages::of_rows(&level.rows(0..2 * pairs).reshaped(OP, [pairs, 2 * HASH_BYTES])?);
        SHAKE256.hash_into(OP, Prefix { heads: None, label: Some(&node) }, &children, &above.rows(0..pairs))?;
        if count % 2 == 1 {
            above.rows(pairs..pairs + 1).assign(OP, &level.rows(count - 1..count))?;
        }
        level = above;
    }
    level.reshaped(OP, [HASH_BYTES])
}
