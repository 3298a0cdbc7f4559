//! Layer normalisation.

use crate::ops::tensor::rows::RowPlan;
use crate::{Error, Float, Result, Tensor, kernels};

const OP: &str = "layer_norm";
const BACKWARD: &str = "layer_norm backward";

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
        let inputs = [Some(self), weight.into(), bias.into()];
        let (rows, width) = self.rows_and_width(OP)?;
        if eps.is_nan() || eps < 0.0 {
            return Err(Error::argument(OP, "eps", "0 or more", eps));
        }
        let vector = |name, input: Option<&Self>| {
            input.map(|v| v.expect_shape(OP, name, [width]).and_then(|()| v.dense(OP))).transpose()
        };
        let (weight, bias, x) = (vector("weight", inputs[1])?, vector("bias", inputs[2])?, self.dense(OP)?);
        let (y, moments) = (x.uninit_like(OP)?, Tensor::uninit(OP, x.device(), [rows, 2])?);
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
            workgroup,
            lanes,
            held,
        }
        .launch()?;

        let (x, weight) = (x.save(), weight.map(|weight| weight.save()));
        Ok(y.with_gradient(OP, inputs, move |dy, needs| {
            let weight = weight.as_ref().map(|weight| weight.get(OP)).transpose()?;
            backward(&dy.dense(BACKWARD)?, x.get(OP)?, weight, &moments, needs)
        }))
    }
}

fn backward<T: Float>(
    dy: &Tensor<T>,
    x: &Tensor<T>,
    weight: Option<&Tensor<T>>,
    moments: &Tensor<f32>,
    needs: [bool; 3],
) -> Result<[Option<Tensor<T>>; 3]> {
    let (rows, width) = x.rows_and_width(BACKWARD)?;
    let dx = needs[0].then(|| x.uninit_like(BACKWARD)).transpose()?;
    if let Some(dx) = &dx {
        let RowPlan { workgroup, lanes, held } = RowPlan::new(x.device(), width);
        kernels::LayerNormBackward { dy, x, weight, moments, dx, rows, width, workgroup, lanes, held }
            .launch_as(BACKWARD)?;
    }
    if !needs[1] && !needs[2] {
        return Ok([dx, None, None]);
    }
    // Strips of rows are summed side by side and then added up: no atomics, so the order is fixed.
    let strip = rows.div_ceil(128).clamp(64, 4096);
    let sums = &Tensor::uninit(BACKWARD, x.device(), [rows.div_ceil(strip), 2, width])?;
    kernels::LayerNormStrips { dy, x, moments, sums, rows, width, strip }.launch_as(BACKWARD)?;
    let both = sums.sum_to(BACKWARD, &[2, width])?.cast::<T>()?;
    let row = |row| both.sliced(BACKWARD, 0, row, 1, 1).reshaped(BACKWARD, [width]).map(Some);
    Ok([dx, row(0)?, row(1)?])
}
