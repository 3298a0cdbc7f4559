"""Exports ResNet-50 and ViT-B/16 without their weights, for benches/workloads/onnx.rs."""

from pathlib import Path

import onnx
import transformers as tf
from onnx_exports import shaken, stripped
from onnx_models import Logits, export, images

FOLDER = Path(__file__).parents[2] / "benches/exports"


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    models = {
        "resnet50": tf.ResNetForImageClassification(tf.ResNetConfig(num_labels=1000)),
        "vit": tf.ViTForImageClassification(tf.ViTConfig(num_labels=1000)),
    }
    for name, model in models.items():
        path = FOLDER / f"{name}.onnx"
        export(Logits(shaken(model), ["pixel_values"], {}), images(2, 0), path, True, external_data=False)
        proto = stripped(onnx.load(path))
        weights = {x.name: x for x in proto.graph.initializer if x.data_type == x.FLOAT and len(x.raw_data) > 4}
        used = dict.fromkeys(name for node in proto.graph.node for name in node.input if name in weights)
        names, offset = {name: f"{at:03}" for at, name in enumerate(used)}, 0
        for old, new in names.items():
            weight, size = weights[old], len(weights[old].raw_data)
            onnx.external_data_helper.set_external_data(weight, "weights", offset, size)
            weight.ClearField("raw_data")
            weight.name, offset = new, offset + size
        for node in proto.graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]
        path.write_bytes(proto.SerializeToString())


if __name__ == "__main__":
    main()
