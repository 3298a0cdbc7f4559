//! Routing tokens to experts and back. No token is dropped, and nothing is read back.

use crate::ops::tensor::places::{Negative, Places};
use crate::ops::tensor::segments::Segments;
use crate::{Element, Error, Float, Index, Result, Tensor, kernels};

/// The routes of a mixture of experts, in the order of their experts. [`Tensor::moe_plan`] makes one.
///
/// A route is one of a token's `k` choices, and its slot is its row in what the experts take and give.
#[derive(Debug, Clone)]
pub struct MoePlan {
    /// The slot of each route, as [tokens, k], and the token of each slot. Kernels trust both, so neither is handed out.
    slots: Tensor<u32>,
    sources: Tensor<u32>,
    /// 0, and then the end of each expert's slots.
    starts: Tensor<i32>,
}

impl MoePlan {
    /// Where each expert's slots end, as [`Tensor::grouped_linear`] takes them.
    pub fn ends(&self) -> Tensor<i32> {
        self.starts.sliced("moe_plan", 0, 1, self.starts.numel() - 1, 1)
    }

    /// The number of routes to each expert, as [`Tensor::moe_update_bias`] takes them.
    pub fn load(&self) -> Result<Tensor<i32>> {
        self.ends().sub(self.starts.sliced("moe_plan", 0, 0, self.starts.numel() - 1, 1))
    }

    fn tokens_and_k(&self) -> (usize, usize) {
        (self.slots.shape()[0], self.slots.shape()[1])
    }

    /// The width of `x`, which must be a matrix of so many rows.
    fn width<T: Float>(&self, op: &'static str, x: &Tensor<T>, rows: usize) -> Result<usize> {
        self.slots.expect_device(op, "plan", x.device())?;
        match *x.shape() {
            [own, width] if own == rows => Ok(width),
            _ => Err(Error::shape(op, "input", format_args!("2 axes and {rows} rows"), x.shape())),
        }
    }

    fn untracked_binary<T: Float>(
        &self,
        op: &'static str,
        x: &Tensor<T>,
        weights: Option<&Tensor<f32>>,
    ) -> Result<Tensor<T>> {
        let (tokens, k) = self.tokens_and_k();
        let width = x.shape()[1];
        let y = Tensor::uninit(op, x.device(), [tokens, width])?;
        kernels::MoeCombine { x, slots: &self.slots, weights, y: &y, tokens, k, width }.launch_as(op)?;
        Ok(y)
    }
}

impl<I: Index> Tensor<I> {
    /// Sorts these [tokens, k] choices among `experts` by expert, keeping the tokens' order within each.
    ///
    /// Reference: MegaBlocks (arXiv:2211.15841).
    ///
    /// # Errors
    /// A choice outside `0..experts` gives [`Error::Index`] when the result is read.
    pub fn moe_plan(&self, experts: usize) -> Result<MoePlan> {
        const OP: &str = "moe_plan";
        let &[_, k] = self.shape() else { return Err(Error::shape(OP, "input", "2 axes", self.shape())) };
        let chosen = Places::locate(OP, &[experts], self.shape(), &[(0, self)], Negative::Refused)?;
        let Segments { order, starts, .. } = Segments::new(OP, &chosen)?;
        let sources = order.div(k as u32)?;
        let slots = Places { words: order, rows: self.numel() }.inverse(OP)?.words.reshaped(OP, self.shape())?;
        Ok(MoePlan { slots, sources, starts: starts.reinterpret() })
    }
}

impl<T: Float> Tensor<T> {
    /// Of these [tokens, experts] scores, those of each token's `chosen` experts, scaled to sum to 1.
    pub fn moe_route_weights<I: Index>(&self, chosen: &Tensor<I>) -> Result<Self> {
        const OP: &str = "moe_route_weights";
        let &[tokens, _] = self.shape() else { return Err(Error::shape(OP, "input", "2 axes", self.shape())) };
        if !matches!(*chosen.shape(), [own, _] if own == tokens) {
            return Err(Error::shape(OP, "chosen", format_args!("2 axes and {tokens} rows"), chosen.shape()));
        }
        chosen.expect_device(OP, "chosen", self.device())?;
        let places = Places::along(OP, self.shape(), 1, chosen)?;
        let scores = self.gathered(OP, "moe_route_weights backward", places, chosen.shape())?.cast::<f32>()?;
        scores.div(scores.sum_keepdim(1)?)?.cast()
    }

    /// Copies each of these [tokens, width] rows to the slots of its routes, giving [tokens · k, width].
    pub fn moe_gather(&self, plan: &MoePlan) -> Result<Self> {
        const OP: &str = "moe_gather";
        const BACKWARD: &str = "moe_gather backward";
        let tokens = plan.tokens_and_k().0;
        let plan = plan.clone();
        let shape = [plan.slots.numel(), plan.width(OP, self, tokens)?];
        let y = Places { words: plan.sources.clone(), rows: tokens }.pick(OP, Some(self), None, &shape)?;
        Ok(y.with_gradient(OP, [Some(self)], move |dy, _| {
            Ok([Some(plan.untracked_binary(BACKWARD, &dy.untracked_contiguous(BACKWARD)?, None)?)])
        }))
    }

    /// For each token, the sum of its slots among these [tokens · k, width] rows, times its [tokens, k] `weights`.
    pub fn moe_combine<W: Float>(&self, plan: &MoePlan, weights: &Tensor<W>) -> Result<Self> {
        const OP: &str = "moe_combine";
        const BACKWARD: &str = "moe_combine backward";
        let (tokens, k) = plan.tokens_and_k();
        let width = plan.width(OP, self, plan.slots.numel())?;
        weights.expect_shape(OP, "weights", [tokens, k])?;
        weights.expect_device(OP, "weights", self.device())?;
        let x = self.untracked_contiguous(OP)?;
        let shares = weights.detach().cast::<f32>()?.untracked_contiguous(OP)?;
        let y = plan.untracked_binary(OP, &x, Some(&shares))?;

        let x = x.save();
        let shares = shares.save();
        let slots = plan.slots.clone();
        // The tape takes inputs of one type.
        let weights = weights.records().then(|| weights.cast::<T>()).transpose()?;
        Ok(y.with_gradient(OP, [Some(self), weights.as_ref()], move |dy, _| {
            let dy = &dy.untracked_contiguous(BACKWARD)?;
            let x = x.get(OP)?;
            let weights = shares.get(OP)?;
            let slots = &slots;
            let (dx, dweights) = (x.uninit_like(BACKWARD)?, &weights.uninit_like(BACKWARD)?);
            kernels::MoeCombineBackward { dy, x, slots, weights, dx: &dx, dweights, tokens, k, width }
                .launch_as(BACKWARD)?;
            Ok([Some(dx), Some(dweights.cast()?)])
        }))
    }
}

impl<T: Element> Tensor<T> {
    /// Marks the `k` largest elements of each row of the last axis. Ties go to the lowest index.
    pub fn top_k_mask(&self, k: usize) -> Result<Tensor<bool>> {
        const OP: &str = "top_k_mask";
        let (_, len) = self.rows_and_width(OP)?;
        let last = self.axis(OP, -1)?;
        if k > len {
            return Err(Error::argument(OP, "k", format_args!("at most {len}"), k));
        }
        let (_, chosen) = self.detach().first_in_order(OP, last, true, k)?;
        let marks = Tensor::filled(OP, self.device(), chosen.shape(), true)?;
        Places::along(OP, self.shape(), last, &chosen)?.inverse(OP)?.pick(OP, Some(&marks), None, self.shape())
    }
}

impl Tensor<f32> {
    /// Moves this bias of each expert's score by `rate`, in place: up if its `load` is below the mean, down if above.
    ///
    /// Reference: loss-free balancing (arXiv:2408.15664).
    pub fn moe_update_bias(&self, load: &Tensor<i32>, rate: f32) -> Result<()> {
        const OP: &str = "moe_update_bias";
        let &[experts] = self.shape() else { return Err(Error::shape(OP, "input", "one axis", self.shape())) };
        if !(rate >= 0.0 && rate.is_finite()) {
            return Err(Error::argument(OP, "rate", "finite and not negative", rate));
        }
        load.expect_shape(OP, "load", [experts])?;
        load.expect_device(OP, "load", self.device())?;
        self.expect_writable(OP)?;
        // Without a division, a load that equals the mean compares as equal.
        let load = load.cast::<f32>()?;
        let direction = load.sum(..)?.sub(load.mul(experts as f32)?)?.sign()?;
        self.assign(OP, &self.detach().add(direction.mul(rate)?)?)
    }
}
