//! What a profile sets.
#![cfg_attr(not(feature = "full"), allow(dead_code))] // Each family reads its own part.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Tier;

/// Declares structs that are read from and written to JSON, and that refuse a key which they lack.
macro_rules! settings {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$note:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($(#[$note])* pub $field: $type,)*
        }
    )*};
}

settings! {
    struct Tuning {
        /// Tiers that the driver offers, and that do not pay.
        disabled_tiers: Vec<Tier>,
        /// Estimated multiply-adds in a submission, well under the driver's watchdog.
        submission_work: u64,
        /// Lowers that on a small GPU of the same architecture.
        submission_work_per_multiprocessor: Option<u64>,
        /// The multiply-adds on cooperative matrices that count as one.
        matrix_speedup: u64,
        /// In place of the driver's default, where it offers this one.
        subgroup_size: Option<u32>,
        /// The kernels that take another size than that, other than on cooperative matrices.
        subgroup_sizes: BTreeMap<String, u32>,
        /// Whether to probe which elements of a fragment a lane holds, and to rely on the answer.
        probes_fragments: bool,
        /// Kernels that lose more by taking in a fused program than the saved pass gains.
        unfused_kernels: Vec<String>,
        /// Workgroups of a reduction that keep the device busy.
        saturating_workgroups: usize,
        gemm: GemmTuning,
        attention: AttentionTuning,
        depthwise: DepthwiseTuning,
        rows: RowTuning,
        scan: ScanTuning,
        sort: SortTuning,
        decode_attention: DecodeTuning,
        quant_gemv: QuantGemvTuning,
        recurrent: RecurrentTuning,
        fft: FftTuning,
        linalg: LinalgTuning,
        keccak: KeccakTuning,
    }

    /// For matmul, convolution, grouped and quantised products.
    struct GemmTuning {
        /// Without cooperative matrices, and with them.
        scalar: GemmTiles,
        matrix: GemmTiles,
        /// Scalar tiles for f16 alone, which stay packed in shared memory. Their k is at least 32.
        packed_tiles: Vec<GemmTile>,
        /// Scalar tiles that use no shared memory. Their k is 4.
        unstaged_tiles: Vec<GemmTile>,
        /// Lanes of a thin product that keep a multiprocessor busy.
        gemv_lanes_per_multiprocessor: usize,
        direct: Option<DirectTuning>,
    }

    /// When the GEMM that loads B straight into fragments is the fastest.
    struct DirectTuning {
        min_k: usize,
        /// The share of its waves of tiles that the result must fill.
        min_utilisation: f32,
        /// The rows of A that pay for a transposed copy of B.
        min_rows_to_transpose: usize,
        /// What storing and adding up a tile's partial sums costs, in steps of k.
        split_steps: usize,
    }

    struct GemmTiles {
        /// The reduction after split-K takes as long as this many multiply-adds on one multiprocessor.
        split_k_cost: f32,
        /// A product is thin up to this many rows or columns, or up to this k.
        max_gemv_rows: usize,
        max_gemv_k: usize,
        tiles: Vec<GemmTile>,
    }

    /// A workgroup sums m by n results, k at a time.
    struct GemmTile {
        tier: Tier,
        m: usize,
        n: usize,
        k: usize,
        /// The workgroup's size is the sum of these two, of which a tile gives one.
        #[serde(default)]
        lanes: usize,
        #[serde(default)]
        subgroups: usize,
        cost: GemmCost,
    }

    struct GemmCost {
        /// The relative time of a multiply-add.
        per_fma: f32,
        /// The workgroups that a multiprocessor needs for that speed.
        occupancy: f32,
        /// What a workgroup spends outside its main loop, in steps of k. Split-K doubles it.
        prologue: f32,
    }

    struct AttentionTuning {
        /// The largest head that goes to cooperative matrices.
        max_matrix_head: usize,
        /// Up to this many queries on a head of keys, the keys are split among workgroups.
        max_split_rows: usize,
        /// The most scores and queries of a chunk, where attention goes by products.
        chunk_scores: usize,
        chunk_queries: usize,
        /// The passes for which GEMMs over chunks are faster than the flash kernels.
        by_products: Vec<AttentionProducts>,
        /// The first that suits the problem and fits the device is taken.
        tiles: Vec<AttentionTile>,
        scalar: ScalarAttentionTuning,
        /// With fewer tiles than this, the backward pass's workgroups share the other side's rows, at least so many each.
        workgroups_per_multiprocessor: usize,
        min_rows_per_split: usize,
    }

    struct AttentionProducts {
        backward: bool,
        /// For f16 and bf16, or else for f32.
        half: bool,
        min_head: usize,
        /// The queries on a head of keys, and those keys.
        min_rows: usize,
        min_keys: usize,
        /// The queries of all heads, for a rule that holds only where a flash kernel would leave the device idle.
        #[serde(default)]
        max_all_rows: Option<usize>,
        /// The most queries of a chunk under a causal mask. Fewer skip more hidden keys, in smaller products.
        causal_queries: usize,
    }

    /// A larger head first takes fewer rows, and then is cut into slices.
    struct ScalarAttentionTuning {
        /// The elements of the results that a lane's registers hold.
        sums_per_lane: usize,
        rows_per_lane: usize,
        least_rows_per_lane: usize,
        /// Whether f16 stays packed in shared memory even without dot products for it.
        packs_f16: bool,
        /// Whether the products' inner loops stay loops. Unrolled, Intel's compiler hoists their loads until it spills.
        rolls_loops: bool,
        /// Up to this size, a head goes to the kernels that use no shared memory, if they have the call's options.
        max_unstaged_head: usize,
    }

    struct AttentionTile {
        #[serde(default)]
        pass: Option<AttentionPass>,
        #[serde(default)]
        min_head: usize,
        #[serde(default)]
        min_own_rows: usize,
        /// Each owns `strips` strips of rows, or one, and all share each staged tile of the other side's.
        subgroups: usize,
        #[serde(default)]
        strips: Option<usize>,
        other_rows: usize,
        /// Workgroups share a larger head's result in slices of this many columns, each finding the scores anew.
        #[serde(default)]
        result_columns: Option<usize>,
    }

    struct DepthwiseTuning {
        pixels_per_lane: usize,
        /// Groups of up to this many channels and filters are summed directly, as depthwise ones are. A wider group
        /// with so few outputs gets more from its columns of taps.
        max_narrow_channels: usize,
        /// Lanes that keep the device busy with a weight's gradient.
        saturating_lanes: usize,
    }

    /// For softmax and the norms.
    struct RowTuning {
        max_workgroup: usize,
        /// The lanes that reduce without a barrier. More share a row only when registers run out.
        team_lanes: usize,
        /// The quads of a row that a lane keeps in registers.
        max_held: usize,
        /// With fewer rows, a workgroup for each leaves the device idle.
        saturating_rows: usize,
    }

    /// For `cumsum`. Large tiles make few look-backs.
    struct ScanTuning {
        workgroup: usize,
        quads_per_lane: usize,
        /// The times that a workgroup polls before it does a late tile's sum itself.
        patience: usize,
        /// A tile is at its largest only where there are this many.
        saturating_tiles: usize,
    }

    struct SortTuning {
        /// For rows that fit shared memory, and for a tile of a longer one.
        short_workgroup: usize,
        workgroup: usize,
        words_per_lane: usize,
    }

    struct DecodeTuning {
        workgroup: usize,
        /// The keys that a team of lanes loads together: for one head, and for several that share them.
        keys_in_flight: usize,
        shared_keys_in_flight: usize,
        /// The keys that a workgroup takes before a split pays for its second dispatch, and those of a split.
        unsplit_keys: usize,
        keys_per_split: usize,
    }

    struct QuantGemvTuning {
        max_workgroup: usize,
        lanes_per_multiprocessor: usize,
        /// Where memory alone sets the time, more lanes keep more loads in flight.
        streaming_lanes_per_multiprocessor: usize,
        /// Whether a model rounds its activations to bytes unless told not to, if the device has integer dots.
        rounds_activations: bool,
        /// The rows of weights that share one rounding of the activations: 4, 8 or 16.
        rounded_columns: usize,
        /// More rows than this, up to 32, go to cooperative matrices, in workgroups of so many subgroups.
        max_rows_without_matrices: usize,
        thin_subgroups: usize,
        /// The most of k that those stage at a time, and the shared memory that they may take for it.
        thin_tile_k: usize,
        thin_shared_bytes: usize,
        /// From this many rows, the weights are decoded once for the dense GEMM.
        min_rows_to_decode: Option<usize>,
    }

    struct RecurrentTuning {
        /// Past this, a matmul across the whole device at each step is faster than one workgroup.
        max_hidden: usize,
        /// A workgroup grows until a lane has only this many.
        weights_per_lane: Option<usize>,
    }

    struct FftTuning {
        /// A workgroup's most frames and memory. More would leave too few workgroups resident.
        max_frames: usize,
        shared_bytes: usize,
        /// It doubles from `doubling_bytes`, so that the few workgroups that fit still fill a multiprocessor.
        workgroup: usize,
        doubling_bytes: usize,
    }

    /// Each is rounded down to a power of two that the device allows.
    struct LinalgTuning {
        max_workgroup: usize,
        /// The columns that one dispatch factors, up to 64. The rest of a matrix is left to matmul.
        max_panel: usize,
        /// The elements of a panel that a lane's registers hold.
        values_per_lane: usize,
    }

    struct KeccakTuning {
        /// Up to this many messages, each has a workgroup and not a lane.
        teams_per_multiprocessor: usize,
    }
}

/// Which rows an attention workgroup owns, while it walks over all those of the other side.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttentionPass {
    Forward,
    /// Backward, for the gradient of the queries.
    Queries,
    /// Backward, for those of the keys and values.
    Keys,
}
