//! Devices that are forced to take each tile of every profile, so that any device runs those too.

use serde_json::{Value, json};
use vulkern::__private::{profile_names, profile_settings};
use vulkern::{DType, Device, DeviceOptions, Mode, Tier};

use super::{Layout, Run};
use crate::common::{both_modes, options, skip, takes_large_tiles};

/// The distinct values at `pointer`, or in the lists there, without the keys that only choose among them.
fn choices(pointer: &str) -> Vec<Value> {
    let mut distinct = Vec::new();
    for name in profile_names() {
        let found = profile_settings(name).unwrap().pointer(pointer).unwrap().clone();
        for mut choice in found.as_array().cloned().unwrap_or(vec![found]) {
            choice.as_object_mut().unwrap().retain(|key, _| !["pass", "min_own_rows"].contains(&key.as_str()));
            if let Some(cost) = choice.get_mut("cost") {
                *cost = json!({ "per_fma": 0, "occupancy": 0, "prologue": 0 });
            }
            if !distinct.contains(&choice) {
                distinct.push(choice);
            }
        }
    }
    distinct
}

/// It owns its device, since a driver may allow a process only a few dozen.
pub struct Forced {
    device: Device,
    dtype: DType,
}

impl Forced {
    pub fn run(&self) -> Run<'_> {
        Run { device: &self.device, dtype: self.dtype, layout: Layout::Contiguous }
    }
}

fn run(options: DeviceOptions, tuning: Value, dtype: DType) -> Forced {
    println!("with {tuning}");
    Forced { device: Device::with_options(options.tuning(tuning)).unwrap(), dtype }
}

fn without_matrices() -> DeviceOptions {
    options(Mode::Audit).disable(Tier::CooperativeMatrix)
}

/// A run for each tile of the GEMM that the device has room for.
pub fn forced_gemm_tiles() -> impl Iterator<Item = Forced> {
    let info = both_modes()[0].info();
    let forced = move |list: &str, mut tile: Value| {
        // Without dot products, a packed tile is still staged as it would be with them.
        if tile["tier"] == "half_dot" && !info.has(Tier::HalfDot) {
            tile["tier"] = "baseline".into();
        }
        let [m, n, k] = ["m", "n", "k"].map(|side| tile[side].as_u64().unwrap() as u32);
        let tier: Tier = tile["tier"].as_str().unwrap().parse().unwrap();
        // The staged tiles, or each subgroup's strip of the epilogue with a convolution's tables.
        let shared = (2 * (m + n) * (k + 8)).max(1536 * tile["subgroups"].as_u64().unwrap_or(0) as u32 + 16 * m);
        if !info.has(tier) || shared > info.limits.shared_bytes {
            skip(&format!("the device lacks the tier or the shared memory for {tile}"));
            return None;
        }
        let mut gemm = json!({ "packed_tiles": [], "unstaged_tiles": [], "scalar": {}, "matrix": {} });
        match list.split_once('/') {
            Some((kind, tiles)) => gemm[kind][tiles] = json!([tile]),
            None => gemm[list] = json!([tile]),
        }
        let options = if list == "matrix/tiles" { options(Mode::Audit) } else { without_matrices() };
        let is_half = ["matrix/tiles", "packed_tiles"].contains(&list);
        Some(run(options, json!({ "gemm": gemm }), if is_half { DType::F16 } else { DType::F32 }))
    };
    ["scalar/tiles", "matrix/tiles", "packed_tiles", "unstaged_tiles"]
        .into_iter()
        .flat_map(move |list| choices(&format!("/gemm/{list}")).into_iter().filter_map(move |tile| forced(list, tile)))
}

/// Runs in which the direct GEMM takes all that it can, and splits k as far as it can.
pub fn forced_direct_gemm() -> Vec<Forced> {
    let direct = json!({ "min_k": 0, "min_utilisation": 0, "min_rows_to_transpose": 0, "split_steps": 0 });
    let cases = [(Mode::Audit, DType::F16), (Mode::Fast, DType::Bf16)].into_iter().filter(|_| takes_large_tiles());
    cases.map(|(mode, dtype)| run(options(mode), json!({ "gemm": { "direct": direct } }), dtype)).collect()
}

/// A run for each tile of attention, in all three passes, with the smallest head that it is for.
pub fn forced_attention_tiles() -> impl Iterator<Item = (Forced, usize)> {
    let info = both_modes()[0].info();
    if !info.has(Tier::CooperativeMatrix) {
        skip("the device lacks the tier for attention's tiles");
    }
    let on_matrices =
        choices("/attention/tiles").into_iter().filter(|_| info.has(Tier::CooperativeMatrix)).zip(0..).map(
            |(tile, turn)| {
                let size = (tile["min_head"].as_u64().unwrap_or(16) as usize).next_multiple_of(8);
                let mut tuning = json!({ "attention": { "max_matrix_head": 256, "tiles": [tile], "by_products": [] } });
                // Other tests take the known layout where there is one, and other drivers need the path without it.
                if turn % 2 == 0 {
                    tuning["probes_fragments"] = false.into();
                }
                (run(options(Mode::Audit), tuning, DType::F16), size)
            },
        );
    let scalar = |scalar| {
        (run(without_matrices(), json!({ "attention": { "scalar": scalar, "by_products": [] } }), DType::F16), 56)
    };
    on_matrices.chain(choices("/attention/scalar").into_iter().map(scalar))
}
