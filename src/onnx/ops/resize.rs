//! Resizing. `interpolate` takes the usual settings, and the rest is a weighted gather along each axis.

use super::indexing::taken;
use crate::onnx::call::sizes;
use crate::onnx::graph::{Call, Op};
use crate::onnx::host::{OP, Scalar, count, ensure};
use crate::onnx::value::{Value, expect_shape, positions};
use crate::{DType, Error, Interpolation, Result, Tensor};

/// Of the weights for one axis, which the host computes.
const MAX_WEIGHTS: usize = 1 << 24;

pub const OPS: &[Op] = &[
    Op::one(
        "Resize",
        4,
        "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic \
         coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|tf_crop_and_resize \
         keep_aspect_ratio_policy=stretch|not_larger|not_smaller nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil",
        resize,
    )
    .settings(&[1, 2])
    .since(11),
];

struct Axis {
    at: usize,
    input: usize,
    output: usize,
    scale: f64,
    /// The part of the input to resize, from 0 to 1.
    crop: [f64; 2],
}

struct Filter<'a> {
    mode: &'a str,
    coordinates: &'a str,
    rounding: &'a str,
    cubic: f64,
    antialiases: bool,
    excludes_outside: bool,
}

fn resized_axes(call: &Call) -> Result<Vec<Axis>> {
    let x = call.input(0)?;
    let axes = call.ints("axes")?.map_or(Ok((0..x.rank()).collect()), |axes| positions(axes, x.rank()))?;
    let floats =
        |at| Ok::<Vec<f64>, Error>(call.host_values(at)?.unwrap_or_default().into_iter().map(Scalar::float).collect());
    let crops = call.text("coordinate_transformation_mode")? == Some("tf_crop_and_resize");
    let roi = if crops { floats(1)? } else { Vec::new() };
    let (mut scales, wanted) = (floats(2)?, sizes(&call.host_ints(3)?.unwrap_or_default())?);
    ensure!(scales.is_empty() != wanted.is_empty(), "it takes either scales or sizes");
    ensure!(scales.len() + wanted.len() == axes.len(), "it needs a scale or a size for each of {} axes", axes.len());
    ensure!(roi.is_empty() || roi.len() == 2 * axes.len(), "`roi` has {} numbers", roi.len());
    let inputs: Vec<usize> = axes.iter().map(|&axis| x.shape()[axis]).collect();
    // In `f32`, so that 10 · 0.7 is 7 although the nearest scale is a little less.
    let mut rounded: fn(f64) -> f64 = |size| (size as f32).into();
    if scales.is_empty() {
        scales = wanted
            .iter()
            .zip(&inputs)
            .map(|(&output, &input)| if input == output { 1.0 } else { output as f64 / input as f64 })
            .collect();
        let common = match call.text_or("keep_aspect_ratio_policy", "stretch")? {
            "not_larger" => scales.iter().copied().reduce(f64::min),
            "not_smaller" => scales.iter().copied().reduce(f64::max),
            _ => None,
        };
        common.into_iter().for_each(|scale| scales.fill(scale));
        rounded = f64::round;
    }
    ensure!(scales.iter().all(|scale| scale.is_finite() && *scale >= 0.0), "its scales are {scales:?}");
    let axis = |at: usize| Axis {
        at: axes[at],
        input: inputs[at],
        output: rounded(inputs[at] as f64 * scales[at]) as usize,
        scale: scales[at],
        crop: if roi.is_empty() { [0.0, 1.0] } else { [roi[at], roi[axes.len() + at]] },
    };
    Ok((0..axes.len()).map(axis).filter(|axis| axis.scale != 1.0 || axis.crop != [0.0, 1.0]).collect())
}

fn resize(call: &Call) -> Result<Value> {
    let (x, axes) = (call.input(0)?, resized_axes(call)?);
    let filter = Filter {
        mode: call.text_or("mode", "nearest")?,
        coordinates: call.text_or("coordinate_transformation_mode", "half_pixel")?,
        rounding: call.text_or("nearest_mode", "round_prefer_floor")?,
        cubic: call.float_or("cubic_coeff_a", -0.75)?.into(),
        antialiases: call.flag("antialias")?,
        excludes_outside: call.flag("exclude_outside")?,
    };
    let mut shape = x.shape().to_vec();
    axes.iter().for_each(|axis| shape[axis.at] = axis.output);
    expect_shape(&shape)?;
    if count(&shape) == 0 {
        return Value::from(Tensor::<bool>::zeros(call.device(), &shape)?).cast(x.dtype());
    }
    if let Some(interpolation) = filter.kernel(&axes).filter(|_| x.rank() == 4 && x.dtype().is_float()) {
        return map_floats!(call, x => x.interpolate([shape[2], shape[3]], interpolation)?);
    }
    let mut y = if filter.mode == "nearest" { x.clone() } else { x.cast(DType::F32)? };
    for axis in &axes {
        y = filter.along(call, &y, axis)?;
    }
    if filter.mode != "nearest" && !x.dtype().is_float() {
        let (least, most) = (x.dtype() == DType::U8)
            .then_some((0.0, 255.0))
            .or((x.dtype() == DType::I8).then_some((-128.0, 127.0)))
            .unzip();
        let rounded = call.typed::<f32>(&y)?.round()?;
        y = if least.is_some() { rounded.clamp(least, most)? } else { rounded }.into();
    }
    y.cast(x.dtype())
}

impl Filter<'_> {
    fn kernel(&self, axes: &[Axis]) -> Option<Interpolation> {
        let is_plain = |axis: &Axis| {
            axis.at >= 2 && axis.output > 1 && (axis.scale * axis.input as f64 - axis.output as f64).abs() < 1e-9
        };
        if !axes.iter().all(is_plain) || self.antialiases || self.excludes_outside {
            return None;
        }
        match (self.mode, self.coordinates) {
            ("nearest", "asymmetric")
                if self.rounding == "floor" && axes.iter().all(|axis| axis.scale.fract() == 0.0) =>
            {
                Some(Interpolation::Nearest)
            }
            ("linear", "half_pixel" | "pytorch_half_pixel") => Some(Interpolation::Bilinear),
            ("linear", "align_corners") => Some(Interpolation::BilinearCorners),
            ("cubic", "half_pixel" | "pytorch_half_pixel") if self.cubic == -0.75 => Some(Interpolation::Bicubic),
            ("cubic", "align_corners") if self.cubic == -0.75 => Some(Interpolation::BicubicCorners),
            _ => None,
        }
    }

    /// The point of the input that an output shows.
    fn source(&self, axis: &Axis, output: usize) -> f64 {
        let (at, last, [start, end]) = (output as f64, axis.input as f64 - 1.0, axis.crop);
        // Rounding decides which of two neighbours is the nearest, so that divides as onnxruntime does.
        let unscaled =
            |at: f64| if self.mode == "nearest" { (at as f32 / axis.scale as f32).into() } else { at / axis.scale };
        let (centred, width) = (unscaled(at + 0.5) - 0.5, axis.scale * axis.input as f64);
        match self.coordinates {
            "asymmetric" => unscaled(at),
            "half_pixel_symmetric" => centred + axis.input as f64 / 2.0 * (1.0 - axis.output as f64 / width),
            "pytorch_half_pixel" | "align_corners" if axis.output == 1 => 0.0,
            "align_corners" => at * last / (axis.output - 1) as f64,
            "tf_crop_and_resize" if axis.output == 1 => (start + end) / 2.0 * last,
            "tf_crop_and_resize" => start * last + at * (end - start) * last / (axis.output - 1) as f64,
            _ => centred,
        }
    }

    fn weight(&self, distance: f64) -> f64 {
        match (self.mode, distance.abs(), self.cubic) {
            ("linear", d, _) => (1.0 - d).max(0.0),
            (_, d @ ..=1.0, a) => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
            (_, d @ ..2.0, a) => a * (((d - 5.0) * d + 8.0) * d - 4.0),
            _ => 0.0,
        }
    }

    fn along(&self, call: &Call, x: &Value, axis: &Axis) -> Result<Value> {
        let (device, last) = (call.device(), axis.input as f64 - 1.0);
        let stretch = if self.antialiases { axis.scale.min(1.0) } else { 1.0 };
        let radius = (if self.mode == "cubic" { 2.0 } else { 1.0 } / stretch).ceil();
        let taps = if self.mode == "nearest" { 1 } else { (2.0 * radius) as usize };
        Error::within(OP, taps.saturating_mul(axis.output), MAX_WEIGHTS, "weights along a resized axis")?;
        let sources: Vec<f64> = (0..axis.output).map(|output| self.source(axis, output)).collect();
        let (mut places, mut weights) = (Vec::new(), Vec::new());
        for &source in &sources {
            let first = match (self.mode, self.rounding) {
                ("nearest", "floor") => source.floor(),
                ("nearest", "ceil") => source.ceil(),
                ("nearest", "round_prefer_ceil") => (source + 0.5).floor(),
                ("nearest", _) => (source - 0.5).ceil(),
                _ => source.floor() - radius + 1.0,
            };
            let own = || (0..taps).map(|tap| first + tap as f64);
            let counts = |place: f64| !self.excludes_outside || (0.0..=last).contains(&place);
            let weight = |place| if counts(place) { self.weight((place - source) * stretch) } else { 0.0 };
            let total: f64 = own().map(weight).sum();
            places.extend(own().map(|place| place.min(last).max(0.0) as i32));
            weights.extend(own().map(|place| (weight(place) / total) as f32));
        }
        let (outer, inner) = (count(&x.shape()[..axis.at]), count(&x.shape()[axis.at + 1..]));
        let places = Tensor::from_slice(device, &places, [axis.output, taps])?;
        let mut y = taken(call, &x.reshape(&[outer, axis.input, inner])?, 1, &places)?;
        if self.mode != "nearest" {
            y = call
                .typed::<f32>(&y)?
                .mul(Tensor::from_slice(device, &weights, [axis.output, taps, 1])?)?
                .sum_keepdim(2)?
                .into();
        }
        if self.coordinates == "tf_crop_and_resize" {
            let inside: Vec<bool> = sources.iter().map(|source| (0.0..=last).contains(source)).collect();
            let inside = Tensor::from_slice(device, &inside, [axis.output, 1, 1])?;
            let outside =
                Value::from(Tensor::full(device, [], call.float_or("extrapolation_value", 0.0)?)?).cast(y.dtype())?;
            y = super::elementwise::select(call, &inside.into(), &y, &outside)?;
        }
        y.reshape(&[&x.shape()[..axis.at], &[axis.output], &x.shape()[axis.at + 1..]].concat())
    }
}
