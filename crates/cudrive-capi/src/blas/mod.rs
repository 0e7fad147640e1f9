//! cuBLAS on the host: each call checks its arguments and its memory at once, and computes in its stream's order.
//!
//! Products, solves and sums are `cudrive-linalg-host`'s. [`stage`] copies operands that it cannot take as
//! they are: those of mixed types, with negative steps, or that overlap the output.

#[macro_use]
mod export;

mod batch;
mod element;
mod gemm;
mod handle;
mod level1;
mod level2;
mod level3;
mod lu;
mod matrix;
mod stage;
mod status;
mod transfer;
mod unsupported;
