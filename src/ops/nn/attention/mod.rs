//! Flash attention (Dao et al., arXiv:2205.14135): scores exist only a tile at a time.

mod tiles;

use tiles::{Pass, Tiling};

use crate::ops::setters;
use crate::{Element, Error, Float, Result, Tensor, kernels};

const OP: &str = "attention";
const BACKWARD: &str = "attention backward";
const MAX_HEAD: usize = 256;

/// Settings for [`Tensor::attention`].
#[derive(Debug, Clone, Copy, Default)]
pub struct AttentionOptions<'a> {
    causal: bool,
    scale: Option<f32>,
    mask: Option<&'a Tensor<bool>>,
}

impl<'a> AttentionOptions<'a> {
    setters! {
        /// Lets query `i` see only the keys up to `i`.
        causal: bool;
        /// The factor on the scores. The default is 1 / √size.
        scale: f32 => Some;
        /// Which keys each query may see. It broadcasts to [batch, heads, queries, keys].
        mask: &'a Tensor<bool> => Some;
    }
}

impl<T: Float> Tensor<T> {
    /// softmax(scale · query · keyᵀ) · value, as PyTorch's `scaled_dot_product_attention`.
    ///
    /// The queries are [batch, heads, queries, size], and `key` and `value` [batch, groups, keys, size], where each
    /// group serves heads / groups neighbouring heads. Leading axes may be left out. A query that sees no key gives
    /// zeros. The result is laid out so that merging its heads needs no copy.
    ///
    /// # Errors
    /// [`Error::Shape`] if the shapes do not fit, and [`Error::Limit`] for a size past 256.
    pub fn attention(&self, key: &Self, value: &Self, options: AttentionOptions) -> Result<Self> {
        let four = |x: &Self, name| {
            x.expect_device(OP, name, self.device())?;
            match x.rank() {
                rank @ 2..=4 if rank == self.rank() => x.reshaped(OP, [&[1, 1][rank - 2..], x.shape()].concat()),
                _ => Err(Error::shape(OP, name, "2 to 4 axes, as many as the query", x.shape())),
            }
        };
        let inputs = [four(self, "query")?, four(key, "key")?, four(value, "value")?];
        value.expect_shape(OP, "value", key.shape())?;
        let ([batch, heads, queries, size], [key_batch, groups, keys, key_size]) =
            (sizes(&inputs[0]), sizes(&inputs[1]));
        if (key_batch, key_size) != (batch, size) || groups == 0 || heads % groups != 0 {
            return Err(Error::shape(
                OP,
                "key",
                format_args!("a batch of {batch}, a divisor of {heads} heads and size {size}"),
                key.shape(),
            ));
        }
        if size > MAX_HEAD {
            return Err(Error::Limit { op: OP, what: "elements in a head", limit: MAX_HEAD as u64, got: size as u128 });
        }
        let problem = Problem {
            batch,
            heads,
            groups,
            queries,
            keys,
            size,
            scale: options.scale.unwrap_or((size.max(1) as f32).sqrt().recip()),
            causal: options.causal,
        };
        let mask = options.mask.map(|mask| problem.mask(mask)).transpose()?;
        let [q, k, v] = [lines(OP, &inputs[0])?, lines(OP, &inputs[1])?, lines(OP, &inputs[2])?];
        let (y, norms) = problem.forward([&q, &k, &v], mask.as_ref())?;

        let (saved, mask) = ([&q, &k, &v, &y].map(Self::save), mask.map(|mask| mask.save()));
        let y = y.with_gradient(OP, inputs.each_ref().map(Some), move |dy, needs| {
            let [q, k, v, y] = saved.each_ref().map(|saved| saved.get(OP));
            let mask = mask.as_ref().map(|mask| mask.get(OP)).transpose()?;
            problem.backward([q?, k?, v?, y?, &lines(BACKWARD, &dy)?], mask, &norms, needs)
        });
        y.reshaped(OP, self.shape())
    }
}

fn sizes<T: Element>(x: &Tensor<T>) -> [usize; 4] {
    std::array::from_fn(|axis| x.shape()[axis])
}

/// The steps between batches, heads and rows.
fn steps<T: Element>(x: &Tensor<T>) -> [usize; 3] {
    std::array::from_fn(|axis| if x.shape()[axis] > 1 { x.strides()[axis] } else { 0 })
}

/// `x` with neighbouring elements in each row, and with its rows on 16-byte boundaries if their size allows it.
fn lines<T: Float>(op: &'static str, x: &Tensor<T>) -> Result<Tensor<T>> {
    let aligned = steps(x).iter().chain([&x.layout().offset]).all(|step| step % 8 == 0);
    let usable = (x.strides()[3] == 1 || x.shape()[3] <= 1) && (aligned || x.shape()[3] % 8 != 0);
    if usable { Ok(x.detach()) } else { x.converted(op) }
}

/// A tensor of the shape of `x` whose heads lie side by side.
fn with_merged_heads<T: Float>(op: &'static str, x: &Tensor<T>) -> Result<Tensor<T>> {
    let [batch, heads, rows, size] = sizes(x);
    Ok(Tensor::uninit(op, x.device(), [batch, rows, heads, size])?.transposed(1, 2))
}

#[derive(Clone, Copy)]
struct Problem {
    batch: usize,
    heads: usize,
    groups: usize,
    queries: usize,
    keys: usize,
    size: usize,
    scale: f32,
    causal: bool,
}

impl Problem {
    /// The mask stays unexpanded, since [batch, heads, queries, keys] may be past the size of any tensor.
    fn mask(&self, mask: &Tensor<bool>) -> Result<Tensor<bool>> {
        let full = [self.batch, self.heads, self.queries, self.keys];
        if crate::tensor::broadcast_shape(mask.shape(), &full).is_none_or(|both| both[..] != full) {
            return Err(Error::shape(OP, "mask", format_args!("a shape that broadcasts to {full:?}"), mask.shape()));
        }
        mask.reshaped(OP, [&[1; 4][mask.rank()..], mask.shape()].concat())
    }

    fn mask_strides(mask: Option<&Tensor<bool>>) -> [usize; 4] {
        std::array::from_fn(|axis| mask.filter(|mask| mask.shape()[axis] > 1).map_or(0, |mask| mask.strides()[axis]))
    }

    /// The result, and the log₂ of each query's sum of exponentials.
    fn forward<T: Float>(
        &self,
        [q, k, v]: [&Tensor<T>; 3],
        mask: Option<&Tensor<bool>>,
    ) -> Result<(Tensor<T>, Tensor<f32>)> {
        let Self { batch, heads, groups, queries, keys, size, scale, causal } = *self;
        let (y, norms) = (with_merged_heads(OP, q)?, Tensor::uninit(OP, q.device(), [batch, heads, queries])?);
        let Tiling { tier, workgroup, own_tile, other_tile, head } =
            Tiling::choose::<T>(q.device(), Pass::Forward, size, queries);
        kernels::Attention {
            q,
            k,
            v,
            mask,
            y: &y,
            norms: &norms,
            batch,
            heads,
            groups,
            queries,
            keys,
            size,
            scale,
            q_strides: steps(q),
            k_strides: steps(k),
            v_strides: steps(v),
            mask_strides: Self::mask_strides(mask),
            workgroup,
            own_tile,
            other_tile,
            head,
            causal,
        }
        .launch_on(OP, tier)?;
        Ok((y, norms))
    }

    /// One pass owns the queries and one the keys. Each computes the scores again, so that no sum needs atomics.
    fn backward<T: Float>(
        &self,
        [q, k, v, y, dy]: [&Tensor<T>; 5],
        mask: Option<&Tensor<bool>>,
        norms: &Tensor<f32>,
        needs: [bool; 3],
    ) -> Result<[Option<Tensor<T>>; 3]> {
        let Self { batch, heads, groups, queries, keys, size, scale, causal } = *self;
        let deltas = &norms.uninit_like(BACKWARD)?;
        kernels::AttentionDeltas {
            y,
            dy,
            deltas,
            batch,
            heads,
            queries,
            size,
            y_strides: steps(y),
            dy_strides: steps(dy),
        }
        .launch_as(BACKWARD)?;

        let run = |pass, [own, own_value, other, other_value]: [&Tensor<T>; 4], value_gradient: Option<&Tensor<T>>| {
            let gradient = with_merged_heads(BACKWARD, own)?;
            let Tiling { tier, workgroup, own_tile, other_tile, head } =
                Tiling::choose::<T>(q.device(), pass, size, own.shape()[2]);
            kernels::AttentionBackward {
                own,
                own_value,
                other,
                other_value,
                mask,
                norms,
                deltas,
                gradient: &gradient,
                value_gradient,
                batch,
                heads,
                groups,
                queries,
                keys,
                size,
                scale,
                own_strides: steps(own),
                own_value_strides: steps(own_value),
                other_strides: steps(other),
                other_value_strides: steps(other_value),
                mask_strides: Self::mask_strides(mask),
                workgroup,
                own_tile,
                other_tile,
                head,
                causal,
                owns_keys: pass == Pass::Keys,
            }
            .launch_on(BACKWARD, tier)
            .map(|()| gradient)
        };
        let dv = (needs[1] || needs[2]).then(|| with_merged_heads(BACKWARD, v)).transpose()?;
        let dk = dv.as_ref().map(|dv| run(Pass::Keys, [k, v, q, dy], Some(dv))).transpose()?;
        Ok([needs[0].then(|| run(Pass::Queries, [q, dy, k, v], None)).transpose()?, dk, dv])
    }
}
