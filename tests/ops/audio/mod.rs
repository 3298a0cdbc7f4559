//! The family `audio`, against tool/reference/audio_ops.py.

mod audio_gradients;
mod filter;
mod level;
mod spectra;
mod spectrogram;
