//! Rotary position embeddings.
//!
//! Reference: RoFormer (arXiv:2104.09864).

use std::f64::consts::TAU;

use crate::ops::tensor::strided::Walk;
use crate::tensor::Direction;
use crate::tensor::{Dims, Saved};
use crate::{Device, Error, Float, Index, Result, Tensor, kernels};

const OP: &str = "rope";
const MOST_PAIRS: usize = 1 << 20;

/// Which elements of a head turn together. A model's weights fit only the pairing that it was trained with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RopePairing {
    /// Elements 2i and 2i + 1, as in RoFormer, GPT-J and Llama's GGUF files.
    Adjacent,
    /// Elements i and i + size / 2, as in GPT-NeoX and Llama's Hugging Face files.
    Halves,
}

/// The frequencies of a rotary embedding, on a device. Make one, and pass it to each [`Tensor::rope`].
///
/// ```
/// use vulkern::{Device, Rope, RopePairing, Tensor};
///
/// let device = Device::new()?;
/// let rope = Rope::new(&device, 4, 10_000.0, RopePairing::Halves)?;
/// let turned = Tensor::from_slice(&device, &[1.0f32, 0.0, 0.0, 0.0], [1, 4])?.rope(&rope, 1)?;
/// assert!((turned.to_vec()?[2] - 1f32.sin()).abs() < 1e-6);
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Rope {
    /// For each pair the two words of its frequency, as a fraction of a turn, and its section: [3, pairs].
    pub(crate) table: Tensor<u32>,
    /// How many positions a token has, if they come on an axis of their own.
    sections: Option<usize>,
    pub(crate) pairing: RopePairing,
}

impl Rope {
    /// Turns the first `size` elements of a head, pair i by `base`^(−2i / size) radians a position.
    pub fn new(device: &Device, size: usize, base: f64, pairing: RopePairing) -> Result<Self> {
        Self::with_frequencies(device, &geometric(size, 2, base)?, pairing)
    }

    /// Turns each pair by its own radians a position, as scaled variants such as Llama 3's need.
    pub fn with_frequencies(device: &Device, frequencies: &[f64], pairing: RopePairing) -> Result<Self> {
        Self::build(device, frequencies, None, pairing)
    }

    /// Qwen2-VL's multimodal embedding: a token has several positions, such as time, row and column, and each turns
    /// its number of pairs among `sections`. The pairing is [`RopePairing::Halves`].
    ///
    /// Reference: Qwen2-VL (arXiv:2409.12191).
    pub fn with_sections(device: &Device, sections: &[usize], base: f64) -> Result<Self> {
        let size = sections.iter().fold(0usize, |size, &pairs| size.saturating_add(pairs.saturating_mul(2)));
        Self::build(device, &geometric(size, 2, base)?, Some(sections), RopePairing::Halves)
    }

    /// That of Qwen2-VL's vision encoder: two sections, for a patch's row and its column, with the same frequencies.
    ///
    /// Reference: Qwen2-VL (arXiv:2409.12191).
    pub fn for_vision(device: &Device, size: usize, base: f64) -> Result<Self> {
        Self::build(device, &geometric(size, 4, base)?.repeat(2), Some(&[size / 4; 2]), RopePairing::Halves)
    }

    fn build(device: &Device, frequencies: &[f64], sections: Option<&[usize]>, pairing: RopePairing) -> Result<Self> {
        if let Some(bad) = frequencies.iter().find(|frequency| !frequency.is_finite()) {
            return Err(Error::argument(OP, "frequencies", "finite", bad));
        }
        if frequencies.is_empty() {
            return Err(Error::argument(OP, "frequencies", "at least one", 0));
        }
        let pairs = [frequencies.len()];
        let turns = frequencies.iter().map(|frequency| ((frequency / TAU).fract() * 2f64.powi(64)) as i128 as u64);
        let runs = sections.unwrap_or(&pairs).iter().zip(0..).flat_map(|(&run, i)| std::iter::repeat_n(i, run));
        let words: Vec<u32> =
            turns.clone().map(|t| (t >> 32) as u32).chain(turns.map(|t| t as u32)).chain(runs).collect();
        Ok(Self {
            table: Tensor::from_slice(device, &words, [3, pairs[0]])?,
            sections: sections.map(<[_]>::len),
            pairing,
        })
    }
}

/// `size / step` frequencies, falling from 1 toward 1 / `base`.
fn geometric(size: usize, step: usize, base: f64) -> Result<Vec<f64>> {
    if size == 0 || !size.is_multiple_of(step) || size > 2 * MOST_PAIRS {
        return Err(Error::argument(OP, "size", format_args!("a multiple of {step} up to {}", 2 * MOST_PAIRS), size));
    }
    if !(base > 0.0 && base.is_finite()) {
        return Err(Error::argument(OP, "base", "positive and finite", base));
    }
    Ok((0..size).step_by(step).map(|i| base.powf(-(i as f64) / size as f64)).collect())
}

enum Positions {
    From(usize),
    /// The words of the indices, broadcast to [sections, …, tokens], and whether they are signed.
    Given(Saved<u32>, bool),
}

impl<T: Float> Tensor<T> {
    /// Turns the pairs of each of these […, tokens, size] heads, with token t at position `offset` + t.
    /// Elements past the pairs of `rope` stay as they are. A graph fixes the offset, so it needs
    /// [`rope_at`](Self::rope_at).
    pub fn rope(&self, rope: &Rope, offset: usize) -> Result<Self> {
        let &[.., tokens, _] = self.shape() else {
            return Err(Error::shape(OP, "input", "at least two axes", self.shape()));
        };
        if offset.saturating_add(tokens) > u32::MAX as usize {
            return Err(Error::argument(OP, "offset", "positions below 2³²", offset));
        }
        self.roped(rope, Positions::From(offset))
    }

    /// As [`rope`](Self::rope), at `positions` that broadcast to all axes but the last: for [batch, heads, tokens,
    /// size], either \[tokens\] or [batch, 1, tokens]. With sections, one more axis before those lists them.
    pub fn rope_at<I: Index>(&self, rope: &Rope, positions: &Tensor<I>) -> Result<Self> {
        self.rows_and_width(OP)?;
        positions.expect_device(OP, "positions", self.device())?;
        let rows = &self.shape()[..self.rank() - 1];
        let (mut words, signed) = match I::DTYPE {
            // No axis bounds a position, so one that saturated would pass.
            crate::DType::I64 => positions.fitted::<i32>(OP)?.index_words(OP)?,
            _ => positions.index_words(OP)?,
        };
        if let Some(sections) = rope.sections {
            if positions.shape().first() != Some(&sections) {
                let expected = format_args!("a first axis of {sections} sections");
                return Err(Error::shape(OP, "positions", expected, positions.shape()));
            }
            while words.rank() < self.rank() {
                words = words.unsqueezed(OP, 1)?;
            }
        } else if positions.rank() > rows.len() {
            return Err(Error::shape(OP, "positions", format_args!("to broadcast to {rows:?}"), positions.shape()));
        }
        let words = words.untracked_broadcast(OP, "positions", &[&[rope.sections.unwrap_or(1)], rows].concat())?;
        self.roped(rope, Positions::Given(words.save(), signed))
    }

    fn roped(&self, rope: &Rope, positions: Positions) -> Result<Self> {
        let size = 2 * rope.table.shape()[1];
        if self.rows_and_width(OP)?.1 < size {
            return Err(Error::shape(OP, "input", format_args!("a last axis of at least {size}"), self.shape()));
        }
        rope.table.expect_device(OP, "rope", self.device())?;
        let y = self.turned(OP, rope, &positions, 1.0)?;
        let rope = rope.clone();
        Ok(y.with_linear_gradient(OP, self, move |x, direction| {
            x.turned("rope backward", &rope, &positions, if direction == Direction::Forward { 1.0 } else { -1.0 })
        }))
    }

    fn turned(&self, op: &'static str, rope: &Rope, positions: &Positions, direction: f32) -> Result<Self> {
        let last = self.rank() - 1;
        let y = self.uninit_like(op)?;
        let (offset, mut words, signed) = match positions {
            Positions::From(offset) => (*offset, None, false),
            Positions::Given(words, signed) => (0, Some(words.get(OP)?.clone()), *signed),
        };
        let counting: Dims = (1..=last).map(|axis| usize::from(axis == last)).collect();
        let mut x = if self.strides()[last] == 1 { self.detach() } else { self.untracked_contiguous(op)? };
        let Walk { shape, strides: [x_strides, position_strides], .. } = loop {
            let places = words.as_ref().map_or(&counting[..], |words| &words.strides()[1..]);
            if let Some(walk) = Walk::<3, 2>::new(&x.shape()[..last], [&x.strides()[..last], places]) {
                break walk;
            }
            (x, words) = (x.untracked_contiguous(op)?, words.map(|words| words.untracked_contiguous(op)).transpose()?);
        };
        // An unused axis has stride 1, which would rule out wide loads.
        let x_strides = std::array::from_fn(|axis| if shape[axis] > 1 { x_strides[axis] } else { 0 });
        kernels::Rope {
            x: &x,
            table: &rope.table,
            positions: words.as_ref(),
            y: &y,
            shape,
            x_strides,
            position_strides,
            width: x.shape()[last],
            pairs: rope.table.shape()[1],
            sections: rope.sections.unwrap_or(1),
            section_stride: words.as_ref().map_or(0, |words| words.strides()[0]),
            offset,
            direction,
            halves: rope.pairing == RopePairing::Halves,
            signed,
        }
        .launch_as(op)?;
        Ok(y)
    }
}
