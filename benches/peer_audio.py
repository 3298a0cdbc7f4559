"""The audio workloads in torchaudio."""

from timing import Timing, normal, on_device


def mel() -> Timing:
    # Imported here, so that the other workloads run without it.
    from torchaudio.transforms import MelSpectrogram

    sound, transform = normal(64, 480000), MelSpectrogram(16000, 400, hop_length=160, n_mels=80).cuda()
    return on_device(lambda: transform(sound), 4 * 64 * (480000 + 80 * 3001))


WORKLOADS = {"mel": mel}
