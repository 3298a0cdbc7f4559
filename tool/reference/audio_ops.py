"""torchaudio's, SciPy's, librosa's and Whisper's answers for tests/ops/audio. The argument is the path of jfk.wav."""

import sys
import warnings

import librosa
import numpy as np
import soundfile
import torch
import torchaudio
from arrays import fixture
from numpy.typing import ArrayLike
from scipy import signal
from torchaudio import functional
from transformers import WhisperFeatureExtractor

Arrays = dict[str, ArrayLike]

RNG = np.random.default_rng(8)


def noise(*shape: int) -> np.ndarray:
    """In f64, of values that f32 holds."""
    return RNG.uniform(-1, 1, shape).astype(np.float32).astype(np.float64)


def level(out: Arrays) -> None:
    out["clips"], out["odd"], out["other"] = clips, odd, other = noise(2, 2, 40), noise(2, 2, 37), noise(1, 1, 40)
    x, each = torch.tensor(clips), torch.tensor([0.5, 3.0])[:, None, None]
    out["each"] = each.flatten().numpy()
    out["gain"] = torch.stack([functional.gain(x[0], -6.0), functional.gain(x[1], 12.0)]).numpy()
    out["clip"] = x.clamp(torch.tensor(-0.25), each).numpy()
    out["saturate"], out["mix"] = (each * x).tanh().numpy(), (each * x - 0.25 * torch.tensor(other)).numpy()
    for shape in ["linear", "exponential", "logarithmic", "quarter_sine", "half_sine"]:
        for rise, fall in [(25, 20), (1, 1), (0, 37)]:
            out[f"fade/{shape}/{rise}"] = torchaudio.transforms.Fade(rise, fall, shape)(torch.tensor(odd)).numpy()
    out["mono"] = np.stack([librosa.to_mono(clip) for clip in clips])[:, None]
    out["pre_emphasis"] = functional.preemphasis(torch.tensor(odd), 0.97).numpy()
    whole = clips.reshape(2, -1)
    out["peak"] = librosa.util.normalize(whole, axis=1).reshape(clips.shape) * each.numpy()
    out["rms"] = librosa.util.normalize(whole, norm=2, axis=1).reshape(clips.shape) * 0.1 * np.sqrt(whole.shape[1])
    out["spectra"] = spectra = (np.exp(12 * noise(2, 2, 5, 7)) * (RNG.random((2, 2, 5, 7)) < 0.9)).astype(np.float32)
    out["db/amplitude"] = functional.amplitude_to_DB(torch.tensor(spectra), 20, 1e-10, 0).numpy()
    out["db/power"] = functional.amplitude_to_DB(torch.tensor(spectra), 10, 1e-3, 2, 40).numpy()
    for bins in [1, 7, 50]:
        pool = torch.nn.AdaptiveMaxPool1d(bins)
        out[f"least/{bins}"], out[f"greatest/{bins}"] = -pool(-x).numpy(), pool(x).numpy()


def filters(out: Arrays) -> None:
    out["short"], out["long"] = short, long = noise(2, 2, 131), noise(1, 1, 4500)
    for source, target in [(44100, 16000), (16000, 22050), (48000, 8000), (8000, 16000), (1009, 1000)]:
        out[f"resample/{source}"] = functional.resample(torch.tensor(short), source, target).numpy()
    designs = {
        "rumble": signal.butter(4, 20, "highpass", fs=48000, output="sos"),
        "elliptic": signal.ellip(5, 1, 60, 0.2, output="sos"),
        "real": np.array([[0.5, 0.25, 0, 1, -0.9995, 0], [0.01, 0, 0, 1, -1.8, 0.81]]),
    }
    for name, sections in designs.items():
        # The bytes of the f64s, since f32 would move the poles.
        out[f"sections/{name}"], out[f"sos/{name}"] = sections.view(np.uint8), signal.sosfilt(sections, long)
    out["biquad"] = signal.lfilter([0.4, -0.2, 0.3], [2, -1.2, 0.9], short)

    def taps(seconds: float, now: float, later: float) -> np.ndarray:
        return np.concatenate([[now], np.zeros(round(seconds * 1000) - 1), [later]])

    # At 1 kHz the shortest line is two samples long, so its scan has three levels.
    delays = [0.030, 0.037, 0.041, 0.044]
    wet = sum(signal.lfilter(taps(d, 0, 1), taps(d, 1, -(1e-3 ** (d / 20))), long) for d in delays) / 4
    for delay in [0.005, 0.002]:
        wet = signal.lfilter(taps(delay, -0.7, 1), taps(delay, 1, -0.7), wet)
    out["reverb"] = 0.25 * long + 0.75 * wet


def pairs(spectrum: np.ndarray) -> np.ndarray:
    return np.stack([spectrum.real, spectrum.imag], -1)


def spectra(out: Arrays) -> None:
    out["clips"] = clips = noise(2, 1, 1500) * np.array([1, 1e-3])[:, None, None]
    clips = clips.astype(np.float32).astype(np.float64)
    for size in [1, 2, 7, 34, 96, 400, 441, 512]:
        out[f"fft/{size}"] = pairs(np.fft.rfft(clips[0, 0, : 2 * size].reshape(2, size)))
    first = clips[:1]
    out["stft/plain"] = pairs(librosa.stft(first[..., :700], n_fft=32))
    out["stft/short"] = pairs(librosa.stft(first[..., :9], n_fft=32, hop_length=5, pad_mode="reflect", window="boxcar"))
    out["stft/inner"] = pairs(
        librosa.stft(first, n_fft=400, hop_length=333, win_length=301, window="hamming", center=False)
    )
    out["stft/prime"] = pairs(librosa.stft(first, n_fft=101, hop_length=250, window="blackman", pad_mode="reflect"))

    def mel(**settings: object) -> np.ndarray:
        return librosa.feature.melspectrogram(y=clips, dtype=np.float64, **settings)

    out["mel/plain"] = mel(sr=22050)
    out["mel/whisper"] = whisper = mel(sr=16000, n_fft=400, hop_length=160, n_mels=80, pad_mode="reflect")
    out["mel/htk"] = mel(
        sr=16000, n_fft=400, hop_length=40, n_mels=13, fmin=50, fmax=7000, htk=True, norm=None, power=1
    )
    out["mel/odd"] = mel(sr=44100, n_fft=441, hop_length=200, n_mels=100, power=1.5)
    decibels = librosa.power_to_db(whisper, top_db=None)
    out["per_band"] = (decibels - decibels.mean(-1, keepdims=True)) / np.sqrt(decibels.var(-1, keepdims=True) + 1e-5)
    settings = {"n_mfcc": 13, "n_fft": 400, "hop_length": 160, "n_mels": 80, "pad_mode": "reflect"}
    out["faded"] = faded = (clips * np.geomspace(1, 1e-6, 1500)).astype(np.float32)
    out["mfcc"] = np.stack([librosa.feature.mfcc(y=clip.astype(np.float64), sr=16000, **settings) for clip in faded])


def whisper(out: Arrays) -> None:
    speech, rate = soundfile.read(sys.argv[1])
    features = WhisperFeatureExtractor()(speech, sampling_rate=rate, return_tensors="np").input_features[0]
    # The rest is the silence that pads the clip to 30 s.
    out["features"] = features[:, :1104]
    assert (features[:, 1103:] == features[0, 1103]).all()


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: audio_ops.py JFK_WAV")
    # Some cases are about clips shorter than a frame, and about empty bands.
    warnings.filterwarnings("ignore", category=UserWarning)
    for write in [level, filters, spectra, whisper]:
        with fixture(f"audio_{write.__name__}") as out:
            write(out)


if __name__ == "__main__":
    main()
