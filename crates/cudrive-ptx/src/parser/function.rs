//! Kernels and functions: their headers, and every statement that is not an instruction.

use super::{KNOWN_VERSION, Parser, Result};
use crate::lexer::Kind;
use crate::{
    Function, Linkage, Loc, Prototype, SourcePosition, Space, Span, Statement, Target, Targets,
    Tuning,
};

impl Parser<'_> {
    /// From `.entry` or `.func` to the end of the body, or of the declaration.
    pub(super) fn function(&mut self, linkage: Linkage) -> Result<()> {
        let is_kernel = self.peek() == ".entry";
        self.advance();
        if self.peek() == ".attribute" {
            self.attributes()?;
        }
        let returns = if is_kernel { Vec::new() } else { self.parameters()? };
        let name = self.take(Kind::Word, "a name")?;
        let parameters = self.parameters()?;
        if is_kernel && let Some(register) = parameters.iter().find(|p| p.space != Space::Param) {
            return Err(self.error(register.name, "a kernel's parameter must be in `.param` space"));
        }
        let tuning = self.tuning()?;
        let body = if self.depth == 0 && self.eat(b'{') {
            Some(self.nested(Self::block)?)
        } else if self.eat(b';') || self.ends_declaration(linkage) {
            None
        } else {
            return Err(self.expected(if self.depth == 0 { "`{` or `;`" } else { "`;`" }));
        };
        let function = Function { name, is_kernel, linkage, returns, parameters, tuning, body };
        self.functions.push(function);
        Ok(())
    }

    /// A declaration may leave out its semicolon. At the very end of the text, though, one that
    /// is not `.extern` is a definition that was cut short.
    fn ends_declaration(&self, linkage: Linkage) -> bool {
        match self.token.kind {
            Kind::Dotted => true,
            Kind::Punct(b'{') => false,
            _ => self.depth > 0 || linkage == Linkage::Extern,
        }
    }

    fn tuning(&mut self) -> Result<Tuning> {
        let mut tuning = Tuning::default();
        loop {
            match self.peek() {
                ".maxntid" => tuning.max_threads = Some(self.extent()?),
                ".reqntid" => tuning.required_threads = Some(self.extent()?),
                ".reqnctapercluster" => tuning.required_cluster = Some(self.extent()?),
                ".maxnreg" => tuning.max_registers = Some(self.setting()?),
                ".minnctapersm" | ".maxnctapersm" => tuning.min_blocks = Some(self.setting()?),
                ".maxclusterrank" => tuning.max_cluster_rank = Some(self.setting()?),
                ".abi_preserve" | ".abi_preserve_control" | ".local_maxnreg" => {
                    self.setting()?;
                }
                ".pragma" => _ = self.pragma()?,
                _ if self.eat_text(".explicitcluster") => tuning.explicit_cluster = true,
                _ if self.eat_text(".blocksareclusters") => tuning.blocks_are_clusters = true,
                _ if self.eat_text(".noreturn") => tuning.no_return = true,
                // A newer ISA may have more of these, and a newer driver knows them.
                _ if self.version > KNOWN_VERSION && self.eat_dotted().is_some() => {
                    while let Kind::Number | Kind::String | Kind::Punct(b',') = self.token.kind {
                        self.advance();
                    }
                }
                _ => return Ok(tuning),
            }
        }
    }

    /// A directive with one number.
    fn setting(&mut self) -> Result<u32> {
        self.advance();
        self.count("a count")
    }

    /// A directive with one to three numbers.
    fn extent(&mut self) -> Result<[u32; 3]> {
        let mut extent = [self.setting()?, 1, 1];
        for dimension in &mut extent[1..] {
            if self.eat(b',') {
                *dimension = self.count("a count")?;
            }
        }
        Ok(extent)
    }

    /// The statements after `{`, and the `}`.
    fn block(&mut self) -> Result<Vec<Statement>> {
        let open = self.previous;
        let mut body = Vec::new();
        while !self.eat(b'}') {
            match self.token.kind {
                Kind::Punct(b'{') => {
                    self.advance();
                    body.push(Statement::Block(self.nested(Self::block)?));
                }
                Kind::End => {
                    return Err(self.error(open, "this `{` is never closed: the text ends first"));
                }
                _ => self.statement(&mut body)?,
            }
        }
        Ok(body)
    }

    /// Kept apart from `block`, so that its large frame is not paid for each level of nesting.
    #[inline(never)]
    fn statement(&mut self, body: &mut Vec<Statement>) -> Result<()> {
        const WHAT: &str = "an instruction, label or declaration";
        match self.token.kind {
            Kind::Word => {
                let word = self.advance();
                body.push(match self.eat(b':') {
                    true => self.labelled(word)?,
                    false => Statement::Instruction(self.instruction(word, None, word)?),
                });
            }
            Kind::Punct(b'@') => body.push(Statement::Instruction(self.guarded_instruction()?)),
            _ => match self.peek() {
                ".loc" => body.push(Statement::Loc(self.loc()?)),
                ".pragma" => body.extend(self.pragma()?.then_some(Statement::NoUnroll)),
                ".alias" => self.alias()?,
                ".target" => self.target(&mut Target { sm: u32::MAX, ..Target::default() })?,
                _ => self.declaration(WHAT, |v| body.push(Statement::Variable(Box::new(v))))?,
            },
        }
        Ok(())
    }

    /// What `name:` stands for.
    fn labelled(&mut self, name: Span) -> Result<Statement> {
        Ok(if self.eat_text(".callprototype") {
            let returns = self.parameters()?;
            self.take(Kind::Word, "`_`")?;
            let parameters = self.parameters()?;
            self.tuning()?;
            self.expect(b';')?;
            Statement::Prototype(Box::new(Prototype { name, returns, parameters }))
        } else if self.eat_text(".calltargets") {
            Statement::CallTargets(self.targets(name)?)
        } else if self.eat_text(".branchtargets") {
            Statement::BranchTargets(self.targets(name)?)
        } else {
            Statement::Label(name)
        })
    }

    fn targets(&mut self, name: Span) -> Result<Targets> {
        let targets = self.list(|p| Ok((p.take(Kind::Word, "a name")?, p.name_count()?)))?;
        self.expect(b';')?;
        Ok(Targets { name, targets })
    }

    fn loc(&mut self) -> Result<Loc> {
        self.advance();
        let mut loc = Loc { at: self.source_position()?, inlined_at: None };
        while self.eat(b',') {
            if self.eat_text("inlined_at") {
                loc.inlined_at = Some(self.source_position()?);
            } else if self.eat_text("function_name") {
                if self.eat_dotted().is_none() {
                    self.take(Kind::Word, "a label")?;
                }
                if self.eat(b'+') {
                    self.count::<u64>("an offset")?;
                }
            } else {
                return Err(self.expected("`function_name` or `inlined_at`"));
            }
        }
        Ok(loc)
    }

    fn source_position(&mut self) -> Result<SourcePosition> {
        Ok(SourcePosition {
            file: self.count("a file's number")?,
            line: self.count("a line number")?,
            column: self.count("a column number")?,
        })
    }
}
