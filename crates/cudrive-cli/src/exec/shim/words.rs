//! Command lines as NVIDIA's tools read them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// If `word` is an option with one of `names`, its value: what follows `=`, or else the next of `rest`.
pub fn value(
    word: &OsStr,
    names: &[&str],
    rest: &mut impl Iterator<Item = OsString>,
) -> Option<OsString> {
    names.iter().find_map(|name| match word.as_bytes().strip_prefix(name.as_bytes())? {
        [] => rest.next(),
        [b'=', value @ ..] => Some(OsStr::from_bytes(value).into()),
        _ => None,
    })
}

pub fn is_any(word: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|name| word == *name)
}

/// The words of an options file or a variable. Quotes and backslashes work as in a shell.
pub fn split(text: &[u8]) -> Vec<OsString> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'"' | b'\'', None) => (quote, word) = (Some(byte), word.or(Some(Vec::new()))),
            _ if Some(byte) == quote => quote = None,
            (b'\\', None | Some(b'"')) => word.get_or_insert_default().extend(bytes.next()),
            (_, None) if byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.into_iter().chain(word).map(OsString::from_vec).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_words_come_back() {
        assert_eq!(split(br#" -I"a b"  '' c\ d "\"" 'e"#), ["-Ia b", "", "c d", "\"", "e"]);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let mut word = || Vec::from_iter((0..4).map(|_| b"a \n'\"\\\xff"[random.usize(..7)]));
            let words = [word(), word()];
            let escaped =
                words.each_ref().map(|it| Vec::from_iter(it.iter().flat_map(|&b| [b'\\', b])));
            assert_eq!(split(&escaped.join(&b' ')), words.clone().map(OsString::from_vec));
            assert!(split(&words[0]).len() <= 2);
        }
    }
}
