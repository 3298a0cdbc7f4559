//! Normalisations of [N, C, …] tensors by channel. They work on channels-last memory, as convolutions do.

use super::unfused;
use crate::ops::setters;
use crate::tensor::{Dims, Rerun, rerun};
use crate::{Error, Float, Result, Tensor, kernels};

/// The kernels' workgroup, and the most quads of channels that it spans.
const WORKGROUP: usize = 128;
const ACROSS: usize = 32;
/// The least and the most rows that a lane takes.
const ROWS_A_LANE: (usize, usize) = (8, 128);

/// The settings of [`Tensor::batch_norm`]. By default it trains, with no weight, bias or running statistics.
#[derive(Debug, Clone, Copy)]
pub struct BatchNormOptions<'a, T: Float> {
    weight: Option<&'a Tensor<T>>,
    bias: Option<&'a Tensor<T>>,
    running: Option<[&'a Tensor<f32>; 2]>,
    /// Counts the batches that have moved the running statistics.
    count: Option<&'a Tensor<i32>>,
    training: bool,
    momentum: f32,
    eps: f32,
}

impl<T: Float> Default for BatchNormOptions<'_, T> {
    fn default() -> Self {
        Self { weight: None, bias: None, running: None, count: None, training: true, momentum: 0.1, eps: 1e-5 }
    }
}

impl<'a, T: Float> BatchNormOptions<'a, T> {
    setters! {
        /// Scales each channel.
        weight: &'a Tensor<T> => Some;
        /// Is added to each channel.
        bias: &'a Tensor<T> => Some;
        /// Each channel's running mean and running variance. Training updates them in place, and evaluation uses them.
        running: [&'a Tensor<f32>; 2] => Some;
        /// Whether the batch's own statistics are used.
        training: bool;
        /// The batch's share in the new running statistics. It starts as 0.1.
        momentum: f32;
        /// Added to the variance. It starts as 1e-5.
        eps: f32;
    }

    pub(crate) fn count(self, count: &'a Tensor<i32>) -> Self {
        Self { count: Some(count), ..self }
    }
}

impl<T: Float> Tensor<T> {
    /// Scales each channel of this [N, C, …] tensor to mean 0 and variance 1 over all the other axes.
    ///
    /// The result's memory is channels-last, and such an input is read in place.
    ///
    /// # Errors
    /// [`Error::Shape`] for training on one value a channel, and [`Error::Argument`] for evaluation without running
    /// statistics.
    pub fn batch_norm(&self, options: BatchNormOptions<T>) -> Result<Self> {
        const OP: &str = "batch_norm";
        let channels = self.channels(OP, &options)?;
        let rows = self.shape()[0] * self.shape()[2..].iter().product::<usize>();
        if options.training && rows == 1 {
            return Err(Error::shape(OP, "input", "more than one value a channel to train on", self.shape()));
        }
        if !(0.0..=1.0).contains(&options.momentum) {
            return Err(Error::argument(OP, "momentum", "from 0 to 1", options.momentum));
        }
        let usable = options.running.map_or(options.training, |both| both.iter().all(|one| one.is_contiguous()));
        if !usable {
            return Err(Error::argument(OP, "running", "two contiguous vectors", options.running));
        }
        for statistic in options.running.iter().flatten() {
            statistic.expect_shape(OP, "running", [channels])?;
            statistic.expect_device(OP, "running", self.device())?;
            statistic.expect_untracked(OP)?;
        }
        Strips::new(self.device(), 1, rows, channels, 1).normalise(OP, "batch_norm backward", self, options)
    }

    /// Scales each of `groups` runs of channels, in each sample of this [N, C, …] tensor, to mean 0 and variance 1.
    /// Then it scales each channel by `weight` and adds `bias`, each a tensor or `None`.
    ///
    /// The result's memory is channels-last, and such an input is read in place.
    pub fn group_norm<'a>(
        &self,
        groups: usize,
        weight: impl Into<Option<&'a Self>>,
        bias: impl Into<Option<&'a Self>>,
        eps: f32,
    ) -> Result<Self> {
        const OP: &str = "group_norm";
        let options = BatchNormOptions { weight: weight.into(), bias: bias.into(), eps, ..Default::default() };
        let channels = self.channels(OP, &options)?;
        if groups == 0 || !channels.is_multiple_of(groups) {
            return Err(Error::argument(OP, "groups", format_args!("a divisor of {channels} channels"), groups));
        }
        let strips = Strips::new(
            self.device(),
            self.shape()[0],
            self.shape()[2..].iter().product(),
            channels,
            channels / groups,
        );
        strips.normalise(OP, "group_norm backward", self, options)
    }

    /// [`group_norm`](Self::group_norm) with a group for each channel of this [N, C, …] tensor. It keeps no running
    /// statistics.
    pub fn instance_norm<'a>(
        &self,
        weight: impl Into<Option<&'a Self>>,
        bias: impl Into<Option<&'a Self>>,
        eps: f32,
    ) -> Result<Self> {
        const OP: &str = "instance_norm";
        if self.rank() < 3 || self.shape()[2..].iter().product::<usize>() == 1 {
            return Err(Error::shape(OP, "input", "a batch, channels and more than one value in each", self.shape()));
        }
        self.group_norm(self.shape()[1].max(1), weight, bias, eps).map_err(|error| error.in_op(OP))
    }

    /// [`layer_norm`](Self::layer_norm) across the channels of this [N, C, …] tensor, followed by ReLU if `relu`.
    pub fn channel_norm<'a>(
        &self,
        weight: impl Into<Option<&'a Self>>,
        bias: impl Into<Option<&'a Self>>,
        eps: f32,
        relu: bool,
    ) -> Result<Self> {
        let weight = weight.into();
        let bias = bias.into();
        self.channels("channel_norm", &BatchNormOptions { weight, bias, eps, ..Default::default() })?;
        let y = self.axis_to_end(1).layer_norm(weight, bias, eps)?;
        Ok(if relu { y.relu()? } else { y }.end_to_axis(1))
    }

    /// A view with `axis` moved behind the others.
    pub(super) fn axis_to_end(&self, axis: usize) -> Self {
        self.permuted(&(0..axis).chain(axis + 1..self.rank()).chain([axis]).collect::<Dims>())
    }

    /// Undoes [`Self::axis_to_end`].
    pub(super) fn end_to_axis(&self, axis: usize) -> Self {
        let last = self.rank() - 1;
        self.permuted(&(0..axis).chain([last]).chain(axis..last).collect::<Dims>())
    }

    /// The number of channels, once the settings that all these ops have are checked.
    fn channels(&self, op: &'static str, options: &BatchNormOptions<T>) -> Result<usize> {
        let &[_, channels, ..] = self.shape() else {
            return Err(Error::shape(op, "input", "at least 2 axes", self.shape()));
        };
        if options.eps.is_nan() || options.eps < 0.0 {
            return Err(Error::argument(op, "eps", "0 or more", options.eps));
        }
        for (name, vector) in [("weight", options.weight), ("bias", options.bias)] {
            vector.iter().try_for_each(|vector| vector.expect_shape(op, name, [channels]))?;
            vector.iter().try_for_each(|vector| vector.expect_device(op, name, self.device()))?;
        }
        Ok(channels)
    }
}

/// A tensor as [batches, rows, channels], where `members` neighbouring channels of a batch share their statistics.
#[derive(Clone, Copy)]
struct Strips {
    batches: usize,
    rows: usize,
    channels: usize,
    members: usize,
    /// The quads of channels and the rows that a workgroup takes.
    across: usize,
    strip: usize,
}

impl Strips {
    fn new(device: &crate::Device, batches: usize, rows: usize, channels: usize, members: usize) -> Self {
        let across = channels.div_ceil(4).next_power_of_two().min(ACROSS);
        let each = (batches * rows * channels.div_ceil(4) / WORKGROUP / device.tuning().saturating_workgroups)
            .next_multiple_of(4);
        let strip = each.clamp(ROWS_A_LANE.0, ROWS_A_LANE.1) * (WORKGROUP / across);
        Self { batches, rows, channels, members: members.max(1), across, strip }
    }

    /// Reads `x` twice and writes once. The gradient reads `x` and `dy` twice.
    fn normalise<T: Float>(
        self,
        op: &'static str,
        backward: &'static str,
        input: &Tensor<T>,
        options: BatchNormOptions<T>,
    ) -> Result<Tensor<T>> {
        let Self { batches, rows, channels, members, strip, .. } = self;
        let input = input.axis_to_end(1);
        let BatchNormOptions { running, count, training, momentum, eps, .. } = options;
        let dense = |vector: Option<&Tensor<T>>| vector.map(|vector| vector.untracked_contiguous(op)).transpose();
        let x = input.untracked_contiguous(op)?;
        let weight = dense(options.weight)?;
        let bias = dense(options.bias)?;
        let sums = training.then(|| self.sums(op, &x, None)).transpose()?;
        let moments = Tensor::uninit(op, x.device(), [4, batches, channels])?;
        let (stored, tracked) = if training { (None, running) } else { (running, None) };
        let tracked = tracked.filter(|_| rows * channels > 0 && rerun() != Rerun::Again);
        let variances =
            tracked.map(|_| Tensor::uninit(op, x.device(), [batches * (channels / members)])).transpose()?;
        let skip = tracked.map(|_| Tensor::uninit(op, x.device(), [])).transpose()?;
        kernels::ChannelsMoments {
            sums: sums.as_ref(),
            weight: weight.as_ref(),
            bias: bias.as_ref(),
            means: stored.map(|[means, _]| means),
            variances: stored.map(|[_, variances]| variances),
            moments: &moments,
            unbiased: variances.as_ref(),
            skip: skip.as_ref(),
            batches,
            rows,
            channels,
            members,
            strip,
            eps,
        }
        .launch_as(op)?;
        if let (Some([means, variances]), Some(unbiased), Some(skip)) = (tracked, &variances, &skip) {
            let track = kernels::ChannelsTrack {
                moments: &moments,
                unbiased,
                skip,
                means,
                variances,
                count,
                channels,
                momentum,
            };
            x.device().unless_faulty(op, skip.binding(), false, || track.launch_as(op))?;
        }
        let y = self.apply(op, &x, None, &moments)?;

        let x = x.save();
        let weight = weight.map(|weight| weight.save());
        let share = if training { ((rows * members).max(1) as f32).recip() } else { 0.0 };
        let stored = stored.map(|both| both.map(Tensor::save));
        let y = y.with_higher_gradient(op, [Some(&input), options.weight, options.bias], move |dy, needs, tape| {
            let x = x.get(op)?;
            let weight = weight.as_ref().map(|weight| weight.get(op)).transpose()?;
            if tape.records() {
                // No derivative depends on the bias's values.
                return tape.through_f32([Some(x), weight, bias.as_ref()], &dy, |x, all| {
                    let y = match &stored {
                        Some([mean, variance]) => x.sub(mean.get(op)?)?.mul(variance.get(op)?.add(eps)?.rsqrt()?)?,
                        None => {
                            let groups = x.reshaped(op, [batches, rows, channels / members, members])?;
                            unfused::standardised(&groups, [1, 3], eps)?.reshaped(op, x.shape())?
                        }
                    };
                    unfused::affine(y, &all[1], &all[2])
                });
            }
            let dy = &dy.untracked_contiguous(backward)?;
            let moments = &moments;
            let sums =
                &self.sums(backward, x, Some((dy, moments)))?.untracked_sum_to(backward, &[2, batches, channels, 1])?;
            let map = &moments.uninit_like(backward)?;
            let slopes = |gradients: Option<&Tensor<f32>>, rounded: Option<&Tensor<T>>| {
                kernels::ChannelsSlopes {
                    sums,
                    moments,
                    weight,
                    map,
                    gradients,
                    rounded,
                    batches,
                    channels,
                    members,
                    share,
                }
                .launch_as(backward)
            };
            // A single batch leaves nothing to sum, so its gradients are rounded at once.
            let both = if batches == 1 {
                let both = sums.uninit_like(backward)?;
                slopes(None, Some(&both)).map(|()| both)?
            } else {
                let each = sums.uninit_like(backward)?;
                slopes(Some(&each), None)?;
                each.untracked_sum_to(backward, &[2, 1, channels, 1])?.cast::<T>()?
            };
            let row = |row| both.sliced(backward, 0, row, 1, 1).reshaped(backward, [channels]).map(Some);
            Ok([needs[0].then(|| self.apply(backward, x, Some(dy), map)).transpose()?, row(1)?, row(0)?])
        });
        Ok(y.end_to_axis(1))
    }

    fn sums<T: Float>(
        self,
        op: &'static str,
        x: &Tensor<T>,
        gradient: Option<(&Tensor<T>, &Tensor<f32>)>,
    ) -> Result<Tensor<f32>> {
        let Self { batches, rows, channels, across, strip, .. } = self;
        let (dy, moments) = gradient.unzip();
        let sums = Tensor::uninit(op, x.device(), [2, batches, channels, rows.div_ceil(strip)])?;
        kernels::ChannelsStrips { x, dy, moments, sums: &sums, batches, rows, channels, across, strip }
            .launch_as(op)?;
        Ok(sums)
    }

    fn apply<T: Float>(
        self,
        op: &'static str,
        x: &Tensor<T>,
        dy: Option<&Tensor<T>>,
        map: &Tensor<f32>,
    ) -> Result<Tensor<T>> {
        let Self { batches, rows, channels, across, strip, .. } = self;
        let y = x.uninit_like(op)?;
        kernels::ChannelsApply { x, dy, map, y: &y, batches, rows, channels, across, strip }.launch_as(op)?;
        Ok(y)
    }
}
