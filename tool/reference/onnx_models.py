"""Whole ONNX models with onnxruntime's results, for the ignored tests of tests/ops/onnx/models.rs. See docs/onnx.md.

`export FOLDER [NAME…]` writes NAME.onnx, and NAME.safetensors with inputs and outputs whose batch and length are not
the export's. `trained FOLDER` checks the model that the training test has saved there. With LAYERS set, ViT, GPT-2 and
Whisper keep only so many, which suits a software device.
"""

import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers as tf
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file
from torch import Tensor

Inputs = dict[str, Tensor]
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
STEPS, RATE = 10, 1e-5


class Logits(torch.nn.Module):
    def __init__(self, model: Any, names: list[str], settings: dict[str, Any]) -> None:
        super().__init__()
        self.model, self.names, self.settings = model, names, settings

    def forward(self, first: Tensor, second: Tensor | None = None) -> Tensor:
        inputs = dict(zip(self.names, [first, second], strict=False))
        if "decoder_input_ids" in inputs:
            # Without a mask, `transformers` calls an op that the older exporter lacks.
            inputs["decoder_attention_mask"] = torch.ones_like(second)
        return self.model(**inputs, **self.settings).logits


def images(batch: int, _: int) -> Inputs:
    return {"pixel_values": torch.randn(batch, 3, 224, 224)}


def tokens(batch: int, length: int) -> Inputs:
    mask = torch.arange(length) < length - 2 * torch.arange(batch)[:, None]
    return {"input_ids": torch.randint(1000, 20000, [batch, length]), "attention_mask": mask.long()}


def speech(batch: int, length: int) -> Inputs:
    return {"input_features": torch.randn(batch, 80, 3000), "decoder_input_ids": torch.randint(20000, [batch, length])}


# The class, the weights, the inputs, and the batch that is run. All are exported with a batch of 2 and 8 tokens.
EXPORTS: dict[str, tuple[str, str, Callable[[int, int], Inputs], int]] = {
    "resnet50": ("AutoModelForImageClassification", "microsoft/resnet-50", images, 1),
    "vit": ("AutoModelForImageClassification", "google/vit-base-patch16-224", images, 1),
    "distilbert": ("AutoModelForSequenceClassification", SENTIMENT, tokens, 3),
    "gpt2": ("AutoModelForCausalLM", "openai-community/gpt2", tokens, 3),
    "whisper": ("WhisperForConditionalGeneration", "openai/whisper-tiny", speech, 1),
}


def run(path: Path, inputs: dict[str, Any]) -> dict[str, Any]:
    session = onnxruntime.InferenceSession(path)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))


def record(path: Path, tensors: Inputs) -> None:
    inputs = {name: tensor.numpy() for name, tensor in tensors.items()}
    arrays = {f"in/{name}": array for name, array in inputs.items()}
    save_file(arrays | {f"out/{name}": y for name, y in run(path, inputs).items()}, path.with_suffix(".safetensors"))


def export(model: torch.nn.Module, inputs: Inputs, path: Path, dynamo: bool, **settings: Any) -> None:
    axes = {name: {0: "batch"} | ({1: "length"} if x.dim() == 2 else {}) for name, x in inputs.items()}
    shapes: dict[str, Any] = (
        {"dynamic_shapes": list(axes.values())} if dynamo else {"dynamic_axes": axes | {"logits": {0: "batch"}}}
    )
    names = {"input_names": list(inputs), "output_names": ["logits"]}
    torch.onnx.export(model.eval(), tuple(inputs.values()), path, dynamo=dynamo, **names, **shapes, **settings)


def by_both_exporters(folder: Path, name: str) -> None:
    kind, weights, make, batch = EXPORTS[name]
    settings = {"use_cache": False} if name in ("gpt2", "whisper") else {}
    depths = {"vit": ["num_hidden_layers"], "gpt2": ["n_layer"], "whisper": ["encoder_layers", "decoder_layers"]}
    layers = {key: int(os.environ["LAYERS"]) for key in depths.get(name, []) if "LAYERS" in os.environ}
    model = Logits(getattr(tf, kind).from_pretrained(weights, **layers), list(make(1, 1)), settings)
    for exporter in ("script", "dynamo"):
        path = folder / f"{name}-{exporter}.onnx"
        export(model, make(2, 8), path, exporter == "dynamo")
        record(path, make(batch, 7))


def minilm(folder: Path) -> None:
    path = shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "minilm.onnx")
    record(path, tokens(3, 11) | {"token_type_ids": torch.zeros(3, 11, dtype=torch.long)})


def piper(folder: Path) -> None:
    path = shutil.copyfile(hf_hub_download("rhasspy/piper-voices", PIPER), folder / "piper.onnx")
    ids = json.loads(Path(hf_hub_download("rhasspy/piper-voices", PIPER + ".json")).read_text())["phoneme_id_map"]
    # "Hello world", with a pause after each phoneme.
    phonemes = [ids[sign][0] for sign in "_".join("^həlˈoʊ wˈɜːld$")]
    lengths, no_noise = torch.tensor([len(phonemes)]), torch.tensor([0.0, 1.0, 0.0])
    record(path, {"input": torch.tensor([phonemes]), "input_lengths": lengths, "scales": no_noise})


def training(folder: Path) -> None:
    """AdamW on one batch, for distilbert-dynamo.onnx and distilbert-script.onnx."""
    inputs, labels = tokens(2, 5), torch.tensor([1, 0])
    model = tf.AutoModelForSequenceClassification.from_pretrained(SENTIMENT).eval()
    optimizer, losses = torch.optim.AdamW(model.parameters(), lr=RATE), []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(**inputs).logits, labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    tensors = inputs | {"labels": labels, "losses": torch.tensor(losses), "logits": model(**inputs).logits.detach()}
    save_file({name: tensor.numpy() for name, tensor in tensors.items()}, folder / "training.safetensors")


def check_trained(folder: Path) -> None:
    expected = load_file(folder / "training.safetensors")
    got = run(folder / "trained.onnx", {name: expected[name] for name in ("input_ids", "attention_mask")})["logits"]
    np.testing.assert_allclose(got, expected["logits"], rtol=1e-3, atol=1e-3)
    print(f"onnxruntime's logits are within {np.abs(got - expected['logits']).max():.1e} of PyTorch's")


def main(command: str, folder: Path, names: list[str]) -> None:
    if command == "trained":
        return check_trained(folder)
    folder.mkdir(parents=True, exist_ok=True)
    others = {"minilm": minilm, "piper": piper, "training": training}
    for name in names or [*others, *EXPORTS]:
        torch.manual_seed(0)
        others[name](folder) if name in others else by_both_exporters(folder, name)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
