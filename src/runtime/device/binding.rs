//! What generated launchers hand over.

use smallvec::SmallVec;

use super::storage::Storage;
use crate::runtime::launch::View;
use crate::runtime::memory::Region;

/// A tensor or a secret as a launch sees it.
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    pub(crate) storage: &'a Storage,
    pub(crate) offset: usize,
    /// The elements from the view's first to its last.
    pub(crate) span: usize,
    /// The product of the view's axes that are not empty, which bounds any index that a kernel makes of them.
    pub(crate) volume: usize,
    pub(crate) contiguous: bool,
}

impl Binding<'_> {
    /// From its first element to its last.
    pub(super) fn region(&self) -> Region {
        let size = self.storage.unit_bytes();
        Region::new(&self.storage.memory, self.offset * size..(self.offset + self.span) * size)
    }

    pub(super) fn view(&self) -> View<'_> {
        let Self { storage: Storage { memory, shadow, .. }, offset, span, volume, contiguous } = *self;
        let element_bytes = self.storage.unit_bytes();
        View { memory, shadow: shadow.as_ref(), element_bytes, offset, span, volume, contiguous }
    }
}

/// The arguments of a launch, in the order of the schema.
pub struct Item<'a> {
    pub(super) buffers: SmallVec<[Option<Binding<'a>>; 8]>,
    pub(super) values: SmallVec<[u64; 32]>,
}

impl<'a> Item<'a> {
    /// `values` are the parameters' words and then the constants.
    pub fn new(buffers: &[Option<Binding<'a>>], values: &[u64]) -> Self {
        Self { buffers: SmallVec::from_slice(buffers), values: SmallVec::from_slice(values) }
    }
}
