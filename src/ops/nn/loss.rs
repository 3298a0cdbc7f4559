//! Losses between each element and its target. They are computed and returned in `f32`.

use crate::kernels::Penalty;
use crate::ops::setters;
use crate::{Element, Error, Float, Result, Tensor, kernels};

/// How a loss combines its elements.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// The mean of those that are not ignored.
    #[default]
    Mean,
    /// Their sum over the length of the targets' first axis, as a KL divergence is defined.
    BatchMean,
    /// Their sum.
    Sum,
    /// One loss for each target.
    None,
}

/// The divisor of [`Reduction::BatchMean`].
pub(super) fn batch_size(shape: &[usize]) -> f32 {
    shape.first().map_or(1.0, |&size| size as f32)
}

/// Settings for [`Tensor::mse_loss`] and its kin. A [`Reduction`] converts to them.
///
/// ```
/// use vulkern::{Device, LossOptions, Reduction, Tensor};
///
/// let device = Device::new()?;
/// let (x, target) = (Tensor::from_slice(&device, &[1.0f32, 3.0], [2])?, Tensor::zeros(&device, [2])?);
/// assert_eq!(x.mse_loss(&target, Reduction::Mean)?.item()?, 5.0);
/// assert_eq!(x.mse_loss(&target, LossOptions::default().mask(&x.gt(2.0)?))?.item()?, 9.0);
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Debug, Clone, Copy, Default)]
pub struct LossOptions<'a> {
    reduction: Reduction,
    mask: Option<&'a Tensor<bool>>,
    weight: Option<&'a Tensor<f32>>,
}

impl<'a> LossOptions<'a> {
    setters! {
        /// The default is [`Reduction::Mean`].
        reduction: Reduction;
        /// Where this, broadcast, is false, an element has no loss and no gradient, and a mean does not count it.
        mask: &'a Tensor<bool> => Some;
        /// A factor for each element's loss, broadcast. A mean still divides by the number of elements.
        weight: &'a Tensor<f32> => Some;
    }
}

impl From<Reduction> for LossOptions<'_> {
    fn from(reduction: Reduction) -> Self {
        Self::default().reduction(reduction)
    }
}

struct Loss<'a> {
    op: &'static str,
    backward: &'static str,
    penalty: Penalty,
    beta: f32,
    positive: Option<&'a Tensor<f32>>,
}

macro_rules! loss {
    ($op:literal, $penalty:expr) => {
        Loss { op: $op, backward: concat!($op, " backward"), penalty: $penalty, beta: 0.0, positive: None }
    };
}

impl<T: Float> Tensor<T> {
    /// The squared difference from a `target` of the same shape.
    pub fn mse_loss<'a>(&self, target: &Self, options: impl Into<LossOptions<'a>>) -> Result<Tensor<f32>> {
        self.loss(loss!("mse_loss", Penalty::Squared), target, options.into())
    }

    /// The size of the difference from `target`.
    pub fn l1_loss<'a>(&self, target: &Self, options: impl Into<LossOptions<'a>>) -> Result<Tensor<f32>> {
        self.loss(loss!("l1_loss", Penalty::SmoothL1), target, options.into())
    }

    /// d² / 2`beta` for a difference d within `beta` of 0, and |d| − `beta` / 2 beyond. PyTorch's default beta is 1.
    pub fn smooth_l1_loss<'a>(
        &self,
        target: &Self,
        beta: f32,
        options: impl Into<LossOptions<'a>>,
    ) -> Result<Tensor<f32>> {
        let loss = Loss { beta, ..loss!("smooth_l1_loss", Penalty::SmoothL1) };
        if !(beta >= 0.0 && beta.is_finite()) {
            return Err(Error::argument(loss.op, "beta", "finite and not negative", beta));
        }
        self.loss(loss, target, options.into())
    }

    /// The cross-entropy of these probabilities against those of `target`. A logarithm counts as at least −100.
    ///
    /// # Errors
    /// A probability or a target outside 0 to 1 gives [`Error::Argument`] when the loss or its gradient is read.
    pub fn binary_cross_entropy<'a>(&self, target: &Self, options: impl Into<LossOptions<'a>>) -> Result<Tensor<f32>> {
        self.loss(loss!("binary_cross_entropy", Penalty::Binary), target, options.into())
    }

    /// [`binary_cross_entropy`](Self::binary_cross_entropy) of the sigmoid of these logits, without overflow.
    /// `positive_weight`, a tensor that broadcasts or `None`, weighs the positive class.
    pub fn binary_cross_entropy_with_logits<'a>(
        &self,
        target: &Self,
        positive_weight: impl Into<Option<&'a Tensor<f32>>>,
        options: impl Into<LossOptions<'a>>,
    ) -> Result<Tensor<f32>> {
        let loss = loss!("binary_cross_entropy_with_logits", Penalty::BinaryLogits);
        self.loss(Loss { positive: positive_weight.into(), ..loss }, target, options.into())
    }

    /// p·(log p − x) for these log-probabilities x, where `target` is p, or its logarithm if `log_target`.
    ///
    /// An element whose p is 0 adds nothing. The divergence proper is [`Reduction::BatchMean`].
    pub fn kl_div<'a>(
        &self,
        target: &Self,
        log_target: bool,
        options: impl Into<LossOptions<'a>>,
    ) -> Result<Tensor<f32>> {
        let penalty = if log_target { Penalty::LogDivergence } else { Penalty::Divergence };
        self.loss(loss!("kl_div", penalty), target, options.into())
    }

    fn loss(&self, loss: Loss, goal: &Self, options: LossOptions) -> Result<Tensor<f32>> {
        let Loss { op, backward, penalty, beta, positive } = loss;
        let count = self.numel();
        goal.expect_shape(op, "target", self.shape())?;
        goal.expect_device(op, "target", self.device())?;
        positive.map_or(Ok(()), |positive| positive.expect_untracked(op))?;
        let mask = options.mask.map(|mask| mask.spread_over(op, "mask", self)?.untracked_contiguous(op)).transpose()?;
        let positive =
            positive.map(|p| p.spread_over(op, "positive_weight", self)?.untracked_contiguous(op)).transpose()?;
        let weight = options.weight.map(|weight| weight.spread_over(op, "weight", self)).transpose()?;
        let x = &self.untracked_contiguous(op)?;
        let target = &goal.untracked_contiguous(op)?;
        let losses = self.uninit_like(op)?;
        kernels::Loss {
            x,
            target,
            mask: mask.as_ref(),
            positive: positive.as_ref(),
            losses: &losses,
            count,
            beta,
            penalty,
        }
        .launch_as(op)?;

        let saved = (x.save(), target.save(), mask.as_ref().map(Tensor::save), positive.map(|p| p.save()));
        // Only the forward kernel tests the probabilities, so the gradient must depend on it.
        let tested = (penalty == Penalty::Binary).then(|| losses.clone());
        let mut losses = losses.with_higher_gradient(op, [Some(self), Some(goal)], move |dy, needs, tape| {
            let depending = |gradients: [Option<Self>; 2]| {
                let mut pairs = gradients.iter().flatten().zip(tested.iter().cycle());
                pairs.try_for_each(|(dx, tested)| dx.depend_on(backward, tested)).map(|()| gradients)
            };
            let x = saved.0.get(op)?;
            let target = saved.1.get(op)?;
            let mask = saved.2.as_ref().map(|mask| mask.get(op)).transpose()?;
            let positive = saved.3.as_ref().map(|positive| positive.get(op)).transpose()?;
            if tape.records() {
                let gradients = tape.through_f32([Some(x), Some(target)], &dy, |x, all| {
                    let target = all[1].as_ref().expect("a loss has a target");
                    super::unfused::penalty(penalty, [x, target], beta, positive, mask)
                })?;
                return depending(gradients);
            }
            let dy = &dy.untracked_contiguous(backward)?;
            let [dx, dtarget] = needs.map(|needed| needed.then(|| x.uninit_like(backward)).transpose());
            let gradients = [dx?, dtarget?];
            let [dx, dtarget] = gradients.each_ref().map(Option::as_ref);
            kernels::LossBackward { x, target, mask, positive, dy, dx, dtarget, count, beta, penalty }
                .launch_as(backward)?;
            depending(gradients)
        });
        if let Some(weight) = weight {
            losses = losses.mul(weight)?;
        }
        match (options.reduction, mask) {
            (Reduction::None, _) => Ok(losses),
            (Reduction::Sum, _) => losses.sum(..),
            (Reduction::BatchMean, _) => losses.sum(..)?.div(batch_size(self.shape())),
            (Reduction::Mean, None) => losses.mean(..),
            (Reduction::Mean, Some(mask)) => losses.sum(..)?.div(mask.cast::<u32>()?.sum(..)?.cast::<f32>()?),
        }
    }
}

impl<T: Element> Tensor<T> {
    /// This argument of `op`, broadcast to the shape of `other`, whose device it must share.
    pub(super) fn spread_over<U: Element>(
        &self,
        op: &'static str,
        argument: &'static str,
        other: &Tensor<U>,
    ) -> Result<Self> {
        self.expect_device(op, argument, other.device())?;
        self.untracked_broadcast(op, argument, other.shape())
    }
}
