//! Tests of [`Program`] on real compiler output. `data/README.md` says how that was made.

mod cubins;
mod declarations;
mod early;
mod fatbins;
mod names;
mod ptx;
mod text;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};

use super::{Format, Program};
use crate::{Arch, ErrorKind, Result};

const PTX: &str = include_str!("data/sample.ptx");
const CUBIN: &[u8] = include_bytes!("data/sample.sm_90.cubin");
const HOPPER: Arch = Arch::new(9, 0);

fn module(text: &str) -> Result<Program> {
    Program::from_ptx(&format!(".version 8.0\n.target sm_80\n.address_size 64\n{text}"))
}

fn signatures(program: &Program) -> Vec<String> {
    let mut signatures: Vec<_> = program.kernels().iter().map(ToString::to_string).collect();
    signatures.sort();
    signatures
}

/// The message that `bytes` are refused with.
#[track_caller]
fn refusal(bytes: &[u8]) -> String {
    let error = Program::from_bytes(bytes).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidProgram, "{error}");
    error.to_string()
}

fn patched(bytes: &[u8], offset: usize, patch: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[offset..][..patch.len()].copy_from_slice(patch);
    bytes
}

/// Whatever a few changed bytes make of `original`, it is refused, or described consistently.
fn survives_damage(original: &[u8]) {
    let config = ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let edits = prop::collection::vec(any::<(Index, u8)>(), 1..8);
    let result = TestRunner::new(config).run(&edits, |edits| {
        let mut bytes = original.to_vec();
        edits.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
        match Program::from_bytes(&bytes) {
            Err(error) => prop_assert!(error.to_string().len() < 1000),
            Ok(program) => {
                for kernel in program.kernels() {
                    prop_assert!(program.kernel(kernel.symbol()).is_ok());
                    let mut pairs = kernel.parameters().windows(2);
                    prop_assert!(pairs.all(|it| it[0].offset + it[0].size <= it[1].offset));
                }
            }
        }
        Ok(())
    });
    result.unwrap();
}
