//! The header and the module-scope directives.

use super::{Parser, Result};
use crate::lexer::Kind;
use crate::{Alias, Linkage, Module, SourceFile, Target};

impl Parser<'_> {
    pub(super) fn module(mut self) -> Result<Module> {
        self.version = self.version()?;
        if self.peek() != ".target" {
            return Err(self.expected("`.target` after `.version`"));
        }
        let mut target = Target::default();
        let mut address_size = 32;
        let (mut variables, mut files) = (Vec::new(), Vec::new());
        while self.token.kind != Kind::End {
            match self.peek() {
                ".target" => self.target(&mut target)?,
                ".address_size" => address_size = self.address_size()?,
                ".file" => files.push(self.file()?),
                ".section" => self.section()?,
                ".pragma" => _ = self.pragma()?,
                ".alias" => self.alias()?,
                ".version" => {
                    let message = "a second `.version`: modules are linked, not joined as text";
                    return Err(self.error(self.token.span, message));
                }
                _ => self.declaration("a kernel, function or variable", |v| variables.push(v))?,
            }
        }
        let Self { version, functions, aliases, .. } = self;
        let text = self.text.into();
        Ok(Module { text, version, target, address_size, variables, functions, aliases, files })
    }

    fn version(&mut self) -> Result<(u32, u32)> {
        if !self.eat_text(".version") {
            return Err(self.expected("`.version` at the start of PTX"));
        }
        let version = (self.peek().split_once('.'))
            .and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()))
            .ok_or_else(|| self.expected("a version such as 8.0"))?;
        self.advance();
        Ok(version)
    }

    /// A later `.target` can raise the architecture.
    pub(super) fn target(&mut self, target: &mut Target) -> Result<()> {
        let directive = self.advance();
        for word in self.list(|parser| parser.take(Kind::Word, "a target such as sm_80"))? {
            match architecture(&self.text[word.range()]) {
                Some((sm, suffix)) if sm >= target.sm => {
                    (target.name, target.sm, target.suffix) = (word, sm, suffix);
                }
                Some(_) => {}
                None => target.options.push(word),
            }
        }
        if target.sm == 0 {
            let span = directive.to(self.previous);
            return Err(self.error(span, "`.target` needs an architecture such as sm_80"));
        }
        Ok(())
    }

    fn address_size(&mut self) -> Result<u32> {
        self.advance();
        match self.count("an address size")? {
            bits @ (32 | 64) => Ok(bits),
            _ => Err(self.error(self.previous, "the address size must be 32 or 64")),
        }
    }

    /// Variables with their semicolon, which go to `declare`, or a function.
    pub(super) fn declaration(
        &mut self,
        what: &str,
        declare: impl FnMut(crate::Variable),
    ) -> Result<()> {
        let linkage = match self.peek() {
            ".visible" => Linkage::Visible,
            ".extern" => Linkage::Extern,
            ".weak" => Linkage::Weak,
            ".common" => Linkage::Common,
            _ => Linkage::Internal,
        };
        if linkage != Linkage::Internal {
            self.advance();
        }
        match self.peek() {
            ".entry" | ".func" => self.function(linkage),
            _ => self.variables(linkage, what, declare),
        }
    }

    pub(super) fn alias(&mut self) -> Result<()> {
        self.advance();
        let name = self.take(Kind::Word, "a function's name")?;
        self.expect(b',')?;
        let target = self.take(Kind::Word, "a function's name")?;
        self.expect(b';')?;
        self.aliases.push(Alias { name, target });
        Ok(())
    }

    /// Tells whether it starts with `"nounroll"`.
    pub(super) fn pragma(&mut self) -> Result<bool> {
        self.advance();
        let is_no_unroll = self.peek() == "\"nounroll\"";
        self.list(|parser| parser.take(Kind::String, "a string"))?;
        self.expect(b';').map(|_| is_no_unroll)
    }

    fn file(&mut self) -> Result<SourceFile> {
        self.advance();
        let index = self.count("a file's number")?;
        let quoted = &self.text[self.take(Kind::String, "a path in quotes")?.range()];
        while self.eat(b',') {
            self.count::<u64>("a file's time or size")?;
        }
        Ok(SourceFile { index, path: unescape(&quoted[1..quoted.len() - 1]) })
    }

    /// Skips DWARF data, which only a debugger reads.
    fn section(&mut self) -> Result<()> {
        self.advance();
        while matches!(self.token.kind, Kind::Dotted | Kind::Word) {
            self.advance();
        }
        self.expect(b'{')?;
        while let Kind::Dotted
        | Kind::Word
        | Kind::Number
        | Kind::Punct(b',' | b':' | b'+' | b'-') = self.token.kind
        {
            self.advance();
        }
        self.expect(b'}').map(drop)
    }
}

/// The number and the letter of `sm_90a` or `compute_90a`.
fn architecture(word: &str) -> Option<(u32, Option<char>)> {
    let number = word.strip_prefix("sm_").or(word.strip_prefix("compute_"))?;
    let suffix = number.chars().last().filter(char::is_ascii_lowercase);
    Some((number[..number.len() - usize::from(suffix.is_some())].parse().ok()?, suffix))
}

/// Undoes the escapes that compilers put in paths: `\\`, and `\303` for a byte beyond ASCII.
fn unescape(path: &str) -> String {
    let mut bytes = Vec::with_capacity(path.len());
    let mut rest = path.as_bytes();
    loop {
        let (byte, length) = match *rest {
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4)
            }
            [byte, ..] => (byte, 1),
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
