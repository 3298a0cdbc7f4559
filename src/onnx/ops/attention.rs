//! ONNX's `Attention`, and the settings that its relatives share.

use crate::onnx::call::size;
use crate::onnx::graph::{Call, FixedMask, Op};
use crate::onnx::host::ensure;
use crate::onnx::value::{Value, dims, for_floats, joint_shape};
use crate::{AttentionOptions, DType, Float, Padding, Result, Tensor};

pub const OPS: &[Op] = &[Op::many(
    "Attention",
    [7, 4],
    // The softmax is in `f32`, which is no less than any of these.
    "is_causal kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale softcap softmax_precision=1|10|16 \
     left_window_size right_window_size",
    |call| for_floats!(call.dtype(&[0, 1, 2])?, T => attention::<T>(call)),
)];

/// The input of `Attention` that is a mask or a bias.
pub const MASK: usize = 3;

/// How many keys come before the first query.
pub enum Offset {
    All(usize),
    /// For each sample, as [batch, 1, 1, 1].
    Each(Tensor<i32>),
}

/// Which keys each query sees, and how it scores them.
pub struct Scoring<T: Float> {
    pub scale: Option<f32>,
    pub soft_cap: Option<f32>,
    pub offset: Offset,
    /// How far a query sees to each side of its own position.
    pub left: Option<usize>,
    pub right: Option<usize>,
    pub mask: Option<Tensor<bool>>,
    pub bias: Option<Tensor<T>>,
    pub sinks: Option<Tensor<T>>,
}

impl<T: Float> Default for Scoring<T> {
    fn default() -> Self {
        Self {
            scale: None,
            soft_cap: None,
            offset: Offset::All(0),
            left: None,
            right: None,
            mask: None,
            bias: None,
            sinks: None,
        }
    }
}

impl<T: Float> Scoring<T> {
    pub fn restrict(&mut self, seen: Tensor<bool>) -> Result<()> {
        self.mask = Some(self.mask.iter().try_fold(seen, |seen, mask| seen.logical_and(mask))?);
        Ok(())
    }

    pub fn add_bias(&mut self, bias: Tensor<T>) -> Result<()> {
        self.bias = Some(self.bias.iter().try_fold(bias, |bias, other| bias.add(other))?);
        Ok(())
    }

    /// Applies the input `at` if it depends only on constants and shapes, and tells whether it does. A boolean one adds
    /// `levels` where it is true and false. With `is_alone`, nothing else hides keys and nobody sees the scores.
    pub fn add_fixed(
        &mut self,
        call: &Call,
        at: usize,
        levels: [f32; 2],
        [queries, keys]: [usize; 2],
        is_alone: bool,
    ) -> Result<bool> {
        let Some(fixed) = call.mask(&FixedMask::name(at))? else { return Ok(false) };
        let mask = fixed.get(call.frame, T::DTYPE, levels)?;
        let starts_at_zero = matches!(self.offset, Offset::All(0));
        match mask.hiding.as_ref().filter(|hiding| hiding.is_absolute || is_alone) {
            Some(hiding) if hiding.is_triangle && hiding.seen.shape().ends_with(&[queries, keys]) && starts_at_zero => {
                self.right = Some(0)
            }
            Some(hiding) => self.restrict(hiding.seen.clone())?,
            None => mask.bias.iter().try_for_each(|bias| self.add_bias(bias.to_typed()?))?,
        }
        Ok(true)
    }

    /// Moves the window into the mask.
    fn spell_window(&mut self, call: &Call, queries: usize, keys: usize) -> Result<()> {
        let distances = call.positions(keys, 1)?.sub(call.positions(queries, 2)?)?;
        let ahead = match &self.offset {
            Offset::All(offset) => distances.sub(*offset as i64)?,
            Offset::Each(offsets) => distances.sub(offsets)?,
        };
        self.left.take().map_or(Ok(()), |left| self.restrict(ahead.ge(-(left as i64))?))?;
        self.right.take().map_or(Ok(()), |right| self.restrict(ahead.le(right as i64)?))
    }

    /// For tensors of [batch, heads, tokens, size], whose leading axes may be left out.
    pub fn attend(mut self, call: &Call, [q, k, v]: [&Tensor<T>; 3]) -> Result<Tensor<T>> {
        let [queries, keys] = [q, k].map(|x| x.shape().iter().nth_back(1).copied().unwrap_or(1));
        let mut options = AttentionOptions::default();
        match (&self.offset, self.left, self.right) {
            (_, None, None) => {}
            (Offset::All(offset), None, Some(_)) if offset + 1 >= keys => {}
            // The kernels skip the tiles that these hide.
            (Offset::All(0), left, Some(0)) => {
                options = left.into_iter().fold(options.causal(true), |options, left| options.window(left + 1))
            }
            _ => self.spell_window(call, queries, keys)?,
        }
        options = self.scale.into_iter().fold(options, AttentionOptions::scale);
        options = self.soft_cap.into_iter().fold(options, AttentionOptions::soft_cap);
        options = self.mask.iter().fold(options, AttentionOptions::mask);
        options = self.bias.iter().fold(options, AttentionOptions::bias);
        q.attention(k, v, self.sinks.iter().fold(options, AttentionOptions::sinks))
    }

    /// The scores after `stage` of: the soft cap, the mask and the softmax.
    fn scores(&mut self, call: &Call, q: &Tensor<T>, k: &Tensor<T>, stage: i64) -> Result<Tensor<f32>> {
        let ([_, heads, queries, size], [_, kv_heads, keys, _]) = (dims(q.shape())?, dims(k.shape())?);
        let k = k.cast::<f32>()?.repeat_interleave(heads / kv_heads.max(1), 1)?.transpose(2, 3)?;
        let mut scores = q.cast::<f32>()?.matmul(&k)?.mul(self.scale.unwrap_or((size as f32).sqrt().recip()))?;
        if let Some(cap) = self.soft_cap.filter(|_| stage >= 1) {
            scores = scores.div(cap)?.tanh()?.mul(cap)?;
        }
        if stage >= 2 {
            self.spell_window(call, queries, keys)?;
            scores = self.bias.iter().try_fold(scores, |scores, bias| scores.add(bias.cast::<f32>()?))?;
            scores = self.mask.iter().try_fold(scores, |scores, mask| mask.where_cond(scores, f32::NEG_INFINITY))?;
        }
        if stage == 3 { scores.softmax_scaled_masked(1.0, &scores.ne(f32::NEG_INFINITY)?) } else { Ok(scores) }
    }
}

/// [batch, heads, tokens, size], from that or from [batch, tokens, heads · size].
pub fn in_heads<T: Float>(call: &Call, x: Tensor<T>, heads: &str) -> Result<Tensor<T>> {
    if x.rank() == 3 { x.split_heads(call.count(heads)?) } else { dims::<4>(x.shape()).map(|_| x) }
}

/// `new` after the input `at`, if that is there.
pub fn after_past<T: Float>(call: &Call, at: usize, new: Tensor<T>) -> Result<Tensor<T>> {
    call.optional_tensor(at)?.map_or(Ok(new.clone()), |past| Tensor::concat(&[past, new], 2))
}

/// A vector with an entry for each sample, as it broadcasts over the scores.
pub fn per_sample(values: Tensor<i32>) -> Result<Tensor<i32>> {
    values.reshape([values.numel(), 1, 1, 1])
}

fn attention<T: Float>(call: &Call) -> Result<Vec<Value>> {
    ensure!(call.optional(4).is_some() == call.optional(5).is_some(), "it has only one of the past keys and values");
    let q = in_heads(call, call.tensor::<T>(0)?, "q_num_heads")?;
    let k = after_past(call, 4, in_heads(call, call.tensor::<T>(1)?, "kv_num_heads")?)?;
    let v = after_past(call, 5, in_heads(call, call.tensor::<T>(2)?, "kv_num_heads")?)?;
    let (queries, keys) = (q.shape()[2], k.shape()[2]);
    let side =
        |name| Some(call.int_or(name, -1)).filter(|side| !matches!(side, Ok(-1))).map(|side| size(side?)).transpose();
    let mut scoring = Scoring {
        scale: call.float("scale")?,
        soft_cap: call.float("softcap")?.filter(|&cap| cap != 0.0),
        offset: Offset::All(call.optional(4).map_or(0, |past| past.shape()[2])),
        left: side("left_window_size")?,
        right: if call.flag("is_causal")? { Some(0) } else { side("right_window_size")? },
        ..Scoring::default()
    };
    // Folding a mask loses its shape, so one that is short or does not fit stays as it is.
    let all = [&q.shape()[..3], &[keys]].concat();
    let fits = |mask: &Value| {
        mask.shape().last() == Some(&keys) && joint_shape(&all, mask.shape()).is_ok_and(|shape| shape == all)
    };
    let is_alone = (scoring.left, scoring.right) == (None, None) && !call.wants(3);
    let is_fixed = call.optional(6).is_none()
        && call.optional(MASK).is_some_and(fits)
        && scoring.add_fixed(call, MASK, [0.0, f32::NEG_INFINITY], [queries, keys], is_alone)?;
    if let Some(mask) = call.optional(MASK).filter(|_| !is_fixed) {
        // The keys past its end are hidden.
        let missing = [0, keys.saturating_sub(mask.shape().last().copied().unwrap_or(keys)) as isize];
        match (mask.dtype(), missing[1] > 0) {
            (DType::Bool, true) => scoring.restrict(call.tensor::<bool>(MASK)?.pad(missing, Padding::Constant(0.0))?),
            (DType::Bool, false) => scoring.restrict(call.tensor(MASK)?),
            (_, true) => {
                scoring.add_bias(call.converted::<T>(MASK)?.pad(missing, Padding::Constant(f64::NEG_INFINITY))?)
            }
            (_, false) => scoring.add_bias(call.converted(MASK)?),
        }?;
    }
    if call.optional(6).is_some() {
        let lengths = per_sample(call.indices(6)?)?;
        scoring.restrict(call.positions(keys, 1)?.lt(&lengths)?)?;
        if call.optional(4).is_none() {
            scoring.offset = Offset::Each(lengths.sub(queries as i64)?);
        }
    }
    let scores = call
        .wants(3)
        .then(|| scoring.scores(call, &q, &k, call.int_or("qk_matmul_output_mode", 0)?)?.cast::<T>())
        .transpose()?;
    let y = scoring.attend(call, [&q, &k, &v])?;
    let y = if call.input(0)?.rank() == 3 { y.merge_heads()? } else { y };
    Ok([y, k, v].into_iter().chain(scores).map(Value::from).collect())
}
