//! A layer's sizes, and the way from its input projection to its inputs.
//!
//! Reference: Mamba-3 (arXiv:2603.15569), with the conventions of state-spaces/mamba.

use super::Mamba3Inputs;
use crate::ops::sequence::expect;
use crate::ops::setters;
use crate::{Error, Float, Result, Tensor};

/// How a projection becomes the rate of decay, −A. A model's weights fit only the one that it was trained with.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mamba3Rate {
    /// 1 + x above zero and 1 / (1 − x) below it, as in later versions of the authors' release.
    #[default]
    HeavyTail,
    /// softplus(x), as in its earlier ones.
    Softplus,
}

/// The sizes and settings of a Mamba-3 layer. The defaults are those of the authors' release.
#[derive(Debug, Clone, Copy)]
pub struct Mamba3Config {
    pub(super) heads: usize,
    pub(super) head_size: usize,
    pub(super) state_size: usize,
    pub(super) angles: usize,
    pub(super) mimo_rank: Option<usize>,
    groups: usize,
    rate: Mamba3Rate,
    a_floor: f32,
    eps: f32,
}

impl Mamba3Config {
    /// A SISO layer, each of whose heads has a state of [`head_size`, `state_size`].
    pub fn new(heads: usize, head_size: usize, state_size: usize) -> Self {
        let angles = state_size / 4;
        let rate = Mamba3Rate::default();
        Self { heads, head_size, state_size, angles, mimo_rank: None, groups: 1, rate, a_floor: 1e-4, eps: 1e-5 }
    }

    setters! {
        /// Makes it a MIMO layer of this rank.
        mimo_rank: usize => Some;
        /// The groups of heads that have a `b` and a `c` of their own. The default is 1.
        groups: usize;
        /// The pairs of the state that turn. The default is half of them.
        angles: usize;
        /// The default is [`Mamba3Rate::HeavyTail`].
        rate: Mamba3Rate;
        /// The least rate of decay. The default is 10⁻⁴.
        a_floor: f32;
        /// Added to the mean squares of `b` and `c`. The default is 10⁻⁵.
        eps: f32;
    }

    /// The outputs of the input projection: z, x, b, c, Δ, A, the trapezoid and the angles, in that order.
    pub fn projection_width(&self) -> usize {
        self.parts().into_iter().fold(0, usize::saturating_add)
    }

    fn parts(&self) -> [usize; 8] {
        let inner = self.heads.saturating_mul(self.head_size);
        let keys = self.state_size.saturating_mul(self.groups).saturating_mul(self.mimo_rank.unwrap_or(1));
        [inner, inner, keys, keys, self.heads, self.heads, self.heads, self.angles]
    }

    pub(super) fn check(&self, op: &'static str) -> Result<()> {
        let Self { heads, head_size, state_size, groups, angles, .. } = *self;
        let rules = [
            ("heads", "at least 1", heads, heads > 0),
            ("head_size", "at least 1", head_size, head_size > 0),
            ("state_size", "even and at least 2", state_size, state_size > 0 && state_size.is_multiple_of(2)),
            ("groups", "a divisor of the heads", groups, heads.is_multiple_of(groups)),
            ("angles", "at most half the state size", angles, angles <= state_size / 2),
            ("mimo_rank", "at least 1", 0, self.mimo_rank != Some(0)),
        ];
        if let Some((name, expected, got, _)) = rules.into_iter().find(|rule| !rule.3) {
            return Err(Error::argument(op, name, expected, got));
        }
        let bad =
            [("a_floor", self.a_floor), ("eps", self.eps)].into_iter().find(|(_, x)| !(x.is_finite() && *x >= 0.0));
        bad.map_or(Ok(()), |(name, got)| Err(Error::argument(op, name, "finite and not negative", got)))
    }
}

impl<T: Float> Tensor<T> {
    /// Splits this input projection of a Mamba-3 layer into the layer's inputs: Δ is softplus(Δ + `dt_bias`), A is
    /// minus its rate, and b and c go through `rms_norm`, with the weights `norms` if there are any.
    ///
    /// The projection is […, [`projection_width`](Mamba3Config::projection_width)], and `dt_bias` is \[heads\].
    /// Each result has a gradient.
    ///
    /// # Errors
    /// [`Error::Shape`] for any other shape, and [`Error::Argument`] for a bad setting.
    pub fn mamba3_preprocess(
        &self,
        config: Mamba3Config,
        dt_bias: &Self,
        norms: Option<[&Self; 2]>,
    ) -> Result<Mamba3Inputs<T>> {
        const OP: &str = "mamba3_preprocess";
        config.check(OP)?;
        let width = config.projection_width();
        let Some(leading) = self.shape().strip_suffix(&[width]) else {
            return Err(Error::shape(OP, "input", format_args!("a last axis of {width}"), self.shape()));
        };
        expect(OP, "dt_bias", dt_bias, &[config.heads], self.device())?;
        norms.iter().flatten().try_for_each(|norm| expect(OP, "norms", norm, &[config.state_size], self.device()))?;

        let parts = self.split(config.parts(), -1)?;
        let [z, x, b, c, dt, a, trap, angles] = std::array::from_fn(|part| &parts[part]);
        let shaped = |x: &Self, axes: &[usize]| x.reshaped(OP, [leading, axes].concat());
        let keys: Vec<usize> = config.mimo_rank.into_iter().chain([config.groups, config.state_size]).collect();
        let normed = |x, which: usize| shaped(x, &keys)?.rms_norm(norms.map(|norms| norms[which]), config.eps);
        let dt = dt.cast::<f32>()?.add(dt_bias.cast::<f32>()?)?.softplus()?;
        let a = a.cast::<f32>()?;
        let rate = match config.rate {
            Mamba3Rate::HeavyTail => a.relu()?.sub(a.clamp(None, 0.0)?.sub(1.0)?.reciprocal()?)?,
            Mamba3Rate::Softplus => a.softplus()?,
        };
        Ok(Mamba3Inputs {
            x: shaped(x, &[config.heads, config.head_size])?,
            z: Some(shaped(z, &[config.heads, config.head_size])?),
            b: normed(b, 0)?,
            c: normed(c, 1)?,
            a_dt: rate.clamp(f64::from(config.a_floor), None)?.neg()?.mul(&dt)?,
            dt,
            trap: trap.cast()?,
            angles: shaped(angles, &[1, config.angles])?.cast()?,
        })
    }
}
