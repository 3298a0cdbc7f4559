"""Tiny models as both of PyTorch's exporters write them, with onnxruntime's results, for tests/ops/onnx.

The older exporter writes opset 14, in which norms, GELU and attention are spelt out.
"""

from pathlib import Path

import onnx
import torch
import transformers as tf
from onnx_models import Inputs, Logits, export, record
from safetensors.torch import save_file
from torch import Tensor, nn

FOLDER = Path(__file__).parents[2] / "tests/fixtures/onnx"
SIZES = {"vocab_size": 24, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}


class ConvNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU())
        self.branch = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1, groups=2), nn.BatchNorm2d(4))
        self.head = nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))

    def forward(self, images: Tensor) -> Tensor:
        x = self.stem(images)
        return self.head((x + self.branch(x)).relu())


def tokens(batch: int, length: int) -> Inputs:
    mask = torch.arange(length) < length - torch.arange(batch)[:, None]
    return {"input_ids": torch.randint(1, 24, [batch, length]), "attention_mask": mask.long()}


def shaken(model: nn.Module) -> nn.Module:
    """Fresh gains are all 1 and fresh biases all 0, which would hide their misuse."""
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if tensor.is_floating_point():
                tensor += 0.2 * (torch.rand_like(tensor) if "running_var" in name else torch.randn_like(tensor))
    return model.eval()


def stripped(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Stack traces are most of a file."""
    graph = proto.graph
    del graph.value_info[:]
    for part in [graph, *graph.node, *graph.input, *graph.output, *graph.initializer]:
        del part.metadata_props[:]
        part.doc_string = ""
    return proto


def write(name: str, model: nn.Module, example: Inputs, inputs: Inputs) -> None:
    for exporter, settings in [("script", {"opset_version": 14, "do_constant_folding": False}), ("dynamo", {})]:
        path = FOLDER / f"{name}-{exporter}.onnx"
        export(model, example, path, exporter == "dynamo", external_data=False, **settings)
        onnx.save(stripped(onnx.load(path)), path)
        record(path, inputs)


def train(name: str, model: nn.Module, inputs: Inputs) -> None:
    """Ten steps of AdamW on one batch."""
    labels, optimizer, losses = torch.tensor([1, 0, 1]), torch.optim.AdamW(model.parameters(), lr=1e-2), []
    for _ in range(10):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(*inputs.values()), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    results = {"labels": labels, "losses": torch.tensor(losses), "logits": model(*inputs.values()).detach()}
    save_file(inputs | results, FOLDER / f"{name}-training.safetensors")


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    torch.manual_seed(0)
    convnet, images = shaken(ConvNet()), {"images": torch.randn(3, 3, 8, 8)}
    write("convnet", convnet, {"images": torch.randn(2, 3, 8, 8)}, images)
    train("convnet", convnet, images)

    sizes = SIZES | {"max_position_embeddings": 12}
    gpt2 = tf.GPT2Config(vocab_size=24, n_embd=16, n_layer=1, n_head=2, n_positions=12, attn_implementation="eager")
    models = {
        "bert": tf.BertForSequenceClassification(tf.BertConfig(**sizes)),
        "gpt2": tf.GPT2LMHeadModel(gpt2),
        "llama": tf.LlamaForCausalLM(tf.LlamaConfig(num_key_value_heads=1, **sizes)),
    }
    for name, inner in models.items():
        inputs = tokens(3, 7)
        model = Logits(shaken(inner), list(inputs), {} if name == "bert" else {"use_cache": False})
        write(name, model, tokens(2, 5), inputs)
        if name == "bert":
            train(name, model, inputs)


if __name__ == "__main__":
    main()
