//! Mamba-3's state-space layer, over a sequence or for one token.
//!
//! Reference: Mamba-3 (arXiv:2603.15569), with the conventions of state-spaces/mamba.

mod checks;
mod chunks;
mod chunks_backward;
mod chunks_forward;
mod preprocess;
mod rotation;
mod state;

pub use preprocess::{Mamba3Config, Mamba3Rate};
pub use state::Mamba3State;

use crate::ops::setters;
use crate::tensor::{Rerun, rerun};
use crate::{Error, Float, Padding, Result, Tensor};
use checks::Sizes;
use chunks::{Chunks, Scalars};

/// What each token brings to a Mamba-3 layer. [`Tensor::mamba3_preprocess`] makes it from a projection.
///
/// Each shape starts with [batch, tokens] for a scan, and with \[batch\] for a step.
///
/// ```
/// use vulkern::{Device, Mamba3Config, Mamba3Options, Mamba3State, Rng, Tensor};
///
/// let device = Device::new()?;
/// let (config, rng) = (Mamba3Config::new(2, 8, 16), Rng::new(&device, 0)?);
/// let (dt_bias, state) = (Tensor::full(&device, [2], -3.0f32)?, Mamba3State::new(&device, 1, config)?);
/// let options = Mamba3Options::default();
///
/// let prompt = rng.normal([1, 10, config.projection_width()], 0.0, 1.0)?;
/// let y = prompt.mamba3_preprocess(config, &dt_bias, None)?.mamba3_siso(options, &state)?;
/// let token = rng.normal([1, config.projection_width()], 0.0, 1.0)?;
/// let next = token.mamba3_preprocess(config, &dt_bias, None)?.mamba3_siso_step(options, &state)?;
/// assert_eq!((y.shape(), next.shape()), (&[1, 10, 2, 8][..], &[1, 2, 8][..]));
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Mamba3Inputs<T: Float> {
    /// The input: […, heads, head size].
    pub x: Tensor<T>,
    /// The output is multiplied by its silu. It has the shape of `x`.
    pub z: Option<Tensor<T>>,
    /// What writes to the state: […, groups, state size], or for MIMO […, rank, groups, state size].
    /// Neighbouring heads share a group.
    pub b: Tensor<T>,
    /// What reads from it, in the shape of `b`.
    pub c: Tensor<T>,
    /// The step Δ: […, heads].
    pub dt: Tensor<f32>,
    /// Δ·A, the logarithm of the decay: […, heads].
    pub a_dt: Tensor<f32>,
    /// Its sigmoid is λ, this token's share of the trapezoid: […, heads].
    pub trap: Tensor<f32>,
    /// A pair of `b` and `c` turns on by π·tanh(angle)·Δ: […, heads or 1, angles]. Later pairs do not turn.
    pub angles: Tensor<f32>,
}

/// The parameters of a Mamba-3 layer, under the names of the authors' release. Any may be left out.
#[derive(Debug, Clone, Copy, Default)]
pub struct Mamba3Options<'a, T: Float> {
    b_bias: Option<&'a Tensor<T>>,
    c_bias: Option<&'a Tensor<T>>,
    d: Option<&'a Tensor<T>>,
    mimo_x: Option<&'a Tensor<T>>,
    mimo_z: Option<&'a Tensor<T>>,
    mimo_o: Option<&'a Tensor<T>>,
}

impl<'a, T: Float> Mamba3Options<'a, T> {
    setters! {
        /// Added to `b` before it turns: [heads, rank, state size]. SISO may leave out the rank, which is 1.
        b_bias: &'a Tensor<T> => Some;
        /// The same for `c`.
        c_bias: &'a Tensor<T> => Some;
        /// The factor by which each head's input skips to its output: \[heads\].
        d: &'a Tensor<T> => Some;
        /// The factors that spread `x` over the ranks: [heads, rank, head size].
        mimo_x: &'a Tensor<T> => Some;
        /// The same for `z`.
        mimo_z: &'a Tensor<T> => Some;
        /// The factors with which the ranks' outputs are summed, in the same shape.
        mimo_o: &'a Tensor<T> => Some;
    }
}

#[derive(Clone, Copy)]
struct Form {
    op: &'static str,
    backward: &'static str,
    mimo: bool,
    step: bool,
}

macro_rules! form {
    ($op:literal, mimo: $mimo:literal, step: $step:literal) => {
        Form { op: $op, backward: concat!($op, " backward"), mimo: $mimo, step: $step }
    };
}

impl<T: Float> Mamba3Inputs<T> {
    /// Inputs without a gate.
    pub fn new(x: Tensor<T>, [b, c]: [Tensor<T>; 2], [dt, a_dt, trap]: [Tensor<f32>; 3], angles: Tensor<f32>) -> Self {
        Self { x, z: None, b, c, dt, a_dt, trap, angles }
    }

    /// Mamba-3 over a sequence, in parallel chunks, to [batch, tokens, heads, head size]. With α = exp(Δ·A), a head's
    /// state is h = α·h + (1 − λ)·Δ·α·x₋₁b₋₁ᵀ + λ·Δ·xbᵀ, and its output (h·c + d·x)·silu(z).
    ///
    /// Elements 2i and 2i + 1 of `b` and `c` turn together. Every input and parameter has a gradient. With a `state`
    /// the scan starts from it and leaves its last one there, and the gradient reaches earlier scans through it, as
    /// far as the last `backward` or [`Mamba3State::detach`]. All sums are in `f32`.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) names what does not fit. [`Error::Limit`](crate::Error::Limit) for a head
    /// or state size past 4,096, a rank past 64, or more than 2²⁴ tokens times the rank.
    pub fn mamba3_siso<'a>(
        &self,
        options: Mamba3Options<T>,
        state: impl Into<Option<&'a Mamba3State>>,
    ) -> Result<Tensor<T>> {
        self.run(form!("mamba3_siso", mimo: false, step: false), options, state.into())
    }

    /// As [`mamba3_siso`](Self::mamba3_siso), with several ranks that write to one state and read from it.
    ///
    /// Elements i and i + state size / 2 turn together. Without [`mimo_o`](Mamba3Options::mimo_o) the ranks are not
    /// summed, and the result is [batch, tokens, rank, heads, head size]. It too has a gradient.
    pub fn mamba3_mimo<'a>(
        &self,
        options: Mamba3Options<T>,
        state: impl Into<Option<&'a Mamba3State>>,
    ) -> Result<Tensor<T>> {
        self.run(form!("mamba3_mimo", mimo: true, step: false), options, state.into())
    }

    /// One token of [`mamba3_siso`](Self::mamba3_siso), which updates `state` in place. It has no gradient.
    pub fn mamba3_siso_step(&self, options: Mamba3Options<T>, state: &Mamba3State) -> Result<Tensor<T>> {
        self.run(form!("mamba3_siso_step", mimo: false, step: true), options, Some(state))
    }

    /// One token of [`mamba3_mimo`](Self::mamba3_mimo), which updates `state` in place. It has no gradient.
    pub fn mamba3_mimo_step(&self, options: Mamba3Options<T>, state: &Mamba3State) -> Result<Tensor<T>> {
        self.run(form!("mamba3_mimo_step", mimo: true, step: true), options, Some(state))
    }

    fn run(&self, form: Form, options: Mamba3Options<T>, state: Option<&Mamba3State>) -> Result<Tensor<T>> {
        let op = form.op;
        let sizes = self.check(form, options, state)?;
        let Sizes { batch, tokens, heads, rank, width, .. } = sizes;
        let chunks = Chunks::new(form, sizes);
        let state = state.filter(|_| tokens > 0);
        let each_head = |x: &Tensor<f32>| x.reshaped(op, [batch, tokens, heads]);
        let scalars = Scalars {
            dt: each_head(&self.dt)?,
            a_dt: each_head(&self.a_dt)?,
            trap: each_head(&self.trap)?,
            skip: options.d.map(Tensor::cast).transpose()?,
        };
        if state.is_some() && rerun() == Rerun::Again {
            return Err(Error::Gradient {
                op,
                reason: "`recompute` cannot run it again, since it has moved its state on",
            });
        }
        let carried = state.filter(|_| !form.step).map(|state| state.carried(op)).transpose()?;
        let rotated =
            self.rotate(chunks, options, &scalars.dt, state, carried.as_ref().map(|carried| &carried.phases))?;

        // From here on a head's tokens lie together, each as one line for each rank.
        let x = self.x.reshaped(op, [batch, tokens, 1, heads, width])?.permuted(&[0, 3, 1, 2, 4]).cast::<f32>()?;
        let values = match options.mimo_x {
            Some(factors) => x.mul(factors.cast::<f32>()?.unsqueeze(1)?)?,
            None => x.expand([batch, heads, tokens, rank, width])?,
        };
        let mut values = values.reshaped(op, [batch, heads, tokens * rank, width])?;
        if chunks.padded() > tokens {
            values = values.pad([0, 0, 0, ((chunks.padded() - tokens) * rank) as isize], Padding::Constant(0.0))?;
        }
        let values = values.contiguous()?;

        let (y, last) = match state {
            Some(state) if form.step => (state.step(op, sizes, &rotated, &values, &scalars)?, None),
            _ => {
                let initial = carried.map(|carried| carried.start(&scalars)).transpose()?;
                let (y, last) = chunks.scan([&rotated.queries, &rotated.keys, &values], &scalars, initial.as_ref())?;
                (y, Some(last))
            }
        };
        if let Some(state) = state {
            last.iter().try_for_each(|last| state.ssm.assign(op, last))?;
            state.remember(op, sizes, &rotated, &values)?;
            last.into_iter().try_for_each(|last| state.follow(sizes, last, &rotated, &values))?;
        }
        let y = y.narrow(2, 0, tokens * rank)?.reshaped(op, [batch, heads, tokens, rank, width])?;
        self.finish(form, options, y.permuted(&[0, 2, 3, 1, 4]))
    }

    /// Gates an output of [batch, tokens, rank, heads, head size], and sums its ranks.
    fn finish(&self, form: Form, options: Mamba3Options<T>, mut y: Tensor<f32>) -> Result<Tensor<T>> {
        let mut shape = y.shape().to_vec();
        let times = |x: &Tensor<f32>, factors: &Tensor<T>| x.mul(factors.cast::<f32>()?.transposed(0, 1));
        if let Some(z) = &self.z {
            let z = z.cast::<f32>()?.reshaped(form.op, [&shape[..2], &[1], &shape[3..]].concat())?;
            let z = options.mimo_z.map_or_else(|| z.expand(&shape), |factors| times(&z, factors))?;
            y = z.swiglu(&y)?;
        }
        if let Some(factors) = options.mimo_o {
            y = times(&y, factors)?.sum(2)?;
        }
        if options.mimo_o.is_some() || !form.mimo {
            shape.remove(2);
        }
        if form.step {
            shape.remove(1);
        }
        y.cast::<T>()?.contiguous()?.reshaped(form.op, shape)
    }
}
