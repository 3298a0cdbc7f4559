//! The family `audio`, against tool/reference/audio_ops.py.

mod filter;
mod level;
mod spectra;
mod spectrogram;
