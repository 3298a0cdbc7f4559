//! Cuts attention into chunks whose scores take bounded memory (Rabe and Staats, arXiv:2112.05682).

use std::ops::Range;

use super::passes::Problem;

/// The runs of at most `most` that make up `len`. There is at least one.
pub fn ranges(len: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len.max(1)).step_by(most).map(move |start| start..len.min(start + most))
}

/// The sizes of those runs.
pub fn runs(len: usize, most: usize) -> Vec<usize> {
    ranges(len, most).map(|run| run.len()).collect()
}

/// The most that a chunk has of each axis.
#[derive(Clone, Copy)]
pub struct Chunks {
    pub items: usize,
    pub kv_heads: usize,
    pub queries: usize,
}

impl Chunks {
    /// The batch is cut first, then the heads down to `least_kv_heads`, and the queries last, since each of their chunks
    /// reads the keys again.
    pub fn new(problem: &Problem, least_kv_heads: usize, most_scores: usize, most_queries: usize) -> Self {
        // A sink is one more score.
        let per_query = (problem.heads / problem.kv_heads * (problem.keys + 1)).max(1);
        let queries = (most_scores / (least_kv_heads * per_query)).min(most_queries).min(problem.queries).max(1);
        let kv_heads = (most_scores / (per_query * queries)).max(least_kv_heads);
        Self { items: (kv_heads / problem.kv_heads).max(1), kv_heads: kv_heads.min(problem.kv_heads), queries }
    }
}

impl Problem {
    /// The keys that a causal mask and a window leave to any of these queries.
    pub(super) fn keys_seen_by(&self, queries: &Range<usize>) -> Range<usize> {
        let end = if self.causal { self.keys.min(queries.end) } else { self.keys };
        self.window.map_or(0, |window| (queries.start + 1).saturating_sub(window)).min(end)..end
    }
}
