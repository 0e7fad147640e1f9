//! The comments that hold parameters' names and structs' layouts.

use crate::Program;
use crate::program::{Declarations, Declared, declaration_comments};

const CODE: &str = ".version 8.0 .target sm_80 .address_size 64 .const .f32 gain;
    .entry step(.param .align 8 .b8 a[32], .param .u64 b, .param .u64 c, .param .u64 d) { ret; }\n";
const COMMENTS: &str = "\
// cudrive v1 struct #0: 32 {f32 dt@0, int2 mode@4, pointer next@8, byte[16] cells@16, u32[4] cells[0].n@16} Params<int, 2>
// cudrive v1 kernel step: #0 params, &f16x2, *int4 modes, size n
// cudrive v1 variable gain: f32
";

fn declarations(comments: &str) -> Declarations {
    let program = Program::from_ptx(&format!("{CODE}{comments}")).unwrap();
    let parameters = program.kernels()[0].parameters().iter();
    let parameters = parameters.map(|it| it.declaration.clone());
    let variables = vec![("gain".into(), program.variables()[0].declared().clone())];
    Declarations { kernels: vec![("step".into(), parameters.collect())], variables }
}

#[test]
fn what_is_read_is_written_back() {
    assert_eq!(declaration_comments::write(&declarations(COMMENTS)), COMMENTS);
}

#[test]
fn another_version_and_a_wrong_count_are_passed_over() {
    for comments in [COMMENTS.replace("v1", "v2"), COMMENTS.replace(", size n", "")] {
        let parameters = declarations(&comments).kernels.remove(0).1;
        assert!(
            parameters.iter().all(|it| matches!(it.ty, Declared::Unknown) && it.name.is_empty())
        );
    }
}

#[test]
fn a_damaged_comment_gives_no_member_outside_its_struct() {
    let parts =
        ["", "9", "18446744073709551615", "[", "]", "{", "}", "@", ", ", ":", " ", "#0", "é"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let (mut comments, at) = (COMMENTS.to_owned(), random.usize(14..100));
        comments.replace_range(at..at + random.usize(..3), parts[random.usize(..parts.len())]);
        if let Declared::Struct(layout) = &declarations(&comments).kernels[0].1[0].ty {
            assert!(
                layout.members.iter().all(|it| it.offset + it.count * it.ty.size() <= layout.size)
            );
        }
    }
}
