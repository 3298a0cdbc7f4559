"""Gradients of the spectra and the mel features."""

import torch
from cases import fixture, normal
from torch import Tensor
from torch import view_as_real as real
from transformers.audio_utils import mel_filter_bank


def stft(x: Tensor, size: int, hop: int, window: int, padding: str) -> Tensor:
    weights = torch.hann_window(window, dtype=x.dtype)
    spectra = torch.stft(x.flatten(0, 1), size, hop, window, weights, pad_mode=padding, return_complex=True)
    return spectra.unflatten(0, x.shape[:2])


def mel(x: Tensor, power: float) -> Tensor:
    return torch.from_numpy(mel_filter_bank(17, 4, 0, 4000, 8000)).T @ stft(x, 32, 12, 32, "reflect").abs() ** power


def logarithm(x: Tensor, reach: float) -> Tensor:
    y = mel(x, 2).clamp(1e-10).log10()
    return y.maximum(y.amax((1, 2, 3), keepdim=True) - reach)


def mfcc(x: Tensor) -> Tensor:
    cosines = (torch.pi * torch.arange(2)[:, None] * (torch.arange(4, dtype=x.dtype) + 0.5) / 4).cos()
    return cosines * torch.tensor([[0.25], [0.5]], dtype=x.dtype).sqrt() @ (10 * logarithm(x, 8))


with fixture("audio_gradients") as case:
    clips = normal(2, 2, 50, std=0.3)
    case.higher("fft_gradient", lambda x: real(torch.fft.rfft(x) + torch.fft.rfft(x[:, :1])), x=normal(3, 32), orders=1)
    case.higher("stft_padded", lambda x: real(stft(x, 32, 12, 20, "constant")), x=clips, orders=2)
    case.higher("stft_odd_reflected", lambda x: real(stft(x, 7, 9, 7, "reflect")), x=normal(1, 2, 28), orders=1)
    case.higher("mel_amplitudes", lambda x: mel(x, 1), x=clips, orders=1)
    case.higher("log_mel", lambda x: (logarithm(x, 8) + 4) / 4, x=clips, orders=2)
    case.higher("mfcc_gradient", mfcc, x=clips, orders=1)
