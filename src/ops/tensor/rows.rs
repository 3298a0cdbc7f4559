//! How the kernels that include rows.glsl share out a row.

use crate::Device;

/// The quads that a lane can hold in registers. Few choices make few pipelines.
const HELD: [usize; 6] = [1, 2, 3, 4, 6, 8];

#[derive(Clone, Copy)]
pub struct RowPlan {
    pub workgroup: usize,
    /// The lanes that share a row.
    pub lanes: usize,
    /// The quads that each holds, or 0 for a row so long that every pass reads it again.
    pub held: usize,
}

impl RowPlan {
    pub fn new(device: &Device, width: usize) -> Self {
        let crate::tuning::RowTuning { max_workgroup, team_lanes, max_held, .. } = device.tuning().rows;
        let quads = width.div_ceil(4).max(1);
        let lanes = quads.min(team_lanes).max(quads.div_ceil(max_held)).next_power_of_two().min(max_workgroup);
        let held = HELD.into_iter().find(|&held| held <= max_held && held * lanes >= quads).unwrap_or(0);
        Self { workgroup: lanes.max(128), lanes, held }
    }
}
