//! Trading channels for pixels.

use crate::{Element, Error, Result, Tensor};

impl<T: Element> Tensor<T> {
    /// From [..., C · r², H, W] to [..., C, H · r, W · r], where r is `factor`.
    pub fn pixel_shuffle(&self, factor: usize) -> Result<Self> {
        const OP: &str = "pixel_shuffle";
        let (batch, [channels, height, width]) = self.pixel_axes(OP, factor)?;
        if channels % (factor * factor) != 0 {
            return Err(Error::shape(OP, "input", format_args!("channels in multiples of {factor}²"), self.shape()));
        }
        let channels = channels / (factor * factor);
        let x = self.reshaped(OP, [batch.iter().product::<usize>() * channels, factor, factor, height, width])?;
        x.permuted(&[0, 3, 1, 4, 2]).reshaped(OP, [batch, &[channels, height * factor, width * factor]].concat())
    }

    /// Undoes [`pixel_shuffle`](Self::pixel_shuffle).
    pub fn pixel_unshuffle(&self, factor: usize) -> Result<Self> {
        const OP: &str = "pixel_unshuffle";
        let (batch, [channels, height, width]) = self.pixel_axes(OP, factor)?;
        if height % factor != 0 || width % factor != 0 {
            return Err(Error::shape(OP, "input", format_args!("sides in multiples of {factor}"), self.shape()));
        }
        let (height, width) = (height / factor, width / factor);
        let x = self.reshaped(OP, [batch.iter().product::<usize>() * channels, height, factor, width, factor])?;
        x.permuted(&[0, 2, 4, 1, 3]).reshaped(OP, [batch, &[channels * factor * factor, height, width]].concat())
    }

    fn pixel_axes(&self, op: &'static str, factor: usize) -> Result<(&[usize], [usize; 3])> {
        if !(1..=usize::from(u16::MAX)).contains(&factor) {
            return Err(Error::argument(op, "factor", "from 1 to 65535", factor));
        }
        let (batch, &image) = self
            .shape()
            .split_last_chunk()
            .ok_or_else(|| Error::shape(op, "input", "at least 3 axes", self.shape()))?;
        Ok((batch, image))
    }
}
