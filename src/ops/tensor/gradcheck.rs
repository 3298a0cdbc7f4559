//! Gradients against finite differences.

use crate::ops::setters;
use crate::tensor::with_recording;
use crate::{BackwardOptions, Error, Result, Tensor};

const OP: &str = "gradcheck";

/// Settings for [`gradcheck`]. The defaults suit `f32` inputs and results of about 1.
#[derive(Debug, Clone, Copy)]
pub struct GradcheckOptions {
    eps: f32,
    atol: f32,
    rtol: f32,
}

impl Default for GradcheckOptions {
    fn default() -> Self {
        Self { eps: 1.0 / 256.0, atol: 1e-3, rtol: 1e-2 }
    }
}

impl GradcheckOptions {
    setters! {
        /// How far an input moves to each side. The default is 2⁻⁸.
        eps: f32;
        /// The error that any derivative may have. The default is 0.001.
        atol: f32;
        /// The error that it may have besides, as a share of its size. The default is 0.01.
        rtol: f32;
    }
}

/// Compares the whole Jacobian of `function` at `inputs` with central differences, as `torch.autograd.gradcheck` does.
///
/// It calls `function` twice for each element of the inputs and once for each of the result, so keep them small, and
/// away from kinks. To check second derivatives, let `function` end in [`Tensor::grad`].
///
/// ```
/// use vulkern::{Device, GradcheckOptions, Tensor, gradcheck};
///
/// let x = Tensor::from_slice(&Device::new()?, &[0.3f32, -1.2], [2])?;
/// gradcheck(|[x]| x.tanh(), [&x], GradcheckOptions::default())?;
/// gradcheck(|[x]| x.tanh()?.grad(x), [&x], GradcheckOptions::default())?;
/// assert!(gradcheck(|[x]| x.mul(x.detach()), [&x], GradcheckOptions::default()).is_err());
/// # Ok::<(), vulkern::Error>(())
/// ```
///
/// # Errors
/// [`Error::Argument`] with the first derivative that differs, and those of `function`.
pub fn gradcheck<const N: usize>(
    function: impl Fn(&[Tensor<f32>; N]) -> Result<Tensor<f32>>,
    inputs: [&Tensor<f32>; N],
    options: GradcheckOptions,
) -> Result<()> {
    let GradcheckOptions { eps, atol, rtol } = options;
    for (name, value, least) in [("eps", eps, f32::MIN_POSITIVE), ("atol", atol, 0.0), ("rtol", rtol, 0.0)] {
        if !(least..f32::INFINITY).contains(&value) {
            return Err(Error::argument(OP, name, "finite and positive", value));
        }
    }
    let inputs = inputs.map(|input| input.detach().requires_grad());
    let function = |inputs: &[Tensor<f32>; N]| with_recording(true, || function(inputs));
    let shape = function(&inputs)?.shape().to_vec();
    let outputs: usize = shape.iter().product();

    // By output, input and element. The function runs anew for each row, since a rule of a user's may run only once.
    let row = |output: usize| {
        let y = function(&inputs)?;
        let one_hot: Vec<f32> = (0..outputs).map(|at| f32::from(at == output)).collect();
        let seed = Tensor::from_slice(y.device(), &one_hot, &shape)?;
        let options = BackwardOptions::default().gradient(&seed).inputs(&inputs);
        let gradients = if y.is_tracked() { y.backward_using(options)? } else { Default::default() };
        inputs.iter().map(|x| gradients.get(x).map_or_else(|| Ok(vec![0.0; x.numel()]), |dx| dx.to_vec())).collect()
    };
    let jacobian: Vec<Vec<Vec<f32>>> = (0..outputs).map(row).collect::<Result<_>>()?;

    for (input, x) in inputs.iter().enumerate() {
        let values = x.to_vec()?;
        for (element, &value) in values.iter().enumerate() {
            let result_at = |value: f32| {
                let (mut values, mut moved) = (values.clone(), inputs.clone());
                values[element] = value;
                moved[input] = Tensor::from_slice(x.device(), &values, x.shape())?.requires_grad();
                let y = function(&moved)?;
                y.expect_shape(OP, "function", &shape).and_then(|()| y.to_vec())
            };
            let (high, low) = (value + eps, value - eps);
            for (output, (above, below)) in result_at(high)?.into_iter().zip(result_at(low)?).enumerate() {
                let numerical = (above - below) / (high - low);
                let analytical = jacobian[output][input][element];
                let error = (analytical - numerical).abs();
                if !error.is_finite() || error > atol + rtol * numerical.abs() {
                    let expected = format_args!(
                        "a slope of {numerical} from element {element} of input {input} to element {output} of the result"
                    );
                    return Err(Error::argument(OP, "function", expected, analytical));
                }
            }
        }
    }
    Ok(())
}
