//! The bytes of a DWARF section, which PTX spells as lines such as `.b8 1,17`.

/// The section called `name`. A label, whose address only the assembler knows, becomes 0.
pub(super) fn bytes_of(ptx: &str, name: &str) -> Option<Vec<u8>> {
    let mut lines = ptx.lines().map(str::trim);
    lines.find(|line| line.strip_prefix(".section").is_some_and(|rest| rest.trim() == name))?;
    let mut bytes = Vec::new();
    for line in lines {
        let line = line.split("//").next().unwrap_or(line).trim_end();
        let (directive, values) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let width = match directive {
            "}" => return Some(bytes),
            ".b8" => 1,
            ".b16" => 2,
            ".b32" => 4,
            ".b64" => 8,
            _ => continue,
        };
        for value in values.split(',') {
            bytes.extend(&value.trim().parse::<i128>().unwrap_or(0).to_le_bytes()[..width]);
        }
    }
    None
}
