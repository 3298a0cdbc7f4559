//! Attention by batched GEMMs over chunks, for the passes in which a flash kernel is far from the GEMM's speed.
//!
//! The heads of a group are more rows on its keys. Every product is summed in `f32`, and the probabilities and their
//! gradients are rounded to `T` for the next one, as the flash kernels do on cooperative matrices.

use std::ops::Range;

use super::BACKWARD;
use super::chunks::{Chunks, ranges};
use super::passes::{Problem, sizes, steps, with_merged_heads};
use crate::ops::tensor::matmul::partial_sums;
use crate::{DType, Device, Element, Float, Result, Tensor, kernels};

/// Rows of scores are padded to a multiple of this, so that the GEMMs load whole vectors.
const VECTOR: usize = 8;
/// A row's softmax takes a lane for so many scores, up to a workgroup.
const SCORES_PER_LANE: usize = 16;
const WORKGROUP: usize = 128;

/// Some queries of some heads, with the keys that they see.
struct Chunk {
    op: &'static str,
    items: Range<usize>,
    kv_heads: Range<usize>,
    heads: Range<usize>,
    queries: Range<usize>,
    keys: usize,
    /// The keys with their padding.
    columns: usize,
}

impl Chunk {
    /// The part of `x` in these ranges of the axes from `first` on.
    fn cut<T: Element>(&self, x: &Tensor<T>, first: usize, ranges: &[&Range<usize>]) -> Tensor<T> {
        ranges.iter().zip(first..).fold(x.detach(), |x, (run, axis)| x.sliced(self.op, axis, run.start, run.len(), 1))
    }

    /// Its part of a tensor whose axes from `first` on are the batch, the heads and the queries.
    fn of_queries<T: Element>(&self, x: &Tensor<T>, first: usize) -> Tensor<T> {
        self.cut(x, first, &[&self.items, &self.heads, &self.queries])
    }

    /// Its queries as [items, kv_heads, rows, size].
    fn rows<T: Float>(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        let rows = self.heads.len() / self.kv_heads.len() * self.queries.len();
        self.of_queries(x, 0).reshaped(self.op, [self.items.len(), self.kv_heads.len(), rows, x.shape()[3]])
    }

    fn of_keys<T: Float>(&self, padded: &Tensor<T>) -> Tensor<T> {
        self.cut(padded, 0, &[&self.items, &self.kv_heads, &(0..self.columns)])
    }

    /// The dot product of each of the rows with each of the keys.
    fn dots<T: Float>(&self, rows: &Tensor<T>, keys: &Tensor<T>) -> Result<Tensor<f32>> {
        partial_sums(self.op, [rows, &keys.flipped()], false)?.select(0, 0)
    }
}

/// `y = factor · (a·b + earlier)`, where rows that a term lacks count as zeros.
fn product_into<T: Float, U: Float>(
    op: &'static str,
    y: &Tensor<U>,
    factor: f32,
    [a, b]: [&Tensor<T>; 2],
    earlier: Option<&Tensor<f32>>,
) -> Result<()> {
    let parts = &partial_sums(op, [a, b], true)?;
    let [batch, heads, rows, size] = sizes(y);
    kernels::AttentionCollect {
        parts,
        earlier,
        y,
        batch,
        heads,
        rows,
        size,
        factor,
        split_k: parts.shape()[0],
        part_rows: a.shape()[1] * a.shape()[2] / heads,
        earlier_rows: earlier.map_or(0, |earlier| earlier.shape()[2]),
        y_strides: steps(y),
    }
    .launch_as(op)
}

/// The gradient of the keys or of the values, which adds up in `f32` over the chunks of a head's queries.
struct KeyGradient<T: Float> {
    whole: Tensor<T>,
    factor: f32,
    earlier: Option<Tensor<f32>>,
}

impl<T: Float> KeyGradient<T> {
    fn new(like: &Tensor<T>, factor: f32) -> Result<Self> {
        Ok(Self { whole: with_merged_heads(BACKWARD, like)?, factor, earlier: None })
    }

    /// Adds weightsᵀ·rows. A chunk sees all keys that the one before it saw.
    fn add(&mut self, chunk: &Chunk, is_last: bool, weights: &Tensor<T>, rows: &Tensor<T>) -> Result<()> {
        let (operands, earlier) = ([&weights.flipped(), rows], self.earlier.take());
        if is_last {
            let y = chunk.cut(&self.whole, 0, &[&chunk.items, &chunk.kv_heads]);
            return product_into(BACKWARD, &y, self.factor, operands, earlier.as_ref());
        }
        let [items, kv_heads, _, size] = sizes(rows);
        let sum = Tensor::uninit(BACKWARD, rows.device(), [items, kv_heads, chunk.keys, size])?;
        product_into(BACKWARD, self.earlier.insert(sum), 1.0, operands, earlier.as_ref())
    }
}

fn padded<T: Float>(op: &'static str, keys: &Tensor<T>) -> Result<Tensor<T>> {
    if keys.shape()[2].is_multiple_of(VECTOR) { Ok(keys.detach()) } else { keys.zero_padded(op, 2, VECTOR) }
}

impl Problem {
    /// The chunks of a pass that the tuning sends this way.
    pub(super) fn product_chunks<T: Float>(&self, device: &Device, backward: bool) -> Option<Chunks> {
        let tuning = &device.tuning().attention;
        let rule = tuning.by_products.iter().find(|rule| {
            let is_large = self.size >= rule.min_head && self.rows() >= rule.min_rows && self.keys >= rule.min_keys;
            let is_few = rule.max_all_rows.is_none_or(|most| self.batch * self.heads * self.queries <= most);
            rule.backward == backward && rule.half == (T::DTYPE != DType::F32) && is_large && is_few
        })?;
        // S and P exist together, and in the backward pass so do dP and dS.
        let most_scores = tuning.chunk_scores / if backward { 4 } else { 2 };
        Some(Chunks::new(self, 1, most_scores, if self.causal { rule.causal_queries } else { tuning.chunk_queries }))
    }

    /// The chunks of a head's queries follow one another.
    fn each_chunk(&self, op: &'static str, most: Chunks, mut run: impl FnMut(Chunk) -> Result<()>) -> Result<()> {
        let sharing = self.heads / self.kv_heads;
        for items in ranges(self.batch, most.items) {
            for kv_heads in ranges(self.kv_heads, most.kv_heads) {
                for queries in ranges(self.queries, most.queries) {
                    let (heads, keys) =
                        (kv_heads.start * sharing..kv_heads.end * sharing, self.keys_seen_by(&queries).end);
                    let columns = keys.next_multiple_of(VECTOR);
                    run(Chunk { op, items: items.clone(), kv_heads: kv_heads.clone(), heads, queries, keys, columns })?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn forward_products<T: Float>(
        &self,
        most: Chunks,
        [q, k, v]: [&Tensor<T>; 3],
        y: &Tensor<T>,
        log_sum_exp: &Tensor<f32>,
    ) -> Result<()> {
        let Self { op, scale, causal, .. } = *self;
        let (k, v) = (padded(op, k)?, padded(op, v)?);
        self.each_chunk(op, most, |chunk| {
            let products = &chunk.dots(&chunk.rows(q)?, &chunk.of_keys(&k))?;
            let p = &Tensor::uninit(op, q.device(), products.shape())?;
            let log_sum_exp = &chunk.of_queries(log_sum_exp, 1);
            kernels::AttentionSoftmax {
                products,
                p,
                log_sum_exp,
                batch: chunk.items.len(),
                heads: chunk.heads.len(),
                queries: chunk.queries.len(),
                columns: chunk.columns,
                keys: chunk.keys,
                first_query: chunk.queries.start,
                query_strides: steps(log_sum_exp),
                scale,
                causal,
                lanes: chunk.columns.div_ceil(SCORES_PER_LANE).next_power_of_two().clamp(VECTOR, WORKGROUP),
            }
            .launch_as(op)?;
            product_into(op, &chunk.of_queries(y, 0), 1.0, [p, &chunk.of_keys(&v)], None)
        })
    }

    /// The gradients of the queries, the keys and the values, in five products.
    pub(super) fn backward_products<T: Float>(
        &self,
        most: Chunks,
        [q, k, v, dy]: [&Tensor<T>; 4],
        [log_sum_exp, deltas]: [&Tensor<f32>; 2],
        needs: [bool; 3],
    ) -> Result<[Option<Tensor<T>>; 3]> {
        let Self { scale, causal, .. } = *self;
        let dq = needs[0].then(|| with_merged_heads(BACKWARD, q)).transpose()?;
        let mut dk = needs[1].then(|| KeyGradient::new(k, scale)).transpose()?;
        let mut dv = needs[2].then(|| KeyGradient::new(v, 1.0)).transpose()?;
        let (k, v) = (padded(BACKWARD, k)?, padded(BACKWARD, v)?);
        self.each_chunk(BACKWARD, most, |chunk| {
            let (q, dy, k) = (&chunk.rows(q)?, &chunk.rows(dy)?, &chunk.of_keys(&k));
            let (products, dp) = (&chunk.dots(q, k)?, &chunk.dots(dy, &chunk.of_keys(&v))?);
            let per_score = || Tensor::<T>::uninit(BACKWARD, q.device(), products.shape());
            let (p, ds) = (needs[2].then(per_score).transpose()?, &per_score()?);
            let log_sum_exp = &chunk.of_queries(log_sum_exp, 1);
            kernels::AttentionScoreGradient {
                products,
                dp,
                log_sum_exp,
                deltas: &chunk.of_queries(deltas, 0),
                p: p.as_ref(),
                ds,
                batch: chunk.items.len(),
                heads: chunk.heads.len(),
                queries: chunk.queries.len(),
                columns: chunk.columns,
                keys: chunk.keys,
                first_query: chunk.queries.start,
                query_strides: steps(log_sum_exp),
                scale,
                causal,
            }
            .launch_as(BACKWARD)?;
            // dQ = scale · dS·K, dK += scale · dSᵀ·Q, and dV += Pᵀ·dO
            let is_last = chunk.queries.end == self.queries;
            dq.iter().try_for_each(|dq| product_into(BACKWARD, &chunk.of_queries(dq, 0), scale, [ds, k], None))?;
            dk.iter_mut().try_for_each(|dk| dk.add(&chunk, is_last, ds, q))?;
            dv.iter_mut().zip(&p).try_for_each(|(dv, p)| dv.add(&chunk, is_last, p, dy))
        })?;
        Ok([dq, dk.map(|dk| dk.whole), dv.map(|dv| dv.whole)])
    }
}
