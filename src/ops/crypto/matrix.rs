//! The public matrix that ML-KEM and ML-DSA expand from a key's seed.

use super::batch::Rows;
use crate::{Result, Tensor, kernels};

/// The bytes of one polynomial of a matrix.
pub const POLY_BYTES: usize = 1024;

/// A row of coefficients for each of `seeds`. A seed that all items share is expanded once.
pub fn expand(
    op: &'static str,
    seeds: &Tensor<u8>,
    [rows, columns]: [usize; 2],
    modulus: usize,
) -> Result<Tensor<u32>> {
    seeds.map_distinct(op, seeds.count(), |seeds| {
        let count = seeds.count();
        let stride = seeds.stride();
        let matrix = Tensor::uninit(op, seeds.device(), [count, rows * columns * 256])?;
        kernels::CryptoMatrix { seeds, matrix: &matrix, count, stride, rows, columns, modulus }.launch_as(op)?;
        Ok(matrix)
    })
}
