//! The geometry that convolutions and pools share.

use crate::Result;
use crate::onnx::call::sizes;
use crate::onnx::graph::Call;
use crate::onnx::host::ensure;

/// A window along one spatial axis.
#[derive(Clone, Copy)]
pub struct Window {
    pub input: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
}

/// An attribute with `len` sizes, none of them under `default`.
pub fn per_axis(call: &Call, name: &str, len: usize, default: usize) -> Result<Vec<usize>> {
    let values = call.ints(name)?.map_or(Ok(vec![default; len]), sizes)?;
    ensure!(
        values.len() == len && values.iter().all(|&value| value >= default),
        "`{name}` is {values:?}, for {len} sizes from {default}"
    );
    Ok(values)
}

/// The axes after the batch and the channels.
pub fn spatial(shape: &[usize]) -> Result<&[usize]> {
    ensure!(shape.len() > 2, "{shape:?} has no axis after its channels");
    Ok(&shape[2..])
}

impl Window {
    /// From `strides`, `dilations` and `pads`.
    pub fn stated(call: &Call, inputs: &[usize], taps: &[usize]) -> Result<Vec<Self>> {
        let rank = inputs.len();
        ensure!(taps.len() == rank && !taps.contains(&0), "a window of {taps:?} does not suit {inputs:?}");
        ensure!(call.ints("kernel_shape")?.map_or(Ok(taps.to_vec()), sizes)? == taps, "`kernel_shape` is not {taps:?}");
        let (strides, dilations) = (per_axis(call, "strides", rank, 1)?, per_axis(call, "dilations", rank, 1)?);
        let pads = per_axis(call, "pads", 2 * rank, 0)?;
        let is_explicit = call.text_or("auto_pad", "NOTSET")? == "NOTSET";
        ensure!(is_explicit || pads.iter().all(|&pad| pad == 0), "it has both `pads` and `auto_pad`");
        let window = |at: usize| Self {
            input: inputs[at],
            taps: taps[at],
            stride: strides[at],
            dilation: dilations[at],
            before: pads[at],
            after: pads[rank + at],
        };
        Ok((0..rank).map(window).collect())
    }

    /// With `auto_pad` applied too.
    pub fn sliding(call: &Call, inputs: &[usize], taps: &[usize]) -> Result<Vec<Self>> {
        let (mut windows, auto_pad) = (Self::stated(call, inputs, taps)?, call.text_or("auto_pad", "NOTSET")?);
        for window in windows.iter_mut().filter(|_| auto_pad.starts_with("SAME")) {
            let steps = window.input.div_ceil(window.stride).saturating_sub(1);
            let total = (steps * window.stride + window.reach()).saturating_sub(window.input);
            window.before = if auto_pad == "SAME_UPPER" { total / 2 } else { total.div_ceil(2) };
            window.after = total - window.before;
        }
        Ok(windows)
    }

    /// From the first tap to the last.
    pub fn reach(&self) -> usize {
        (self.taps - 1) * self.dilation + 1
    }

    pub fn padded(&self) -> usize {
        self.before + self.input + self.after
    }

    /// With `ceil`, the last window may pass the padding, but not start in it.
    pub fn outputs(&self, ceil: bool) -> Result<usize> {
        let room = (self.padded() + if ceil { self.stride - 1 } else { 0 }).checked_sub(self.reach());
        ensure!(room.is_some(), "a window of {} is larger than the padded {}", self.reach(), self.padded());
        let steps = room.unwrap_or(0) / self.stride;
        Ok(steps + usize::from(!ceil || steps * self.stride < self.before + self.input))
    }
}

/// One field of each of `N` windows.
pub fn each<const N: usize>(windows: &[Window], field: fn(&Window) -> usize) -> [usize; N] {
    std::array::from_fn(|at| field(&windows[at]))
}
