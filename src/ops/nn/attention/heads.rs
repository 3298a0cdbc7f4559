//! Heads that the flash kernels do not take as they are: values of another size, and queries and keys past 256.

use std::ops::Range;

use super::chunks::{Chunks, runs};
use super::passes::{Extras, Problem};
use super::{MAX_FLASH_HEAD, OP};
use crate::ops::nn::unfused::{self, Scoring};
use crate::{Element, Float, Padding, Result, Rng, Tensor, recompute};

/// The pieces of `x` along an axis, on which it may broadcast.
fn cut<T: Element>(x: Option<&Tensor<T>>, axis: usize, sizes: &[usize]) -> Result<Vec<Option<Tensor<T>>>> {
    match x {
        Some(x) if sizes.len() > 1 && x.shape()[axis] > 1 => {
            Ok(x.split(sizes, axis as isize)?.into_iter().map(Some).collect())
        }
        _ => Ok(vec![x.cloned(); sizes.len()]),
    }
}

/// Joins results along an axis of [batch, heads, queries, size], with the heads side by side in memory.
fn joined<T: Float>(parts: &[Tensor<T>], axis: usize) -> Result<Tensor<T>> {
    let parts: Vec<_> = parts.iter().map(|part| part.transposed(1, 2)).collect();
    Ok(Tensor::concat(&parts, [0, 2, 1, 3][axis])?.transposed(1, 2))
}

impl Problem {
    /// Flash attention with values of another size than the keys. Zeros change no score and no result, so they pad all
    /// to one size. Values past the kernels' size go in slices, which share dropout's draw.
    pub(super) fn run_padded<T: Float>(
        self,
        [q, k, v]: [&Tensor<T>; 3],
        extras: Extras<T>,
        sinks: Option<&Tensor<T>>,
    ) -> Result<Tensor<T>> {
        let width = v.shape()[3];
        let slice = width.div_ceil(width.div_ceil(MAX_FLASH_HEAD).max(1)).max(1).next_multiple_of(8);
        let size = self.size.max(slice);
        let padded = |x: &Tensor<T>| match size - x.shape()[3] {
            0 => Ok(x.clone()),
            more => x.pad([0, more as isize], Padding::Constant(0.0)),
        };
        let (q, k) = (padded(q)?, padded(k)?);
        let part = |v: &Tensor<T>| {
            let y = Self { size, ..self }.run_with_sinks([&q, &k, &padded(v)?], extras, sinks)?;
            Ok(y.sliced(OP, 3, 0, v.shape()[3], 1))
        };
        let parts: Vec<_> = v.split(runs(width, slice), 3)?.iter().map(part).collect::<Result<_>>()?;
        if parts.len() == 1 && width == size { Ok(parts[0].clone()) } else { joined(&parts, 3) }
    }

    /// Attention by products in `f32`, a chunk of queries at a time (Rabe and Staats, arXiv:2112.05682). A chunk meets
    /// only the keys that it may see, and is recomputed for its gradient, so only one's scores exist at a time.
    pub(super) fn run_chunked<T: Float>(
        self,
        [q, k, v]: [&Tensor<T>; 3],
        Extras { mask, bias, sinks, .. }: Extras<T>,
        rng: Option<&Rng>,
    ) -> Result<Tensor<T>> {
        let tuning = &q.device().tuning().attention;
        let most = Chunks::new(&self, self.kv_heads, tuning.chunk_scores, tuning.chunk_queries);
        let (items, rows) = (runs(self.batch, most.items), runs(self.queries, most.queries));

        // Outside the chunks, so that their gradients add up in f32.
        let (k, v, bias) = (k.cast::<f32>()?, v.cast::<f32>()?, bias.map(Tensor::cast::<f32>).transpose()?);
        let (qs, masks) = (q.split(&items, 0)?, cut(mask, 0, &items)?);
        let (ks, vs, biases) = (k.split(&items, 0)?, v.split(&items, 0)?, cut(bias.as_ref(), 0, &items)?);
        let item = |at: usize| {
            let (masks, biases) = (cut(masks[at].as_ref(), 2, &rows)?, cut(biases[at].as_ref(), 2, &rows)?);
            let chunks = qs[at].split(&rows, 2)?.into_iter().zip(masks).zip(biases).enumerate();
            let chunk = |(index, ((q, mask), bias))| {
                let (k, v, sinks, rng) = (ks[at].clone(), vs[at].clone(), sinks.cloned(), rng.cloned());
                let chunk = Chunk { first: index * rows[0], q, k, v, mask, bias, sinks, rng };
                recompute(move || chunk.attend(self))
            };
            joined(&chunks.map(chunk).collect::<Result<Vec<_>>>()?, 2)
        };
        let mut parts: Vec<_> = (0..items.len()).map(item).collect::<Result<_>>()?;
        if parts.len() == 1 { Ok(parts.swap_remove(0)) } else { joined(&parts, 0) }
    }
}

/// The queries from `first` on of some items of the batch, with all of their keys.
struct Chunk<T: Float> {
    first: usize,
    q: Tensor<T>,
    k: Tensor<f32>,
    v: Tensor<f32>,
    mask: Option<Tensor<bool>>,
    bias: Option<Tensor<f32>>,
    sinks: Option<Tensor<f32>>,
    rng: Option<Rng>,
}

impl<T: Float> Chunk<T> {
    fn attend(&self, problem: Problem) -> Result<Tensor<T>> {
        let Range { start, end } = problem.keys_seen_by(&(self.first..self.first + self.q.shape()[2]));
        fn seen<U: Element>(x: &Tensor<U>, axis: usize, keys: usize, [start, end]: [usize; 2]) -> Tensor<U> {
            if x.shape()[axis] == keys && end - start < keys {
                x.sliced(OP, axis, start, end - start, 1)
            } else {
                x.clone()
            }
        }
        let [k, v] = [&self.k, &self.v].map(|x| seen(x, 2, problem.keys, [start, end]));
        let scoring = Scoring {
            lead: self.first - start,
            bias: &self.bias.as_ref().map(|bias| seen(bias, 3, problem.keys, [start, end])),
            mask: &self.mask.as_ref().map(|mask| seen(mask, 3, problem.keys, [start, end])),
            sinks: &self.sinks,
        };
        let dropout = |weights: Tensor<f32>| match &self.rng {
            Some(rng) => weights.dropout(problem.dropout, rng),
            None => Ok(weights),
        };
        unfused::attention(problem, [&self.q.cast()?, &k, &v], scoring, dropout)?.cast()
    }
}
