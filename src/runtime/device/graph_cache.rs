//! A graph for each input shape.

use super::graph::Graph;
use crate::Result;

/// Keeps a graph for each key, such as a batch's shape, along with the input tensors that it was captured on.
///
/// ```
/// use vulkern::{Device, GraphCache, Tensor};
///
/// let device = Device::new()?;
/// let mut graphs = GraphCache::new(4);
/// for batch in [&[1.0, 2.0][..], &[3.0], &[4.0, 5.0]] {
///     let (x, graph) = graphs.get_or_capture(batch.len(), || {
///         let x = Tensor::<f32>::zeros(&device, [batch.len()])?;
///         let graph = device.capture(|| x.sum(..))?;
///         Ok((x, graph))
///     })?;
///     x.write(batch)?;
///     graph.replay()?;
///     assert_eq!(graph.output().item()?, batch.iter().sum::<f32>());
/// }
/// assert_eq!(graphs.len(), 2);
/// # Ok::<(), vulkern::Error>(())
/// ```
#[derive(Debug)]
pub struct GraphCache<K, I, R> {
    capacity: usize,
    /// The most recently used comes last.
    entries: Vec<(K, (I, Graph<R>))>,
}

impl<K: PartialEq, I, R> GraphCache<K, I, R> {
    /// It keeps up to `capacity` graphs, and at least the latest. Past that it drops the one that has lain unused longest.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, entries: Vec::new() }
    }

    /// The inputs and the graph for `key`, which `capture` makes if there are none.
    ///
    /// # Errors
    /// Those of `capture`, after which the cache is as it was.
    pub fn get_or_capture(
        &mut self,
        key: K,
        capture: impl FnOnce() -> Result<(I, Graph<R>)>,
    ) -> Result<&(I, Graph<R>)> {
        let entry = match self.entries.iter().position(|(own, _)| *own == key) {
            Some(at) => self.entries.remove(at),
            None => (key, capture()?),
        };
        self.entries.drain(..self.entries.len().saturating_sub(self.capacity.saturating_sub(1)));
        self.entries.push(entry);
        Ok(&self.entries[self.entries.len() - 1].1)
    }

    /// How many graphs it holds.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}
