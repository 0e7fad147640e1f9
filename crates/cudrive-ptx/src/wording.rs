//! How the reports of faults speak, so that the CPU device and a guarded kernel say the same.

use std::ops::Range;

use crate::{Loc, Module, SourcePosition, Span};

/// An address that is nearer to zero than this is taken for a null pointer plus an offset.
pub const NULL_PAGES: u64 = 1 << 20;
/// A report names no buffer for an address that is further than this from all of them.
pub const NEAR: u64 = 1 << 32;
/// The most of an instruction's text that a report quotes.
const MAX_QUOTED: usize = 120;

/// The place of any access to dynamic shared memory of no bytes.
pub const NO_DYNAMIC_SHARED: &str = "dynamic shared memory, of which the launch gave none";
/// For an access to memory that the launch was not given.
pub const EXPORT_ADVICE: &str = "if the kernel is meant to reach this memory, pass it as an argument, or \
    `export` it on this stream and keep the `Exported` until after the launch";
/// For a trap in a kernel that has a grid's barrier.
pub const COOPERATIVE_ADVICE: &str =
    "it synchronises the whole grid, which needs a cooperative launch";

impl Module {
    /// `kernel.cu:12`, and the call that it was inlined at.
    pub fn source_line(&self, loc: Loc) -> String {
        let position =
            |at: SourcePosition| format!("{}:{}", self.file(at.file).unwrap_or("?"), at.line);
        let inlined = loc.inlined_at.map(|call| format!(", inlined at {}", position(call)));
        let own = position(loc.at);
        // The folder of a toolkit's header would push the caller's line out of sight.
        let short =
            own.rsplit_once("/../include/").filter(|_| inlined.is_some()).map_or(&*own, |it| it.1);
        format!("{short}{}", inlined.unwrap_or_default())
    }

    /// `PTX line 32: ld.global.u32 %r2, [%rd4];`
    pub fn quote_line(&self, span: Span) -> String {
        let words: Vec<&str> = self[span].split_whitespace().take(MAX_QUOTED).collect();
        let text: String = words.join(" ").chars().take(MAX_QUOTED).collect();
        format!("PTX line {}: {text}", self.locate(span).line)
    }
}

/// Replaces control characters. Reports quote the kernel's own strings, which must not send escape
/// codes to a terminal or break the layout.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// How far an address is outside a range.
pub fn distance(address: u64, range: &Range<u64>) -> u64 {
    range.start.saturating_sub(address).max(address.saturating_add(1).saturating_sub(range.end))
}

/// How far an access reaches outside `range`, or where inside it the access starts.
pub fn describe_near(address: u64, bytes: u64, range: &Range<u64>, name: &str) -> String {
    let count =
        |bytes: u64| if bytes == 1 { "1 byte".to_owned() } else { format!("{bytes} bytes") };
    let end = address.saturating_add(bytes);
    if address < range.start {
        format!("{} before the start of {name}", count(range.start - address))
    } else if end > range.end {
        format!("{} past the end of {name}", count(end - range.end))
    } else {
        format!("byte {} of {name}", address - range.start)
    }
}

/// An address that is near nothing.
pub fn describe_far(address: u64) -> String {
    format!("address {address:#x}, far from any buffer")
}

/// An address near zero, with the index of an empty argument if there is one.
pub fn describe_null(address: u64, empty: Option<usize>) -> String {
    let hint = empty.map(|index| format!(" (argument {} is empty)", index.saturating_add(1)));
    format!("offset {} from null{}", address as i64, hint.unwrap_or_default())
}

/// How far below zero an `unsigned` index went, if that could have given this address beyond the range.
pub fn wrapped_index(address: u64, range: &Range<u64>, element_size: usize) -> Option<u64> {
    let index = address.checked_sub(range.start)? / element_size.max(1) as u64;
    (1_u64 << 32)
        .checked_sub(index)
        .filter(|below| (1..1 << 16).contains(below) && address >= range.end)
}

/// The address as the result of such an index.
pub fn describe_wrapped(
    address: u64,
    range: &Range<u64>,
    element_size: usize,
    name: &str,
) -> Option<String> {
    wrapped_index(address, range, element_size)
        .map(|below| format!("an unsigned index of -{below} into {name}"))
}

/// `argument 2, 64 × f32`.
pub fn name_argument(index: usize, bytes: usize, element: &str, element_size: usize) -> String {
    format!("argument {}, {} × {element}", index.saturating_add(1), bytes / element_size.max(1))
}

/// What the thread did, and a line on where the assertion is.
pub fn describe_assertion(
    condition: &str,
    file: &str,
    line: u32,
    function: &str,
) -> (String, String) {
    (
        format!("failed an assertion: `{condition}`"),
        format!("the assertion is at {file}:{line}, in `{function}`"),
    )
}

/// An access of `bytes` to a surface of this size, and advice if it is misaligned.
pub fn describe_surface(
    at: &[i64],
    size: &[u32],
    texel: usize,
    bytes: i64,
    wrote: bool,
) -> (String, Option<&'static str>) {
    let (verb, shape) = (
        if wrote { "wrote" } else { "read" },
        Vec::from_iter(size.iter().map(u32::to_string)).join(" × "),
    );
    let rest: String =
        ["y", "z"].iter().zip(&at[1..]).map(|(axis, at)| format!(", {axis} = {at}")).collect();
    let place =
        format!("{bytes} bytes at x = byte {}{rest}, in {shape} texels of {texel} bytes", at[0]);
    if at[0] % bytes == 0 {
        return (format!("{verb} outside a surface: {place}"), None);
    }
    let advice = "a surface's x counts bytes, so multiply it by the texel's size";
    (format!("{verb} a surface at a misaligned place: {place}"), Some(advice))
}

/// The `tile` of `_ZZ6kernelPfE4tile`, as compilers name a variable that is declared in a function.
pub fn local_name(symbol: &str) -> &str {
    let mut candidates =
        symbol.match_indices('E').filter(|_| symbol.starts_with("_ZZ")).filter_map(|(at, _)| {
            let rest = &symbol[at + 1..];
            let (length, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
            let (name, suffix) = rest.split_at_checked(length.parse().ok()?)?;
            suffix.chars().all(|c| c == '_' || c.is_ascii_digit()).then_some(name)
        });
    candidates.next_back().unwrap_or(symbol)
}
