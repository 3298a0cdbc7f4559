//! A layer's attention on the device, over its own tokens or over a cache.

use std::cell::OnceCell;

use super::OP;
use super::linears::Linear;
use super::projection::{Norm, Pass, Projection, Reader};
use super::stores::Past;
use crate::models::blocks::{self, KeysAndValues, QkNorm};
use crate::ops::llm::{NewTokens, Scoring};
use crate::ops::nn::attention::MAX_FLASH_HEAD;
use crate::{AttentionOptions, Float, KvCache, Result, Rope, Tensor};

/// The queries whose scores exist at a time, for heads that are too wide for flash attention.
const UNFUSED_QUERIES: usize = 512;

/// Where the rows of a pass stand.
#[derive(Clone, Copy)]
pub struct Sequences<'a, T: Float> {
    pub batch: usize,
    pub tokens: usize,
    /// The tokens before them. A cache's lengths stay as they are.
    pub past: Option<&'a Past>,
    /// Without a past, where this layer leaves its keys and values for later ones, or finds an earlier one's.
    pub shared: Option<&'a OnceCell<[Tensor<T>; 2]>>,
}

#[derive(Clone)]
pub struct Attention<T: Float> {
    pub qkv: Projection<T>,
    pub output: Projection<T>,
    /// The widths of the queries with any gates, of the keys, and of the values.
    widths: [usize; 3],
    head_size: usize,
    keys_and_values: KeysAndValues,
    gated: bool,
    /// Of the queries, and of any keys.
    qk_norms: [Option<Norm<T>>; 2],
    value_norm: bool,
    eps: f32,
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
        let blocks::Attention { keys_and_values, gated, value_norm, .. } = *settings;
        let (config, eps) = (reader.config, reader.config.eps);
        let head_size = config.heads_of(config.layer(reader.layer)).1;
        let widths = [Linear::Query, Linear::Key, Linear::Value].map(|linear| linear.shape(config, reader.layer)[0]);
        let qkv = reader.projection(norm, Linear::before_attention(keys_and_values), settings.qkv_bias)?;
        let output = reader.projection(None, &[Linear::Output], settings.output_bias)?;
        let mut norm = |name, all_heads| match settings.qk_norm {
            QkNorm::None => Ok(None),
            QkNorm::PerHead => reader.norm(name, head_size).map(Some),
            QkNorm::AllHeads => reader.norm(name, all_heads).map(Some),
        };
        let q_norm = norm("self_attn.q_norm", config.heads * head_size)?;
        let is_shared = matches!(keys_and_values, KeysAndValues::Shared(_));
        let qk_norms = [q_norm, if is_shared { None } else { norm("self_attn.k_norm", widths[1])? }];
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
                let gains: Vec<_> = (0..head_size).map(|i| if i < turned { gain } else { 1.0 }).collect();
                query_gain = Some(Tensor::from_slice(reader.device, &gains, [head_size])?.cast()?);
            }
        }
        let scoring = Scoring { scale: Some(scale), window: settings.window, soft_cap: settings.soft_cap, sinks: None };
        let sinks =
            settings.sinks.then(|| reader.tensor("self_attn.sinks", &[config.heads])?.dequantize()).transpose()?;
        Ok(Self {
            qkv,
            output,
            widths,
            head_size,
            keys_and_values,
            gated,
            qk_norms,
            value_norm,
            eps,
            rope,
            long_rope,
            query_gain,
            scoring,
            sinks,
        })
    }

    /// From the rows `x` to as many, plus any `residual`.
    pub fn forward(
        &self,
        x: &Tensor<T>,
        residual: Option<&Tensor<T>>,
        at: Sequences<T>,
        pass: Pass<T>,
    ) -> Result<Tensor<T>> {
        let mut qkv = self.qkv.each(x, pass)?;
        match self.keys_and_values {
            KeysAndValues::Joined => qkv = qkv[0].split(self.widths, 1)?,
            KeysAndValues::Tied => qkv.push(qkv[1].clone()),
            _ => {}
        }
        for (part, x) in qkv.iter_mut().enumerate() {
            let size = if part == 0 && self.gated { 2 * self.head_size } else { self.head_size };
            *x = x.reshaped(OP, [at.batch, at.tokens, self.widths[part] / size, size])?;
        }
        let gate = self.gated.then(|| qkv[0].narrow(3, self.head_size, self.head_size)).transpose()?;
        qkv[0] = qkv[0].narrow(3, 0, self.head_size)?;

        let cache = if let Some(Past::Keys(cache)) = at.past { Some(cache) } else { None };
        // The cache's write takes the norms that span one head.
        let mut gains = [None; 2];
        for ((x, norm), gain) in qkv.iter_mut().zip(&self.qk_norms).zip(&mut gains) {
            match norm {
                Some(norm) if cache.is_some() && norm.gain.numel() == self.head_size && self.query_gain.is_none() => {
                    *gain = Some(&norm.gain);
                }
                Some(norm) => *x = norm.forward(x)?,
                None => {}
            }
        }
        if let Some(gain) = &self.query_gain {
            qkv[0] = qkv[0].mul(gain)?;
        }
        let qkv: Vec<_> = qkv.iter().map(|x| x.transposed(1, 2)).collect();
        let own = if let [_, k, v] = &qkv[..] { Some([k, v]) } else { None };
        let y = match cache {
            Some(cache) => self.over_cache(&qkv[0], own, gains, cache),
            None => self.over_itself(&qkv[0], own, at.shared),
        };
        let y = gate.iter().try_fold(y?.transposed(1, 2), |y, gate| y.mul(gate.sigmoid()?))?;
        self.output.single(&y.reshaped(OP, [x.shape()[0], y.shape()[2] * self.head_size])?, residual, pass)
    }

    fn rope_for(&self, tokens: usize) -> Option<&Rope> {
        self.long_rope.as_ref().filter(|(past, _)| tokens > *past).map(|(_, rope)| rope).or(self.rope.as_ref())
    }

    fn over_itself(
        &self,
        q: &Tensor<T>,
        own: Option<[&Tensor<T>; 2]>,
        shared: Option<&OnceCell<[Tensor<T>; 2]>>,
    ) -> Result<Tensor<T>> {
        let rope = self.rope_for(q.shape()[2]);
        let turned = |x: &Tensor<T>| rope.map_or(Ok(x.clone()), |rope| x.rope(rope, 0));
        let [k, v] = match own {
            Some([k, v]) => [turned(k)?, if self.value_norm { v.rms_norm(None, self.eps)? } else { v.clone() }],
            None => shared.and_then(OnceCell::get).expect("an earlier layer has left them").clone(),
        };
        if let Some(shared) = shared {
            shared.get_or_init(|| [k.clone(), v.clone()]);
        }
        if self.head_size > MAX_FLASH_HEAD {
            return self.unfused([turned(q)?.cast()?, k.cast()?, v.cast()?])?.cast();
        }
        let mut options = AttentionOptions::default().causal(true);
        options.sinks = self.sinks.as_ref();
        options = self.scoring.scale.into_iter().fold(options, AttentionOptions::scale);
        options = self.scoring.window.into_iter().fold(options, AttentionOptions::window);
        options = self.scoring.soft_cap.into_iter().fold(options, AttentionOptions::soft_cap);
        turned(q)?.attention(&k, &v, options)
    }

    /// Attention as two products and a softmax.
    fn unfused(&self, [q, k, v]: [Tensor<f32>; 3]) -> Result<Tensor<f32>> {
        let [batch, heads, tokens, size] = [0, 1, 2, 3].map(|axis| q.shape()[axis]);
        let groups = k.shape()[1];
        let block = |first: usize| {
            let end = tokens.min(first + UNFUSED_QUERIES);
            let queries = end - first;
            let own = q.narrow(2, first, queries)?.reshaped(OP, [batch, groups, heads / groups * queries, size])?;
            let mut scores = scaled_by(own.matmul(&k.narrow(2, 0, end)?.flipped())?, self.scoring)?;
            let hidden = Tensor::full(q.device(), [queries, end], f32::NEG_INFINITY)?;
            scores = scores.reshaped(OP, [batch, heads, queries, end])?.add(hidden.triu(first as isize + 1)?)?;
            if let Some(window) = self.scoring.window.filter(|&window| window < end) {
                scores = scores.add(hidden.tril(first as isize - window as isize)?)?;
            }
            let weights = scores.softmax(3)?.reshaped(OP, [batch, groups, heads / groups * queries, end])?;
            weights.matmul(&v.narrow(2, 0, end)?)?.reshaped(OP, [batch, heads, queries, size])
        };
        Tensor::concat(&(0..tokens.max(1)).step_by(UNFUSED_QUERIES).map(block).collect::<Result<Vec<_>>>()?, 2)
    }

    /// Cached keys cannot be turned again, so the cache's capacity chooses the rotary embedding.
    fn over_cache(
        &self,
        q: &Tensor<T>,
        keys_and_values: Option<[&Tensor<T>; 2]>,
        gains: [Option<&Tensor<T>>; 2],
        cache: &KvCache,
    ) -> Result<Tensor<T>> {
        let (rope, norms_values) = (self.rope_for(cache.context()), self.value_norm);
        let new = NewTokens { queries: Some(q), keys_and_values, gains, norms_values, eps: self.eps, rope };
        cache.write_and_attend(OP, new, Scoring { sinks: self.sinks.as_ref(), ..self.scoring })
    }
}

fn scaled_by(scores: Tensor<f32>, Scoring { scale, soft_cap, .. }: Scoring) -> Result<Tensor<f32>> {
    let scores = scale.into_iter().try_fold(scores, |scores, scale| scores.mul(scale))?;
    soft_cap.into_iter().try_fold(scores, |scores, cap| scores.div(cap)?.tanh()?.mul(cap))
}
