//! A layer's attention on the device, over its own tokens or over a cache.

use super::OP;
use super::linears::Linear;
use super::projection::{Norm, Pass, Projection, Reader};
use crate::models::blocks::{self, QkNorm};
use crate::ops::llm::Scoring;
use crate::{AttentionOptions, Float, KvCache, Result, Rope, Tensor};

/// Where the rows of a pass stand.
#[derive(Clone, Copy)]
pub struct Sequences<'a> {
    pub batch: usize,
    pub tokens: usize,
    /// The tokens before them, whose lengths stay as they are.
    pub cache: Option<&'a KvCache>,
}

#[derive(Clone)]
pub struct Attention<T: Float> {
    pub qkv: Projection<T>,
    pub output: Projection<T>,
    /// The widths of the queries, the keys and the values.
    widths: [usize; 3],
    head_size: usize,
    qk_norms: Option<[Norm<T>; 2]>,
    rope: Option<Rope>,
    /// What replaces it for sequences of more than so many tokens.
    long_rope: Option<(usize, Rope)>,
    /// The rotary embedding's magnitude, squared, for each element of a query. Unless that turns only a part of a
    /// head, it goes into the scores' factor instead.
    query_gain: Option<Tensor<T>>,
    scoring: Scoring<'static>,
    sinks: Option<Tensor<f32>>,
}

impl<T: Float> Attention<T> {
    pub fn read(reader: &mut Reader, settings: &blocks::Attention, norm: Option<Norm<T>>) -> Result<Self> {
        let head_size = reader.config.head_size;
        let widths = [Linear::Query, Linear::Key, Linear::Value].map(|linear| linear.shape(reader.config)[0]);
        let qkv = reader.projection(norm, Linear::before_attention(settings.joined), settings.qkv_bias)?;
        let output = reader.projection(None, &[Linear::Output], settings.output_bias)?;
        let normed = match settings.qk_norm {
            QkNorm::None => None,
            QkNorm::PerHead => Some([head_size; 2]),
            QkNorm::AllHeads => Some([widths[0], widths[1]]),
        };
        let qk_norms = match normed {
            Some([q, k]) => Some([reader.norm("self_attn.q_norm", q)?, reader.norm("self_attn.k_norm", k)?]),
            None => None,
        };
        let mut scale = settings.scale.unwrap_or((head_size as f32).sqrt().recip());
        let (mut rope, mut long_rope, mut query_gain) = (None, None, None);
        if let Some(rotary) = &settings.rotary {
            let table = |frequencies| Rope::with_frequencies(reader.device, frequencies, rotary.pairing);
            rope = Some(table(&rotary.frequencies)?);
            if let Some((past, frequencies)) = &rotary.long {
                long_rope = Some((*past, table(frequencies)?));
            }
            let (turned, gain) = (2 * rotary.frequencies.len(), rotary.magnitude.powi(2) as f32);
            if turned == head_size || gain == 1.0 {
                scale *= gain;
            } else {
                let gains: Vec<_> = (0..widths[0]).map(|i| if i % head_size < turned { gain } else { 1.0 }).collect();
                query_gain = Some(Tensor::from_slice(reader.device, &gains, [widths[0]])?.cast()?);
            }
        }
        let scoring = Scoring { scale: Some(scale), window: settings.window, soft_cap: settings.soft_cap, sinks: None };
        let sinks = settings
            .sinks
            .then(|| reader.tensor("self_attn.sinks", &[reader.config.heads])?.dequantize())
            .transpose()?;
        Ok(Self { qkv, output, widths, head_size, qk_norms, rope, long_rope, query_gain, scoring, sinks })
    }

    /// From the rows `x` to as many, plus any `residual`.
    pub fn forward(
        &self,
        x: &Tensor<T>,
        residual: Option<&Tensor<T>>,
        at: Sequences,
        pass: Pass<T>,
    ) -> Result<Tensor<T>> {
        let mut qkv = self.qkv.each(x, pass)?;
        if let [joined] = &qkv[..] {
            qkv = joined.split(self.widths, 1)?;
        }
        for (x, norm) in qkv.iter_mut().zip(self.qk_norms.iter().flatten()) {
            *x = norm.forward(x)?;
        }
        if let Some(gain) = &self.query_gain {
            qkv[0] = qkv[0].mul(gain)?;
        }
        let [q, k, v] = [0, 1, 2].map(|part| {
            let shape = [at.batch, at.tokens, self.widths[part] / self.head_size, self.head_size];
            qkv[part].reshaped(OP, shape).map(|x| x.transposed(1, 2))
        });
        let y = match at.cache {
            Some(cache) => self.over_cache([q?, k?, v?], cache),
            None => self.over_itself([q?, k?, v?]),
        };
        self.output.single(&y?.transposed(1, 2).reshaped(OP, [x.shape()[0], self.widths[0]])?, residual, pass)
    }

    fn rope_for(&self, tokens: usize) -> Option<&Rope> {
        self.long_rope.as_ref().filter(|(past, _)| tokens > *past).map(|(_, rope)| rope).or(self.rope.as_ref())
    }

    fn over_itself(&self, [q, k, v]: [Tensor<T>; 3]) -> Result<Tensor<T>> {
        let rope = self.rope_for(q.shape()[2]);
        let turned = |x: Tensor<T>| rope.map_or(Ok(x.clone()), |rope| x.rope(rope, 0));
        let mut options = AttentionOptions::default().causal(true);
        options.sinks = self.sinks.as_ref();
        options = self.scoring.scale.into_iter().fold(options, AttentionOptions::scale);
        options = self.scoring.window.into_iter().fold(options, AttentionOptions::window);
        options = self.scoring.soft_cap.into_iter().fold(options, AttentionOptions::soft_cap);
        turned(q)?.attention(&turned(k)?, &v, options)
    }

    /// Cached keys cannot be turned again, so the cache's capacity chooses the rotary embedding.
    fn over_cache(&self, [q, k, v]: [Tensor<T>; 3], cache: &KvCache) -> Result<Tensor<T>> {
        let turned = cache.write(OP, [&k, &v], self.rope_for(cache.context()).map(|rope| (&q, rope)))?;
        cache.attend(
            turned.as_ref().unwrap_or(&q),
            Scoring { sinks: self.sinks.as_ref(), ..self.scoring },
            q.shape()[2],
        )
    }
}
