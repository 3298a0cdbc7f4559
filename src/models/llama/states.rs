//! The states of recurrent layers, in a slot for each sequence. A state cannot give a token back, so a sequence keeps
//! checkpoints, and rewinds by reading again what follows one.

use std::collections::BTreeMap;

use super::OP;
use crate::models::LlamaConfig;
use crate::{Device, Result, Tensor};

/// A checkpoint stands this far before a prompt's end, since the next turn of a chat often rewrites the last few tokens.
pub const MARGIN: usize = 8;
/// They let a sequence take back its last two turns.
const CHECKPOINTS: usize = 2;

/// One layer's.
#[derive(Clone)]
pub struct State {
    /// The convolution's latest inputs: [slots, taps − 1, channels].
    pub history: Tensor<f32>,
    /// [slots, heads, key size, value size]
    pub matrices: Tensor<f32>,
    /// In a step, each row's slot, or `u32::MAX` for none. A prompt's state has just one.
    pub slots: Option<Tensor<u32>>,
}

/// By layer.
pub struct States(BTreeMap<usize, [Tensor<f32>; 2]>);

/// How far one slot has read.
#[derive(Default)]
pub struct Progress {
    /// `None` while the slot holds nothing of use.
    pub length: Option<usize>,
    /// Copies of the slot at rising lengths.
    checkpoints: Vec<(usize, Vec<Tensor<f32>>)>,
}

impl Progress {
    /// Notes that only the first `keep` tokens stay as they are.
    pub fn truncate(&mut self, keep: usize) {
        self.length.take_if(|length| *length > keep);
        self.checkpoints.retain(|(length, _)| *length <= keep);
    }

    /// The greatest length up to `keep` that the slot can go back to.
    pub fn reachable(&self, keep: usize) -> usize {
        let lengths = self.checkpoints.iter().map(|(length, _)| *length).chain(self.length);
        lengths.filter(|&length| length <= keep).max().unwrap_or(0)
    }
}

impl States {
    pub fn new(config: &LlamaConfig, device: &Device, slots: usize) -> Result<Self> {
        let recurrent = (0..config.layers).filter_map(|index| Some((index, config.layer(index).delta_net?)));
        let layers = recurrent.map(|(index, net)| {
            let history = Tensor::zeros(device, [slots, net.taps - 1, net.channels()])?;
            Ok((index, [history, Tensor::zeros(device, [slots, net.heads, net.key_size, net.value_size])?]))
        });
        layers.collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether there are fewer than so many slots.
    pub fn lack(&self, slots: usize) -> bool {
        self.tensors().any(|all| all.shape()[0] < slots)
    }

    /// Takes over the slots of smaller states.
    pub fn starting_with(self, old: &Self) -> Result<Self> {
        self.tensors()
            .zip(old.tensors())
            .try_for_each(|(all, old)| all.narrow(0, 0, old.shape()[0])?.copy_from(old))?;
        Ok(self)
    }

    pub fn for_step(&self, layer: usize, slots: &Tensor<u32>) -> Result<State> {
        let [history, matrices] = self.0[&layer].clone();
        Ok(State { history, matrices, slots: Some(slots.clone()) })
    }

    pub fn for_prompt(&self, layer: usize, slot: usize) -> Result<State> {
        let [history, matrices] = self.0[&layer].each_ref().map(|all| all.narrow(0, slot, 1));
        Ok(State { history: history?, matrices: matrices?, slots: None })
    }

    /// Takes a slot back to a [reachable](Progress::reachable) length.
    pub fn rewind(&self, slot: usize, progress: &mut Progress, length: usize) -> Result<()> {
        progress.truncate(length);
        if progress.length != Some(length) {
            progress.length = None;
            for (index, all) in self.tensors().enumerate() {
                let saved = match progress.checkpoints.last() {
                    Some((_, saved)) => saved[index].clone(),
                    None => Tensor::zeros(all.device(), [1])?,
                };
                all.narrow(0, slot, 1)?.copy_from(&saved)?;
            }
            progress.length = Some(length);
        }
        Ok(())
    }

    /// Keeps a copy of a slot, unless it has one of this length.
    pub fn checkpoint(&self, slot: usize, progress: &mut Progress) -> Result<()> {
        let latest = progress.checkpoints.last().map_or(0, |(length, _)| *length);
        let Some(length) = progress.length.filter(|&length| length > latest) else { return Ok(()) };
        if progress.checkpoints.len() == CHECKPOINTS {
            progress.checkpoints.remove(0);
        }
        let saved = self.tensors().map(|all| all.narrow(0, slot, 1)?.untracked_copy(OP)).collect::<Result<_>>()?;
        progress.checkpoints.push((length, saved));
        Ok(())
    }

    fn tensors(&self) -> impl Iterator<Item = &Tensor<f32>> {
        self.0.values().flatten()
    }
}
