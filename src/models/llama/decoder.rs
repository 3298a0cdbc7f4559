//! Generation: the prompts' prefill, and then one replayed graph for each token.

use std::fmt;

use super::caches::{CHUNK, Caches};
use super::states::{MARGIN, Progress};
use super::{Llama, OP};
use crate::ops::setters;
use crate::{Error, Float, Graph, QuantFormat, Result, Rng, SampleOptions, Tensor, no_grad};

/// Settings for [`Llama::decoder`].
#[derive(Debug, Clone, Copy)]
pub struct DecoderOptions {
    steps: usize,
    sampling: SampleOptions,
    seed: u64,
    cache: Option<QuantFormat>,
}

impl Default for DecoderOptions {
    fn default() -> Self {
        Self { steps: 256, sampling: SampleOptions::default().temperature(0.0), seed: 0, cache: None }
    }
}

impl DecoderOptions {
    setters! {
        /// The steps, and tokens of later prompts, that the cache has room for, unless the context ends first. The default is 256.
        steps: usize;
        /// How each token is drawn. The default is greedy.
        sampling: SampleOptions;
        /// The seed of the draws.
        seed: u64;
        /// The format of the keys and values. The default is the activations' type, or `f16` for `f32`.
        cache: QuantFormat => Some;
    }
}

/// Generates tokens for a batch of sequences. Their positions and their latest tokens stay on the device.
pub struct Decoder<T: Float> {
    step: Graph<Tensor<T>>,
    tokens: Tensor<i32>,
    logits: Tensor<T>,
    model: Llama<T>,
    caches: Caches,
    /// The tokens of each sequence that are in the caches, which have their own count on the device.
    lengths: Vec<usize>,
    /// The most that each had before it was cut back.
    longest: Vec<usize>,
    sampling: SampleOptions,
    rng: Rng,
    /// For recurrent layers: how far each sequence's state has read, and all tokens, from which one is made again.
    progress: Vec<Progress>,
    history: Option<Tensor<i32>>,
}

impl<T: Float> Llama<T> {
    /// Reads the prompts, which may differ in length, and draws the first token after each.
    ///
    /// # Errors
    /// [`Error::Limit`] for a prompt that is longer than the context, and [`Error::Argument`] for no prompt, an empty
    /// one, or a token outside the vocabulary.
    pub fn decoder(&self, prompts: &[impl AsRef<[i32]>], options: DecoderOptions) -> Result<Decoder<T>> {
        let config = &self.config;
        let device = self.device();
        let prompts = prompts.iter().map(AsRef::as_ref);
        if prompts.clone().map(<[_]>::len).min().unwrap_or(0) == 0 {
            return Err(Error::argument(
                OP,
                "prompts",
                "one or more, of at least one token each",
                format_args!("an empty one"),
            ));
        }
        let batch = prompts.len();
        let longest = prompts.clone().map(<[_]>::len).max().unwrap_or(0);
        self.expect_context(longest)?;
        prompts.clone().try_for_each(|prompt| self.expect_tokens("prompts", prompt))?;
        let capacity = longest.saturating_add(options.steps).min(config.context);
        let rng = Rng::new(device, options.seed)?;
        let caches = Caches::new(self, options.cache, batch, capacity)?;
        let history = (!caches.states.is_empty()).then(|| Tensor::zeros(device, [batch, capacity])).transpose()?;
        let mut progress: Vec<_> = prompts.clone().map(|_| Progress::default()).collect();

        no_grad(|| {
            let mut last_rows = Vec::new();
            for ((index, prompt), progress) in prompts.clone().enumerate().zip(&mut progress) {
                history.iter().try_for_each(|history| row_of(history, index, 0, prompt.len())?.write(prompt))?;
                last_rows.push(self.prefill(prompt, 0, &caches, index, progress)?);
            }
            let logits = self.logits(&Tensor::concat(&last_rows, 0)?, self.generation)?;
            let tokens = logits.sample_logits(options.sampling, &rng)?;
            let step = device.capture(|| {
                let logits = self.step(&tokens, &caches.for_step(config)?)?;
                if let Some(history) = &history {
                    history.copy_from(&history.scatter(1, &caches.lengths.unsqueeze(1)?, &tokens.unsqueeze(1)?)?)?;
                }
                caches.lengths.copy_from(&caches.lengths.add(1u32)?)?;
                tokens.copy_from(&logits.sample_logits(options.sampling, &rng)?).map(|()| logits)
            })?;
            Ok(Decoder {
                step,
                tokens,
                logits,
                model: self.clone(),
                caches,
                lengths: prompts.map(<[_]>::len).collect(),
                longest: vec![0; batch],
                sampling: options.sampling,
                rng,
                progress,
                history,
            })
        })
    }

    pub(super) fn expect_tokens(&self, argument: &'static str, tokens: &[i32]) -> Result<()> {
        let vocabulary = self.config.vocabulary;
        let bad = tokens.iter().find(|&&token| token as usize >= vocabulary);
        bad.map_or(Ok(()), |bad| Err(Error::argument(OP, argument, format_args!("tokens below {vocabulary}"), bad)))
    }

    /// Fills one sequence of the caches after its first `start` tokens, and gives the last layer's row for the last token.
    fn prefill(
        &self,
        prompt: &[i32],
        start: usize,
        caches: &Caches,
        index: usize,
        progress: &mut Progress,
    ) -> Result<Tensor<T>> {
        caches.states.rewind(index, progress, start)?;
        let (mut last, mut length) = (None, start);
        let (early, late) =
            prompt.split_at(if caches.states.is_empty() { 0 } else { prompt.len().saturating_sub(MARGIN) });
        for part in [early, late] {
            if length - start == early.len() {
                caches.states.checkpoint(index, progress)?;
            }
            for chunk in part.chunks(CHUNK) {
                let own = caches.for_prompt(&self.config, index, [length, length + chunk.len()])?;
                progress.length = None;
                let x =
                    self.through_layers(&Tensor::from_slice(self.device(), chunk, [1, chunk.len()])?, Some(&own))?;
                length += chunk.len();
                progress.length = Some(length);
                caches.lengths.narrow(0, index, 1)?.write(&[length as u32])?;
                last = Some(x.narrow(0, chunk.len() - 1, 1)?.untracked_copy(OP)?);
            }
        }
        Ok(last.expect("no prompt is empty"))
    }
}

fn row_of(history: &Tensor<i32>, sequence: usize, start: usize, len: usize) -> Result<Tensor<i32>> {
    history.narrow(0, sequence, 1)?.narrow(1, start, len)
}

impl<T: Float> Decoder<T> {
    /// The latest token of each sequence, which the next step reads. Write to it to force other tokens.
    pub fn tokens(&self) -> &Tensor<i32> {
        &self.tokens
    }

    /// The logits that those tokens were drawn from: [batch, vocabulary]. A step may overwrite them.
    pub fn logits(&self) -> &Tensor<T> {
        &self.logits
    }

    /// The steps that still fit the cache and the context.
    pub fn steps_left(&self) -> usize {
        self.caches.capacity - self.lengths.iter().max().unwrap_or(&0)
    }

    /// Feeds each sequence its latest token, and draws the next. It does not wait for the device.
    ///
    /// # Errors
    /// [`Error::Unsupported`] once no [steps are left](Self::steps_left), or if the device has failed in the middle of a
    /// recurrent model's [`resume`](Self::resume), until that is done again.
    pub fn step(&mut self) -> Result<()> {
        if self.steps_left() == 0 {
            return Err(Error::Unsupported {
                op: OP,
                reason: "the decoder's steps or the model's context are used up".into(),
            });
        }
        let is_behind = |(progress, &length): (&Progress, _)| progress.length != Some(length);
        if self.history.is_some() && self.progress.iter().zip(&self.lengths).any(is_behind) {
            return Err(Error::Unsupported { op: OP, reason: "a sequence's last `resume` has failed".into() });
        }
        self.step.replay()?;
        self.logits = self.step.output().clone();
        self.lengths.iter_mut().for_each(|length| *length += 1);
        self.progress.iter_mut().zip(&self.lengths).for_each(|(progress, &length)| progress.length = Some(length));
        Ok(())
    }

    /// The tokens that each sequence has read: its prompts, and what the steps have fed it. That leaves out its
    /// [latest token](Self::tokens).
    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    /// Keeps the first `keep` tokens that a sequence has read, reads `prompt` after them, and draws its next token. Only
    /// the prompt goes through the model, and the other sequences stay as they are.
    ///
    /// To go on with a chat, keep the [whole length](Self::lengths). To take tokens back, keep fewer, and with 0 a new
    /// sequence takes this one's place. A model with a sliding window can take back at least 2,048 tokens. One
    /// with recurrent layers reads again what follows its latest checkpoint, which it takes near the end of each prompt.
    ///
    /// # Errors
    /// [`Error::Argument`] for no such sequence, a `keep` out of range, an empty prompt or a token outside the
    /// vocabulary, and [`Error::Limit`] if the cache has no room. Those leave the decoder as it was.
    pub fn resume(&mut self, sequence: usize, keep: usize, prompt: &[i32]) -> Result<()> {
        let Some(&length) = self.lengths.get(sequence) else {
            return Err(Error::argument(OP, "sequence", format_args!("below {}", self.lengths.len()), sequence));
        };
        if keep > length {
            return Err(Error::argument(OP, "keep", format_args!("at most the sequence's {length} tokens"), keep));
        }
        let longest = self.longest[sequence].max(length);
        let least = self.caches.least_kept(longest);
        if (1..least).contains(&keep) {
            let expected =
                format_args!("0 or at least {least}, since earlier keys have left the sliding window's cache");
            return Err(Error::argument(OP, "keep", expected, keep));
        }
        if prompt.is_empty() {
            return Err(Error::argument(OP, "prompt", "at least one token", format_args!("an empty one")));
        }
        self.model.expect_tokens("prompt", prompt)?;
        Error::within(OP, keep + prompt.len(), self.caches.capacity, "tokens in the decoder's cache")?;
        let (mut start, mut tokens) = (keep, prompt.to_vec());
        let progress = &mut self.progress[sequence];
        if let Some(history) = &self.history {
            start = Some(progress.reachable(keep)).filter(|&start| start >= least).unwrap_or(0);
            if start < keep {
                tokens.splice(..0, row_of(history, sequence, start, keep - start)?.to_vec()?);
            }
            progress.truncate(keep);
        } else {
            progress.length = Some(keep);
        }
        let device_length = self.caches.lengths.narrow(0, sequence, 1)?;
        device_length.write(&[start as u32])?;
        self.lengths[sequence] = keep;
        self.longest[sequence] = (keep + prompt.len()).max(if keep == 0 { 0 } else { longest });
        let read = no_grad(|| {
            self.history.iter().try_for_each(|history| row_of(history, sequence, keep, prompt.len())?.write(prompt))?;
            let row = self.model.prefill(&tokens, start, &self.caches, sequence, progress)?;
            let own = self.model.logits(&row, self.model.generation)?;
            // The caller may still hold the old logits.
            let all = self.logits.untracked_copy::<T>(OP)?;
            all.narrow(0, sequence, 1)?.copy_from(&own)?;
            self.tokens.narrow(0, sequence, 1)?.copy_from(&own.sample_logits(self.sampling, &self.rng)?).map(|()| all)
        });
        // Both counts must agree, even if memory ran out half way.
        self.logits = read.or_else(|error| device_length.write(&[keep as u32]).and(Err(error)))?;
        self.lengths[sequence] += prompt.len();
        Ok(())
    }
}

impl<T: Float> fmt::Debug for Decoder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Decoder<{}>({} sequences, {} steps left)", T::DTYPE, self.tokens.numel(), self.steps_left())
    }
}
