//! The norms that scale each row of the last axis. They share their kernels.

use super::unfused;
use crate::kernels::Scaling;
use crate::ops::tensor::rows::RowPlan;
use crate::{Error, Float, Result, Tensor, kernels};

#[derive(Clone, Copy)]
struct Norm {
    op: &'static str,
    backward: &'static str,
    scaling: Scaling,
    eps: f32,
}

impl<T: Float> Tensor<T> {
    /// Scales each row of the last axis to mean 0 and variance 1, then by `weight`, and adds `bias`.
    /// Each of those is a tensor or `None`.
    ///
    /// # Errors
    /// [`Error::Shape`] unless they are as long as the last axis.
    pub fn layer_norm<'a>(
        &self,
        weight: impl Into<Option<&'a Self>>,
        bias: impl Into<Option<&'a Self>>,
        eps: f32,
    ) -> Result<Self> {
        let norm = Norm { op: "layer_norm", backward: "layer_norm backward", scaling: Scaling::Layer, eps };
        self.row_norm(norm, weight.into(), bias.into())
    }

    /// Scales each row of the last axis to a root mean square of 1, then by `weight`, which is a tensor or `None`.
    ///
    /// # Errors
    /// [`Error::Shape`] unless `weight` is as long as the last axis.
    pub fn rms_norm<'a>(&self, weight: impl Into<Option<&'a Self>>, eps: f32) -> Result<Self> {
        let norm = Norm { op: "rms_norm", backward: "rms_norm backward", scaling: Scaling::Rms, eps };
        self.row_norm(norm, weight.into(), None)
    }

    /// [`rms_norm`](Self::rms_norm) times silu(`gate`), which has the same shape.
    pub fn rms_norm_gated<'a>(&self, gate: &Self, weight: impl Into<Option<&'a Self>>, eps: f32) -> Result<Self> {
        let norm = Norm { op: "rms_norm_gated", backward: "rms_norm_gated backward", scaling: Scaling::Rms, eps };
        gate.expect_shape(norm.op, "gate", self.shape())?;
        gate.expect_device(norm.op, "gate", self.device())?;
        gate.swiglu(&self.row_norm(norm, weight.into(), None)?)
    }

    /// Divides each line along `axis` by its length, or by `eps` if that is more: `torch.nn.functional.normalize`.
    pub fn l2_normalize(&self, axis: isize, eps: f32) -> Result<Self> {
        if let Some(x) = self.scalar_as_vector(axis) {
            return x.l2_normalize(0, eps)?.squeeze(0);
        }
        let norm = Norm { op: "l2_normalize", backward: "l2_normalize backward", scaling: Scaling::Length, eps };
        let axis = self.axis(norm.op, axis)?;
        let last = self.rank() - 1;
        Ok(self.transposed(axis, last).row_norm(norm, None, None)?.transposed(axis, last))
    }

    /// The cosine of the angle between the lines of the two tensors, broadcast, along `axis`. A length counts as at least
    /// `eps`, for which PyTorch's default is 1e-8.
    pub fn cosine_similarity(&self, other: &Self, axis: isize, eps: f32) -> Result<Self> {
        const OP: &str = "cosine_similarity";
        other.expect_device(OP, "other", self.device())?;
        let shape = crate::ops::tensor::operand::Right::Tensor(other).joined(OP, "other", self.shape())?;
        let unit = |x: &Self| x.cast::<f32>()?.expand(&shape)?.l2_normalize(axis, eps).map_err(|error| error.in_op(OP));
        unit(self)?.mul(unit(other)?)?.sum(axis)?.cast()
    }

    fn row_norm(&self, settings: Norm, weight: Option<&Self>, bias: Option<&Self>) -> Result<Self> {
        let Norm { op, scaling, eps, .. } = settings;
        let inputs = [Some(self), weight, bias];
        let (rows, width) = self.rows_and_width(op)?;
        if eps.is_nan() || eps < 0.0 {
            return Err(Error::argument(op, "eps", "0 or more", eps));
        }
        let vector = |name, input: Option<&Self>| {
            input.map(|v| v.expect_shape(op, name, [width]).and_then(|()| v.untracked_contiguous(op))).transpose()
        };
        let weight = vector("weight", inputs[1])?;
        let bias = vector("bias", inputs[2])?;
        let x = self.untracked_contiguous(op)?;
        let y = x.uninit_like(op)?;
        let moments = Tensor::uninit(op, x.device(), [rows, 2])?;
        let RowPlan { workgroup, lanes, held } = RowPlan::new(x.device(), width);
        kernels::LayerNorm {
            x: &x,
            weight: weight.as_ref(),
            bias: bias.as_ref(),
            y: &y,
            moments: &moments,
            rows,
            width,
            eps,
            scaling,
            workgroup,
            lanes,
            held,
        }
        .launch_as(op)?;

        let x = x.save();
        let bias = bias.map(|bias| bias.detach());
        let weight = weight.map(|weight| weight.save());
        Ok(y.with_gradient_onto(op, inputs, move |dy, needs, tape, gathered| {
            let weight = weight.as_ref().map(|weight| weight.get(op)).transpose()?;
            if tape.records() {
                // No derivative depends on the bias's values.
                return tape.through_f32([Some(x.get(op)?), weight, bias.as_ref()], &dy, |x, all| {
                    unfused::affine(unfused::row_norm(x, scaling, eps)?, &all[1], &all[2])
                });
            }
            // The input of a norm usually goes on past it too, as a residual.
            let gathered = gathered.map(|sum| sum.untracked_contiguous(settings.backward)).transpose()?;
            backward(
                settings,
                [&dy.untracked_contiguous(settings.backward)?, x.get(op)?],
                [weight, gathered.as_ref()],
                &moments,
                needs,
            )
        }))
    }
}

fn backward<T: Float>(
    Norm { backward: op, scaling, eps, .. }: Norm,
    [dy, x]: [&Tensor<T>; 2],
    [weight, gathered]: [Option<&Tensor<T>>; 2],
    moments: &Tensor<f32>,
    needs: [bool; 3],
) -> Result<[Option<Tensor<T>>; 3]> {
    let (rows, width) = x.rows_and_width(op)?;
    let dx = needs[0].then(|| x.uninit_like(op)).transpose()?;
    if let Some(dx) = &dx {
        let RowPlan { workgroup, lanes, held } = RowPlan::new(x.device(), width);
        kernels::LayerNormBackward {
            dy,
            x,
            weight,
            gathered,
            moments,
            dx,
            rows,
            width,
            eps,
            scaling,
            workgroup,
            lanes,
            held,
        }
        .launch_as(op)?;
    }
    if !needs[1] && !needs[2] {
        return Ok([dx, None, None]);
    }
    // Strips of rows are summed side by side and then added up: no atomics, so the order is fixed.
    let strip = rows.div_ceil(128).clamp(64, 4096);
    let sums = &Tensor::uninit(op, x.device(), [rows.div_ceil(strip), 2, width])?;
    kernels::LayerNormStrips { dy, x, moments, sums, rows, width, strip }.launch_as(op)?;
    let both = sums.untracked_sum_to(op, &[2, width])?.cast::<T>()?;
    let row = |row| both.sliced(op, 0, row, 1, 1).reshaped(op, [width]).map(Some);
    Ok([dx, row(0)?, row(1)?])
}
