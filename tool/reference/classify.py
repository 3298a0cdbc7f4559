"""Writes tests/fixtures/runtime/classify.safetensors: timm's logits for photos. Usage: classify.py coffee.png

It also draws tests/fixtures/runtime/tall.png, which is turned by its EXIF data and has to be enlarged.
"""

import sys
from pathlib import Path

import timm
import torch
from PIL import Image, ImageOps
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "runtime"
ORIENTATION, QUARTER_TURN = 0x0112, 6


def main(coffee: Path) -> None:
    torch.manual_seed(0)
    exif = Image.Exif()
    exif[ORIENTATION] = QUARTER_TURN
    Image.fromarray(torch.randint(256, (21, 34, 3), dtype=torch.uint8).numpy()).save(FOLDER / "tall.png", exif=exif)

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    photos = {"coffee": coffee, "tall": FOLDER / "tall.png"}
    images = {name: prepare(ImageOps.exif_transpose(Image.open(path)).convert("RGB")) for name, path in photos.items()}
    with torch.no_grad():
        save_file({name: model(image[None])[0] for name, image in images.items()}, FOLDER / "classify.safetensors")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
