//! Several linear layers on one input, and the views between a projection and its heads.

use crate::{Element, Error, Float, Result, Tensor};

impl<T: Float> Tensor<T> {
    /// The queries, keys and values of three [`linear`](Self::linear) layers, as views of one product.
    /// Each layer is a weight and perhaps a bias, and they may differ in their outputs.
    ///
    /// It joins the weights first, which costs a copy of them. Where there are few rows, store them joined.
    pub fn qkv_projection(&self, layers: [(&Self, Option<&Self>); 3]) -> Result<[Self; 3]> {
        let (joined, sizes) = self.joined_linear("qkv_projection", layers)?;
        Ok(joined.split(sizes, -1)?.try_into().expect("three sizes give three views"))
    }

    /// [`swiglu`](Self::swiglu) of two [`linear`](Self::linear) layers, from one product.
    /// Each layer is a weight and perhaps a bias, joined as by [`qkv_projection`](Self::qkv_projection).
    pub fn gate_up_swiglu(&self, gate: (&Self, Option<&Self>), up: (&Self, Option<&Self>)) -> Result<Self> {
        const OP: &str = "gate_up_swiglu";
        up.0.expect_shape(OP, "up", gate.0.shape())?;
        self.joined_linear(OP, [gate, up])?.0.silu_mul()
    }

    fn joined_linear<const N: usize>(
        &self,
        op: &'static str,
        layers: [(&Self, Option<&Self>); N],
    ) -> Result<(Self, [usize; N])> {
        let mut sizes = [0; N];
        for (size, (weight, bias)) in sizes.iter_mut().zip(layers) {
            *size = self.linear_sizes(op, weight, bias)?.2;
        }
        let bias = layers.iter().any(|(_, bias)| bias.is_some()).then(|| {
            let or_zeros = |i: usize| layers[i].1.cloned().map_or_else(|| Self::zeros(self.device(), [sizes[i]]), Ok);
            Self::concat(&(0..N).map(or_zeros).collect::<Result<Vec<_>>>()?, 0)
        });
        let weight = Self::concat_as(op, &layers.map(|(weight, _)| weight), 0)?;
        Ok((self.linear(&weight, &bias.transpose()?)?, sizes))
    }
}

impl<T: Element> Tensor<T> {
    /// A view of these […, tokens, heads · size] as the […, heads, tokens, size] that attention takes.
    pub fn split_heads(&self, heads: usize) -> Result<Self> {
        const OP: &str = "split_heads";
        let &[ref outer @ .., tokens, width] = self.shape() else {
            return Err(Error::shape(OP, "input", "at least two axes", self.shape()));
        };
        if heads == 0 || width % heads != 0 {
            return Err(Error::argument(OP, "heads", format_args!("a divisor of {width}"), heads));
        }
        let split = self.reshaped(OP, [outer, &[tokens, heads, width / heads]].concat())?;
        Ok(split.transposed(outer.len(), outer.len() + 1))
    }

    /// The inverse of [`split_heads`](Self::split_heads). It is a view of attention's result, and may copy others.
    pub fn merge_heads(&self) -> Result<Self> {
        const OP: &str = "merge_heads";
        let &[ref outer @ .., heads, tokens, size] = self.shape() else {
            return Err(Error::shape(OP, "input", "at least three axes", self.shape()));
        };
        self.transposed(outer.len(), outer.len() + 1).reshaped(OP, [outer, &[tokens, heads * size]].concat())
    }
}
