//! Drawing indices by their weights or logits.
//!
//! Weights are summed in a tree of fixed shape rather than by `cumsum`, whose rounding depends on the subgroup size.

use super::Rng;
use super::folding::{Chosen, Folding, Terms};
use crate::kernels::{Fold, Term};
use crate::ops::setters;
use crate::{Error, Float, Result, Tensor, kernels};

/// As in the schema: the children of a node.
const FAN: usize = 16;

/// The settings of [`Tensor::sample_logits`]. By default it draws from the softmax of the logits.
#[derive(Debug, Clone, Copy)]
pub struct SampleOptions {
    temperature: f32,
    top_k: Option<usize>,
    top_p: f32,
}

impl Default for SampleOptions {
    fn default() -> Self {
        Self { temperature: 1.0, top_k: None, top_p: 1.0 }
    }
}

impl SampleOptions {
    setters! {
        /// Divides the logits. 0 is greedy: it takes the first greatest logit, and draws nothing.
        temperature: f32;
        /// Keeps only this many of the greatest logits. Ties go to the lowest index.
        top_k: usize => Some;
        /// Then keeps only the fewest of the likeliest whose chances add up to this.
        top_p: f32;
    }
}

/// Rows of weights, and above them levels of sums up to one that has a single node's children.
struct Tree {
    op: &'static str,
    sums: Tensor<f32>,
    rows: usize,
    /// The length of a row at each level.
    lens: Vec<usize>,
}

impl Tree {
    /// From weights, or with `scale` from logits that it multiplies.
    fn new<T: Float>(op: &'static str, input: &Tensor<T>, scale: Option<f32>) -> Result<Self> {
        let (input, (rows, len)) =
            (&input.detach().cast::<f32>()?.untracked_contiguous(op)?, input.rows_and_width(op)?);
        let lens: Vec<_> = std::iter::successors(Some(len), |&len| (len > FAN).then(|| len.div_ceil(FAN))).collect();
        let sums = Tensor::uninit(op, input.device(), [rows * lens.iter().sum::<usize>()])?;
        let tree = Self { op, sums, rows, lens };

        let greatest = scale.map(|_| input.max(-1)).transpose()?;
        let greatest = greatest.as_ref();
        let scale = scale.unwrap_or(1.0);
        kernels::SampleWeights { input, greatest, weights: &tree.level(0), rows, len, scale }.launch_as(op)?;
        for level in 1..tree.lens.len() {
            let (below, len) = (&tree.level(level - 1), tree.lens[level - 1]);
            kernels::SampleSums { tree: below, sums: &tree.level(level), rows, len }.launch_as(op)?;
        }
        Ok(tree)
    }

    fn level(&self, level: usize) -> Tensor<f32> {
        let start = self.rows * self.lens[..level].iter().sum::<usize>();
        self.sums.sliced(self.op, 0, start, self.rows * self.lens[level], 1)
    }

    /// Fills each row of `y` with indices, or with their `names`. A `top_p` below 1 needs weights that descend.
    fn draw(&self, draw: &Tensor<u32>, top_p: f32, names: Option<&Tensor<i32>>, y: &Tensor<i32>) -> Result<()> {
        let Self { op, sums: tree, rows, lens } = self;
        let rows = *rows;
        let len = lens[0];
        let levels = lens.len();
        let nodes = lens.iter().sum();
        let samples = y.numel() / rows.max(1);
        let nucleus = top_p < 1.0;
        kernels::SampleDescend { draw, tree, names, y, rows, len, levels, nodes, samples, top_p, nucleus }.launch_as(op)
    }
}

impl<T: Float> Tensor<T> {
    /// Draws `samples` indices of the last axis from each row, with chances in proportion to these weights.
    ///
    /// Without `replacement` no index comes twice, and those of weight 0 come once all others have.
    ///
    /// # Errors
    /// A weight that is negative or not finite, or a row of zeros, gives [`Error::Argument`] when the result is read.
    pub fn multinomial(&self, samples: usize, replacement: bool, rng: &Rng) -> Result<Tensor<i32>> {
        const OP: &str = "multinomial";
        let (others, len) = self.choices(OP, rng)?;
        if !replacement && samples > len {
            return Err(Error::argument(OP, "samples", format_args!("at most {len} without replacement"), samples));
        }
        // Without replacement, one sample a row is drawn only to test the row's sum.
        let y = Tensor::uninit(OP, self.device(), [others, &[if replacement { samples } else { 1 }]].concat())?;
        let tree = Tree::new(OP, self, None)?;
        let draw = &rng.draw(OP)?;
        tree.draw(draw, 1.0, None, &y)?;
        if replacement {
            return Ok(y);
        }
        let scores = self.uninit_like(OP)?;
        kernels::SampleRace { draw, weights: &tree.level(0), scores: &scores, count: self.numel() }.launch_as(OP)?;
        scores.depend_on(OP, &y)?;
        Ok(scores.first_in_order(OP, others.len(), true, samples)?.1)
    }

    /// Draws one index of the last axis from each row of logits, on the device. The result lacks that axis.
    ///
    /// ```
    /// use vulkern::{Device, Rng, SampleOptions, Tensor};
    ///
    /// let device = Device::new()?;
    /// let logits = Tensor::from_slice(&device, &[0.5f32, 3.0, -1.0, 2.5], [4])?;
    /// let options = SampleOptions::default().temperature(0.8).top_k(2).top_p(0.95);
    /// let token = logits.sample_logits(options, &Rng::new(&device, 7)?)?.item()?;
    /// assert!(token == 1 || token == 3);
    /// # Ok::<(), vulkern::Error>(())
    /// ```
    ///
    /// # Errors
    /// A NaN or a row that is all −∞ gives [`Error::Argument`] when the result is read.
    pub fn sample_logits(&self, options: SampleOptions, rng: &Rng) -> Result<Tensor<i32>> {
        const OP: &str = "sample_logits";
        let (others, len) = self.choices(OP, rng)?;
        let SampleOptions { temperature, top_k, top_p } = options;
        if !(temperature >= 0.0 && temperature.is_finite()) {
            return Err(Error::argument(OP, "temperature", "finite and not negative", temperature));
        }
        if top_k == Some(0) {
            return Err(Error::argument(OP, "top_k", "at least 1", 0));
        }
        if !(0.0..=1.0).contains(&top_p) {
            return Err(Error::argument(OP, "top_p", "a probability", top_p));
        }
        if temperature == 0.0 {
            let logits = Folding::new(OP, self, Chosen::only(others.len()))?;
            let greatest = logits.values(Fold::Max, 1.0)?;
            return logits.words(Fold::Find, Terms::of(Term::Logit), 1.0, Some(&greatest))?.reshaped(OP, others);
        }
        let keep = top_k.unwrap_or(len).min(len);
        let sorted = (keep < len || top_p < 1.0).then(|| self.detach().first_in_order(OP, others.len(), true, keep));
        let (logits, names) = sorted.transpose()?.unzip();
        let tree = Tree::new(OP, logits.as_ref().unwrap_or(self), Some(temperature.recip().min(f32::MAX)))?;
        let y = Tensor::uninit(OP, self.device(), others)?;
        tree.draw(&rng.draw(OP)?, top_p, names.as_ref(), &y).map(|()| y)
    }

    /// The axes before the last, and the size of the last.
    fn choices(&self, op: &'static str, rng: &Rng) -> Result<(&[usize], usize)> {
        rng.expect_device(op, self.device())?;
        match self.shape() {
            [others @ .., len] if *len > 0 => Ok((others, *len)),
            shape => Err(Error::shape(op, "input", "a last axis with something to choose", shape)),
        }
    }
}
