//! Functions of one element. All share one kernel, as do their gradients.

use super::memory_order::MemoryOrder;
use super::strided::{Operands, Walk};
use crate::kernels::{self, Function};
use crate::{Float, Number, Result, Tensor};

/// Declares a method for each function.
macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident => $function:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self) -> Result<Self> {
            self.map(stringify!($name), concat!(stringify!($name), " backward"), Function::$function, [0.0; 2])
        }
    )*};
}
pub(crate) use functions;

impl<T: Number> Tensor<T> {
    functions! {
        /// -x. Integers wrap.
        neg => Neg;
        /// |x|, whose gradient at 0 is 0.
        abs => Abs;
        /// x².
        square => Square;
        /// -1, 0 or 1, and 0 for NaN.
        sign => Sign;
    }

    /// Applies `function`, which may have two settings, and puts it on the tape.
    pub(crate) fn map(
        &self,
        op: &'static str,
        backward: &'static str,
        function: Function,
        settings: [f32; 2],
    ) -> Result<Self> {
        if let Some(order) = MemoryOrder::of(self.layout()) {
            return Ok(order.logical(&order.stored(self)?.map(op, backward, function, settings)?));
        }
        let y = self.apply(op, function, settings, None)?;
        let x = self.save();
        Ok(y.with_higher_gradient(op, [Some(self)], move |dy, _, tape| {
            Ok([Some(tape.input(0, x.get(op)?).slope_times(backward, function, settings, &dy)?)])
        }))
    }

    /// f(x), or with `dy` the gradient dy·f′(x).
    pub(crate) fn apply(
        &self,
        op: &'static str,
        function: Function,
        [alpha, beta]: [f32; 2],
        dy: Option<&Self>,
    ) -> Result<Self> {
        if Self::IS_INT64 {
            return self.int64_function(op, function);
        }
        if Self::IS_BYTE {
            return self.untracked_copy::<i32>(op)?.apply(op, function, [alpha, beta], None)?.untracked_copy(op);
        }
        Operands::map(op, self.shape(), [Some(self), dy], |Operands { first: x, all: [_, dy], walk }, y| {
            let Walk { shape, strides: [x_strides, dy_strides], dense } = walk;
            kernels::Unary { x, dy, y, shape, x_strides, dy_strides, alpha, beta, function, dense }.launch_as(op)
        })
    }
}

impl<T: Float> Tensor<T> {
    functions! {
        /// √x.
        sqrt => Sqrt;
        /// 1 / √x.
        rsqrt => Rsqrt;
        /// 1 / x.
        reciprocal => Reciprocal;
        /// eˣ.
        exp => Exp;
        /// The natural logarithm.
        log => Log;
        /// log(1 + x), accurate near 0.
        log1p => Log1p;
        /// The sine, accurate for any angle.
        sin => Sin;
        /// The cosine, accurate for any angle.
        cos => Cos;
        /// The hyperbolic tangent.
        tanh => Tanh;
        /// The error function.
        erf => Erf;
        /// The greatest integer not above x.
        floor => Floor;
        /// The least integer not below x.
        ceil => Ceil;
        /// The nearest integer, ties to even.
        round => Round;
    }
}
