//! One layer on the device. The same code serves training, prefill and the decode step.

use super::adapters::Adapters;
use super::attention::{Attention, Sequences};
use super::delta_net::DeltaNet;
use super::feed_forward::FeedForward;
use super::per_layer::PerLayerBlock;
use super::projection::{Norm, Pass, Reader, scaled};
use super::stores::Past;
use crate::{Float, QuantFormat, Result, Tensor};

#[derive(Clone)]
pub struct Layer<T: Float> {
    mixer: Mixer<T>,
    after_mixer: Option<Norm<T>>,
    feed_forward: FeedForward<T>,
    after_feed_forward: Option<Norm<T>>,
    residual_scale: f32,
    per_layer: Option<PerLayerBlock<T>>,
    scalar: f32,
}

/// The block through which tokens see each other.
#[derive(Clone)]
enum Mixer<T: Float> {
    Attention(Box<Attention<T>>),
    DeltaNet(Box<DeltaNet<T>>),
}

impl<T: Float> Layer<T> {
    pub fn read(reader: &mut Reader) -> Result<Self> {
        let (settings, width) = (reader.config.layer(reader.layer), reader.config.width);
        let [[before_mixer, after_mixer], [before_feed_forward, after_feed_forward]] =
            settings.norms.names().map(|names| names.map(|name| name.map(|name| reader.norm(name, width)).transpose()));
        Ok(Self {
            mixer: match settings.delta_net {
                Some(net) => Mixer::DeltaNet(DeltaNet::read(reader, net, before_mixer?)?.into()),
                None => Mixer::Attention(Attention::read(reader, &settings.attention, before_mixer?)?.into()),
            },
            after_mixer: after_mixer?,
            feed_forward: FeedForward::read(reader, settings.feed_forward, before_feed_forward?)?,
            after_feed_forward: after_feed_forward?,
            residual_scale: settings.residual_scale,
            per_layer: reader.config.per_layer_width.map(|_| PerLayerBlock::read(reader)).transpose()?,
            scalar: if settings.scalar { reader.tensor("layer_scalar", &[1])?.dequantize()?.item()? } else { 1.0 },
        })
    }

    /// `own_input` is this layer's part of any per-layer embeddings.
    pub fn forward(
        &self,
        x: &Tensor<T>,
        own_input: Option<&Tensor<T>>,
        at: Sequences<T>,
        pass: Pass<T>,
    ) -> Result<Tensor<T>> {
        let state = if let Some(Past::State(state)) = at.past { Some(&**state) } else { None };
        let x = self.residual(x, &self.after_mixer, |residual| match &self.mixer {
            Mixer::Attention(attention) => attention.forward(x, residual, at, pass),
            Mixer::DeltaNet(net) => net.forward(x, residual, at.batch, state, pass),
        })?;
        let x =
            self.residual(&x, &self.after_feed_forward, |residual| self.feed_forward.forward(&x, residual, pass))?;
        let x = self.per_layer.iter().zip(own_input).try_fold(x, |x, (block, input)| block.forward(&x, input, pass))?;
        scaled(x, self.scalar)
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
        let mut projections = layer.feed_forward.projections();
        projections.extend(match &mut layer.mixer {
            Mixer::Attention(attention) => [&mut attention.qkv, &mut attention.output],
            Mixer::DeltaNet(net) => [&mut net.input, &mut net.output],
        });
        projections.extend(layer.per_layer.iter_mut().flat_map(|block| [&mut block.gate, &mut block.output]));
        projections.into_iter().try_for_each(|projection| projection.merge(adapters, format))?;
        Ok(layer)
    }
}
