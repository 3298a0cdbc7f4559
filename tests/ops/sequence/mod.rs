//! Recurrent and state-space layers.

mod folded;
mod gated_delta;
mod mamba3;
mod recurrent;
mod train_gpt;
mod wkv;
