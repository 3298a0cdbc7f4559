//! One layer on the device. The same code serves training, prefill and the decode step.

use super::adapters::Adapters;
use super::attention::{Attention, Sequences};
use super::feed_forward::FeedForward;
use super::projection::{Norm, Pass, Reader};
use crate::models::blocks;
use crate::{Float, QuantFormat, Result, Tensor};

#[derive(Clone)]
pub struct Layer<T: Float> {
    attention: Attention<T>,
    after_attention: Option<Norm<T>>,
    feed_forward: FeedForward<T>,
    after_feed_forward: Option<Norm<T>>,
    residual_scale: f32,
}

impl<T: Float> Layer<T> {
    pub fn read(reader: &mut Reader, settings: &blocks::Layer) -> Result<Self> {
        let width = reader.config.width;
        let [[before_attention, after_attention], [before_feed_forward, after_feed_forward]] =
            settings.norms.names().map(|names| names.map(|name| name.map(|name| reader.norm(name, width)).transpose()));
        Ok(Self {
            attention: Attention::read(reader, &settings.attention, before_attention?)?,
            after_attention: after_attention?,
            feed_forward: FeedForward::read(reader, settings.feed_forward, before_feed_forward?)?,
            after_feed_forward: after_feed_forward?,
            residual_scale: settings.residual_scale,
        })
    }

    pub fn forward(&self, x: &Tensor<T>, at: Sequences, pass: Pass<T>) -> Result<Tensor<T>> {
        let x = self.residual(x, &self.after_attention, |residual| self.attention.forward(x, residual, at, pass))?;
        self.residual(&x, &self.after_feed_forward, |residual| self.feed_forward.forward(&x, residual, pass))
    }

    /// x + scale · norm(block). With neither a norm nor a scale, the block's last product adds x itself.
    fn residual(
        &self,
        x: &Tensor<T>,
        norm: &Option<Norm<T>>,
        block: impl FnOnce(Option<&Tensor<T>>) -> Result<Tensor<T>>,
    ) -> Result<Tensor<T>> {
        let y = match norm {
            None if self.residual_scale == 1.0 => return block(Some(x)),
            None => block(None)?,
            Some(norm) => norm.forward(&block(None)?)?,
        };
        x.add(scaled(y, self.residual_scale)?)
    }

    /// This layer with the adapters added to their matrices, which then have `format`.
    pub fn merged(&self, adapters: &Adapters<T>, format: QuantFormat) -> Result<Self> {
        let mut layer = self.clone();
        let mut projections = vec![&mut layer.attention.qkv, &mut layer.attention.output];
        if let FeedForward::Mlp(mlp) = &mut layer.feed_forward {
            projections.extend([&mut mlp.gate_up, &mut mlp.down]);
        }
        projections.into_iter().try_for_each(|projection| projection.merge(adapters, format))?;
        Ok(layer)
    }
}

/// A factor of 1 costs no dispatch.
pub fn scaled<T: Float>(x: Tensor<T>, factor: f32) -> Result<Tensor<T>> {
    if factor == 1.0 { Ok(x) } else { x.mul(factor) }
}
