//! Finds the variables that host code copies to.

use std::collections::BTreeSet;

use crate::compile::scan::tokens::{Token, Tokens};

/// The unqualified names that a preprocessed source gives to `cudaMemcpyToSymbol` or `cudaGetSymbolAddress`.
pub(super) fn targets(text: &str) -> BTreeSet<&str> {
    let calls = |function, opening| {
        text.match_indices(function).filter_map(move |(at, _)| argument(text, at, opening))
    };
    calls("cudaMemcpyToSymbol", b'(').chain(calls("cudaGetSymbolAddress", b',')).collect()
}

/// The argument that follows this punctuation in the call at `at`, if it is a name.
fn argument(text: &str, at: usize, opening: u8) -> Option<&str> {
    let mut tokens = Tokens { text, at }
        .map(|it| it.1)
        .filter(|it| *it != Token::Newline)
        .skip(1)
        .take(64)
        .peekable();
    tokens.peek().filter(|it| **it == Token::Punct(b'('))?;
    tokens.find(|it| *it == Token::Punct(opening))?;
    let mut name = "";
    loop {
        match tokens.next()? {
            Token::Word(word) if name.is_empty() => name = word,
            Token::Punct(b':') => name = "",
            Token::Punct(b',' | b')' | b'<' | b'[') => {
                return Some(name).filter(|it| !it.is_empty());
            }
            _ => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_calls_name_a_target() {
        let text = r#"
            int cudaMemcpyToSymbol(const T& symbol, void* src) { ::cudaMemcpyToSymbol((void*)&symbol, src); }
            int cudaGetSymbolAddress(void** to, const void* symbol);
            cudaMemcpyToSymbol(w, h); cudaMemcpyToSymbol(each<float>, h); cudaGetSymbolAddress((void**)&p, far);
            cudaMemcpyToSymbolAsync (
                ::ns::table, h); puts("cudaMemcpyToSymbol failed"); cudaMemcpyToSymbol("#;
        assert_eq!(Vec::from_iter(super::targets(text)), ["each", "far", "table", "w"]);
    }
}
