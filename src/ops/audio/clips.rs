//! What the audio ops share: a checked batch of clips.

use crate::ops::per_item::Items;
use crate::{Element, Error, Result, Tensor};

/// The highest sample rate. It bounds the tables that depend on one.
const MAX_RATE: u32 = 1 << 20;

/// An op's input, checked and contiguous, as rows of its last axis.
pub struct Clips {
    pub op: &'static str,
    pub x: Tensor<f32>,
    /// As it was given, and so on the tape.
    pub input: Tensor<f32>,
    pub rows: usize,
    pub samples: usize,
}

impl Clips {
    pub fn new(op: &'static str, clips: &Tensor<f32>) -> Result<Self> {
        clips.expect_untracked(op)?;
        Self::new_tracked(op, clips)
    }

    /// [`Self::new`] for an op with a gradient.
    pub fn new_tracked(op: &'static str, clips: &Tensor<f32>) -> Result<Self> {
        if clips.rank() != 3 || clips.shape()[1..].contains(&0) {
            let expected = "the axes [batch, channels, samples], with the last two above 0";
            return Err(Error::shape(op, "clips", expected, clips.shape()));
        }
        Self::tracked(op, "clips", clips, 3)
    }

    /// For an op that takes any tensor of at least `rank` axes, such as a spectrogram.
    pub fn any(op: &'static str, name: &'static str, x: &Tensor<f32>, rank: usize) -> Result<Self> {
        x.expect_untracked(op)?;
        Self::tracked(op, name, x, rank)
    }

    /// [`Self::any`] for an op with a gradient.
    pub fn tracked(op: &'static str, name: &'static str, x: &Tensor<f32>, rank: usize) -> Result<Self> {
        if x.rank() < rank || x.shape()[usize::from(x.rank() > 1)..].contains(&0) {
            return Err(Error::shape(
                op,
                name,
                format_args!("{rank} or more axes, with only a batch empty"),
                x.shape(),
            ));
        }
        let (rows, samples) = x.rows_and_width(op)?;
        Ok(Self { op, x: x.untracked_contiguous(op)?, input: x.clone(), rows, samples })
    }

    pub fn items(&self) -> Items<'_> {
        Items { op: self.op, device: self.x.device(), count: self.x.shape()[0] }
    }

    /// Room for a result that has `axes` in place of the samples.
    pub fn result(&self, axes: &[usize]) -> Result<Tensor<f32>> {
        Tensor::uninit(self.op, self.x.device(), [&self.x.shape()[..self.x.rank() - 1], axes].concat())
    }

    pub fn upload<T: Element>(&self, values: &[T]) -> Result<Tensor<T>> {
        Tensor::from_slice(self.x.device(), values, [values.len()])
    }

    pub fn expect_rate(&self, name: &'static str, rate: u32) -> Result<()> {
        self.items().expect((1..=MAX_RATE).contains(&rate), name, format_args!("from 1 to {MAX_RATE} Hz"), rate)
    }
}
