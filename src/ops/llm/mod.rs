//! The ops of language models: packed weights, a cache of keys and values, and attention over packed sequences.

mod codebooks;
mod decode_attention;
mod format;
mod kv_cache;
mod packed_attention;
mod paged;
mod quant;
mod quant_fused;
mod quant_gemm;
mod quant_gemv;
mod quant_matmul;
mod quant_thin;
mod routes;
mod sample_rows;
mod varlen;

pub(crate) use decode_attention::Scoring;
pub use format::QuantFormat;
pub use kv_cache::KvCache;
pub(crate) use kv_cache::{MAX_CACHED_HEAD, NewTokens};
pub use packed_attention::{PackedAttentionOptions, Unpadded};
pub(crate) use paged::{NO_PAGE, PageTable};
pub use quant::QuantTensor;
pub(crate) use quant_fused::{Fused, Gating, Routing};
pub use quant_matmul::QuantOptions;
pub(crate) use routes::Routes;
pub use sample_rows::Sampling;
pub use varlen::VarlenOptions;
