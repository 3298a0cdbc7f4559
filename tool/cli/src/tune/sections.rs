//! The groups of settings that are tuned together, each with the jobs that judge it and its candidates.

use serde_json::{Value, json};
use vulkern::__private::{profile_names, profile_settings};

use crate::jobs::Job;

/// The type that a section's jobs run in.
#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    Single,
    /// bf16 where matrices take it, and otherwise f16.
    Half,
}

pub struct Section {
    pub name: &'static str,
    pub precision: Precision,
    pub jobs: Vec<Job>,
    /// JSON pointers. Each built-in profile's values of these are a candidate.
    pointers: &'static [&'static str],
    /// Settings that are then doubled and halved one by one, with their least and greatest values.
    pub steps: &'static [(&'static str, u64, u64)],
    /// A list of GEMM tiles, whose costs are measured.
    pub tiles: Option<&'static str>,
}

/// A change of settings, by their JSON pointers.
pub type Change = Vec<(&'static str, Value)>;

fn profiles() -> impl Iterator<Item = Value> {
    profile_names().filter_map(|name| profile_settings(name).ok())
}

impl Section {
    pub fn candidates(&self) -> Vec<Change> {
        let values = |profile: Value| self.pointers.iter().map(|&at| (at, json!(profile.pointer(at)))).collect();
        distinct(profiles().map(values), Change::clone)
    }

    /// Those of all the profiles.
    pub fn known_tiles(&self) -> Vec<Value> {
        let own = |profile: Value| profile.pointer(self.tiles?)?.as_array().cloned();
        distinct(profiles().filter_map(own).flatten(), |tile| {
            ["tier", "m", "n", "k", "lanes", "subgroups"].map(|key| tile[key].clone())
        })
    }
}

fn distinct<T, K: PartialEq>(all: impl Iterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let mut kept: Vec<T> = Vec::new();
    for one in all {
        if !kept.iter().any(|known| key(known) == key(&one)) {
            kept.push(one);
        }
    }
    kept
}

/// The most valuable first. The jobs have `rows` rows or tokens, a power of two that suits the device's speed.
pub fn sections(rows: usize) -> Vec<Section> {
    let products = vec![
        Job::Linear { rows, inputs: 768, outputs: 2304 },
        Job::Linear { rows: rows / 8, inputs: 1024, outputs: 1024 },
    ];
    let length = rows.min(1024);
    let attention = [64, 128].map(|size| Job::Attention { heads: 12 * rows / length, length, size, causal: true });
    let section = |name, precision, jobs: &[Job], pointers, steps| Section {
        name,
        precision,
        jobs: jobs.to_vec(),
        pointers,
        steps,
        tiles: None,
    };
    use Precision::{Half, Single};
    vec![
        Section {
            tiles: Some("/gemm/matrix/tiles"),
            ..section(
                "half products",
                Half,
                &products,
                &[
                    "/disabled_tiers",
                    "/gemm/matrix",
                    "/gemm/direct",
                    "/probes_fragments",
                    "/gemm/packed_tiles",
                    "/unfused_kernels",
                ],
                &[],
            )
        },
        section("half attention", Half, &attention, &["/attention"], &[]),
        section(
            "norms and softmax",
            Half,
            &[
                Job::LayerNorm { rows, width: 768 },
                Job::RmsNorm { rows, width: 4096 },
                Job::Softmax { rows: rows / 8, width: 16_384 },
            ],
            &["/rows"],
            &[("/rows/max_workgroup", 128, 1024)],
        ),
        Section {
            tiles: Some("/gemm/scalar/tiles"),
            ..section("f32 products", Single, &products, &["/gemm/scalar", "/gemm/unstaged_tiles"], &[])
        },
        section("f32 attention", Single, &attention[..1], &["/attention/scalar"], &[]),
        #[cfg(feature = "llm")]
        section(
            "quantised products",
            Half,
            &[Job::Quantised { rows: 1, width: rows.clamp(1024, 8192) }],
            &["/quant_gemv"],
            &[("/quant_gemv/lanes_per_multiprocessor", 256, 4096)],
        ),
        #[cfg(feature = "llm")]
        section("decoding", Half, &[Job::Decode { keys: rows }], &["/decode_attention"], &[]),
        section(
            "depthwise convolutions",
            Half,
            &[Job::Conv {
                batch: rows.div_ceil(256),
                side: 56,
                channels: 128,
                filters: 128,
                kernel: 3,
                stride: 1,
                groups: 128,
            }],
            &["/depthwise"],
            &[],
        ),
        section("scans", Single, &[Job::Cumsum { length: 2048 * rows }], &["/scan"], &[]),
        section("sorts", Single, &[Job::Sort { length: 256 * rows }], &["/sort"], &[]),
    ]
}
