//! Pools. Our kernels take the usual settings, and the rest is done an axis at a time, on strided views.

use super::reductions::{Kind, reduced};
use super::shapes::padded;
use super::window::{Window, each, spatial};
use crate::onnx::call::{required, sizes};
use crate::onnx::graph::{Attribute, Call, Node, Op};
use crate::onnx::host::{count, ensure};
use crate::onnx::value::{Value, expect_shape, for_floats};
use crate::{DType, Element, Float, Padding, Pool1dOptions, Pool2dOptions, Pool3dOptions, Result, Tensor};

macro_rules! attributes {
    ($own:literal) => {
        concat!("auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode dilations kernel_shape pads strides ", $own)
    };
}

pub const OPS: &[Op] = &[
    Op::many("MaxPool", [1, 2], attributes!("storage_order=0|1"), max_pool),
    Op::one("AveragePool", 1, attributes!("count_include_pad"), average_pool),
    Op::one("LpPool", 1, attributes!("p"), |call| {
        let (pool, p) = (Pool::of(call)?, call.int_or("p", 2)? as f64);
        call.in_f32(|x| pool.sums(x.abs()?.pow(p)?)?.pow(p.recip()))
    }),
    Op::one("GlobalAveragePool", 1, "", |call| global(call, Kind::Mean)),
    Op::one("GlobalMaxPool", 1, "", |call| global(call, Kind::Max)),
    Op::one("GlobalLpPool", 1, "p", |call| {
        call.in_f32(|x| x.norm_keepdim(call.int_or("p", 2)? as f32, (2..x.rank() as isize).collect::<Vec<_>>()))
    }),
    Op::one("MaxUnpool", 3, "kernel_shape pads strides", max_unpool),
];

/// onnxruntime and ONNX's own reference divide the last window of such a pool by different counts.
pub fn refusal(node: &Node) -> Option<&'static str> {
    let is_on = |name| matches!(node.attributes.get(name), Some(Attribute::Int(1..)));
    let dilates =
        matches!(node.attributes.get("dilations"), Some(Attribute::Ints(steps)) if steps.iter().any(|&step| step > 1));
    (dilates && is_on("ceil_mode") && is_on("count_include_pad"))
        .then_some("ceil_mode, count_include_pad and dilations")
}

pub fn global(call: &Call, kind: Kind) -> Result<Value> {
    let x = call.input(0)?;
    reduced(call, x, &(2..x.rank()).collect::<Vec<_>>(), kind)
}

struct Pool<'a> {
    call: &'a Call<'a>,
    windows: Vec<Window>,
    ceil: bool,
}

impl<'a> Pool<'a> {
    fn of(call: &'a Call<'a>) -> Result<Self> {
        let taps = sizes(required(call.ints("kernel_shape")?, "kernel_shape")?)?;
        let windows = Window::sliding(call, spatial(call.input(0)?.shape())?, &taps)?;
        // With `auto_pad`, both ways to round give the same size.
        Ok(Self { call, windows, ceil: call.flag("ceil_mode")? && call.text_or("auto_pad", "NOTSET")? == "NOTSET" })
    }

    /// `None` if no kernel takes these settings.
    fn by_kernel<T: Float>(&self, is_max: bool) -> Result<Option<Value>> {
        let Self { call, windows, ceil } = self;
        if windows.len() > 3
            || windows.iter().any(|w| w.before != w.after || w.before > w.taps / 2 || !is_max && w.dilation > 1)
        {
            return Ok(None);
        }
        let (x, counts_padding) = (call.tensor::<T>(0)?, is_max || call.flag("count_include_pad")?);
        macro_rules! pooled {
            ($options:ident, $max:ident, $average:ident, $size:expr) => {{
                let options = $options::default().ceil_mode(*ceil).count_include_pad(counts_padding);
                let options = options.stride(each(windows, |w| w.stride)).padding(each(windows, |w| w.before));
                let options = options.dilation(each(windows, |w| w.dilation));
                if is_max { x.$max($size, options)? } else { x.$average($size, options)? }
            }};
        }
        Ok(Some(Value::from(match windows.len() {
            1 => pooled!(Pool1dOptions, max_pool1d, avg_pool1d, windows[0].taps),
            2 => pooled!(Pool2dOptions, max_pool2d, avg_pool2d, each(windows, |w| w.taps)),
            _ => pooled!(Pool3dOptions, max_pool3d, avg_pool3d, each(windows, |w| w.taps)),
        })))
    }

    /// For each tap of the window `at`, what it sees from every output.
    fn taps<T: Element>(&self, x: &Tensor<T>, at: usize, fill: f64) -> Result<Vec<Tensor<T>>> {
        let (window, axis) = (self.windows[at], at + 2);
        let outputs = window.outputs(self.ceil)?;
        ensure!(
            outputs > 0 && window.taps <= 2 * window.input + 1024,
            "a window of {} does not suit an axis of {}",
            window.taps,
            window.input
        );
        let mut amounts = vec![[0; 2]; x.rank()];
        let needed = (outputs - 1) * window.stride + window.reach();
        amounts[axis] = [window.before as isize, needed.saturating_sub(window.before + window.input) as isize];
        let x = padded(self.call, &x.clone().into(), &amounts, Padding::Constant(fill))?;
        (0..window.taps)
            .map(|tap| self.call.typed(&x.strided(axis, tap * window.dilation, outputs, window.stride as isize)?))
            .collect()
    }

    fn sums(&self, x: Tensor<f32>) -> Result<Tensor<f32>> {
        (0..self.windows.len()).try_fold(x, |x, at| {
            let taps = self.taps(&x, at, 0.0)?;
            taps[1..].iter().try_fold(taps[0].clone(), |sum, tap| sum.add(tap))
        })
    }
}

pub fn average_pool(call: &Call) -> Result<Value> {
    let pool = Pool::of(call)?;
    if let Some(y) = for_floats!(call.input(0)?.dtype(), T => pool.by_kernel::<T>(false)?) {
        return Ok(y);
    }
    call.in_f32(|x| {
        let mut y = pool.sums(x)?;
        for (at, window) in pool.windows.iter().enumerate() {
            let counted = if call.flag("count_include_pad")? {
                0..window.padded()
            } else {
                window.before..window.before + window.input
            };
            let starts = call.positions(y.shape()[at + 2], 2)?.mul(window.stride as i64)?;
            let places = starts.add(call.positions(window.taps, 1)?.mul(window.dilation as i64)?)?;
            let inside = places.ge(counted.start as i64)?.logical_and(&places.lt(counted.end as i64)?)?;
            let shape = [&[y.shape()[at + 2]][..], &vec![1; pool.windows.len() - 1 - at]].concat();
            y = y.div(inside.cast::<f32>()?.sum(1)?.reshape(shape)?)?;
        }
        Ok(y)
    })
}

fn max_pool(call: &Call) -> Result<Vec<Value>> {
    let (pool, x) = (Pool::of(call)?, call.input(0)?);
    ensure!(x.dtype().is_float() || x.dtype().bytes() == 1, "it takes floats or bytes, not {}", x.dtype());
    if x.dtype().is_float()
        && !call.wants(1)
        && let Some(y) = for_floats!(x.dtype(), T => pool.by_kernel::<T>(true)?)
    {
        return Ok(vec![y]);
    }
    let mut order: Vec<usize> = (0..x.rank()).collect();
    if call.flag("storage_order")? {
        order[2..].reverse();
    }
    let places = Value::from(call.positions(x.numel(), 1)?)
        .reshape(&order.iter().map(|&axis| x.shape()[axis]).collect::<Vec<_>>())?;
    let (mut best, mut place) = (call.converted::<f32>(0)?, call.typed::<i32>(&places.permute(&order)?)?);
    // With the last axis first, a tie goes to the first place in row-major order.
    for at in (0..pool.windows.len()).rev() {
        let (values, places) = (pool.taps(&best, at, f64::NEG_INFINITY)?, pool.taps(&place, at, -1.0)?);
        (best, place) = (values[0].clone(), places[0].clone());
        for (value, own) in values.iter().zip(&places).skip(1) {
            let wins = value.gt(&best)?.logical_or(&value.isnan()?)?.logical_or(&place.lt(0)?)?;
            (best, place) = (wins.where_cond(value, &best)?, wins.where_cond(own, &place)?);
        }
    }
    Ok(vec![Value::from(best).cast(x.dtype())?, Value::from(place).cast(DType::I64)?])
}

fn max_unpool(call: &Call) -> Result<Value> {
    let (x, taps) = (call.input(0)?, sizes(required(call.ints("kernel_shape")?, "kernel_shape")?)?);
    let windows = Window::stated(call, spatial(x.shape())?, &taps)?;
    let wanted = call.optional(2).map(|_| call.host_sizes(2)).transpose()?;
    let len = |w: &Window| (w.input.saturating_sub(1) * w.stride + w.taps).saturating_sub(w.before + w.after);
    let shape: Vec<usize> = x.shape()[..2].iter().copied().chain(windows.iter().map(len)).collect();
    let shape = wanted.unwrap_or(shape);
    expect_shape(&shape)?;
    call.in_f32(|x| {
        let places = call.indices(1)?.reshape([x.numel()])?;
        Tensor::zeros(call.device(), [count(&shape)])?.scatter(0, &places, &x.reshape([x.numel()])?)?.reshape(&shape)
    })
}
