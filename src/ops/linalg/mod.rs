//! Factorisations of batches of `f32` matrices, and Fourier transforms of any length. Nothing waits for the device.

mod batch;
mod cholesky;
mod fourier;
mod jacobi;
mod lu;
mod qr;
mod triangular;
