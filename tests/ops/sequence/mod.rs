//! Recurrent and state-space layers.

mod folded;
mod mamba3;
mod recurrent;
mod train_gpt;
mod wkv;
