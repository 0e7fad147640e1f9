//! Finds the variables that host code copies to.

use std::collections::BTreeSet;

use crate::compile::scan::tokens::{Token, Tokens};

/// The unqualified names that are the first argument of `cudaMemcpyToSymbol` in a preprocessed source.
pub(super) fn targets(text: &str) -> BTreeSet<&str> {
    let target = |(at, _)| {
        let mut tokens =
            Tokens { text, at }.map(|it| it.1).filter(|it| *it != Token::Newline).skip(1);
        let mut name = tokens.next().filter(|it| *it == Token::Punct(b'(')).map(|_| "")?;
        loop {
            match tokens.next()? {
                Token::Word(word) if name.is_empty() => name = word,
                Token::Punct(b':') => name = "",
                Token::Punct(b',') => return Some(name).filter(|it| !it.is_empty()),
                _ => return None,
            }
        }
    };
    text.match_indices("cudaMemcpyToSymbol").filter_map(target).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_calls_name_a_target() {
        let text = "cudaError_t cudaMemcpyToSymbol(const T& symbol, void* src) { ::cudaMemcpyToSymbol((void*)&symbol, src); }
            cudaMemcpyToSymbol(w, h); cudaMemcpyToSymbolAsync (\n::ns::table, h); puts(\"cudaMemcpyToSymbol failed\"); cudaMemcpyToSymbol(";
        assert_eq!(Vec::from_iter(super::targets(text)), ["table", "w"]);
    }
}
