//! Ops of your own, from a schema and a GLSL shader that `vulkern-build` compiles in your build script.
//!
//! [`include_kernels!`](crate::include_kernels) gives a launcher for each kernel, [`Tensor::empty`] makes its output,
//! and [`Tensor::with_backward`] gives that a gradient. docs/adding-a-kernel.md goes through a whole crate.
//!
//! Any result can be given a rule. This one passes the gradient straight through a step:
//!
//! ```
//! use vulkern::{Device, Tensor};
//!
//! let x = Tensor::from_slice(&Device::new()?, &[-0.5f32, 2.0], [2])?.requires_grad();
//! let step = x.gt(0.0)?.cast::<f32>()?.with_backward("step", [&x], |dy, _| Ok([Some(dy)]));
//! let gradients = step.mul(3.0)?.sum(..)?.backward()?;
//! assert_eq!(gradients.get(&x).unwrap().to_vec()?, [3.0, 3.0]);
//! # Ok::<(), vulkern::Error>(())
//! ```

use std::cell::Cell;

use crate::__private::Launcher;
use crate::runtime::launch_trusting;
pub use crate::tensor::Saved;
use crate::{Device, Element, Error, Float, Result, Tensor, Tier};

/// Declares a launcher for each kernel that `vulkern-build` has compiled for this package, and its schemas' enums.
///
/// Give it a module of its own: `mod kernels { vulkern::include_kernels!(); }`.
#[macro_export]
macro_rules! include_kernels {
    () => {
        ::core::include!(::core::concat!(::core::env!("OUT_DIR"), "/registry.rs"));
        ::core::include!(::core::concat!(::core::env!("OUT_DIR"), "/launchers.rs"));
    };
}

/// Launches one of your kernels as `op`, on `tier` or on the fastest one, with its plain artifact in
/// [`Mode::Fast`](crate::Mode::Fast). The other modes still check it, and so does the host in every mode.
///
/// # Safety
/// With these arguments and whatever the tensors hold, now and at each replay of a graph, every access of the shader
/// must be aligned and lie within the extent that its schema gives. Otherwise it reaches any memory that the device can,
/// which on a software device is the whole process.
///
/// # Errors
/// As the launcher's own `launch`.
pub unsafe fn launch_unchecked<'a, L: Launcher<'a>>(op: &'static str, tier: Option<Tier>, launcher: L) -> Result<()> {
    launch_trusting(L::kernel(), op, tier, L::TYPES, &[launcher.into_item()], true)
}

/// As [`launch_unchecked`], in place of a list kernel's `launch_all`. Any other kernel is launched once for each item.
///
/// # Safety
/// As [`launch_unchecked`], for each item.
///
/// # Errors
/// As the launcher's own `launch_all`.
pub unsafe fn launch_all_unchecked<'a, L: Launcher<'a>>(
    op: &'static str,
    items: impl IntoIterator<Item = L>,
) -> Result<()> {
    let kernel = L::kernel();
    let items = items.into_iter().map(L::into_item).collect::<Vec<_>>();
    let mut launches = items.chunks(if kernel.list { usize::MAX } else { 1 });
    launches.try_for_each(|items| launch_trusting(kernel, op, None, L::TYPES, items, true))
}

impl<T: Element> Tensor<T> {
    /// A contiguous tensor for a kernel to fill. Until then its elements are whatever the memory last held, and in
    /// [`Mode::Audit`](crate::Mode::Audit) a kernel that reads one faults.
    ///
    /// # Errors
    /// [`Error::Limit`] or [`Error::OutOfMemory`] if it is too large.
    pub fn empty(device: &Device, shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::uninit("empty", device, shape)
    }
}

impl<T: Float> Tensor<T> {
    /// Makes this the result of `op` on `inputs`, and forgets any other way in which it was computed.
    ///
    /// [`backward`](Self::backward) calls `rule` with this tensor's gradient, which may be any view, and with whether
    /// each input needs its own. The rule returns those, in the inputs' shapes; `None` is no gradient. It should hold
    /// the tensors that it reads as [`Saved`], which notices when one has been overwritten.
    ///
    /// If no input is tracked, or inside [`no_grad`](crate::no_grad), the rule is dropped. It runs once and is of
    /// first order, so a second run of the tape, [`grad`](Self::grad) and `create_graph` are errors that name `op`. For
    /// those there is [`with_differentiable_backward`](Self::with_differentiable_backward).
    #[must_use]
    pub fn with_backward<U: Float, const N: usize>(
        self,
        op: &'static str,
        inputs: [&Tensor<U>; N],
        rule: impl FnOnce(Self, [bool; N]) -> Result<[Option<Tensor<U>>; N]> + Send + 'static,
    ) -> Self {
        let [output] = Self::with_joint_backward([self], op, inputs, move |[dy], needs| match dy {
            Some(dy) => rule(dy, needs),
            None => Ok([const { None }; N]),
        });
        output
    }

    /// As [`with_backward`](Self::with_backward), with a rule that can run again and be differentiated, to any order.
    ///
    /// `rule` also gets the inputs, tracked as they were. It must compute the gradients from its arguments in tracked
    /// ops: vulkern's, or kernels of your own whose results have rules in turn. A bare launch ignores the tape.
    ///
    /// ```
    /// use vulkern::{Device, Tensor};
    ///
    /// let x = Tensor::<f32>::full(&Device::new()?, [], 2.0)?.requires_grad();
    /// let cube = x.detach().square()?.mul(x.detach())?;
    /// let cube = cube.with_differentiable_backward("cube", [&x], |dy, [x], _| Ok([Some(x.square()?.mul(3)?.mul(dy)?)]));
    /// assert_eq!(cube.grad(&x)?.grad(&x)?.item()?, 12.0);
    /// # Ok::<(), vulkern::Error>(())
    /// ```
    #[must_use]
    pub fn with_differentiable_backward<U: Float, const N: usize>(
        self,
        op: &'static str,
        inputs: [&Tensor<U>; N],
        rule: impl Fn(Self, &[Tensor<U>; N], [bool; N]) -> Result<[Option<Tensor<U>>; N]> + Send + 'static,
    ) -> Self {
        let saved = inputs.map(Tensor::save);
        let places = inputs.map(place);
        self.detach().with_higher_gradient(op, inputs.map(Some), move |dy, needs, tape| {
            let values = saved.iter().map(|saved| saved.get(op)).collect::<Result<Vec<_>>>()?;
            let gradients = rule(dy, &std::array::from_fn(|at| tape.input(at, values[at])), needs)?;
            expect_places(op, &gradients, &places).map(|()| gradients)
        })
    }

    /// As [`with_backward`](Self::with_backward), for an op with several results and one rule. A result that the loss
    /// does not depend on has no gradient.
    #[must_use]
    pub fn with_joint_backward<U: Float, const M: usize, const N: usize>(
        outputs: [Self; M],
        op: &'static str,
        inputs: [&Tensor<U>; N],
        rule: impl FnOnce([Option<Self>; M], [bool; N]) -> Result<[Option<Tensor<U>>; N]> + Send + 'static,
    ) -> [Self; M] {
        let places = inputs.map(place);
        let rule = Cell::new(Some(rule));
        let checked = move |mut dy: Vec<Option<Self>>, needs: &[bool]| {
            let reason = "a rule from `with_backward` runs only once: use `with_differentiable_backward`";
            let rule = rule.take().ok_or(Error::Gradient { op, reason })?;
            let gradients = rule(std::array::from_fn(|at| dy[at].take()), std::array::from_fn(|at| needs[at]))?;
            expect_places(op, &gradients, &places).map(|()| gradients.into())
        };
        let outputs = outputs.iter().map(Self::detach).collect();
        let outputs = Self::with_gradients(outputs, op, inputs.map(Some), checked);
        outputs.try_into().expect("the tape returns the outputs that it was given")
    }
}

/// What an input's gradient has to match.
fn place<T: Float>(input: &Tensor<T>) -> (Vec<usize>, Device) {
    (input.shape().to_vec(), input.device().clone())
}

fn expect_places<T: Float>(
    op: &'static str,
    gradients: &[Option<Tensor<T>>],
    places: &[(Vec<usize>, Device)],
) -> Result<()> {
    for (gradient, (shape, device)) in gradients.iter().zip(places) {
        let Some(gradient) = gradient else { continue };
        gradient.expect_device(op, "gradient", device)?;
        if gradient.shape() != shape {
            return Err(Error::shape(op, "gradient", format_args!("its input's shape {shape:?}"), gradient.shape()));
        }
    }
    Ok(())
}
