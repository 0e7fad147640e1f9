//! cuRAND's host interface. Its device interface is headers, which need nothing from us.
//!
//! XORWOW, MRG32k3a, Philox and the first dimensions of Sobol's sequence give NVIDIA's numbers, in its
//! orders. Where that would take NVIDIA's tables, other numbers of the same kind stand in, and it says so.

mod api;
mod distribution;
mod engine;
mod generator;
mod sobol;
