"""The models of workloads/onnx.rs, as torchvision has them."""

from collections.abc import Callable

import torch
from timing import Timing, normal, on_wall, replayed


def inference(name: str) -> Timing:
    import torchvision

    model = torchvision.models.get_model(name).to("cuda", torch.bfloat16, memory_format=torch.channels_last).eval()
    images = normal(64, 3, 224, 224)

    def forward() -> torch.Tensor:
        return model(images.to(torch.bfloat16, memory_format=torch.channels_last)).float()

    torch.compiler.reset()
    with torch.no_grad():
        best = replayed(torch.compile(forward), 50)
        return best._replace(eager_microseconds=on_wall(forward, 20).microseconds)


WORKLOADS: dict[str, Callable[[], Timing]] = {
    "onnx-resnet50": lambda: inference("resnet50"),
    "onnx-vit": lambda: inference("vit_b_16"),
}
