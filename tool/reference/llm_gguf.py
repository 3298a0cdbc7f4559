"""Writes a `transformers` Llama as a GGUF file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType, TokenType


def finish(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write(path: Path, model: Any, tokenizer: Any, words: str, formats: Mapping[str, str]) -> None:
    """`formats` has each matrix's format by its name. The model's weights become what the file holds."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(base := config.rope_parameters["rope_theta"])

    tokens = tokenizer.convert_ids_to_tokens(range(config.vocab_size))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(words)
    writer.add_token_list(tokens)
    added = tokenizer.added_tokens_decoder
    writer.add_token_types([TokenType.CONTROL if i in added else TokenType.NORMAL for i in range(len(tokens))])
    writer.add_token_merges(
        [" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]]
    )
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(len(tokenizer.encode("")) > 0)
    writer.add_chat_template(tokenizer.chat_template)

    if config.rope_parameters["rope_type"] == "llama3":
        plain = base ** -(np.arange(0, config.head_dim, 2) / config.head_dim)
        writer.add_tensor("rope_freqs.weight", (plain / model.model.rotary_emb.inv_freq.numpy()).astype(np.float32))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        own, values = names.get_name(name, [".weight", ".bias"]), parameter.detach().numpy()
        kind = GGMLQuantizationType[formats[own] if values.ndim == 2 else "F32"]
        packed = gguf.quants.quantize(values.copy(), kind)
        values[:] = gguf.quants.dequantize(packed, kind)
        if "attn_q" in own or "attn_k" in own:
            # The two halves of each head are interleaved.
            packed = packed.reshape(-1, 2, config.head_dim // 2, *packed.shape[1:]).swapaxes(1, 2).reshape(packed.shape)
        writer.add_tensor(own, packed, raw_dtype=kind)
    finish(writer)
