//! Any bytes are refused, or are exactly those of a bundle of array kernels, whose entries can be unpacked.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    cudrive_program::bundle::check_any_bytes(bytes);
});
