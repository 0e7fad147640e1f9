//! Reads a `printf` format, and writes it again in a form that any `printf` takes apart as we do.

/// The most arguments that CUDA's `printf` takes.
const MAX_ARGUMENTS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Argument {
    /// A number of this many bytes, aligned to as many.
    Number(u32),
    /// A pointer to a string, of which at most this many bytes are printed.
    String(Option<usize>),
}

/// The new format and its arguments, or what the kernel does that cannot be confined.
pub(super) fn rewrite(format: &[u8]) -> Result<(Vec<u8>, Vec<Argument>), &'static str> {
    let (mut text, mut arguments, mut rest) = (Vec::new(), Vec::new(), format);
    // Whether it has a part that CUDA does not document. A string after one could be taken from elsewhere.
    let mut is_unusual = false;
    while let Some(&byte) = rest.split_off_first() {
        text.push(byte);
        if byte != b'%' {
            continue;
        }
        let start = rest;
        take(&mut rest, b"-0#+ ", usize::MAX);
        let width = number(&mut rest);
        let precision = (!take(&mut rest, b".", 1).is_empty()).then(|| number(&mut rest));
        let head = &start[..start.len() - rest.len()];
        let length = take(&mut rest, b"hlLjzt", 2);
        let letter = rest.split_off_first().copied().unwrap_or(0);
        let (argument, length) = match (letter, length) {
            (b'n', _) => return Err("its format has `%n`, which writes through a pointer"),
            (b'c', b"") => (Argument::Number(4), length),
            (b'p', b"") => (Argument::Number(8), length),
            (b's', b"") => {
                let digits = precision.and_then(|it| std::str::from_utf8(it).ok());
                (
                    Argument::String(digits.map(|it| {
                        it.parse().unwrap_or(if it.is_empty() { 0 } else { usize::MAX })
                    })),
                    length,
                )
            }
            (b'c' | b's', _) => return Err("its format has wide characters"),
            _ if b"eEfFgGaA".contains(&letter) => (Argument::Number(8), &b""[..]),
            _ if b"diouxX".contains(&letter) => match length {
                b"" | b"h" | b"hh" => (Argument::Number(4), length),
                b"l" if cfg!(windows) => (Argument::Number(4), &b""[..]),
                _ => (Argument::Number(8), &b"ll"[..]),
            },
            _ => {
                // It is `%%`, or no conversion at all, which is printed as it stands.
                text.push(b'%');
                rest = start.strip_prefix(b"%").unwrap_or(start);
                continue;
            }
        };
        is_unusual |= precision == Some(b"*") || length == b"hh" || letter == b'F';
        if is_unusual && matches!(argument, Argument::String(_)) {
            return Err(
                "its format has a string after `.*`, `hh` or `%F`, which CUDA does not document",
            );
        }
        let stars = [Some(width), precision].into_iter().filter(|it| *it == Some(b"*"));
        arguments.extend(stars.map(|_| Argument::Number(4)).chain([argument]));
        text.extend([head, length, &[letter]].concat());
    }
    if arguments.len() > MAX_ARGUMENTS {
        return Err("its format has more than the 32 arguments that CUDA allows");
    }
    Ok((text, arguments))
}

/// Takes up to `most` bytes that are among `choices`.
fn take<'a>(rest: &mut &'a [u8], choices: &[u8], most: usize) -> &'a [u8] {
    let count = rest.iter().take(most).take_while(|byte| choices.contains(byte)).count();
    rest.split_off(..count).unwrap_or_default()
}

fn number<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    match take(rest, b"*", 1) {
        [] => take(rest, b"0123456789", usize::MAX),
        star => star,
    }
}

#[cfg(test)]
mod tests {
    use super::Argument::{Number, String};
    use super::*;

    #[test]
    fn formats_are_taken_apart_and_made_unambiguous() {
        let (text, arguments) = rewrite(b"%-*d %zu%% %.3s %5.2lf 9%\n%s%").unwrap();
        assert_eq!(text, b"%-*d %llu%% %.3s %5.2f 9%%\n%s%%");
        assert_eq!(
            arguments,
            [Number(4), Number(4), Number(8), String(Some(3)), Number(8), String(None)]
        );
        assert_eq!(rewrite(b"%1$s").unwrap(), (b"%%1$s".to_vec(), vec![]));
        for format in ["%n", "%5ln", "%ls", "%.*s", "%hhd %s", &"%d".repeat(33)] {
            assert!(rewrite(format.as_bytes()).is_err(), "{format}");
        }
    }

    #[test]
    fn rewriting_again_changes_nothing() {
        const PIECES: &[u8] = b"%%%%-0*.19hlzdsfcp $x";
        for seed in 0..20_000_usize {
            let digits = std::iter::successors(Some(seed.wrapping_mul(0x9e37_79b9)), |it| {
                Some(it / PIECES.len())
            });
            let format: Vec<u8> = digits.take(8).map(|it| PIECES[it % PIECES.len()]).collect();
            if let Ok(first) = rewrite(&format) {
                assert_eq!(rewrite(&first.0), Ok(first));
            }
        }
    }
}
