//! SmolLM3 is a Llama whose every fourth layer has no rotary embedding (NoPE, arXiv:2305.19466).

use super::architecture::{Folder, Header};
use super::{json, llama};
use crate::RopePairing;

pub const SMOLLM3: Folder = Folder {
    defaults: r#"{ "num_key_value_heads": 4, "max_position_embeddings": 32768, "rope_theta": 2e6,
                   "tie_word_embeddings": true, "use_sliding_window": false }"#,
    applies: &["no_rope_layers", "no_rope_layer_interval", "sliding_window", "use_sliding_window", "layer_types"],
    build: |settings, config| {
        let period = settings.count("no_rope_layer_interval", 4)?;
        // Despite the key's name, 1 marks a layer that has the embedding.
        let listed = settings.list("no_rope_layers", "0 or 1 for each layer", config.layers, |flag| flag.as_u64())?;
        let turns = |index: usize| listed.as_ref().map_or(!(index + 1).is_multiple_of(period), |all| all[index] != 0);
        // The switch only matters where the layers' types are not listed.
        let is_on = settings.flag("use_sliding_window", false)?;
        let window = settings.nonzero_count("sliding_window")?;
        let slides = json::slides(settings, config, |index| is_on && !turns(index))?;
        config.each_layer(|index, layer| {
            layer.attention.rotary.take_if(|_| !turns(index));
            layer.attention.window = window.filter(|_| slides[index]);
        });
        llama::biases(settings, config)
    },
};

pub const SMOLLM3_GGUF: Header = Header {
    pairing: RopePairing::Adjacent,
    applies: &[],
    build: |_, config| {
        config.each_layer(|index, layer| {
            layer.attention.rotary.take_if(|_| (index + 1).is_multiple_of(4));
        });
        Ok(())
    },
};
