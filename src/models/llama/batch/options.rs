//! The settings of a batch and of its sequences.

use crate::ops::setters;
use crate::{QuantFormat, Sampling};

/// Settings for [`Llama::batch`](crate::models::Llama::batch).
#[derive(Debug, Clone, Copy)]
pub struct BatchOptions {
    pub(super) pages: usize,
    pub(super) page_size: usize,
    pub(super) context: usize,
    pub(super) chunk: usize,
    pub(super) cache: Option<QuantFormat>,
}

impl Default for BatchOptions {
    fn default() -> Self {
        Self { pages: 512, page_size: 16, context: 4096, chunk: 512, cache: None }
    }
}

impl BatchOptions {
    setters! {
        /// The pages of the cache, which all sequences share. The default is 512.
        pages: usize;
        /// The tokens in a page. The default is 16.
        page_size: usize;
        /// The most tokens in one sequence, unless the model's context is shorter. The default is 4,096.
        context: usize;
        /// The most tokens of prompts that one step reads, which bounds how long the others wait. A layer with a
        /// sliding window keeps this many tokens more than that. The default is 512.
        chunk: usize;
        /// The format of the keys and values. The default is the activations' type, or `f16` for `f32`.
        cache: QuantFormat => Some;
    }
}

/// Settings for [`Batch::join`](crate::models::Batch::join).
#[derive(Debug, Clone, Copy, Default)]
pub struct SequenceOptions<'a> {
    pub(super) sampling: Sampling,
    pub(super) stop_tokens: Option<&'a [i32]>,
}

impl<'a> SequenceOptions<'a> {
    setters! {
        /// How its tokens are drawn. The default is greedy.
        sampling: Sampling;
        /// It pauses once it has drawn one of these. The default is the model's end tokens.
        stop_tokens: &'a [i32] => Some;
    }
}
