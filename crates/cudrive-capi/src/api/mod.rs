//! The exported functions, by subject. Each reads its arguments, and calls the layers beneath.
//!
//! A function that the driver and the runtime both have, with one signature, is defined once.

mod allocation;
mod array;
mod capture;
mod context;
mod copy;
mod copy_driver;
mod copy_runtime;
mod device;
mod error;
mod error_names;
mod event;
mod fill;
mod function;
mod graph;
mod launch;
mod lookup;
mod managed;
mod mapping;
mod module;
mod pointer;
mod pool;
mod registration;
mod stream;
mod texture;
mod unsupported;
