"""Writes tests/fixtures/llm/architectures: a seeded tiny model of each, as a folder and a GGUF file, and its logits.

The argument is the folder of llama.cpp's programs. It must compute the logits of `transformers` from each GGUF file,
which shows that the file follows its conventions.
"""

import copy
import json
import shutil
import string
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import llm_gguf
import numpy as np
import peft
import torch
import transformers
from cases import FIXTURES
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

FOLDER = FIXTURES.parent / "llm/architectures"
TOKENS = ["<unk>", "<s>", "</s>", *string.ascii_lowercase[:21]]
LENGTH, SHORT = 24, 12
SIZES = {
    "vocab_size": len(TOKENS),
    "hidden_size": 32,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": None,
}
YARN = {"rope_type": "yarn", "rope_theta": 20.0, "factor": 4.0, "original_max_position_embeddings": 16}
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 100.0,
    "partial_rotary_factor": 0.75,
    "short_factor": [1.0, 1.25, 1.5],
    "long_factor": [1.5, 3.0, 4.0],
}
GEMMA = {"head_dim": 8, "query_pre_attn_scalar": 8, "sliding_window": 5}
GEMMA3_ROPE = {
    "full_attention": {"rope_type": "linear", "rope_theta": 500.0, "factor": 2.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 10000.0},
}
GRANITE = {"embedding_multiplier": 3.0, "logits_scaling": 2.0, "residual_multiplier": 0.5, "attention_multiplier": 0.25}
GPT_OSS = {
    "head_dim": 8,
    "sliding_window": 5,
    "intermediate_size": 32,
    "num_local_experts": 3,
    "num_experts_per_tok": 2,
}
WINDOW = {"use_sliding_window": True, "sliding_window": 5}
QWEN3_5 = {
    "head_dim": 16,
    "layer_types": ["linear_attention", "full_attention"],
    "rope_parameters": {"rope_theta": 100.0, "partial_rotary_factor": 0.5, "mrope_section": [2, 1, 1]},
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
}
UNEVEN = {
    "linear_num_key_heads": 1,
    "linear_num_value_heads": 1,
    "linear_key_head_dim": 10,
    "linear_value_head_dim": 35,
}
GEMMA4 = {
    "head_dim": 8,
    "global_head_dim": 16,
    "sliding_window": 5,
    "layer_types": ["sliding_attention", "full_attention"],
    "hidden_size_per_layer_input": 0,
    "final_logit_softcapping": 2.0,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
        "full_attention": {"rope_type": "proportional", "rope_theta": 50.0, "partial_rotary_factor": 0.5},
    },
}
GEMMA4_SMALL = {
    "num_hidden_layers": 4,
    "layer_types": 2 * ["sliding_attention", "full_attention"],
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 8,
    "vocab_size_per_layer_input": len(TOKENS),
}
GEMMA4_TIED = {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
GEMMA4_MOE = {"enable_moe_block": True, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 8}
# Its heads are too wide for flash attention.
GEMMA4_WIDE = {"global_head_dim": 272, "num_attention_heads": 2}
# A name, its `model_type`, its settings, and its architecture in a GGUF file if one can hold those.
MODELS: list[tuple[str, str, dict[str, Any], str | None]] = [
    ("mistral", "mistral", {"sliding_window": 5}, None),
    ("mixtral", "mixtral", {"num_local_experts": 3, "num_hidden_layers": 1}, "llama"),
    ("qwen2", "qwen2", {"rope_parameters": YARN}, "qwen2"),
    ("qwen2_windowed", "qwen2", WINDOW | {"max_window_layers": 1}, None),
    ("qwen3", "qwen3", {"head_dim": 16, "num_hidden_layers": 1}, "qwen3"),
    ("qwen3_moe", "qwen3_moe", {"norm_topk_prob": True, "num_hidden_layers": 1}, "qwen3moe"),
    ("qwen3_moe_mixed", "qwen3_moe", WINDOW | {"mlp_only_layers": [0]}, None),
    ("gemma2", "gemma2", GEMMA | {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 2.0}, "gemma2"),
    ("gemma3", "gemma3_text", GEMMA | {"num_hidden_layers": 6, "rope_parameters": GEMMA3_ROPE}, "gemma3"),
    ("phi3", "phi3", {"rope_parameters": LONGROPE, "original_max_position_embeddings": 16}, "phi3"),
    ("phi3_windowed", "phi3", {"sliding_window": 5, "num_hidden_layers": 1}, None),
    ("smollm3", "smollm3", {"num_hidden_layers": 4}, "smollm3"),
    ("granite", "granite", GRANITE, "granite"),
    ("olmo2", "olmo2", {}, "olmo2"),
    ("gpt_oss", "gpt_oss", GPT_OSS | {"rope_parameters": YARN}, "gpt-oss"),
    ("gpt_oss_mxfp4", "gpt_oss", GPT_OSS | {"rope_parameters": YARN | {"truncate": False}, "swiglu_limit": 1.0}, None),
    ("qwen3_5", "qwen3_5_text", QWEN3_5, "qwen35"),
    ("qwen3_5_moe", "qwen3_5_moe_text", QWEN3_5 | {"shared_expert_intermediate_size": 24}, "qwen35moe"),
    ("qwen3_5_uneven", "qwen3_5_text", QWEN3_5 | UNEVEN | {"linear_conv_kernel_dim": 3}, None),
    ("gemma4", "gemma4_text", GEMMA4 | GEMMA4_SMALL, "gemma4"),
    ("gemma4_moe", "gemma4_text", GEMMA4 | GEMMA4_TIED | GEMMA4_MOE, "gemma4"),
    ("gemma4_unified", "gemma4_unified_text", GEMMA4 | GEMMA4_TIED | GEMMA4_WIDE, None),
]
ADAPTED = {"phi3": ["qkv_proj", "gate_up_proj"], "gemma2": ["q_proj", "gate_proj"], "olmo2": ["k_proj", "down_proj"]}
ADAPTED |= {"gpt_oss": ["q_proj", "k_proj"], "qwen3_5": ["in_proj_qkv", "in_proj_a", "out_proj", "q_proj"]}
ADAPTED |= {"gemma4": ["k_proj", "v_proj"]}
GEMMA4_NAMES = {
    "router.scale": "ffn_gate_inp.scale",
    "router.per_expert_scale": "ffn_down_exps.scale",
    "experts.gate_up_proj": "ffn_gate_up_exps.weight",
}
# These store each norm's weight less 1.
OFFSET_NORMS = ("gemma2", "gemma3_text", "qwen3_5_text", "qwen3_5_moe_text")


def has_offset(model: Any, name: str) -> bool:
    return model.config.model_type in OFFSET_NORMS and name.endswith("norm.weight") and "linear_attn" not in name


def scramble(model: Any, part: str = "") -> Any:
    """Weights that f16 holds, even with 1 added, and large enough that every part of the model matters."""
    for name, parameter in model.named_parameters():
        if part in name:
            spread = parameter.shape[-1] ** -0.5 if parameter.ndim > 1 and "embed" not in name else 0.3
            is_gain = name.endswith(("norm.weight", "norm_1.weight", "norm_2.weight", "scale"))
            # Gains near 1 would leave the unscaled scores of a wide head only one key.
            is_wide = "unified" in model.config.model_type and "q_norm" in name
            centre = is_gain and not has_offset(model, name) and not is_wide
            parameter.data = torch.round(256 * (spread * torch.randn_like(parameter) + centre)) / 256
    for name, buffer in model.named_buffers():
        if part in name and name.endswith("layer_scalar"):
            buffer.copy_(torch.randint(160, 224, (1,)) / 256)
    return model.eval()


def write_qwen3_5(writer: Any, config: Any) -> None:
    rope = config.rope_parameters
    writer.add_rope_dimension_count(int(config.head_dim * rope["partial_rotary_factor"]))
    writer.add_rope_dimension_sections([*rope["mrope_section"], 0])
    writer.add_full_attention_interval(config.layer_types.index("full_attention") + 1)
    writer.add_ssm_conv_kernel(config.linear_conv_kernel_dim)
    writer.add_ssm_state_size(config.linear_key_head_dim)
    writer.add_ssm_group_count(config.linear_num_key_heads)
    writer.add_ssm_time_step_rank(config.linear_num_value_heads)
    writer.add_ssm_inner_size(config.linear_num_value_heads * config.linear_value_head_dim)
    if hasattr(config, "num_experts"):
        writer.add_expert_feed_forward_length(config.moe_intermediate_size)
        writer.add_expert_shared_feed_forward_length(config.shared_expert_intermediate_size)


def write_gemma4(writer: Any, model: Any) -> None:
    config, layers = model.config, model.model.layers
    local_size, size = layers[0].self_attn.head_dim, layers[-1].self_attn.head_dim
    writer.add_feed_forward_length([layer.mlp.intermediate_size for layer in layers])
    writer.add_head_count_kv([config.per_layer_config[index].num_key_value_heads for index in range(len(layers))])
    writer.add_key_length_swa(local_size)
    writer.add_value_length_swa(local_size)
    writer.add_rope_dimension_count(size)
    writer.add_rope_dimension_count_swa(local_size)
    writer.add_rope_freq_base_swa(config.rope_parameters["sliding_attention"]["rope_theta"])
    writer.add_sliding_window_pattern([kind == "sliding_attention" for kind in config.layer_types])
    writer.add_shared_kv_layers(config.num_kv_shared_layers)
    writer.add_embedding_length_per_layer_input(config.hidden_size_per_layer_input)
    writer.add_final_logit_softcapping(config.final_logit_softcapping)
    turning = int(config.rope_parameters["full_attention"]["partial_rotary_factor"] * size / 2)
    writer.add_tensor("rope_freqs.weight", np.where(np.arange(size // 2) < turning, 1, 1e30).astype(np.float32))
    for index, layer in enumerate(layers):
        writer.add_tensor(f"blk.{index}.layer_output_scale.weight", layer.layer_scalar.numpy())
    if config.enable_moe_block:
        writer.add_expert_count(config.num_experts)
        writer.add_expert_used_count(config.top_k_experts)
        writer.add_expert_feed_forward_length(config.moe_intermediate_size)


def delta_net_tensor(config: Any, name: str, values: Any) -> Any:
    """llama.cpp lets the heads of keys take turns among those of values, and stores the decay's rate itself."""
    key_heads, heads = config.linear_num_key_heads, config.linear_num_value_heads
    values = -np.exp(values) if "A_log" in name else values[:, 0] if "conv1d" in name else values
    if "linear_attn.norm" in name:
        return values
    rows = values.T if "out_proj" in name else values
    first = 2 * key_heads * config.linear_key_head_dim if "qkv" in name or "conv1d" in name else 0
    moved = rows[first:].reshape(key_heads, heads // key_heads, -1).swapaxes(0, 1).reshape(rows[first:].shape)
    rows = np.concatenate([rows[:first], moved])
    return rows.T if "out_proj" in name else rows


def write_settings(writer: Any, model: Any, architecture: str) -> None:
    config, size = model.config, model.model.layers[-1].self_attn.head_dim
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    if architecture not in ("gemma4", "qwen35moe"):
        writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    if architecture == "gemma4":
        write_gemma4(writer, model)
    else:
        writer.add_head_count_kv(config.num_key_value_heads)
    if architecture.startswith("qwen35"):
        write_qwen3_5(writer, config)
    writer.add_key_length(size)
    writer.add_value_length(size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
    if rope["rope_type"] in ("yarn", "longrope"):
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    if rope["rope_type"] == "longrope":
        writer.add_rope_dimension_count(2 * len(rope["long_factor"]))
        writer.add_rope_scaling_attn_factors(model.model.rotary_emb.attention_scaling)
        for kind in ("long", "short"):
            writer.add_tensor(f"rope_factors_{kind}.weight", np.array(rope[f"{kind}_factor"], np.float32))
    if architecture in ("gemma2", "gemma3", "gemma4", "phi3", "gpt-oss"):
        writer.add_sliding_window(config.sliding_window or 0)
    if architecture == "gemma2":
        writer.add_attn_logit_softcapping(config.attn_logit_softcapping)
        writer.add_final_logit_softcapping(config.final_logit_softcapping)
    if architecture == "granite":
        writer.add_embedding_scale(config.embedding_multiplier)
        writer.add_logit_scale(config.logits_scaling)
        writer.add_residual_scale(config.residual_multiplier)
        writer.add_attention_scale(config.attention_multiplier)
    if hasattr(config, "num_experts_per_tok"):
        writer.add_expert_count(config.num_experts)
        writer.add_expert_used_count(config.num_experts_per_tok)
    if architecture == "qwen3moe":
        writer.add_expert_feed_forward_length(config.moe_intermediate_size)
    if architecture == "gpt-oss":
        writer.add_expert_feed_forward_length(config.intermediate_size)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    writer.add_token_scores([0.0] * len(TOKENS))
    writer.add_token_types([2, 3, 3] + [1] * (len(TOKENS) - 3))
    writer.add_add_space_prefix(False)


def write_gguf(path: Path, model: Any, architecture: str, matrices: type) -> None:
    writer = gguf.GGUFWriter(path, architecture)
    write_settings(writer, model, architecture)
    kind = next(kind for kind, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names, tensors = gguf.get_tensor_name_map(kind, model.config.num_hidden_layers), {}
    for name, parameter in model.named_parameters():
        values = parameter.detach().numpy()
        if architecture == "gpt-oss" and (".experts." in name or "sinks" in name or "post_attention" in name):
            block, suffix = f"blk.{name.split('.')[2]}", "bias" if name.endswith("bias") else "weight"
            parts = ["gate", "up"] if "gate_up" in name else ["down"] if "down" in name else []
            for first, part in enumerate(parts):
                own = values[..., first :: len(parts)]
                tensors[f"{block}.ffn_{part}_exps.{suffix}"] = own.swapaxes(1, 2) if own.ndim == 3 else own
            if not parts:
                tensors[f"{block}.{'attn_sinks' if 'sinks' in name else 'post_attention_norm'}.weight"] = values
            continue
        if architecture == "gemma4" and name.endswith(tuple(GEMMA4_NAMES)):
            tensors[f"blk.{name.split('.')[2]}.{GEMMA4_NAMES[name.split('.', 3)[3]]}"] = values
            continue
        if ".experts." in name:
            parts = ["gate", "up"] if "gate_up" in name else ["down"]
            for part, own in zip(parts, np.split(values, len(parts), 1), strict=True):
                tensors[f"blk.{name.split('.')[2]}.ffn_{part}_exps.weight"] = own
            continue
        if has_offset(model, name):
            values = values + 1
        if "linear_attn" in name:
            values, name = delta_net_tensor(model.config, name, values), name.replace("dt_bias", "dt_proj.bias")
        if "shared_expert_gate" in name:
            values = values[0]
        if architecture in ("llama", "granite", "smollm3") and ("q_proj" in name or "k_proj" in name):
            half = model.model.layers[0].self_attn.head_dim // 2
            values = values.reshape(-1, 2, half, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        tensors[names.get_name(name, [".weight", ".bias"])] = values
    for name, values in tensors.items():
        is_matrix = values.ndim > 1 and "bias" not in name and "conv1d" not in name
        writer.add_tensor(name, np.ascontiguousarray(values, matrices if is_matrix else np.float32))
    llm_gguf.finish(writer)


def llama_cpp_error(programs: Path, model: Any, architecture: str, ids: torch.Tensor, logits: torch.Tensor) -> float:
    """Of the last token's logits. With matrices in f16 llama.cpp would round the activations, so these are in f32."""
    with tempfile.TemporaryDirectory() as folder:
        write_gguf(path := Path(folder, "model.gguf"), model, architecture, np.float32)
        prompt = "".join(TOKENS[i] for i in ids[1:])
        options = [
            "-ctk",
            "f32",
            "-ctv",
            "f32",
            "-fa",
            "off",
            "-t",
            "1",
            "--save-logits",
            "--logits-output-dir",
            folder,
        ]
        subprocess.run([programs / "llama-debug", "-m", path, "-p", prompt, *options], check=True, capture_output=True)
        theirs = torch.from_numpy(np.fromfile(Path(folder, "llamacpp-model.bin"), np.float32))
    return float((theirs - logits).norm() / logits.norm())


def pack_experts(model: Any) -> dict[str, torch.Tensor]:
    """Random experts in MXFP4, as gpt-oss is published. The weights become what `transformers` reads from them."""
    packed: dict[str, torch.Tensor] = {}
    for name, parameter in model.named_parameters():
        if parameter.ndim == 3:
            count, inputs, outputs = parameter.shape
            blocks = torch.randint(256, (count, outputs, inputs // 32, 16), dtype=torch.uint8)
            scales = torch.randint(122, 125, blocks.shape[:3], dtype=torch.uint8)
            parameter.data = convert_moe_packed_tensors(blocks, scales).float()
            packed |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
    return packed


def to_bytes(x: torch.Tensor) -> torch.Tensor:
    """Each 32 values, rounded to multiples of a 127th of their greatest."""
    blocks = x.unflatten(-1, (-1, 32))
    step = blocks.abs().amax(-1, keepdim=True) / 127
    return ((blocks / step).round() * step).flatten(-2)


def rounding_for_experts(model: Any) -> Any:
    """A copy of gpt-oss that rounds the inputs of its experts' products."""
    model = copy.deepcopy(model)
    for layer in model.model.layers:
        experts = layer.mlp.experts
        experts.register_forward_pre_hook(lambda _, inputs: (to_bytes(inputs[0]), *inputs[1:]))
        experts._apply_gate = lambda x, gate=experts._apply_gate: to_bytes(gate(x))
    return model


def save_folder(model: Any, folder: Path, packed: dict[str, torch.Tensor]) -> None:
    """Under the names that published checkpoints have, which differ from those in memory for experts."""
    model.save_pretrained(folder)
    weights = folder / "model.safetensors"
    plain = {name: x.half() for name, x in load_file(weights).items() if f"{name}_blocks" not in packed}
    save_file(plain | packed, weights)
    if packed:
        config = json.loads((folder / "config.json").read_text()) | {"quantization_config": {"quant_method": "mxfp4"}}
        (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    (folder / "generation_config.json").unlink()


def adapt(model: Any, folder: Path, targets: list[str], ids: torch.Tensor) -> dict[str, torch.Tensor]:
    adapted = scramble(peft.get_peft_model(model, peft.LoraConfig(r=2, lora_alpha=1, target_modules=targets)), "lora_")
    adapted.save_pretrained(folder)
    (folder / "README.md").unlink()
    output = adapted(ids[None], labels=ids[None])
    output.loss.backward()
    trained = ((key.replace(".default", ""), x) for key, x in adapted.named_parameters() if x.grad is not None)
    return {"adapted": output.logits[0]} | {f"gradient/{key}": x.grad for key, x in trained}


def main() -> None:
    programs = Path(sys.argv[1])
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    torch.manual_seed(0)
    ids = torch.cat([torch.tensor([1]), torch.randint(3, len(TOKENS), (LENGTH - 1,))])
    expected, errors = {"ids": ids.int()}, {}
    for name, model_type, settings, architecture in MODELS:
        experts = (
            {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8} if "moe" in model_type else {}
        )
        config = transformers.AutoConfig.for_model(model_type, **json.loads(json.dumps(SIZES | experts | settings)))
        options = {"attn_implementation": "eager", "experts_implementation": "eager"}
        model = scramble(transformers.AutoModelForCausalLM.from_config(config, **options))
        save_folder(model, FOLDER / name, pack_experts(model) if "mxfp4" in name else {})
        own = {"logits": model(ids[None]).logits[0].detach()}
        if name == "phi3":
            own["short"] = model(ids[None, :SHORT]).logits[0]
        if name == "gpt_oss_mxfp4":
            own["rounded"] = rounding_for_experts(model)(ids[None, :3]).logits[0, -1]
        if architecture:
            write_gguf(FOLDER / f"{name}.gguf", model, architecture, np.float16)
            errors[name] = llama_cpp_error(programs, model, architecture, ids, own["logits"][-1])
        if name in ADAPTED:
            own |= adapt(model, FOLDER / f"{name}_lora", ADAPTED[name], ids)
        expected |= {f"{name}/{key}": x for key, x in own.items()}
    save_file({name: x.detach().contiguous() for name, x in expected.items()}, FIXTURES / "architectures.safetensors")
    split = [programs / "llama-gguf-split", "--split-max-tensors", "8", FOLDER / "qwen3.gguf", FOLDER / "split"]
    subprocess.run([str(word) for word in split], check=True, capture_output=True)
    print("llama.cpp against transformers:", errors)
    # llama.cpp's GELU comes from a table in f16.
    assert all(error < (3e-3 if "gemma" in name else 1e-4) for name, error in errors.items())


if __name__ == "__main__":
    main()
