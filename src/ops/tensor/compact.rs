//! Listing the elements that a mask picks, or their coordinates.

use super::places::Places;
use crate::tensor::{Dims, MAX_RANK, broadcast_shape};
use crate::{Element, Error, Result, Tensor, kernels};

/// As in the schema.
const TILE: usize = 2048;

/// A mask whose flags have been counted.
struct Counted {
    op: &'static str,
    mask: Tensor<bool>,
    /// How many are set up to the end of each tile.
    ends: Tensor<u32>,
}

/// The length of a list.
#[derive(Clone, Copy)]
enum Length {
    /// As many as there are, which means waiting for the device.
    Exact,
    Padded(usize),
}

impl Counted {
    fn new(op: &'static str, mask: Tensor<bool>) -> Result<Self> {
        let counts = Tensor::uninit(op, mask.device(), [mask.numel().div_ceil(TILE).max(1)])?;
        kernels::CompactCount { mask: &mask, counts: &counts, count: mask.numel() }.launch_as(op)?;
        Ok(Self { op, mask, ends: counts.untracked_cumsum(op, false)? })
    }

    fn total(&self) -> Result<Tensor<i32>> {
        self.ends.sliced(self.op, 0, self.ends.numel() - 1, 1, 1).reinterpret().reshaped(self.op, [])
    }

    fn list<T: Element>(&self, length: Length, padding: T) -> Result<Tensor<T>> {
        match length {
            Length::Exact => Tensor::uninit(self.op, self.mask.device(), [self.total()?.read(self.op)?[0] as usize]),
            Length::Padded(capacity) => Tensor::filled(self.op, self.mask.device(), &[capacity], padding),
        }
    }

    /// Fills a list with the chosen elements of `x`, or one with their positions, or both.
    fn fill<T: Element>(
        &self,
        values: Option<(&Tensor<T>, &Tensor<T>)>,
        positions: Option<&Tensor<i32>>,
    ) -> Result<()> {
        let (x, y) = values.unzip();
        let Self { op, mask, ends } = self;
        let capacity = y.map(Tensor::numel).or(positions.map(Tensor::numel)).unwrap_or(0);
        kernels::Compact { mask, ends, x, y, positions, count: mask.numel(), capacity }.launch_as(op)
    }
}

impl<T: Element> Tensor<T> {
    /// The elements where `mask` is true, as a vector in row-major order. The two broadcast together.
    ///
    /// It waits for the device to learn the length, so a capture takes
    /// [`masked_select_static`](Self::masked_select_static).
    pub fn masked_select(&self, mask: &Tensor<bool>) -> Result<Self> {
        Ok(self.selected("masked_select", mask, Length::Exact)?.0)
    }

    /// The first `capacity` elements of [`masked_select`](Self::masked_select), padded with zeros, and how many there
    /// are in all, which may be more. It does not wait.
    pub fn masked_select_static(&self, mask: &Tensor<bool>, capacity: usize) -> Result<(Self, Tensor<i32>)> {
        self.selected("masked_select_static", mask, Length::Padded(capacity))
    }

    /// The coordinates of the elements that are not zero, as [count, rank] in row-major order. NaN is not zero.
    ///
    /// It waits for the device to learn the count, so a capture takes [`nonzero_static`](Self::nonzero_static).
    pub fn nonzero(&self) -> Result<Tensor<i32>> {
        Ok(self.coordinates("nonzero", Length::Exact)?.0)
    }

    /// The first `capacity` rows of [`nonzero`](Self::nonzero), padded with -1, and how many there are in all, which
    /// may be more. It does not wait.
    pub fn nonzero_static(&self, capacity: usize) -> Result<(Tensor<i32>, Tensor<i32>)> {
        self.coordinates("nonzero_static", Length::Padded(capacity))
    }

    fn selected(&self, op: &'static str, mask: &Tensor<bool>, length: Length) -> Result<(Self, Tensor<i32>)> {
        mask.expect_device(op, "mask", self.device())?;
        let shape = broadcast_shape(self.shape(), mask.shape()).ok_or_else(|| {
            Error::shape(op, "mask", format_args!("a shape that broadcasts with {:?}", self.shape()), mask.shape())
        })?;
        let counted = Counted::new(op, mask.untracked_broadcast(op, "mask", &shape)?.untracked_contiguous(op)?)?;
        let x = self.untracked_broadcast(op, "input", &shape)?.untracked_contiguous(op)?;
        if Self::IS_INT64 {
            let positions = counted.list(length, -1)?;
            counted.fill::<i32>(None, Some(&positions))?;
            let places = Places { words: positions.reinterpret(), rows: x.numel() };
            return Ok((places.pick(op, Some(&x), None, positions.shape())?, counted.total()?));
        }
        let y = counted.list(length, T::default())?;
        let positions = self.records().then(|| Tensor::filled(op, self.device(), y.shape(), -1)).transpose()?;
        counted.fill(Some((&x, &y)), positions.as_ref())?;
        let Some(positions) = positions else { return Ok((y, counted.total()?)) };

        let places = Places { words: positions.reinterpret(), rows: x.numel() };
        let own = Dims::from(self.shape());
        let y = y.with_higher_gradient(op, [Some(self)], move |dy, _, _| {
            const BACKWARD: &str = "masked_select backward";
            Ok([Some(dy.gathered(BACKWARD, BACKWARD, places.inverse(BACKWARD)?, &shape)?.sum_to(BACKWARD, &own)?)])
        });
        Ok((y, counted.total()?))
    }

    fn coordinates(&self, op: &'static str, length: Length) -> Result<(Tensor<i32>, Tensor<i32>)> {
        let counted = Counted::new(op, self.detach().cast::<bool>()?.untracked_contiguous(op)?)?;
        let positions = &counted.list(length, -1)?;
        counted.fill::<i32>(None, Some(positions))?;
        let count = positions.numel();
        let rank = self.rank();
        let y = Tensor::uninit(op, self.device(), [count, rank])?;
        let shape: [usize; MAX_RANK] =
            std::array::from_fn(|axis| self.shape().get(axis).map_or(1, |&size| size.max(1)));
        let strides = std::array::from_fn(|axis| shape[axis + 1..].iter().product());
        kernels::CompactUnravel { positions, y: &y, count, rank, shape, strides }.launch_as(op)?;
        Ok((y, counted.total()?))
    }
}
