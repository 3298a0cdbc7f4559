//! Factorisations of batches of `f32` matrices, and Fourier transforms of any length. Nothing waits for the device.

mod batch;
mod cholesky;
mod fft;
mod fourier;
mod jacobi;
mod lu;
mod panel;
mod qr;
mod rotations;
mod triangular;
