//! Settings that an image has once for each axis.

/// A number for both axes, or `[rows, columns]`.
pub trait PerAxis: Sealed {}

/// Private, which seals [`PerAxis`].
pub trait Sealed {
    /// The value for the rows, and that for the columns.
    fn pair(self) -> [usize; 2];
}

impl PerAxis for usize {}

impl Sealed for usize {
    fn pair(self) -> [usize; 2] {
        [self; 2]
    }
}

impl PerAxis for [usize; 2] {}

impl Sealed for [usize; 2] {
    fn pair(self) -> [usize; 2] {
        self
    }
}
