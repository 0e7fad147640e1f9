use super::{Bundle, Entry, Maker, check_any_bytes};
use crate::{Arch, ErrorKind};

const PTX: &str =
    ".version 9.0\n.target sm_75\n.address_size 64\n.entry k(.param .u64 p) { ret; }\n";

fn entry(source: u128, major: u32, compiler: u32) -> Entry {
    Entry::new(source, "a\nkernel", (compiler, 0), Arch::new(major, 0), PTX)
}

fn bundle_of(entries: impl IntoIterator<Item = Entry>) -> Bundle {
    let maker = Maker { release: "1.2.3".into(), kernels: 7 };
    let mut bundle = Bundle { maker, ..Bundle::default() };
    entries.into_iter().for_each(|it| assert!(bundle.insert(it)));
    bundle
}

fn sample() -> [Entry; 3] {
    [entry(9, 7, 12), entry(2, 7, 12), entry(9, 5, 12)]
}

#[test]
fn its_bytes_do_not_depend_on_the_order_of_insertion() {
    let (mut bundle, reversed) = (bundle_of(sample()), bundle_of(sample().into_iter().rev()));
    assert!(!bundle.insert(entry(2, 7, 12)));
    assert_eq!(bundle.to_bytes(), reversed.to_bytes());
    assert_eq!(Bundle::from_bytes("it", &bundle.to_bytes()).unwrap(), bundle);
}

#[test]
fn what_a_shell_calls_an_empty_file_is_an_empty_bundle() {
    for blank in [&b""[..], b"\n", b" \r\n", b"\xef\xbb\xbf\r\n", b"\xff\xfe\r\0\n\0"] {
        assert_eq!(Bundle::from_bytes("it", blank).unwrap(), Bundle::default());
    }
    assert!(Bundle::from_bytes("it", b"x\n").is_err());
}

#[test]
fn another_compiler_replaces_all_of_a_source() {
    let mut bundle = bundle_of(sample());
    let targets = |bundle: &Bundle, source| {
        Vec::from_iter(bundle.entries_of(source).map(|it| it.target().major()))
    };
    assert_eq!(targets(&bundle, 9), [5, 7]);
    assert!(bundle.insert(entry(9, 8, 13)));
    assert_eq!([9, 2, 3].map(|it| targets(&bundle, it)), [vec![8], vec![7], vec![]]);
}

#[test]
fn an_entry_can_be_declared_as_older_ptx() {
    let entry = entry(1, 7, 13);
    assert_eq!(entry.program().unwrap().ptx(), Some(PTX));
    let older = entry.program_for_older_drivers().unwrap();
    assert_eq!(older.ptx(), Some(&*PTX.replace("9.0", "8.0")));
}

#[test]
fn every_cut_and_every_changed_byte_is_refused() {
    let bytes = bundle_of(sample()).to_bytes();
    for at in 1..bytes.len() {
        assert!(Bundle::from_bytes("it", &bytes[..at]).is_err());
        let mut changed = bytes.clone();
        changed[at] ^= 2;
        let error = Bundle::from_bytes("it", &changed).unwrap_err();
        let (kind, start) = match at {
            ..16 => (ErrorKind::InvalidProgram, "it is not a bundle"),
            16..20 => (ErrorKind::Unsupported, "it is a bundle in format"),
            _ => (ErrorKind::InvalidProgram, "it is damaged"),
        };
        assert!(error.kind() == kind && error.to_string().starts_with(start), "{at}: {error}");
    }
}

#[test]
fn mutated_bundles_are_refused_or_read_exactly() {
    let (original, mut random) = (bundle_of(sample()).to_bytes(), fastrand::Rng::with_seed(14));
    for _ in 0..4000 {
        let mut bytes = original.clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            let end = bytes.len().min(at + random.usize(..8));
            match random.u8(..5) {
                0 => bytes[at] = random.u8(..),
                1 => bytes[at] ^= 1 << random.u8(..8),
                2 => bytes[at..end].fill([0, 0xff][random.usize(..2)]),
                3 => _ = bytes.drain(at..end),
                _ => bytes.extend_from_within(at..end),
            }
        }
        check_any_bytes(&bytes);
    }
}
