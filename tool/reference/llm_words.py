"""Writes tests/fixtures/llm/words: a vocabulary for each of llama.cpp's pre-tokenizers, and its tokens for one text.

The argument is the folder of llama.cpp's programs.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import gguf
import llm_gguf
import tokenizers
from cases import FIXTURES

FOLDER = FIXTURES.parent / "llm/words"
TEXT = "it's camelCase HTTPServer 12345 naïve;\n/a  b\n\n x<|end|>  y कित"
NAMES = ["qwen2", "deepseek-r1-qwen", "smaug-bpe", "dbrx", "gpt-4o", "tekken", "olmo", "phi3", "qwen35", "gemma4"]


SPECIALS = ["<unk>", "<s>", "</s>", "<|endoftext|>", "<|end|>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def learn(by_bytes: bool) -> Any:
    """Merges that are learnt without cutting words cross every boundary, so each cut shows in the tokens."""
    inner, text = tokenizers.Tokenizer(tokenizers.models.BPE()), TEXT
    pieces = [text[i : i + 2] for i in range(len(text) - 1)]
    if by_bytes:
        inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    else:
        # As in Gemma 4's, a newline merges only with newlines, and a rare character falls back to its bytes.
        pieces = [two.replace(" ", "▁") for two in pieces if two.count("\n") != 1 and "ï" not in two]
    specials = SPECIALS if by_bytes else SPECIALS + BYTES
    inner.train_from_iterator(pieces, tokenizers.trainers.BpeTrainer(special_tokens=specials, show_progress=False))
    return json.loads(inner.to_str())["model"]


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    tokens = {}
    for name in NAMES:
        model = learn(by_bytes=name != "gemma4")
        vocabulary = sorted(model["vocab"], key=model["vocab"].get)
        writer = gguf.GGUFWriter(path := FOLDER / f"{name}.gguf", "llama")
        writer.add_name(name)
        writer.add_tokenizer_model("gemma4" if name == "gemma4" else "gpt2")
        writer.add_tokenizer_pre("gpt-2" if name == "phi3" else name)
        writer.add_token_list(vocabulary)
        writer.add_token_types([3 if token in SPECIALS else 6 if token in BYTES else 1 for token in vocabulary])
        writer.add_token_merges([" ".join(pair) for pair in model["merges"]])
        writer.add_bos_token_id(1)
        writer.add_eos_token_id(2)
        llm_gguf.finish(writer)
        command = [str(Path(sys.argv[1], "llama-tokenize")), "-m", str(path), "--ids", "--stdin", "--no-escape"]
        tokens[name] = json.loads(subprocess.run(command, input=TEXT.encode(), check=True, capture_output=True).stdout)
    (FOLDER / "tokens.json").write_text(json.dumps({"text": TEXT, "tokens": tokens}) + "\n", "utf-8")


if __name__ == "__main__":
    main()
