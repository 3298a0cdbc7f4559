//! Reductions that fold a function of each element. All are computed in `f32` and rounded once.

use super::Axes;
use super::folding::{Chosen, Folding, Terms};
use super::reduce::reductions;
use super::slopes::Statistic;
use crate::kernels::{Fold, Spreading, Term};
use crate::tensor::with_float;
use crate::{AnyTensor, Error, Float, Number, Result, Tensor};

impl<T: Number> Tensor<T> {
    reductions! {
        /// The product over `axes`. Its gradient is right with zeros among the elements too.
        prod, prod_keepdim => product() -> Self;
    }

    fn product(&self, op: &'static str, chosen: Chosen) -> Result<Self> {
        if !self.records() {
            return Folding::new(op, self, chosen)?.values(Fold::Product, 1.0);
        }
        let x = AnyTensor::from(self);
        Ok(with_float!(T::DTYPE, U => AnyTensor::from(x.typed::<U>().tracked_product(op, chosen)?)).typed())
    }
}

impl<T: Float> Tensor<T> {
    reductions! {
        /// The variance over `axes`: the squared deviations, divided by their number less `correction`.
        /// PyTorch's default is a correction of 1.
        var, var_keepdim [; correction: usize] => dispersion(correction, false) -> Self;
        /// The standard deviation: the square root of [`var`](Self::var). Where it is 0, so is its gradient.
        std, std_keepdim [; correction: usize] => dispersion(correction, true) -> Self;
        /// The `p`-norm over `axes`, as in `torch.linalg.vector_norm`: an infinite `p` gives the greatest or the least
        /// size, and 0 counts the elements that are not zero.
        norm, norm_keepdim [p: f32;] => length(p) -> Self;
        /// The logarithm of the sum of eˣ over `axes`, without overflow.
        logsumexp, logsumexp_keepdim => smooth_max() -> Self;
    }

    /// Rounds `y`, this tensor's reduction, and puts it on the tape. `rule` gets the input again, and dy.
    fn with_spread(
        &self,
        (op, chosen): (&'static str, Chosen),
        statistic: Statistic,
        y: &Tensor<f32>,
        rule: impl Fn(Folding<T>, Tensor<f32>) -> Result<Self> + Send + 'static,
    ) -> Result<Self> {
        let x = self.save();
        Ok(y.cast::<T>()?.with_higher_gradient(op, [Some(self)], move |dy, _, tape| {
            if tape.records() {
                return tape.through_f32([Some(x.get(op)?)], &dy, |x, _| statistic.unfused(op, x, chosen));
            }
            Ok([Some(rule(Folding::new(op, x.get(op)?, chosen)?, dy.cast()?)?)])
        }))
    }

    fn tracked_product(&self, op: &'static str, chosen: Chosen) -> Result<Self> {
        let y = Folding::new(op, self, chosen)?.floats(Fold::Product, Terms::default(), 1.0)?;
        self.with_spread((op, chosen), Statistic::Product, &y, |x, dy| {
            let zeros = x.floats(Fold::Sum, Terms::of(Term::SizeMatches), 1.0)?;
            let rest = x.floats(Fold::Product, Terms::of(Term::NotZero), 1.0)?;
            x.spread(Spreading::Product, Terms::around(Term::Itself, &zeros), Some(&rest.mul(dy)?))
        })
    }

    fn dispersion(&self, op: &'static str, chosen: Chosen, correction: usize, root: bool) -> Result<Self> {
        let x = Folding::new(op, self, chosen)?;
        // Measured from the first element, the mean of equal elements is exact, and a large offset costs no digits.
        let mean = match x.firsts()? {
            Some(first) => x.floats(Fold::Sum, Terms::around(Term::Deviation, &first), x.len as f32)?.add(&first)?,
            None => x.floats(Fold::Sum, Terms::default(), 0.0)?,
        };
        let freedom = x.len.saturating_sub(correction) as f32;
        let variance = x.floats(Fold::Sum, Terms::around(Term::SquaredDeviation, &mean), freedom)?;
        let y = if root { variance.sqrt()? } else { variance.clone() };
        self.with_spread((op, chosen), Statistic::Dispersion { freedom, root }, &y, move |x, dy| {
            let scales = match root {
                true => dy.div(variance.sqrt()?.mul(freedom)?)?.masked_fill(&variance.eq(0)?, 0)?,
                false => dy.mul(2.0 / freedom)?,
            };
            x.spread(Spreading::Deviation, Terms::around(Term::Itself, &mean), Some(&scales))
        })
    }

    fn length(&self, op: &'static str, chosen: Chosen, p: f32) -> Result<Self> {
        if p.is_nan() {
            return Err(Error::argument(op, "p", "a number", p));
        }
        let x = Folding::new(op, self, chosen)?;
        let x = if p < 0.0 || p.is_infinite() { x.not_empty()? } else { x };
        let sum = || x.floats(Fold::Sum, Terms { power: p, ..Terms::of(Term::Power) }, 1.0);
        let y = match p {
            f32::INFINITY => x.floats(Fold::Max, Terms::of(Term::Power), 1.0)?,
            f32::NEG_INFINITY => x.floats(Fold::Min, Terms::of(Term::Power), 1.0)?,
            0.0 | 1.0 => sum()?,
            2.0 => sum()?.sqrt()?,
            _ => sum()?.pow(1.0 / p)?,
        };
        let norms = y.save();
        self.with_spread((op, chosen), Statistic::Norm(p), &y, move |x, dy| {
            let terms = Terms { power: p, ..Terms::around(Term::SizeMatches, norms.get(op)?) };
            match p.is_infinite() {
                true => x.spread(Spreading::SizeMatches, terms, Some(&dy.div(x.floats(Fold::Sum, terms, 1.0)?)?)),
                false => x.spread(Spreading::Power, terms, Some(&dy)),
            }
        })
    }

    fn smooth_max(&self, op: &'static str, chosen: Chosen) -> Result<Self> {
        let (tops, sums) = Folding::new(op, self, chosen)?.exponentials()?;
        self.with_spread((op, chosen), Statistic::LogSumExp, &sums.log()?.add(&tops)?, move |x, dy| {
            x.spread(Spreading::Exp, Terms::around(Term::Itself, &tops), Some(&dy.div(&sums)?))
        })
    }
}

impl<T: Float> Folding<T> {
    /// The greatest elements, and the sums of eˣ with those taken off where they are finite.
    pub fn exponentials(&self) -> Result<(Tensor<f32>, Tensor<f32>)> {
        let tops = self.floats(Fold::Max, Terms::default(), 1.0)?;
        let sums = self.floats(Fold::Sum, Terms::around(Term::Exp, &tops), 1.0)?;
        Ok((tops, sums))
    }
}
