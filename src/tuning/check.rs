//! Refuses settings that no kernel was written for, which would otherwise give wrong results.

use serde_json::{Value, json};

use super::settings::{GemmTile, Tuning};
use crate::Tier;
use crate::kernel::registry::ALL;

const MOST: u64 = 1 << 30;

/// Each setting with its least and its greatest value. A list's items have the name of the list.
const POWERS_OF_TWO: &[(&str, u64, u64)] = &[
    ("attention.tiles.other_rows", 16, 128),
    ("attention.tiles.result_columns", 16, 256),
    ("attention.tiles.strips", 1, 2),
    ("attention.tiles.subgroups", 1, 32),
    ("decode_attention.keys_in_flight", 1, 16),
    ("decode_attention.shared_keys_in_flight", 1, 16),
    ("decode_attention.workgroup", 32, 1024),
    ("fft.workgroup", 32, 1024),
    ("quant_gemv.max_workgroup", 16, 1024),
    ("quant_gemv.rounded_columns", 4, 16),
    ("rows.max_workgroup", 32, 1024),
    ("scan.quads_per_lane", 1, 64),
    ("scan.workgroup", 128, 1024),
    ("sort.short_workgroup", 32, 1024),
    ("sort.words_per_lane", 1, 64),
    ("sort.workgroup", 128, 1024),
    ("subgroup_size", 4, 128),
    ("subgroup_sizes", 4, 128),
];

/// As that, for any whole number. One that is in neither table goes from 0 to `MOST`.
const RANGES: &[(&str, u64, u64)] = &[
    ("attention.by_products.causal_queries", 1, MOST),
    ("attention.chunk_queries", 1, MOST),
    ("attention.chunk_scores", 4, MOST),
    ("attention.min_rows_per_split", 1, MOST),
    ("decode_attention.keys_per_split", 4, MOST),
    ("depthwise.pixels_per_lane", 1, 64),
    ("depthwise.saturating_lanes", 1, MOST),
    ("fft.max_frames", 1, MOST),
    ("fft.shared_bytes", 16 << 10, MOST),
    ("gemm.gemv_lanes_per_multiprocessor", 1, MOST),
    ("matrix_speedup", 1, MOST),
    ("quant_gemv.lanes_per_multiprocessor", 1, MOST),
    ("quant_gemv.streaming_lanes_per_multiprocessor", 1, MOST),
    ("quant_gemv.thin_tile_k", 64, MOST),
    ("recurrent.weights_per_lane", 1, MOST),
    ("rows.max_held", 1, 64),
    ("saturating_workgroups", 1, MOST),
    ("scan.patience", 1, 1 << 16),
    ("submission_work", 1, u64::MAX),
    ("submission_work_per_multiprocessor", 1, u64::MAX),
];

impl Tuning {
    /// The error names the first setting that cannot serve.
    pub(super) fn check(&self) -> Result<(), String> {
        check_numbers("", &json!(self))?;
        let mut names = self.subgroup_sizes.keys().chain(&self.unfused_kernels);
        if let Some(name) = names.find(|&name| ALL.iter().all(|kernel| kernel.name != name)) {
            return Err(format!("there is no kernel `{name}`"));
        }
        if self.disabled_tiers.contains(&Tier::Baseline) {
            return Err("`disabled_tiers` takes only the faster tiers".into());
        }
        let gemm = &self.gemm;
        check_tiles("scalar.tiles", &gemm.scalar.tiles, |tile| tile.tier == Tier::Baseline && tile.suits_staging())?;
        check_tiles("packed_tiles", &gemm.packed_tiles, |tile| {
            [Tier::Baseline, Tier::HalfDot].contains(&tile.tier) && tile.k >= 32 && tile.suits_staging()
        })?;
        check_tiles(
            "unstaged_tiles",
            &gemm.unstaged_tiles,
            |&GemmTile { tier, m, n, k, lanes, subgroups, .. }| {
                (tier, k, subgroups) == (Tier::Baseline, 4, 0) && m >= 4 && n >= 4 * lanes
            },
        )?;
        check_tiles("matrix.tiles", &gemm.matrix.tiles, |tile| {
            (tile.tier, tile.lanes) == (Tier::CooperativeMatrix, 0) && tile.k >= 16 && tile.has_whole_fragments()
        })
    }
}

fn check_numbers(name: &str, value: &Value) -> Result<(), String> {
    let Some(number) = value.as_u64() else {
        let inner = |key: &str| match name {
            "" => key.into(),
            "subgroup_sizes" => name.into(),
            _ => format!("{name}.{key}"),
        };
        value.as_array().into_iter().flatten().try_for_each(|item| check_numbers(name, item))?;
        return value.as_object().into_iter().flatten().try_for_each(|(key, item)| check_numbers(&inner(key), item));
    };
    let find = |table: &[(&str, u64, u64)]| table.iter().find(|row| row.0 == name).map(|row| (row.1, row.2));
    let (kind, is_of_kind, (least, most)) = match find(POWERS_OF_TWO) {
        Some(range) => ("a power of two", number.is_power_of_two(), range),
        None => ("a number", true, find(RANGES).unwrap_or((0, MOST))),
    };
    match is_of_kind && (least..=most).contains(&number) {
        true => Ok(()),
        false => Err(format!("`{name}` takes {kind} from {least} to {most}, not {number}")),
    }
}

fn check_tiles(list: &str, tiles: &[GemmTile], suits: impl Fn(&GemmTile) -> bool) -> Result<(), String> {
    let is_regular = |&GemmTile { m, n, k, lanes, subgroups, .. }: &GemmTile| {
        [m, n, k].iter().all(|side| side.is_power_of_two() && *side <= 256) && (lanes + subgroups).is_power_of_two()
    };
    match tiles.iter().find(|tile| !(is_regular(tile) && suits(tile))) {
        Some(GemmTile { tier, m, n, k, lanes, subgroups, .. }) => Err(format!(
            "`gemm.{list}` takes no {tier} tile of {m} by {n} by {k} with {lanes} lanes and {subgroups} subgroups"
        )),
        None => Ok(()),
    }
}

impl GemmTile {
    /// As gemm_staged.glsl has it: a lane owns 16, 32 or 64 results, and loads whole quads, in pairs where f16 is packed.
    fn suits_staging(&self) -> bool {
        let Self { m, n, k, lanes, subgroups, .. } = *self;
        let loaded = if k >= 32 { 8 } else { 4 };
        subgroups == 0 && k >= 16 && (16 * lanes..=64 * lanes).contains(&(m * n)) && m.min(n) * k >= loaded * lanes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_names_a_setting() {
        let profiles: Vec<_> = super::super::profile_names().map(super::super::profile_settings).collect();
        fn has(value: &Value, name: &str) -> bool {
            let (first, rest) = name.split_once('.').unwrap_or((name, ""));
            match value.as_array() {
                Some(items) => items.iter().any(|item| has(item, name)),
                None => value.get(first).is_some_and(|inner| rest.is_empty() || has(inner, rest)),
            }
        }
        for (name, ..) in POWERS_OF_TWO.iter().chain(RANGES) {
            assert!(profiles.iter().flatten().any(|profile| has(profile, name)), "{name}");
        }
    }
}
