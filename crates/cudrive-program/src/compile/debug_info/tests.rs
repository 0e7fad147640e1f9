//! The reader of DWARF, on what the compiler writes and on damaged copies of that.

use std::collections::HashSet;

use super::read;
use crate::{Arch, Source};

#[test]
fn damaged_debug_information_is_read_without_a_panic() {
    let text = "struct Inner { float x[3]; char tag; };
                struct Outer : Inner { Inner items[9]; Outer* next; int bits : 3; };
                extern \"C\" __global__ void step(Outer outer, const Inner* inner, size_t n) {}";
    let program = Source::new(text).option("-G").no_cache().compile_ptx(Arch::new(8, 0)).unwrap();
    let (ptx, symbols) = (program.ptx().unwrap(), HashSet::from(["step"]));
    let names = read(ptx, &symbols).unwrap().kernels.remove(0).1.into_iter().map(|it| it.name);
    assert_eq!(Vec::from_iter(names), ["outer", "inner", "n"]);

    let lines = Vec::from_iter(ptx.lines().skip_while(|line| !line.contains(".section")));
    let (mut random, mut readable) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..1000 {
        let mut lines = Vec::from_iter(lines.iter().map(|&line| line.to_owned()));
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..lines.len());
            let directive = lines[at].split(' ').next().unwrap_or("");
            lines[at] = format!("{directive} {}", random.u8(..));
        }
        readable += usize::from(read(&lines.join("\n"), &symbols).is_some());
    }
    assert!((100..1000).contains(&readable), "{readable}");
}
