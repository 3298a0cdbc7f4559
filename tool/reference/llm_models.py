"""Writes tests/fixtures/llm: seeded tiny models, and what `transformers`, PEFT and SentencePiece make of them."""

import io
import json
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import gguf
import llm_gguf
import peft
import sentencepiece
import tokenizers
import torch
import transformers
from cases import FIXTURES
from safetensors.torch import save_file

FOLDER = FIXTURES.parent / "llm"
CORPUS = "the kernel checks the tensor, and then it reads all 1024 rows. There's one contract for each of the kernels."
TEXTS = ["then the kernel's  checks: 1024567 naïve 🦀\n\n rows", " the<|end|>rows ", ""]
SENTENCES = ["A cat sleeps on the sofa.", "Naïve GPUs, 42 of them!", "Interest rates rose again in the third quarter."]
TEMPLATE = """{{ bos_token }}{% for message in messages %}
  {% if message.role == 'tool' %}{{ raise_exception('no tools here') }}{% endif %}
{{ message['role'].upper() }}: {{ message['content'].strip() + eos_token }}
{% endfor %}{% if add_generation_prompt %}ASSISTANT:{% endif %}"""
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
WORDS += r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
# The logits of only so many tokens are kept.
KEPT = 24


def byte_level() -> Any:
    steps, inner = tokenizers.pre_tokenizers, tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=True))
    split = steps.Split(tokenizers.Regex(WORDS), "isolated")
    inner.pre_tokenizer = steps.Sequence([split, steps.ByteLevel(add_prefix_space=False, use_regex=False)])
    inner.decoder, ends = tokenizers.decoders.ByteLevel(), ["<|start|>", "<|end|>"]
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=283, special_tokens=ends, initial_alphabet=steps.ByteLevel.alphabet()
    )
    inner.train_from_iterator([CORPUS], trainer)
    inner.post_processor = tokenizers.processors.TemplateProcessing(f"{ends[0]} $A", special_tokens=[(ends[0], 0)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, bos_token=ends[0], eos_token=ends[1], chat_template=TEMPLATE
    )


def sentence_piece() -> list[list[int]]:
    """Writes a file that has only a vocabulary."""
    options = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False, "byte_fallback": True}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([CORPUS]),
        model_writer=(model := io.BytesIO()),
        model_type="bpe",
        vocab_size=320,
        **options,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    writer, ids = gguf.GGUFWriter(FOLDER / "pieces.gguf", "llama"), range(pieces.vocab_size())
    writer.add_tokenizer_model("llama")
    writer.add_token_list([pieces.id_to_piece(i) for i in ids])
    writer.add_token_scores([pieces.get_score(i) for i in ids])
    writer.add_token_types(
        [2 if pieces.is_unknown(i) else 3 if pieces.is_control(i) else 6 if pieces.is_byte(i) else 1 for i in ids]
    )
    writer.add_bos_token_id(pieces.bos_id())
    llm_gguf.finish(writer)
    return [pieces.encode(text, add_bos=True) for text in TEXTS]


def scramble(model: Any, part: str = "") -> Any:
    """Weights that bf16 holds, and large enough that every part of the model matters."""
    for name, parameter in model.named_parameters():
        spread = parameter.shape[-1] ** -0.5 if parameter.ndim == 2 and "embed" not in name else 0.3
        if part in name:
            parameter.data = (
                (spread * torch.randn_like(parameter) + name.lower().endswith("norm.weight")).bfloat16().float()
            )
    return model.eval()


def save(model: Any, folder: Path) -> None:
    model.config.save_pretrained(folder)
    save_file({name: x.detach().bfloat16() for name, x in model.named_parameters()}, folder / "model.safetensors")


def llamas(tokenizer: Any) -> dict[str, torch.Tensor]:
    rope = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
    sizes |= {"num_hidden_layers": 2, "max_position_embeddings": 256, "vocab_size": len(tokenizer), "bos_token_id": 0}
    ids, expected = torch.randint(len(tokenizer), (1, 200)), {}
    for name, tied in [("folder", False), ("gguf", True)]:
        scaling = rope | {"original_max_position_embeddings": 64}
        config = transformers.LlamaConfig(
            rope_parameters=scaling,
            tie_word_embeddings=tied,
            attention_bias=True,
            mlp_bias=not tied,
            eos_token_id=1,
            **sizes,
        )
        model = scramble(transformers.LlamaForCausalLM(config))
        if tied:
            formats = {
                "blk.0.attn_v.weight": "Q5_0",
                "blk.1.ffn_gate.weight": "Q4_1",
                "blk.1.attn_output.weight": "F16",
            }
            llm_gguf.write(FOLDER / "llama.gguf", model, tokenizer, "llama-bpe", defaultdict(lambda: "Q8_0", formats))
        else:
            save(model, FOLDER / "llama")
            tokenizer.save_pretrained(FOLDER / "llama")
        expected[f"{name}/logits"] = model(ids).logits[0, :, :KEPT]

        if tied:
            adapted = peft.PeftModel.from_pretrained(model, FOLDER / "lora", is_trainable=True)
        else:
            targets = ["q_proj", "k_proj", "o_proj", "up_proj", "down_proj"]
            adapted = scramble(
                peft.get_peft_model(model, peft.LoraConfig(r=2, lora_alpha=1, target_modules=targets)), "lora_"
            )
            adapted.save_pretrained(FOLDER / "lora")
            (FOLDER / "lora/README.md").unlink()
        output = adapted(ids[:, :20], labels=ids[:, :20])
        output.loss.backward()
        expected[f"{name}/adapted"] = output.logits[0, :, :KEPT]
        trained = ((key.replace(".default", ""), x) for key, x in adapted.named_parameters() if x.grad is not None)
        expected |= {f"{name}/gradient/{key}": x.grad for key, x in trained}
    return expected | {"ids": ids[0].int()}


def berts() -> dict[str, torch.Tensor]:
    config = transformers.BertConfig(
        vocab_size=50,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=40,
        max_position_embeddings=40,
    )
    save(model := scramble(transformers.BertModel(config, add_pooling_layer=False)), FOLDER / "bert")
    ids = torch.randint(50, (46,))
    expected = {
        "bert/ids": ids.int(),
        "bert/hidden": torch.cat([model(one[None])[0][0] for one in ids.split([5, 40, 1])]),
    }

    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(name), transformers.AutoModel.from_pretrained(name)
    means = torch.cat([model(**tokenizer(sentence, return_tensors="pt"))[0].mean(1) for sentence in SENTENCES])
    return expected | {"minilm": torch.nn.functional.normalize(means)}


def main() -> None:
    for name in ("llama", "lora", "bert"):
        shutil.rmtree(FOLDER / name, ignore_errors=True)
    FOLDER.mkdir(exist_ok=True)
    torch.manual_seed(0)
    tokenizer, chat = (
        byte_level(),
        [{"role": "system", "content": " the rows "}, {"role": "user", "content": "{{ it }}"}],
    )
    expected = llamas(tokenizer) | berts()
    save_file({name: x.detach().contiguous() for name, x in expected.items()}, FIXTURES / "models.safetensors")
    texts = {
        "texts": TEXTS,
        "sentences": SENTENCES,
        "bytes": [tokenizer.encode(text) for text in TEXTS],
        "pieces": sentence_piece(),
        "chat": tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"],
    }
    (FOLDER / "texts.json").write_text(json.dumps(texts) + "\n", "utf-8")


if __name__ == "__main__":
    main()
