//! Reads and writes real files.

use cudrive_npy::{Error, Header, Reader, write};

fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let text = format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [&b"\x93NUMPY\x01\0"[..], &(text.len() as u16).to_le_bytes(), text.as_bytes(), data].concat()
}

fn read(contents: &[u8]) -> Result<(Header, Vec<u8>), Error> {
    let file = tempfile::Builder::new().suffix("x.npy").tempfile().unwrap();
    std::fs::write(&file, contents).unwrap();
    let reader = Reader::open(&file)?;
    let (header, mut data) = (reader.header().clone(), vec![0; reader.header().bytes()]);
    reader.read_into(&mut data)?;
    Ok((header, data))
}

#[test]
fn what_is_written_reads_back() {
    for (kind, size, name) in
        [('i', 1, "int8"), ('u', 8, "uint64"), ('f', 2, "float16"), ('c', 16, "complex128")]
    {
        for shape in [vec![], vec![0, 3], vec![7], vec![100, 3, 50]] {
            let (header, mut file) = (Header { kind, size, shape }, Vec::new());
            let data: Vec<_> = (0..header.bytes()).map(|at| (at % 251) as u8).collect();
            write(&header, &data, &mut file).unwrap();
            assert_eq!(header.type_name(), name);
            assert_eq!(read(&file).unwrap(), (header, data));
            for (rest, part) in [(&[0][..], "goes on after its"), (&file, "a second array")] {
                let error = read(&[&file, rest].concat()).unwrap_err().to_string();
                assert!(error.contains(part), "{error}");
            }
        }
    }
}

#[test]
fn data_arrives_in_the_hosts_form() {
    let data = |file: Vec<u8>| read(&file).unwrap().1;
    let parts = [1.0_f32, -2.0];
    assert_eq!(
        data(npy(">c8", "False", "(1,)", parts.map(f32::to_be_bytes).as_flattened())),
        parts.map(f32::to_ne_bytes).as_flattened()
    );
    let stored = [0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11];
    assert_eq!(data(npy("|u1", "True", "(2, 3, 2)", &stored)), Vec::from_iter(0..12));
    assert_eq!(data(npy("<f4", "True", "(0, 3)", &[])), []);
    assert_eq!(data(npy("|b1", "False", "(3,)", &[0, 1, 200])), [0, 1, 1]);
}

#[test]
fn errors_name_the_file_and_the_cause() {
    for (descr, shape, part) in [
        ("<f4", "(3,)", "is cut short: float32[3] takes 12 bytes, and 8 follow"),
        ("<f8", "(0, 4611686018427387904)", "is too large"),
        ("<M8[ns]", "(1,)", "holds datetime64 (`<M8[ns]`)"),
        ("<m8[s]", "(1,)", "holds timedelta64"),
        ("<U2", "(1,)", "holds strings"),
        ("<f0", "(1,)", "has a damaged header"),
    ] {
        let error = read(&npy(descr, "False", shape, &[0; 8])).unwrap_err();
        assert!(error.to_string().contains(&format!("x.npy {part}")), "{error}");
        assert!(!error.is_io());
    }
    let error = Reader::open("gone.npy").unwrap_err();
    assert!(error.is_io() && error.to_string().starts_with("cannot read gone.npy: "));
}

#[test]
fn what_numpy_could_not_read_is_not_written() {
    for (kind, size, shape) in
        [('f', 4, vec![2]), ('S', 4, vec![1]), ('c', 4, vec![1]), ('f', 4, vec![1; 65])]
    {
        let mut file = Vec::new();
        assert!(write(&Header { kind, size, shape }, &[0; 4], &mut file).is_err());
        assert_eq!(file, []);
    }
}
