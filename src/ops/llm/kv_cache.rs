//! The keys and values that a decoder has seen.

use super::quant::packed;
use super::{QuantFormat, QuantTensor};
use crate::{Device, Error, Float, Result, Rope, RopePairing, Tensor};

/// A team of 32 lanes takes a key.
pub(crate) const MAX_CACHED_HEAD: usize = 512;

/// The keys and values of a batch of sequences, each with its own length, in any
/// [writable](QuantFormat::is_writable) format. The lengths are on the device, so a graph can append and attend.
///
/// Clones and [`sequence`](Self::sequence) share the memory.
///
/// ```
/// use vulkern::{Device, KvCache, QuantFormat, Tensor};
///
/// let device = Device::new()?;
/// let cache = KvCache::new(&device, QuantFormat::F16, [1, 2, 128, 64])?;
/// let value = Tensor::<f32>::full(&device, [1, 2, 1, 64], 5.0)?;
/// cache.append(&Tensor::ones(&device, [1, 2, 1, 64])?, &value)?;
/// let y = Tensor::<f32>::ones(&device, [1, 8, 1, 64])?.decode_attention(&cache, None)?;
/// assert_eq!(y.to_vec()?, [5.0; 8 * 64]);
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct KvCache {
    /// [batch, capacity, 2, groups, size], with the keys before the values.
    pub(super) packed: QuantTensor,
    /// With paging, each length is followed by a page table, and the batch of `packed` counts pages.
    pub(crate) lengths: Tensor<u32>,
    pub(super) paging: Option<Paging>,
}

/// What a cache has whose sequences lie in pages. Such a cache is never handed out.
#[derive(Debug, Clone)]
pub(super) struct Paging {
    /// The most tokens in a sequence.
    pub context: usize,
    /// For a prompt, the slots of the tokens that it sees in order, and how many of those come before it.
    pub gathered: Option<[Tensor<u32>; 2]>,
}

/// Heads of [batch, heads, tokens, size] on their way to a cache, and what happens to them first. The caller has checked them.
#[derive(Clone, Copy, Default)]
pub(crate) struct NewTokens<'a, T: Float> {
    pub queries: Option<&'a Tensor<T>>,
    pub keys_and_values: Option<[&'a Tensor<T>; 2]>,
    /// Of an RMS norm on each head of queries, and on each of keys. That of the values has none.
    pub gains: [Option<&'a Tensor<T>>; 2],
    pub norms_values: bool,
    pub eps: f32,
    pub rope: Option<&'a Rope>,
}

/// Heads whose elements are neighbours.
pub(super) fn in_lines<T: Float>(op: &'static str, x: &Tensor<T>) -> Result<Tensor<T>> {
    if x.strides()[3] == 1 { Ok(x.detach()) } else { x.untracked_copy(op) }
}

/// The strides of the first axes.
pub(super) fn steps<T: Float, const AXES: usize>(x: &Tensor<T>) -> [usize; AXES] {
    std::array::from_fn(|axis| x.strides()[axis])
}

impl KvCache {
    /// An empty cache with room for keys and values of [batch, groups, capacity, size] each.
    ///
    /// # Errors
    /// [`Error::Shape`] for a zero, or a size that is not whole blocks, and [`Error::Limit`] for a size past 512.
    pub fn new(device: &Device, format: QuantFormat, [batch, kv_heads, capacity, size]: [usize; 4]) -> Result<Self> {
        const OP: &str = "KvCache";
        format.expect_writable(OP)?;
        Error::within(OP, size, MAX_CACHED_HEAD, "elements in a head")?;
        let mut packed = QuantTensor::uninit(OP, device, format, &[batch, capacity, 2, kv_heads, size])?;
        for part in [&mut packed.body, &mut packed.rest] {
            *part = Tensor::zeros(device, part.shape())?;
        }
        Ok(Self { packed, lengths: Tensor::zeros(device, [batch])?, paging: None })
    }

    /// [batch, groups, capacity, size]
    pub fn shape(&self) -> [usize; 4] {
        let [blocks, kv_heads, slots, size] = [0, 3, 1, 4].map(|axis| self.packed.shape()[axis]);
        match self.paging {
            Some(_) => [self.lengths.shape()[0], kv_heads, (self.lengths.shape()[1] - 1) * slots, size],
            None => [blocks, kv_heads, slots, size],
        }
    }

    /// The most tokens in a sequence, which need not be whole pages.
    pub(crate) fn context(&self) -> usize {
        self.paging.as_ref().map_or(self.shape()[2], |paging| paging.context)
    }

    /// The tokens in a page, or 0 without paging.
    pub(super) fn page_size(&self) -> usize {
        self.paging.as_ref().map_or(0, |_| self.packed.shape()[1])
    }

    /// The tokens in each sequence. Write smaller numbers to it to drop the latest tokens, or zeros to start again.
    pub fn lengths(&self) -> &Tensor<u32> {
        &self.lengths
    }

    /// One sequence as a cache of its own, to fill it with a prompt of its own length.
    pub fn sequence(&self, index: usize) -> Result<Self> {
        match self.shape()[0] {
            batch if index < batch => Ok(Self {
                packed: self.packed.narrow(index, 1),
                lengths: self.lengths.narrow(0, index, 1)?,
                paging: None,
            }),
            batch => Err(Error::argument("sequence", "index", format_args!("below {batch}"), index)),
        }
    }

    /// Adds keys and values of [batch, groups, tokens, size] to the end of each sequence. It has no gradient.
    ///
    /// # Errors
    /// Tokens past the capacity are dropped, and the cache's next read gives [`Error::Index`].
    pub fn append<T: Float>(&self, keys: &Tensor<T>, values: &Tensor<T>) -> Result<()> {
        const OP: &str = "append";
        let [batch, kv_heads, capacity, size] = self.shape();
        let tokens = match *keys.shape() {
            [b, g, tokens, s] if [b, g, s] == [batch, kv_heads, size] && tokens <= capacity => tokens,
            _ => {
                let expected = format_args!("shape [{batch}, {kv_heads}, up to {capacity}, {size}]");
                return Err(Error::shape(OP, "keys", expected, keys.shape()));
            }
        };
        values.expect_shape(OP, "values", keys.shape())?;
        for (name, tensor) in [("keys", keys), ("values", values)] {
            tensor.expect_device(OP, name, self.packed.device())?;
            tensor.expect_untracked(OP)?;
        }
        let new = NewTokens { keys_and_values: Some([keys, values]), ..NewTokens::default() };
        self.packed.device().refusing(OP, || self.write(OP, new).map(drop))?;
        self.advance(tokens)
    }

    pub(crate) fn advance(&self, tokens: usize) -> Result<()> {
        self.lengths.copy_from(&self.lengths.add(tokens as u32)?.minimum(self.shape()[2] as u32)?)
    }

    /// Stores any keys and values, and leaves the lengths. It gives any queries normalised and turned.
    pub(crate) fn write<T: Float>(&self, op: &'static str, new: NewTokens<T>) -> Result<Option<Tensor<T>>> {
        let NewTokens { queries, keys_and_values, gains: [q_gain, k_gain], norms_values, eps, rope } = new;
        let lines = |x: &Tensor<T>| in_lines(op, x);
        let [k, v] = [0, 1].map(|part| keys_and_values.map(|both| lines(both[part])).transpose());
        let (k, v) = (k?, v?);
        let q = queries.filter(|_| rope.is_some() || q_gain.is_some()).map(lines).transpose()?;
        let Some(tokens) = k.as_ref().or(q.as_ref()).map(|x| x.shape()[2]) else { return Ok(queries.cloned()) };
        let [batch, kv_heads, capacity, size] = self.shape();
        let heads = q.as_ref().map_or(0, |q| q.shape()[1]);
        let turned = q.as_ref().map(|q| Tensor::uninit(op, q.device(), [batch, tokens, heads, size])).transpose()?;
        packed!(KvCacheWrite {
            q: q.as_ref(),
            table: rope.map(|rope| &rope.table),
            pairs: rope.map_or(0, |rope| rope.table.shape()[1]),
            halves: rope.is_some_and(|rope| rope.pairing == RopePairing::Halves),
            lengths: &self.lengths,
            page: self.page_size(),
            blocks: self.packed.shape()[0],
            turned: turned.as_ref(),
            q_strides: q.as_ref().map_or([0; 3], steps),
            k_strides: k.as_ref().map_or([0; 3], steps),
            v_strides: v.as_ref().map_or([0; 3], steps),
            k: k.as_ref(),
            v: v.as_ref(),
            q_gain, k_gain, norms_values, eps, batch, tokens, heads, kv_heads, size, capacity
        } on &self.packed)
        .launch_as(op)?;
        Ok(turned.map(|turned| turned.transposed(1, 2)).or_else(|| queries.cloned()))
    }
}
