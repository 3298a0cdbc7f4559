//! What a layer carries from one call to the next, and the step that needs nothing else.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Mamba3Config;
use super::checks::Sizes;
use super::chunks::Scalars;
use super::rotation::Rotated;
use crate::ops::sequence::untracked_contiguous_if;
use crate::{Device, Error, Result, StateDict, Tensor, kernels};

/// The state of a Mamba-3 layer for a batch of sequences. Scans and steps update it in place, so a graph replays
/// them. Clones share it.
#[derive(Debug, Clone)]
pub struct Mamba3State {
    pub(super) ssm: Tensor<f32>,
    pub(super) phases: Tensor<u32>,
    /// The last token's, which the trapezoid needs once more.
    keys: Tensor<f32>,
    values: Tensor<f32>,
    /// The same values as the last scan's results, with the versions that the tensors above had then.
    on_tape: Arc<Mutex<Option<Versioned>>>,
}

type Versioned = (Carried, [u64; 4]);

/// The parts of a state as a scan takes them, so that the gradient passes from one scan to the one before.
#[derive(Debug, Clone)]
pub(super) struct Carried {
    pub ssm: Tensor<f32>,
    pub keys: Tensor<f32>,
    pub values: Tensor<f32>,
    /// It stands for the phases in radians. Only its gradient means anything.
    pub phases: Tensor<f32>,
}

impl Carried {
    /// The state with the part of the trapezoid that a scan's first token gives to the one before it.
    pub fn start(&self, scalars: &Scalars) -> Result<Tensor<f32>> {
        let first = |x: &Tensor<f32>| x.narrow(1, 0, 1)?.transposed(1, 2).unsqueeze(3);
        let factor = first(&scalars.trap)?.neg()?.sigmoid()?.mul(first(&scalars.dt)?)?;
        self.values.transpose(2, 3)?.matmul(&self.keys)?.mul(factor)?.add(&self.ssm)
    }
}

impl Mamba3State {
    /// The state before the first token.
    pub fn new(device: &Device, batch: usize, config: Mamba3Config) -> Result<Self> {
        const OP: &str = "Mamba3State";
        config.check(OP)?;
        let Mamba3Config { heads, head_size, state_size, .. } = config;
        let rank = config.mimo_rank.unwrap_or(1);
        let zeros = |rows, columns| Tensor::filled(OP, device, &[batch, heads, rows, columns], 0.0);
        Ok(Self {
            ssm: zeros(head_size, state_size)?,
            phases: Tensor::filled(OP, device, &[batch, heads, config.angles], 0)?,
            keys: zeros(rank, state_size)?,
            values: zeros(rank, head_size)?,
            on_tape: Arc::default(),
        })
    }

    /// Goes back to the state before the first token.
    pub fn reset(&self) -> Result<()> {
        let zero = Tensor::<u32>::zeros(self.ssm.device(), [])?;
        self.phases.copy_from(&zero)?;
        [&self.ssm, &self.keys, &self.values].into_iter().try_for_each(|part| part.copy_from(&zero.reinterpret()))
    }

    /// Keeps the values, and stops the gradient of later scans here. So does a `backward` through the last scan.
    pub fn detach(&self) {
        self.on_tape.lock().take();
    }

    /// Its tensors, each of [batch, heads, …]: `ssm`, the last token's turned `b` and spread `x`, and `phases` in
    /// 2⁻³² of a turn.
    pub fn state_dict(&self) -> StateDict {
        let floats = [("ssm", &self.ssm), ("b", &self.keys), ("x", &self.values)].map(|(name, x)| (name, x.into()));
        floats.into_iter().chain([("phases", (&self.phases).into())]).map(|(name, x)| (name.into(), x)).collect()
    }

    pub(super) fn expect_fit(&self, op: &'static str, device: &Device, sizes: Sizes) -> Result<()> {
        let got = [self.ssm.shape(), &[self.keys.shape()[2], self.phases.shape()[2]]].concat();
        let wanted = [sizes.batch, sizes.heads, sizes.width, sizes.size, sizes.rank, sizes.pairs];
        if got != wanted {
            let expected = format_args!("[batch, heads, head size, state size, rank, angles] of {wanted:?}");
            return Err(Error::shape(op, "state", expected, &got));
        }
        self.ssm.expect_device(op, "state", device)
    }

    fn versions(&self) -> [u64; 4] {
        [self.ssm.storage(), self.keys.storage(), self.values.storage(), self.phases.storage()]
            .map(|part| part.version())
    }

    /// What a scan starts from: the last one's results, unless something has replaced them or used up their tape.
    pub(super) fn carried(&self, op: &'static str) -> Result<Carried> {
        let is_current = |(last, versions): &(Carried, _)| *versions == self.versions() && !last.ssm.is_released();
        if let Some((last, _)) = self.on_tape.lock().clone().filter(is_current) {
            return Ok(last);
        }
        // Copies, since a gradient rule may need them after they have been overwritten.
        let (keys, values) = (self.keys.untracked_copy(op)?, self.values.untracked_copy(op)?);
        Ok(Carried { ssm: self.ssm.clone(), keys, values, phases: self.phases.reinterpret() })
    }

    /// Keeps a scan's results on the tape, once their values are in place.
    pub(super) fn follow(&self, sizes: Sizes, ssm: Tensor<f32>, rotated: &Rotated, values: &Tensor<f32>) -> Result<()> {
        let last = |x: &Tensor<f32>| x.narrow(2, (sizes.tokens - 1) * sizes.rank, sizes.rank);
        // `values` may be a view of the caller's input, which is free to change.
        let carry = || {
            Ok((
                Carried {
                    keys: last(&rotated.keys)?,
                    values: last(values)?.mul(1.0)?,
                    phases: rotated.last_phases.clone(),
                    ssm: ssm.clone(),
                },
                self.versions(),
            ))
        };
        *self.on_tape.lock() = ssm.records().then(carry).transpose()?;
        Ok(())
    }

    /// Keeps what the last token leaves to the next.
    pub(super) fn remember(
        &self,
        op: &'static str,
        sizes: Sizes,
        rotated: &Rotated,
        values: &Tensor<f32>,
    ) -> Result<()> {
        let last = |x: &Tensor<f32>| x.detach().sliced(op, 2, (sizes.tokens - 1) * sizes.rank, sizes.rank, 1);
        self.keys.assign(op, &last(&rotated.keys))?;
        self.values.assign(op, &last(values))?;
        self.phases.assign(op, &rotated.phases.sliced(op, 3, sizes.tokens - 1, 1, 1).squeeze(3)?)
    }

    pub(super) fn step(
        &self,
        op: &'static str,
        Sizes { batch, heads, rank, width, size, .. }: Sizes,
        rotated: &Rotated,
        values: &Tensor<f32>,
        scalars: &Scalars,
    ) -> Result<Tensor<f32>> {
        let y = values.uninit_like(op)?;
        kernels::Mamba3Step {
            queries: &rotated.queries,
            keys: &rotated.keys,
            values,
            old_keys: &self.keys,
            old_values: &self.values,
            dt: &scalars.dt.untracked_contiguous(op)?,
            a_dt: &scalars.a_dt.untracked_contiguous(op)?,
            trap: &scalars.trap.untracked_contiguous(op)?,
            skip: untracked_contiguous_if(op, scalars.skip.as_ref())?.as_ref(),
            state: &self.ssm,
            y: &y,
            batch,
            heads,
            rank,
            width,
            size,
        }
        .launch_as(op)?;
        Ok(y)
    }
}
