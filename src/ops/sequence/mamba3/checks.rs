//! The shapes of a layer's arguments.

use super::{Form, Mamba3Inputs, Mamba3Options, Mamba3State};
use crate::ops::sequence::expect;
use crate::{Error, Float, Result};

/// These bound the loops of an invocation.
const MOST_SIZE: usize = 4096;
const MOST_RANK: usize = 64;
const MOST_LINES: usize = 1 << 24;

#[derive(Clone, Copy)]
pub struct Sizes {
    pub batch: usize,
    pub tokens: usize,
    pub heads: usize,
    pub groups: usize,
    pub rank: usize,
    /// Of a head's `x`.
    pub width: usize,
    /// Of a group's `b`.
    pub size: usize,
    /// The angles of a head, and the heads that have their own.
    pub pairs: usize,
    pub angle_heads: usize,
}

impl<T: Float> Mamba3Inputs<T> {
    pub(super) fn check(&self, form: Form, options: Mamba3Options<T>, state: Option<&Mamba3State>) -> Result<Sizes> {
        let op = form.op;
        let device = self.x.device();
        let sizes = self.sizes(form)?;
        let Sizes { heads, rank, width, size, .. } = sizes;
        Error::within(op, width.max(size), MOST_SIZE, "elements in a head or a state's row")?;
        Error::within(op, rank, MOST_RANK, "ranks")?;
        Error::within(op, sizes.tokens.saturating_mul(rank), MOST_LINES, "tokens times the rank")?;

        let x = self.x.shape();
        let bias = [heads, rank, size];
        let short_bias = [heads, size];
        let factors = [heads, rank, width];
        let operands = [
            ("x", Some(&self.x), x),
            ("z", self.z.as_ref(), x),
            ("b", Some(&self.b), self.b.shape()),
            ("c", Some(&self.c), self.b.shape()),
            ("b_bias", options.b_bias, &bias),
            ("c_bias", options.c_bias, &bias),
            ("d", options.d, &[heads]),
            ("mimo_x", options.mimo_x, &factors),
            ("mimo_z", options.mimo_z, &factors),
            ("mimo_o", options.mimo_o, &factors),
        ];
        for (name, operand, shape) in operands {
            let Some(operand) = operand else { continue };
            if !form.mimo && name.starts_with("mimo") {
                return Err(Error::argument(op, name, "left out of a SISO layer", operand.shape()));
            }
            let without_rank = !form.mimo && name.ends_with("bias") && operand.rank() == 2;
            expect(op, name, operand, if without_rank { &short_bias } else { shape }, device)?;
            form.step.then(|| operand.expect_untracked(op)).transpose()?;
        }
        let each_head = &x[..x.len() - 1];
        for (name, operand) in [("dt", &self.dt), ("a_dt", &self.a_dt), ("trap", &self.trap), ("angles", &self.angles)]
        {
            expect(op, name, operand, if name == "angles" { operand.shape() } else { each_head }, device)?;
            form.step.then(|| operand.expect_untracked(op)).transpose()?;
        }
        state.map_or(Ok(()), |state| state.expect_fit(op, device, sizes))?;
        Ok(sizes)
    }

    /// Reads them from `x`, `b` and `angles`.
    fn sizes(&self, Form { op, mimo, step, .. }: Form) -> Result<Sizes> {
        let (x, b, angles) = (self.x.shape(), self.b.shape(), self.angles.shape());
        let (batch, tokens, heads, width) = match (step, x) {
            (false, &[batch, tokens, heads, width]) if heads > 0 && width > 0 => (batch, tokens, heads, width),
            (true, &[batch, heads, width]) if heads > 0 && width > 0 => (batch, 1, heads, width),
            _ => {
                let tokens = if step { "" } else { "tokens, " };
                return Err(Error::shape(op, "x", format_args!("shape [batch, {tokens}heads, head size]"), x));
            }
        };
        let leading = &x[..x.len() - 2];
        let (rank, groups, size) = match (mimo, b.strip_prefix(leading)) {
            (false, Some(&[groups, size])) => (1, groups, size),
            (true, Some(&[rank, groups, size])) => (rank, groups, size),
            _ => (0, 0, 0),
        };
        if rank == 0 || size == 0 || !size.is_multiple_of(2) || !heads.is_multiple_of(groups) {
            let rank = if mimo { "a rank, " } else { "" };
            let expected = format_args!("axes {leading:?}, {rank}groups that divide {heads} heads and an even size");
            return Err(Error::shape(op, "b", expected, b));
        }
        match angles.strip_prefix(leading) {
            Some(&[angle_heads, pairs]) if (angle_heads == 1 || angle_heads == heads) && pairs <= size / 2 => {
                Ok(Sizes { batch, tokens, heads, groups, rank, width, size, pairs, angle_heads })
            }
            _ => {
                let expected = format_args!("axes {leading:?}, {heads} heads or 1 and at most {} angles", size / 2);
                Err(Error::shape(op, "angles", expected, angles))
            }
        }
    }
}
