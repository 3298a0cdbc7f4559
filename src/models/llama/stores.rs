//! What each layer keeps of earlier tokens, for a decoder and for a batch alike.

use std::collections::BTreeMap;

use super::Llama;
use super::states::State;
use crate::models::LlamaConfig;
use crate::{DType, Float, KvCache, QuantFormat, Result};

/// What one layer sees of the tokens before a pass.
#[derive(Clone)]
pub enum Past {
    Keys(Box<KvCache>),
    State(Box<State>),
}

/// The caches of some layers, by their index.
pub type ByLayer = BTreeMap<usize, KvCache>;

/// The caches of the layers that have keys of their own.
pub struct Stores {
    /// Those that keep all tokens.
    pub whole: ByLayer,
    /// Those that keep only the latest.
    pub windowed: ByLayer,
}

impl LlamaConfig {
    /// The widest of the windows that are below `limit`.
    pub(super) fn widest_window(&self, limit: usize) -> Option<usize> {
        let layers = (0..self.layers).filter(|&index| self.has_keys(index));
        layers.filter_map(|index| self.layer(index).attention.window).filter(|&window| window < limit).max()
    }
}

impl Stores {
    /// `shapes` has the sequences and the tokens of a whole cache, and of one for a layer that sees at most `window`.
    pub fn new<T: Float>(
        model: &Llama<T>,
        format: Option<QuantFormat>,
        window: Option<usize>,
        shapes: [[usize; 2]; 2],
    ) -> Result<Self> {
        let config = &model.config;
        let format = format.unwrap_or(if T::DTYPE == DType::Bf16 { QuantFormat::Bf16 } else { QuantFormat::F16 });
        let mut stores = Self { whole: ByLayer::new(), windowed: ByLayer::new() };
        for index in (0..config.layers).filter(|&index| config.has_keys(index)) {
            let (groups, head_size) = config.heads_of(config.layer(index));
            let (caches, [batch, tokens]) = match config.layer(index).attention.window {
                Some(own) if Some(own) <= window => (&mut stores.windowed, shapes[1]),
                _ => (&mut stores.whole, shapes[0]),
            };
            caches.insert(index, KvCache::new(model.device(), format, [batch, groups, tokens, head_size])?);
        }
        Ok(stores)
    }

    /// Each layer's past, from how a pass sees each kind of cache, and the state of the layer of an index.
    pub fn pasts(
        &self,
        config: &LlamaConfig,
        whole: impl Fn(&KvCache) -> Result<KvCache>,
        windowed: impl Fn(&KvCache) -> Option<KvCache>,
        state: impl Fn(usize) -> Result<State>,
    ) -> Result<Vec<Past>> {
        let past = |index| {
            let owner = config.lender_to(index).unwrap_or(index);
            match (self.whole.get(&owner), self.windowed.get(&owner)) {
                (Some(cache), _) => whole(cache).map(Box::new).map(Past::Keys),
                (_, Some(cache)) => Ok(Past::Keys(windowed(cache).expect("windowed layers have a page table").into())),
                _ => state(index).map(Box::new).map(Past::State),
            }
        };
        (0..config.layers).map(past).collect()
    }
}
