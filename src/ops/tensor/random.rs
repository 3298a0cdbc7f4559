//! Random numbers from a counter on the device.

use super::radix_sort::{Key, Words};
use crate::{Device, Error, Float, Index, Result, StateDict, Tensor, kernels};

/// A source of random numbers: Philox4x32-10, with the seed as its key.
///
/// Its counter lives on the device, so each replay of a graph draws afresh. Element `i` of the `n`th draw comes
/// from the block at counter `(i / 4, 0, n)`, whatever the device. Clones share the counter.
///
/// ```
/// use vulkern::{Device, Rng, Tensor};
///
/// let rng = Rng::new(&Device::new()?, 7)?;
/// let weights: Tensor<f32> = rng.normal([64, 64], 0.0, 0.02)?;
/// assert!(weights.mean(..)?.item()?.abs() < 0.002);
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Rng {
    /// The seed and the number of draws so far, as two words each.
    state: Tensor<u32>,
}

impl Rng {
    /// A generator at the start of the sequence for `seed`.
    ///
    /// # Errors
    /// [`Error::Capture`] inside a capture.
    pub fn new(device: &Device, seed: u64) -> Result<Self> {
        crate::runtime::refuse_in_capture(
            "Rng",
            "each replay would draw the same numbers: make it before the capture",
        )?;
        Ok(Self { state: Tensor::from_slice(device, &[seed as u32, (seed >> 32) as u32, 0, 0], [4])? })
    }

    /// The device that it draws on.
    pub fn device(&self) -> &Device {
        self.state.device()
    }

    /// For a checkpoint: the seed and the number of draws so far, as the tensor `state`.
    pub fn state_dict(&self) -> StateDict {
        [("state".into(), (&self.state).into())].into()
    }

    /// Values spread evenly over `low..high`. Rounding to `T` never gives `high`.
    pub fn uniform<T: Float>(&self, shape: impl AsRef<[usize]>, low: f32, high: f32) -> Result<Tensor<T>> {
        if !(low <= high && (high - low).is_finite()) {
            return Err(Error::argument("uniform", "low..high", "a finite range", low..high));
        }
        self.sample("uniform", shape.as_ref(), false, low, high - low)
    }

    /// Normally distributed values.
    pub fn normal<T: Float>(&self, shape: impl AsRef<[usize]>, mean: f32, std: f32) -> Result<Tensor<T>> {
        if !(std >= 0.0 && std.is_finite()) {
            return Err(Error::argument("normal", "std", "finite and not negative", std));
        }
        self.sample("normal", shape.as_ref(), true, mean, std)
    }

    /// Whole numbers spread evenly over `low..high`. Each takes 64 random bits, or 128 in a range of more than 2³², so no
    /// chance is off by 2⁻³² of itself.
    ///
    /// # Errors
    /// [`Error::Argument`] unless the range has a value, and `T` holds all of them.
    pub fn randint<T: Index>(&self, shape: impl AsRef<[usize]>, low: i64, high: i64) -> Result<Tensor<T>> {
        const OP: &str = "randint";
        let fits = |value: i64| T::exactly(value).is_some();
        if !(low < high && fits(low) && fits(high - 1)) {
            return Err(Error::argument(OP, "low..high", format_args!("some values of {}", T::DTYPE), low..high));
        }
        if Tensor::<T>::IS_INT64 {
            return Ok(self.int64_below(OP, shape.as_ref(), high.abs_diff(low))?.add(low)?.reinterpret());
        }
        let words = self.integers(OP, shape.as_ref(), low as u32, (high - 1 - low) as u32)?;
        if T::DTYPE.bytes() == 4 { Ok(words.reinterpret()) } else { words.untracked_copy(OP) }
    }

    /// The numbers below `len`, in a random order. It makes two draws.
    pub fn randperm(&self, len: usize) -> Result<Tensor<i32>> {
        const OP: &str = "randperm";
        // One round of 32-bit keys would leave many ties in their first order.
        let shuffle = |order| {
            let words = self.integers(OP, &[len], 0, u32::MAX)?;
            Words { words, order }.sort(OP, &Key::up_to(u32::MAX), len).map(|(_, order)| order)
        };
        Ok(shuffle(Some(shuffle(None)?))?.reinterpret())
    }

    /// The bits of numbers below `size`: the whole part of `size` times a random fraction.
    fn int64_below(&self, op: &'static str, shape: &[usize], size: u64) -> Result<Tensor<i64>> {
        if let Ok(most) = u32::try_from(size - 1) {
            return self.integers(op, shape, 0, most)?.untracked_copy(op);
        }
        let fraction = || Tensor::<i64>::by_halves(op, |_| self.integers(op, shape, 0, u32::MAX));
        let whole_part = |x: &Tensor<i64>| x.int64_map::<i64>(op, kernels::Int64Op::HighProduct, None, size as i64, 0);
        let (coarse, fine) = (fraction()?, fraction()?);
        // With the sign bit flipped, a signed comparison finds the carry.
        let middle = coarse.mul(size as i64)?.bitwise_xor(i64::MIN)?;
        whole_part(&coarse)?.add(middle.add(whole_part(&fine)?)?.lt(&middle)?.cast::<i64>()?)
    }

    fn integers(&self, op: &'static str, shape: &[usize], low: u32, most: u32) -> Result<Tensor<u32>> {
        let y = Tensor::uninit(op, self.device(), shape)?;
        let low = low as usize;
        let most = most as usize;
        kernels::RandomIntegers { draw: &self.draw(op)?, y: &y, count: y.numel(), low, most }.launch_as(op)?;
        Ok(y)
    }

    pub(crate) fn expect_device(&self, op: &'static str, device: &Device) -> Result<()> {
        self.state.expect_device(op, "rng", device)
    }

    fn sample<T: Float>(
        &self,
        op: &'static str,
        shape: &[usize],
        normal: bool,
        shift: f32,
        scale: f32,
    ) -> Result<Tensor<T>> {
        let y = Tensor::uninit(op, self.device(), shape)?;
        kernels::Random { draw: &self.draw(op)?, y: &y, count: y.numel(), shift, scale, normal }.launch_as(op)?;
        Ok(y)
    }

    /// Advances the counter. The result gives `random_words` the same numbers whenever it is used.
    pub(crate) fn draw(&self, op: &'static str) -> Result<Tensor<u32>> {
        crate::tensor::remembered(|| {
            let draw = self.state.uninit_like(op)?;
            kernels::RandomDraw { state: &self.state, draw: &draw }.launch_as(op)?;
            Ok(draw)
        })
    }
}

impl<T: Float> Tensor<T> {
    /// Zeroes each element with probability `p`, and scales the rest by 1 / (1 − p). With `p` of 0 it draws nothing.
    ///
    /// No mask is stored: the gradient draws the same numbers again.
    pub fn dropout(&self, p: f32, rng: &Rng) -> Result<Self> {
        if !(0.0..=1.0).contains(&p) {
            return Err(Error::argument("dropout", "p", "a probability", p));
        }
        rng.expect_device("dropout", self.device())?;
        if p == 0.0 {
            return Ok(self.clone());
        }
        let draw = rng.draw("dropout")?;
        let scale = if p < 1.0 { 1.0 / (1.0 - p) } else { 0.0 };
        let mask = move |op, x: &Self| {
            let (x, y) = (&x.untracked_contiguous(op)?, x.uninit_like(op)?);
            kernels::Dropout { draw: &draw, x, y: &y, count: y.numel(), p, scale }.launch_as(op).map(|()| y)
        };
        Ok(mask("dropout", self)?.with_linear_gradient("dropout", self, move |x, _| mask("dropout backward", x)))
    }
}
