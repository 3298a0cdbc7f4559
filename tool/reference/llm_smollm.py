"""Fills a folder for the tests on the whole of SmolLM2-135M: the logits of `transformers`, and GGUF files that
llama.cpp has quantised, with its perplexities. llama.cpp's programs must be on the PATH."""

import argparse
import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import llm_gguf
import torch
import transformers
from safetensors.torch import save_file

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT, CHUNKS = 256, 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="such as tinyshakespeare.txt")
    parser.add_argument("folder", type=Path)
    text, folder = (arguments := parser.parse_args()).text.read_text("utf-8")[:10_000], arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "text.txt").write_text(text, "utf-8")
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    ids = torch.tensor(tokenizer.encode(text)[:200])
    with torch.no_grad():
        save_file({"ids": ids.int(), "logits": model(ids[None]).logits[0]}, folder / "logits.safetensors")

    llm_gguf.write(folder / "bf16.gguf", model, tokenizer, "smollm", defaultdict(lambda: "BF16"))
    perplexities = {}
    for name in ["q8_0", "q4_k_m"]:
        path = folder / f"{name}.gguf"
        subprocess.run(["llama-quantize", folder / "bf16.gguf", path, name], check=True, capture_output=True)
        command = [
            "llama-perplexity",
            "-m",
            path,
            "-f",
            folder / "text.txt",
            "-c",
            str(CONTEXT),
            "--chunks",
            str(CHUNKS),
        ]
        done = subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        perplexities[path.name] = float(re.findall(r"PPL = ([\d.]+)", done.stdout)[-1])
    summary = {"context": CONTEXT, "chunks": CHUNKS, "perplexities": perplexities}
    (folder / "perplexity.json").write_text(json.dumps(summary), "utf-8")


if __name__ == "__main__":
    main()
