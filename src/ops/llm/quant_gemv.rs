//! Products with packed weights for few rows, with what a decode step does around them.

use super::format::DECODED_AT_ONCE;
use super::quant::packed;
use super::quant_fused::{FUSED_ROWS, Fused, Routing, in_pieces, pieces_in_a_run};
use super::quant_thin::ThinTile;
use super::{QuantTensor, Routes};
use crate::ops::nn::grouped::group_bounds;
use crate::{Device, Float, Result, Tensor, Tier};

/// The most rows of x that one workgroup of the vector kernel takes.
pub(super) const VECTOR_ROWS: usize = 8;
/// Where the vector kernel stores its result.
enum Output<'a, T: Float> {
    Usual(&'a Tensor<T>),
    Scores(&'a Tensor<f32>),
}

impl<T: Float> Fused<'_, T> {
    /// Whether x has few enough rows.
    pub fn suits(x: &Tensor<T>) -> bool {
        x.shape()[0] <= FUSED_ROWS
    }

    /// Whether a norm costs no dispatch of its own.
    pub fn takes_norm(x: &Tensor<T>, weight: &QuantTensor) -> bool {
        weight.width().is_multiple_of(DECODED_AT_ONCE) && ThinTile::choose(x, weight).is_none()
    }

    /// x·weightᵀ for a contiguous matrix x, untracked.
    pub fn run(self, op: &'static str, x: &Tensor<T>, weight: &QuantTensor) -> Result<Tensor<T>> {
        match ThinTile::choose(x, weight).filter(|_| self.routing.is_none()) {
            Some(tile) => tile.run(op, &self.normalised(x)?, weight, self),
            None => self.gemv(op, x, weight, None),
        }
    }

    /// As [`run`](Self::run), without rounding the result to `T`.
    pub fn scores(self, op: &'static str, x: &Tensor<T>, weight: &QuantTensor) -> Result<Tensor<f32>> {
        let scores = Tensor::uninit(op, x.device(), self.result_shape(x, weight))?;
        self.launch(op, x, weight, None, Output::Scores(&scores)).map(|()| scores)
    }

    /// With `ends`, each group of rows has its own matrix.
    pub(super) fn gemv(
        self,
        op: &'static str,
        x: &Tensor<T>,
        weight: &QuantTensor,
        ends: Option<&Tensor<i32>>,
    ) -> Result<Tensor<T>> {
        let y = Tensor::uninit(op, x.device(), self.result_shape(x, weight))?;
        self.launch(op, x, weight, ends, Output::Usual(&y)).map(|()| y)
    }

    fn normalised(&self, x: &Tensor<T>) -> Result<Tensor<T>> {
        self.norm.map_or(Ok(x.clone()), |(gain, eps)| x.rms_norm(gain, eps))
    }

    fn result_shape(&self, x: &Tensor<T>, weight: &QuantTensor) -> [usize; 2] {
        let (rows, outputs) = (x.shape()[0], weight.shape()[weight.shape().len() - 2]);
        match self.routing {
            Some(Routing::Spread(routes)) => [rows * routes.active(), outputs],
            Some(Routing::Combine(routes)) => [rows / routes.active(), outputs],
            None => [rows, if self.gating.is_some() { outputs / 2 } else { outputs }],
        }
    }

    fn launch(
        self,
        op: &'static str,
        x: &Tensor<T>,
        weight: &QuantTensor,
        ends: Option<&Tensor<i32>>,
        output: Output<T>,
    ) -> Result<()> {
        let Self { norm, bias, residual, routing, .. } = self;
        let (device, [m, n]) = (x.device(), self.result_shape(x, weight));
        if m == 0 {
            return Ok(());
        }
        // The kernel takes its mean over whole pieces.
        let norm = norm.filter(|_| weight.width().is_multiple_of(DECODED_AT_ONCE));
        let x = &in_pieces(op, &if norm.is_some() { x.clone() } else { self.normalised(x)? })?;
        let (gated, gating, limit_bits) = self.gating_constants();
        let weight_rows = if gated { 2 * n } else { n };
        let routes = routing.map(|(Routing::Spread(routes) | Routing::Combine(routes))| routes);
        let (active, combines) = (routes.map_or(1, Routes::active), matches!(routing, Some(Routing::Combine(_))));
        let bounds = ends.map(|ends| group_bounds(op, ends, m, 1)).transpose()?;
        let rows = if ends.is_some() || routes.is_some() { 1 } else { m.next_power_of_two().min(VECTOR_ROWS) };
        let rounds = self.rounds && can_round(weight);
        let pieces = if combines { active * weight.pieces() } else { weight.pieces() };
        let work = VectorWork { row_tiles: m.div_ceil(rows), rows, weight_rows, pieces, rounds };
        let VectorTile { columns, workgroup, run } = work.tile(device, weight);
        let tiers = [Tier::IntegerDot, Tier::Subgroup].into_iter().skip(usize::from(!rounds));
        let tier = tiers.into_iter().find(|&tier| device.info().has(tier)).unwrap_or(Tier::Baseline);
        let (y, scores) = match output {
            Output::Usual(y) => (Some(y), None),
            Output::Scores(scores) => (None, Some(scores)),
        };
        packed!(QuantVector {
            gain: norm.map(|(gain, _)| gain),
            eps: norm.map_or(0.0, |(_, eps)| eps),
            bounds: bounds.as_ref(),
            routes: routes.map(|routes| &routes.0),
            count: weight.rows() / weight_rows,
            x, y, scores, bias, residual, m, n, workgroup, rows, columns, run, rounds, gated, gating, limit_bits,
            active, combines
        } on weight)
        .launch_on(op, tier)
    }
}

/// Whether the weight has levels, and its rows are whole blocks of rounded activations.
pub(super) fn can_round(weight: &QuantTensor) -> bool {
    !weight.format().is_plain() && weight.width().is_multiple_of(2 * DECODED_AT_ONCE)
}

/// Tiles of so many `rows` of x each meet `weight_rows` rows of so many `pieces`.
struct VectorWork {
    row_tiles: usize,
    rows: usize,
    weight_rows: usize,
    pieces: usize,
    rounds: bool,
}

/// A workgroup's rows of the weight, its lanes, and the neighbouring pieces of a lane.
struct VectorTile {
    columns: usize,
    workgroup: usize,
    run: usize,
}

impl VectorWork {
    fn tile(&self, device: &Device, weight: &QuantTensor) -> VectorTile {
        let &Self { row_tiles, rows, weight_rows, pieces, rounds } = self;
        let (info, tuning) = (device.info(), &device.tuning().quant_gemv);
        let run = if rounds { 2 } else { pieces_in_a_run(weight) };
        let (columns, filling) = if rounds && rows <= 4 && info.has(Tier::IntegerDot) {
            // A lane with more columns has more loads in flight, and more registers.
            (tuning.rounded_columns, 6 * tuning.lanes_per_multiprocessor / tuning.rounded_columns)
        } else if row_tiles * rows == 1 && run == 1 {
            // Where memory alone sets the time, more and smaller workgroups keep more loads in flight.
            (2, tuning.streaming_lanes_per_multiprocessor)
        } else {
            (4, tuning.lanes_per_multiprocessor)
        };
        let least = if info.has(Tier::Subgroup) { info.subgroup_size as usize } else { 16 };
        let most = match info.has(Tier::Subgroup) && info.limits.invocations >= 256 {
            true => tuning.max_workgroup,
            // Every lane's sums then go through shared memory.
            false => tuning.max_workgroup.min(128 / rows.div_ceil(4)),
        };
        // Each lane ends in a reduction, so there are only as many as fill the device.
        let wanted =
            (filling * device.capabilities().multiprocessors).div_ceil(row_tiles * weight_rows.div_ceil(columns));
        let workgroup = (1 << wanted.ilog2()).min(pieces.div_ceil(run).next_power_of_two()).min(most).max(least);
        VectorTile { columns, workgroup, run }
    }
}
