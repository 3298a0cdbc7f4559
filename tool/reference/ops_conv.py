"""PyTorch's answers for tests/ops/nn/conv.rs."""

from functools import partial

from cases import fixture, normal
from torch.nn.functional import conv1d, conv2d, conv_transpose1d, conv_transpose2d


def main() -> None:
    with fixture("conv") as case:
        for name, op, x, weight, outputs in [
            ("padded", partial(conv2d, padding=1), (2, 8, 7, 6), (8, 8, 3, 3), 8),
            (
                "every_setting",
                partial(conv2d, stride=(2, 3), padding=(3, 1), dilation=(3, 2), groups=2),
                (2, 6, 9, 11),
                (10, 3, 2, 3),
                10,
            ),
            ("unbatched", partial(conv2d, stride=2), (3, 9, 9), (5, 3, 1, 1), 5),
            ("sequence", partial(conv1d, stride=2, padding=2), (2, 5, 21), (7, 5, 4), 7),
            (
                "transposed",
                partial(conv_transpose2d, stride=(2, 3), padding=(1, 0), output_padding=(1, 2), groups=2),
                (2, 6, 4, 3),
                (6, 5, 3, 2),
                10,
            ),
            ("transposed_sequence", partial(conv_transpose1d, dilation=3, output_padding=2), (4, 9), (4, 3, 3), 3),
            ("depthwise", partial(conv2d, padding=1, groups=8), (2, 8, 5, 11), (8, 1, 3, 3), 8),
            ("depthwise_strided", partial(conv2d, stride=2, dilation=(1, 2), groups=5), (2, 5, 7, 9), (5, 1, 2, 3), 5),
            ("depthwise_transposed", partial(conv_transpose1d, stride=3, padding=1, groups=4), (2, 4, 7), (4, 1, 5), 4),
            ("depthwise_multiplied", partial(conv1d, padding=3, groups=4), (2, 4, 13), (12, 1, 4), 12),
        ]:
            case(name, op, backward=True, x=normal(*x), weight=normal(*weight), bias=normal(outputs))


if __name__ == "__main__":
    main()
