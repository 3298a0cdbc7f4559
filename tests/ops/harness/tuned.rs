//! Devices that are forced to take each tile of the GPUs' profiles, so that a CPU runs those too.

use serde_json::{Value, json};
use vulkern::{DType, Device, Mode, Tier};

use super::{Layout, Run};
use crate::common::{both_modes, options, skip};

fn tiles(pointer: &str) -> Vec<Value> {
    let profile: Value = serde_json::from_str(include_str!("../../../tuning/gpu.json")).unwrap();
    profile["settings"].pointer(pointer).unwrap().as_array().unwrap().clone()
}

fn run(tuning: Value, dtype: DType) -> Run {
    println!("with {tuning}");
    let device = Device::with_options(options(Mode::Audit).tuning(tuning)).unwrap();
    Run { device: Box::leak(Box::new(device)), dtype, layout: Layout::Contiguous }
}

/// A run for each tile of the GEMM that the device has room for.
pub fn forced_gemm_tiles() -> impl Iterator<Item = Run> {
    let info = both_modes()[0].info();
    [("scalar", DType::F32), ("matrix", DType::F16)].into_iter().flat_map(move |(kind, dtype)| {
        let fits = move |tile: &Value| {
            let [m, n, k] = ["m", "n", "k"].map(|side| tile[side].as_u64().unwrap() as u32);
            let tier: Tier = tile["tier"].as_str().unwrap().parse().unwrap();
            let fits = info.has(tier) && (tier == Tier::Baseline || 2 * (m + n) * (k + 8) <= info.limits.shared_bytes);
            if !fits {
                skip(&format!("the device lacks the tier or the shared memory for {tile}"));
            }
            fits
        };
        let forced = move |tile| run(json!({ "gemm": { kind: { "tiles": [tile] } } }), dtype);
        tiles(&format!("/gemm/{kind}/tiles")).into_iter().filter(fits).map(forced)
    })
}

/// A run for each tile of attention, in all three passes, with the smallest head that it is for.
pub fn forced_attention_tiles() -> impl Iterator<Item = (Run, usize)> {
    let info = both_modes()[0].info();
    if !info.has(Tier::CooperativeMatrix) {
        skip("the device lacks the tier for attention's tiles");
    }
    tiles("/attention/tiles").into_iter().filter(|_| info.has(Tier::CooperativeMatrix)).map(|tile| {
        let only = json!({ "subgroups": tile["subgroups"], "other_rows": tile["other_rows"], "result_columns": tile["result_columns"] });
        let size = (tile["min_head"].as_u64().unwrap_or(16) as usize).next_multiple_of(8);
        (run(json!({ "attention": { "max_matrix_head": 256, "tiles": [only] } }), DType::F16), size)
    })
}
