"""Writes a tiny DistilBERT with only a vocab.txt and a tiny RoBERTa, and what `transformers` makes of them."""

import json
import string

import torch
import transformers
from cases import FIXTURES
from llm_models import FOLDER, save, scramble
from safetensors.torch import save_file

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "The", "kernel", "##s", "naive", "naïve", "中", ",", "."]
TEXTS = ["The kernels, the [MASK].", "naïve 中文\tab\u200b zebra!", ""]


def main() -> None:
    torch.manual_seed(0)
    sizes = {"vocab_size": 30, "max_position_embeddings": 14}
    distilled = transformers.DistilBertConfig(dim=32, hidden_dim=40, n_heads=2, n_layers=1, **sizes)
    widths = {"hidden_size": 32, "intermediate_size": 40, "num_attention_heads": 2, "num_hidden_layers": 1}
    robust = transformers.RobertaConfig(type_vocab_size=1, layer_norm_eps=1e-2, **widths, **sizes)
    # RoBERTa's padding token, 1, takes no position.
    ids = torch.tensor([0, 7, 9, 1, 4, 1, 23, 2, 5, 6, 8, 2, 3, 2])
    expected = {"ids": ids.int()}
    for name, model in [
        ("distilbert", transformers.DistilBertForSequenceClassification(distilled)),
        ("roberta", transformers.RobertaForTokenClassification(robust)),
    ]:
        save(scramble(model), FOLDER / name)
        expected[name] = torch.cat([model.base_model(one[None])[0][0] for one in ids.split([12, 2])]).detach()
    save_file(expected, FIXTURES / "encoders.safetensors")

    folder, letters = FOLDER / "distilbert", string.ascii_lowercase[:8]
    (folder / "vocab.txt").write_text("\n".join([*WORDS, *letters, *(f"##{x}" for x in letters)]) + "\n", "utf-8")
    tokens = {}
    for name, lower in [("uncased", True), ("cased", False)]:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, do_lower_case=lower)
        tokens[name] = [tokenizer.encode(text) for text in TEXTS]
    (FOLDER / "word_pieces.json").write_text(json.dumps({"texts": TEXTS} | tokens) + "\n", "utf-8")


if __name__ == "__main__":
    main()
