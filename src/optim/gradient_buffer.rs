//! Sums of gradients that outlive a replay.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use crate::runtime::on_replay;
use crate::tensor::{Scaling, with_float};
use crate::{AnyTensor, Error, Float, Gradients, Result, Tensor, kernels};

const OP: &str = "GradientBuffer";
/// At most 16 MiB, which hides the latency of a transfer. A small model has several all the same, so that the first can
/// travel while the others are computed.
const BUCKET_ELEMENTS: (usize, usize) = (1 << 14, 1 << 22);
const LEAST_BUCKETS: usize = 4;

/// An `f32` sum for each parameter's gradient, at a fixed place, so that one graph can add to it and another use it.
/// That is how gradients accumulate over replays, and how they pass between the ranks of a data-parallel run.
///
/// ```
/// use vulkern::optim::{GradientBuffer, Sgd, SgdOptions};
/// use vulkern::{Device, Tensor};
///
/// let device = Device::new()?;
/// let (w, x) = (Tensor::<f32>::zeros(&device, [])?.requires_grad(), Tensor::zeros(&device, [])?);
/// let (mut optimizer, mut sums) = (Sgd::new([&w], SgdOptions::default().lr(1.0))?, GradientBuffer::new([&w])?);
/// let batch = device.capture(|| sums.accumulate(&w.mul(&x)?.backward()?))?;
/// let step = device.capture(|| optimizer.step(&sums.gradients()).and_then(|()| sums.zero()))?;
/// for value in [2.0, 3.0] {
///     x.write(&[value])?;
///     batch.replay()?;
/// }
/// step.replay()?;
/// assert_eq!(w.item()?, -5.0);
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Debug)]
pub struct GradientBuffer {
    /// Each parameter, and its view of a bucket, in the order of the buckets.
    sums: Vec<(AnyTensor, Tensor<f32>)>,
    pub(crate) buckets: Vec<Tensor<f32>>,
    /// That of all that it is ever given, since graphs add to it in any order.
    scaling: Arc<OnceLock<Scaling>>,
}

impl GradientBuffer {
    /// Sums of zero. It fails as [`Optimizer::new`](super::Optimizer::new) does.
    pub fn new(parameters: impl IntoIterator<Item: Into<AnyTensor>>) -> Result<Self> {
        super::expect_no_capture(OP)?;
        // Each sum starts where wide accesses can.
        let room = |parameter: &AnyTensor| parameter.numel().next_multiple_of(4);
        let mut plan: Vec<(usize, Vec<(AnyTensor, usize)>)> = Vec::new();
        let parameters = super::listed(OP, parameters, &mut HashSet::new())?;
        let most =
            (parameters.iter().map(room).sum::<usize>() / LEAST_BUCKETS).clamp(BUCKET_ELEMENTS.0, BUCKET_ELEMENTS.1);
        for parameter in parameters {
            let (used, mut places) = plan.pop_if(|(used, _)| *used + room(&parameter) <= most).unwrap_or_default();
            let end = used + room(&parameter);
            places.push((parameter, used));
            plan.push((end, places));
        }
        let (mut sums, mut buckets) = (Vec::new(), Vec::new());
        for (len, places) in plan {
            let bucket = Tensor::zeros(places[0].0.device(), [len])?;
            bucket.storage().set_awaited();
            for (parameter, start) in places {
                let sum = bucket.narrow(0, start, parameter.numel())?.reshaped(OP, parameter.shape())?;
                sums.push((parameter, sum));
            }
            buckets.push(bucket);
        }
        Ok(Self { sums, buckets, scaling: Arc::default() })
    }

    /// Adds the gradients of its parameters. After an error it has added none.
    ///
    /// # Errors
    /// [`Error::Gradient`] if none of its parameters has one though some are not frozen, if one is tracked, or if a
    /// [`LossScaler`](super::LossScaler) has unscaled only some of the gradients that this buffer has been given.
    pub fn accumulate(&mut self, gradients: &Gradients) -> Result<()> {
        gradients.expect_untracked(OP)?;
        let scaling = gradients.scaling.added_to(self.scaling.get().copied(), OP)?;
        let dense =
            |x: &AnyTensor| with_float!(x.dtype(), T => x.typed::<T>().untracked_contiguous(OP).map(AnyTensor::from));
        let found = self.sums.iter().filter_map(|(parameter, sum)| Some((gradients.of(parameter)?, sum)));
        let pairs: Vec<_> = found.map(|(x, sum)| Ok((dense(x)?, sum))).collect::<Result<_>>()?;
        if pairs.is_empty() && self.sums.iter().any(|(parameter, _)| parameter.is_tracked()) {
            return Err(Error::Gradient { op: OP, reason: "none of its parameters has a gradient" });
        }
        self.scaling.get_or_init(|| scaling);
        on_replay(|| {
            let frozen = self.sums.iter().map(|(parameter, _)| parameter).filter(|parameter| !parameter.is_tracked());
            let frozen: Vec<_> = frozen.cloned().collect();
            let reason = "a parameter has been unfrozen since the capture, and would get no gradient: capture it again";
            move |_| {
                if frozen.iter().any(AnyTensor::is_tracked) {
                    Err(Error::Capture { op: "replay", reason })
                } else {
                    Ok(())
                }
            }
        });
        // A launch for each bucket, which a graph then runs as soon as the backward pass has its gradients.
        let add_all = || {
            pairs.chunk_by(|a, b| a.1.shares_storage(b.1)).rev().try_for_each(|pairs| {
                super::FLOATS.into_iter().try_for_each(|dtype| with_float!(dtype, T => add::<T>(pairs)))
            })
        };
        self.buckets[0].device().all_or_none(OP, add_all)
    }

    /// The sums themselves, for every parameter that is not frozen. One that got no gradient has zeros.
    pub fn gradients(&self) -> Gradients {
        let training = self.sums.iter().filter(|(parameter, _)| parameter.is_tracked());
        let all = training.filter_map(|(parameter, sum)| Some((parameter.leaf_id()?, sum.into()))).collect();
        let scaling = self.scaling.get().copied().unwrap_or_default();
        on_replay(|| {
            let given = self.scaling.clone();
            let reason = "it was captured before its `GradientBuffer` got unscaled gradients: capture it again";
            move |_| {
                if given.get().is_some_and(|given| *given != scaling) {
                    Err(Error::Capture { op: "replay", reason })
                } else {
                    Ok(())
                }
            }
        });
        Gradients { all, scaling }
    }

    /// Starts the sums again.
    pub fn zero(&mut self) -> Result<()> {
        let zero = |y| kernels::Fill { y, count: y.numel(), bits: 0 }.launch_as(OP);
        self.buckets[0].device().all_or_none(OP, || self.buckets.iter().try_for_each(zero))
    }
}

fn add<T: Float>(pairs: &[(AnyTensor, &Tensor<f32>)]) -> Result<()> {
    let typed: Vec<_> = pairs.iter().filter_map(|(x, sum)| Some((x.downcast::<T>()?, *sum))).collect();
    kernels::AddGradient::launch_all(OP, typed.iter().map(|(x, sum)| kernels::AddGradient { x, sum, count: x.numel() }))
}
