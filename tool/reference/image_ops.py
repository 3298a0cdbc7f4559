"""OpenCV's and torchvision's answers for the ops on pixels in tests/ops/image."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import torch
from arrays import fixture
from numpy.typing import ArrayLike
from torchvision.transforms.v2 import functional as vision

Arrays = dict[str, ArrayLike]

RNG = np.random.default_rng(8)
# The rows of `photo` are whole quads, and neither the rows nor the planes of `odd` are.
PHOTO, OTHER, ODD = (RNG.random(shape, np.float32) for shape in [(2, 3, 9, 12), (2, 3, 9, 12), (2, 3, 7, 11)])
BORDERS = {
    "constant": cv2.BORDER_CONSTANT,
    "replicate": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT,
    "reflect101": cv2.BORDER_REFLECT_101,
    "wrap": cv2.BORDER_WRAP,
}
SAMPLINGS = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR}
FILL = (0.25,) * 3


def opencv(op: Callable[..., np.ndarray], images: np.ndarray, /, *settings: ArrayLike, **shared: object) -> np.ndarray:
    """Runs `op` on each image as [height, width, channels], with its own element of each of `settings`."""
    rows = zip(images, *map(np.asarray, settings), strict=True)
    results = [op(image.transpose(1, 2, 0).copy(), *own, **shared) for image, *own in rows]
    return np.stack([np.atleast_3d(result).transpose(2, 0, 1) for result in results])


def torchvision(op: Callable[..., torch.Tensor], images: np.ndarray, *settings: ArrayLike) -> np.ndarray:
    rows = zip(torch.from_numpy(images), *(np.asarray(setting).tolist() for setting in settings), strict=True)
    return torch.stack([op(*row) for row in rows]).numpy()


def geometry(out: Arrays) -> None:
    # From 6 columns to 74, OpenCV's rounding takes one nearest pixel from before the one that exact arithmetic would.
    out["strip"] = strip = RNG.random((1, 1, 14, 6), np.float32)
    for name, flag in SAMPLINGS.items():
        for case, x, size in [("mixed", PHOTO, (7, 19)), ("dot", PHOTO, (1, 1)), ("strip", strip, (74, 34))]:
            out[f"resize/{name}/{case}"] = opencv(cv2.resize, x, dsize=size, interpolation=flag)
    small = torch.from_numpy(opencv(cv2.resize, PHOTO, dsize=(8, 6)))
    out["resize_normalize"] = vision.normalize(small, [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]).numpy()

    out["corners"] = corners = [[2, 3], [-2, 7]]
    out["crop"] = torchvision(lambda x, corner: vision.crop(x, corner[0], corner[1], 6, 8), PHOTO, corners)
    for height, width in [(4, 5), (6, 7), (12, 9)]:
        out[f"center_crop/{height}"] = vision.center_crop(torch.from_numpy(PHOTO), [height, width]).numpy()
    out["flip/each"], out["flip/both"] = (opencv(cv2.flip, ODD, codes) for codes in [[1, 0], [-1, -1]])
    out["regions"] = regions = [[1, 2, 5, 9], [-1, 8, 4, 6]]
    out["resized_crop"] = torchvision(
        lambda x, r: vision.resized_crop(x, r[0], r[1], r[2], r[3], [7, 6], antialias=False), PHOTO, regions
    )

    out["affine"] = affine = np.array([[[0.83, 0.31, 1.7], [-0.27, 1.13, 2.2]], [[0.37, 0, 9.1], [0.1, -0.29, 3.3]]])
    out["perspective"] = perspective = np.concatenate([affine, [[[0.011, -0.02, 1]], [[-0.013, 0.017, 1.1]]]], 1)
    out["map_x"], out["map_y"] = maps = RNG.uniform(-25, 35, (2, 2, 5, 37)).astype(np.float32)
    for name, border in BORDERS.items():
        out[f"pad/{name}"] = opencv(cv2.copyMakeBorder, ODD[:1, :1], [1], [16], [25], [2], [border], value=FILL)
        edges = {"borderMode": border, "borderValue": FILL}
        for sampling, flag in SAMPLINGS.items():
            key = f"{sampling}/{name}"
            out[f"affine/{key}"] = opencv(cv2.warpAffine, ODD, affine, dsize=(10, 6), flags=flag, **edges)
            out[f"remap/{key}"] = opencv(cv2.remap, ODD[:, :1], maps[0], maps[1], interpolation=flag, **edges)
    out["remap/shared"] = opencv(cv2.remap, ODD, maps[0, [0, 0]], maps[1, [0, 0]], [1, 1], borderMode=cv2.BORDER_WRAP)
    singular = np.array([[1.0, 2, 1], [2, 4, 2], [0, 0, 1]])
    for name, warp, matrix in [("affine", cv2.warpAffine, affine), ("perspective", cv2.warpPerspective, perspective)]:
        out[f"{name}/plain"] = opencv(warp, ODD, matrix, dsize=(11, 7))
        out[f"{name}/inverse"] = opencv(warp, ODD, matrix, dsize=(11, 7), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        out[f"{name}/singular"] = opencv(warp, ODD, [singular[: matrix.shape[1]]] * 2, dsize=(11, 7))
    out["singular"] = singular
    out["degrees"] = degrees = [31.0, -617.0]
    turns = [cv2.getRotationMatrix2D((5, 3), angle, 1) for angle in degrees]
    out["rotate"] = opencv(cv2.warpAffine, ODD, turns, dsize=(11, 7))
    out["rotate/quarter"] = opencv(cv2.rotate, ODD, rotateCode=cv2.ROTATE_90_COUNTERCLOCKWISE)


def values(out: Arrays) -> None:
    out["bytes"] = raw = RNG.integers(256, size=(2, 5, 7, 3), dtype=np.uint8)
    out["from_bytes"] = vision.to_dtype(torch.from_numpy(raw).permute(0, 3, 1, 2), torch.float32, scale=True).numpy()
    out["low"], out["high"] = low, high = [0.25, 0.5], [0.75, 1.75]
    out["clamp"] = torchvision(torch.clamp, ODD, low, high)
    out["invert"] = torchvision(vision.invert, ODD)
    for name, x in [("color", PHOTO), ("grey", PHOTO[:, :1])]:
        bright = torchvision(vision.adjust_brightness, x, high)
        out[f"brightness_contrast/{name}"] = torchvision(vision.adjust_contrast, bright, [1.5, 1.5])
    out["gamma"] = torchvision(vision.adjust_gamma, PHOTO, high, [1.25, 1.25])
    out["solarize"] = torchvision(vision.solarize, PHOTO, low)
    out["bits"] = bits = [1, 5]
    out["posterize"] = torchvision(vision.posterize, PHOTO, bits)
    out["regions"] = regions = [[1, 2, 3, 6], [4, 9, 5, 5]]
    out["erase"] = torchvision(lambda x, r, v: vision.erase(x, r[0], r[1], r[2], r[3], v), ODD, regions, low)
    out["normalize"] = vision.normalize(torch.from_numpy(PHOTO), [0.4, 0.5, 0.6], [0.25]).numpy()

    # Eighths, so that some values equal a level.
    out["steps"] = steps = np.floor(PHOTO[:, :1] * 8) / 8
    for kind in range(5):
        out[f"threshold/{kind}"] = opencv(lambda *given: cv2.threshold(*given)[1], steps, low, [0.9] * 2, [kind] * 2)
    out["scan"] = scan = RNG.integers(100, 120, size=(2, 1, 15, 21), dtype=np.uint8)
    for name, mean in [("box", cv2.ADAPTIVE_THRESH_MEAN_C), ("gaussian", cv2.ADAPTIVE_THRESH_GAUSSIAN_C)]:
        for kind in range(2):
            settings = {"maxValue": 255, "adaptiveMethod": mean, "thresholdType": kind, "blockSize": 11, "C": 3}
            out[f"adaptive/{name}/{kind}"] = opencv(cv2.adaptiveThreshold, scan, **settings)
    out["in_range/color"] = opencv(cv2.inRange, ODD, lowerb=(0.1, 0.2, 0.3), upperb=(0.8,) * 3) / 255
    out["in_range/steps"] = opencv(cv2.inRange, steps, lowerb=0.25, upperb=0.5) / 255

    out["alpha_blend"] = opencv(lambda x, y, a: cv2.addWeighted(x, a, hwc(y), 1 - a, 0), PHOTO, OTHER, low)
    # blendLinear adds 1e-5 to the sum of its weights, which large ones make harmless.
    weights = OTHER[:, 0] * 1024
    out["composite"] = opencv(lambda x, y, w: cv2.blendLinear(x, hwc(y), w, 1024 - w), PHOTO, OTHER, weights)
    out["labels"], out["palette"] = labels, palette = RNG.integers(5, size=(2, 7, 11)), RNG.random((5, 4), np.float32)
    colors = palette[labels, :3]
    out["overlay/3"] = opencv(lambda x, y, a: cv2.addWeighted(x, 1 - a, y, a, 0), ODD, colors, low)
    out["overlay/4"] = opencv(lambda x, y, w: cv2.blendLinear(y, x, w, 1024 - w), ODD, colors, palette[labels, 3] * 512)


def hwc(image: np.ndarray) -> np.ndarray:
    return image.transpose(1, 2, 0).copy()


def color(out: Arrays) -> None:
    rgb = ODD.copy()
    # Black, white, grey, and the corners of the hexagon, where two channels tie.
    corners = [[0, 0, 0], [1, 1, 1], [0.5] * 3, [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 1, 1], [0, 0, 1], [1, 0, 1]]
    rgb[0, :, 0, :9] = np.transpose(corners)
    convert, swap = partial(opencv, cv2.cvtColor), [0, 2, 1]
    out["rgb"], out["bgr"], out["grey"] = (
        rgb,
        convert(rgb, code=cv2.COLOR_RGB2BGR),
        convert(rgb, code=cv2.COLOR_RGB2GRAY),
    )
    hsv, ycrcb = convert(rgb, code=cv2.COLOR_RGB2HSV), convert(rgb, code=cv2.COLOR_RGB2YCrCb)
    out["hsv"], out["ycbcr"] = hsv, ycrcb[:, swap]
    out["hsv/bgr"], out["ycbcr/rgb"] = convert(hsv, code=cv2.COLOR_HSV2BGR), convert(ycrcb, code=cv2.COLOR_YCrCb2RGB)
    out["hsv/ycbcr"] = convert(convert(hsv, code=cv2.COLOR_HSV2RGB), code=cv2.COLOR_RGB2YCrCb)[:, swap]
    out["reorder"] = rgb[:, [2, 0, 0, 1]]
    out["matrices"] = matrices = RNG.normal(size=(2, 3, 4)).astype(np.float32)
    out["twist"] = opencv(cv2.transform, PHOTO, matrices)


def filters(out: Arrays) -> None:
    out["kernels"] = kernels = RNG.normal(size=(2, 3, 5)).astype(np.float32)
    across, down = kernels[:, 0], kernels[:, :, 1]
    for name, border in BORDERS.items():
        # OpenCV's filters do not wrap, but its padding does.
        wraps = border == cv2.BORDER_WRAP
        x = opencv(cv2.copyMakeBorder, ODD, *[[2, 2]] * 4, borderType=border) if wraps else ODD
        inner, mode = (np.s_[..., 2:-2, 2:-2], cv2.BORDER_REPLICATE) if wraps else (np.s_[...], border)
        out[f"convolve/{name}"] = opencv(cv2.filter2D, x, [-1, -1], kernels, borderType=mode)[inner]
        out[f"separable/{name}"] = opencv(cv2.sepFilter2D, x, [-1, -1], across, down, borderType=mode)[inner]
    out["box"] = opencv(cv2.blur, PHOTO, ksize=(5, 3))
    out["sigmas"] = sigmas = [0.6, 2.5]
    out["gaussian/each"] = opencv(lambda x, sigma: cv2.GaussianBlur(x, (9, 9), sigma), PHOTO, sigmas)
    for height, width in [(3, 5), (9, 9), (7, 1), (11, 23)]:
        out[f"gaussian/{height}"] = opencv(cv2.GaussianBlur, PHOTO, ksize=(width, height), sigmaX=0)
    out["signed"] = signed = RNG.integers(256, size=(1, 1, 11, 37), dtype=np.uint8)
    for size in [1, 3, 5, 7, 15]:
        out[f"median/{size}"] = opencv(cv2.medianBlur, signed, ksize=size).astype(np.float32) - 128
    out["bilateral/color"] = opencv(lambda x, sigma: cv2.bilateralFilter(x, 5, sigma, 1.5), ODD, sigmas)
    out["bilateral/grey"] = opencv(
        lambda x, sigma: cv2.bilateralFilter(x, 7, 0.3, sigma, borderType=cv2.BORDER_REPLICATE), ODD[:, :1], sigmas
    )
    out["sharpen"] = opencv(cv2.filter2D, ODD, ddepth=-1, kernel=np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]]))
    blur = partial(cv2.GaussianBlur, ksize=(5, 3), sigmaX=1.2)
    out["unsharp"] = opencv(lambda x, amount: cv2.addWeighted(x, 1 + amount, blur(x), -amount, 0), PHOTO, sigmas)
    for dx, dy, size in [(1, 0, 3), (1, 1, 3), (0, 2, 1), (3, 1, 7)]:
        out[f"sobel/{dx}/{dy}/{size}"] = opencv(cv2.Sobel, PHOTO, ddepth=-1, dx=dx, dy=dy, ksize=size)
    for dx in range(2):
        out[f"scharr/{dx}"] = opencv(cv2.Scharr, PHOTO, ddepth=-1, dx=dx, dy=1 - dx)
    for size in [1, 3, 7]:
        out[f"laplacian/{size}"] = opencv(cv2.Laplacian, ODD, ddepth=-1, ksize=size)

    grey = PHOTO[:, :1]
    for name, shape in [("rectangle", cv2.MORPH_RECT), ("cross", cv2.MORPH_CROSS), ("ellipse", cv2.MORPH_ELLIPSE)]:
        element = cv2.getStructuringElement(shape, (5, 3))
        out[f"erode/{name}"] = opencv(cv2.erode, grey, kernel=element)
        out[f"dilate/{name}"] = opencv(cv2.dilate, grey - 1, kernel=element, iterations=2)
        out[f"erode/{name}/constant"] = opencv(cv2.erode, grey, kernel=element, borderValue=0.125)
    out["ellipse"] = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (31, 21))
    kinds = [cv2.MORPH_OPEN, cv2.MORPH_CLOSE, cv2.MORPH_GRADIENT, cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT]
    for at, kind in enumerate(kinds):
        out[f"morphology/{at}"] = opencv(cv2.morphologyEx, grey, op=kind, kernel=np.ones((3, 5), np.uint8))


def main() -> None:
    for write in [geometry, values, color, filters]:
        with fixture(f"image_{write.__name__}") as out:
            out |= {"photo": PHOTO, "other": OTHER, "odd": ODD}
            write(out)


if __name__ == "__main__":
    main()
