//! Walks one function's statements, keeping its scopes, labels and blocks.

use cudrive_ptx::{
    self as ptx, Instruction, Loc, Operand, SourcePosition, Statement, Targets, Variable,
};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Block, Body, Exit, FIXED, MAX_INSTRUCTIONS, MAX_LOCAL, PINNED, Result, Unit};
use crate::code::{Class, Fixed, Inst, Kind, Origin, Slot};
use crate::link::{FunctionId, LoadError, VariableId};
use crate::scalar::Type;

/// The most names that one `%r<N>` may declare. Only those that are used cost anything.
const MAX_REGISTER_COUNT: u32 = 1 << 24;

pub(super) type Slots = SmallVec<[Slot; 4]>;

/// What a name inside a function stands for.
#[derive(Clone, Debug)]
pub(super) enum Binding<'a> {
    /// One slot for a scalar, one for each element of a vector, or the halves of a `.b128`.
    Register {
        slots: Slots,
        ty: ptx::Type,
    },
    /// A call's argument or result, in 64-bit words.
    Words {
        words: Slots,
        bytes: u64,
    },
    /// A place in the function's frame.
    Frame {
        offset: u64,
        variable: &'a Variable,
    },
    KernelParam {
        offset: u32,
        variable: &'a Variable,
    },
    /// A shared, global or constant variable.
    Memory {
        id: VariableId,
        variable: &'a Variable,
    },
    Function(FunctionId),
    Label(usize),
    Targets(&'a Targets),
}

#[derive(Default)]
struct Scope<'a> {
    names: HashMap<&'a str, Binding<'a>>,
    /// The `%r<N>` declarations, by prefix.
    numbered: HashMap<&'a str, &'a Variable>,
}

/// An instruction with its opcode and modifiers as text.
pub(super) struct Parts<'a, 'm> {
    pub opcode: &'a str,
    pub modifiers: &'m [&'a str],
    pub operands: &'a [Operand],
}

impl Parts<'_, '_> {
    pub fn has(&self, word: &str) -> bool {
        self.modifiers.contains(&word)
    }

    pub fn unsupported(&self) -> LoadError {
        let words: Vec<&str> =
            std::iter::once(self.opcode).chain(self.modifiers.iter().copied()).collect();
        LoadError::unsupported(format_args!("`{}`", words.join(".")))
    }

    pub fn bad_operands(&self) -> LoadError {
        LoadError::new(format!("`{}` has the wrong number or kind of operands", self.opcode))
    }

    /// Refuses modifiers that are not among the space-separated `known`.
    pub fn allow(&self, known: &str) -> Result<()> {
        let is_known = |word: &&str| known.split(' ').any(|known| known == *word);
        if self.modifiers.iter().all(is_known) { Ok(()) } else { Err(self.unsupported()) }
    }
}

pub(super) struct Builder<'a, 'u> {
    pub unit: &'u mut Unit<'a>,
    pub module: &'a ptx::Module,
    pub function: &'a ptx::Function,
    pub origin: Origin,
    scopes: Vec<Scope<'a>>,
    blocks: Vec<Block>,
    current: usize,
    classes: Vec<Class>,
    /// For a position inside inlined code, the call in this function that it came from.
    outermost: HashMap<SourcePosition, SourcePosition>,
    pub frame_pointer: Slot,
    pub frame_bytes: u64,
    pub frame_alignment: u64,
    /// Whether a `.param` variable lies in the frame, so that `ld.param` through a register may
    /// mean it.
    pub has_framed_param: bool,
    /// The names that a `mov` or `cvta` takes the address of.
    pub addressed: foldhash::HashSet<&'a str>,
    pub carry: Slot,
    /// Where `ret` goes.
    pub epilogue: usize,
}

impl<'a, 'u> Builder<'a, 'u> {
    /// Lowers one function. An error comes with its origin and not its line, since finding that
    /// takes a pass over the text and some errors are never shown.
    pub fn build(
        unit: &'u mut Unit<'a>,
        id: FunctionId,
    ) -> std::result::Result<Body, (LoadError, Origin)> {
        let (module, function) =
            (unit.program.symbols.module(id.module), unit.program.symbols.function(id));
        let mut builder = Builder {
            origin: unit.origin_of(id),
            unit,
            module,
            function,
            scopes: vec![Scope::default()],
            blocks: Vec::new(),
            current: 0,
            classes: Vec::new(),
            outermost: HashMap::default(),
            frame_pointer: 0,
            frame_bytes: 0,
            frame_alignment: 16,
            has_framed_param: false,
            addressed: Default::default(),
            carry: 0,
            epilogue: 0,
        };
        builder.lower_function().map_err(|error| (error, builder.origin))?;
        Ok(Body {
            blocks: builder.blocks,
            classes: builder.classes,
            frame_bytes: builder.frame_bytes,
        })
    }

    fn lower_function(&mut self) -> Result<()> {
        let (heading, body) = (self.origin, self.function.body.as_deref().unwrap_or_default());
        let [prologue, start, epilogue] = [(); 3].map(|()| self.new_block());
        (self.epilogue, self.carry) = (epilogue, self.temporary(Class::Pred));
        self.find_addressed();
        self.current = start;
        self.receive_parameters()?;
        self.statements(body)?;
        self.leave(Exit::Jump(epilogue), prologue);
        // The frame's size is known only now.
        self.origin = heading;
        let saved = self.open_frame()?;
        self.leave(Exit::Jump(start), epilogue);
        let exit = self.close_frame(saved)?;
        self.leave(exit, epilogue);
        Ok(())
    }

    fn statements(&mut self, body: &'a [Statement]) -> Result<()> {
        let module = self.module;
        self.scopes.push(Scope::default());
        for statement in body {
            let (name, binding) = match statement {
                Statement::Label(name) => (*name, Binding::Label(self.new_block())),
                Statement::BranchTargets(targets) => (targets.name, Binding::Targets(targets)),
                _ => continue,
            };
            if self.bind(&module[name], binding).is_some() {
                self.origin.span = name;
                return Err(LoadError::new(format!(
                    "the label `{}` is defined twice",
                    &module[name]
                )));
            }
        }
        for statement in body {
            match statement {
                Statement::Instruction(instruction) => self.instruction(instruction)?,
                Statement::Label(name) => {
                    let block = self.label(&module[*name])?;
                    self.leave(Exit::Jump(block), block);
                }
                Statement::Variable(variable) => {
                    self.origin.span = variable.name;
                    self.declare(variable)?;
                }
                Statement::Block(inner) => self.statements(inner)?,
                Statement::Loc(loc) => self.locate(*loc),
                Statement::NoUnroll
                | Statement::Prototype(_)
                | Statement::CallTargets(_)
                | Statement::BranchTargets(_) => {}
            }
            self.check_size()?;
        }
        self.scopes.pop();
        Ok(())
    }

    pub fn check_size(&self) -> Result<()> {
        if self.unit.instructions > MAX_INSTRUCTIONS {
            return Err(LoadError::unsupported(format_args!(
                "kernels of over {MAX_INSTRUCTIONS} instructions"
            )));
        }
        Ok(())
    }

    fn locate(&mut self, loc: Loc) {
        let inlined_at =
            loc.inlined_at.map(|call| self.outermost.get(&call).copied().unwrap_or(call));
        match inlined_at {
            Some(call) => self.outermost.insert(loc.at, call),
            None => self.outermost.remove(&loc.at),
        };
        if loc.at.line != 0 {
            self.origin.loc = Some(Loc { at: loc.at, inlined_at });
        }
    }

    /// A guard becomes a branch around the instruction, so that nothing later has to know of
    /// guards.
    fn instruction(&mut self, instruction: &'a Instruction) -> Result<()> {
        let module = self.module;
        self.origin.span = instruction.span;
        let modifiers: SmallVec<[&str; 8]> =
            instruction.modifiers.iter().map(|&word| &module[word]).collect();
        let parts = Parts {
            opcode: &module[instruction.opcode],
            modifiers: &modifiers,
            operands: &instruction.operands,
        };
        let Some(guard) = instruction.guard else { return self.unguarded(&parts) };
        let predicate = self.named_source(guard.name, Type::Pred)?;
        let (guarded, after) = (self.new_block(), self.new_block());
        let targets = if guard.negated { [guarded, after] } else { [after, guarded] };
        self.leave(Exit::Branch { predicate, targets }, guarded);
        self.unguarded(&parts)?;
        self.leave(Exit::Jump(after), after);
        Ok(())
    }

    fn unguarded(&mut self, parts: &Parts<'a, '_>) -> Result<()> {
        match parts.opcode {
            "mov" => self.mov(parts),
            "ld" | "ldu" => self.load(parts),
            "st" => self.store(parts),
            "atom" | "red" => self.atomic(parts),
            "tex" | "tld4" | "txq" | "suld" | "sust" | "sured" | "suq" => self.image(parts),
            "cvta" => self.convert_address(parts),
            "isspacep" => self.test_space(parts),
            "cp" => self.copy_async(parts),
            "mbarrier" => self.mbarrier(parts),
            "bra" | "brx" | "ret" | "exit" | "trap" | "brkpt" => self.control(parts),
            "call" => self.call(parts),
            "alloca" | "stacksave" | "stackrestore" => self.stack(parts),
            "bar" | "barrier" => self.barrier(parts),
            "shfl" | "vote" | "match" | "redux" | "elect" => self.exchange(parts),
            "mma" | "wmma" | "movmatrix" | "ldmatrix" | "stmatrix" => self.matrix(parts),
            "activemask" | "membar" | "fence" | "nanosleep" | "createpolicy" => self.simple(parts),
            // Hints about caches, registers, profilers and overlapping launches change no result.
            "prefetch" | "prefetchu" | "applypriority" | "discard" | "pmevent" | "setmaxnreg"
            | "griddepcontrol" => Ok(()),
            _ => self.arithmetic(parts),
        }
    }

    pub fn declare(&mut self, variable: &'a Variable) -> Result<()> {
        let name = &self.module[variable.name];
        match variable.count {
            Some(count) if count > MAX_REGISTER_COUNT => Err(LoadError::new(format!(
                "`{name}<{count}>` declares more than {MAX_REGISTER_COUNT} names"
            ))),
            Some(_)
                if matches!(
                    variable.space,
                    ptx::Space::Reg | ptx::Space::Param | ptx::Space::Local
                ) =>
            {
                self.innermost().numbered.insert(name, variable);
                Ok(())
            }
            Some(_) => Err(LoadError::unsupported("numbered names outside registers and frames")),
            None => {
                let binding = self.storage(name, variable)?;
                if let Binding::Words { words, .. } = &binding {
                    // Without an initial value, a word that is written in parts would be live from
                    // the function's start.
                    let zero = self.constant(0);
                    words.iter().for_each(|&word| self.emit(Kind::Move, &[word], &[zero]));
                }
                self.bind(name, binding);
                Ok(())
            }
        }
    }

    pub fn storage(&mut self, name: &str, variable: &'a Variable) -> Result<Binding<'a>> {
        Ok(match variable.space {
            _ if variable.ty.is_opaque() => {
                return Err(LoadError::unsupported("texture and surface references"));
            }
            ptx::Space::Reg if variable.dimensions.is_empty() => {
                let (class, count) = match variable.ty {
                    ptx::Type::Pred => (Class::Pred, variable.vector),
                    ptx::Type::B128 => (Class::Wide, 2),
                    ty => (if ty.size() == 8 { Class::Wide } else { Class::Word }, variable.vector),
                };
                Binding::Register {
                    slots: (0..count).map(|_| self.temporary(class)).collect(),
                    ty: variable.ty,
                }
            }
            ptx::Space::Param if !self.addressed.contains(name) && !variable.is_unsized() => {
                let count = super::call::word_count(variable.size())?;
                self.unit.instructions += count;
                Binding::Words {
                    words: (0..count).map(|_| self.temporary(Class::Wide)).collect(),
                    bytes: variable.size(),
                }
            }
            ptx::Space::Param | ptx::Space::Local => {
                self.has_framed_param |= variable.space == ptx::Space::Param;
                // Parameters are copied in whole words.
                let grain = if variable.space == ptx::Space::Param { 8 } else { 1 };
                let align = variable.alignment().max(grain);
                let offset = self.frame_bytes.next_multiple_of(align);
                let end = offset.saturating_add(self.frame_size(variable)).max(align);
                if end > MAX_LOCAL {
                    return Err(LoadError::new(format!(
                        "`{name}` brings local memory to {end} bytes for each thread; the limit is {MAX_LOCAL}"
                    )));
                }
                self.frame_bytes = end.next_multiple_of(align.min(16));
                self.frame_alignment = self.frame_alignment.max(align);
                Binding::Frame { offset, variable }
            }
            ptx::Space::Shared | ptx::Space::Global | ptx::Space::Const => {
                Binding::Memory { id: VariableId::of(self.origin.module, variable), variable }
            }
            ptx::Space::Reg | ptx::Space::Tex => {
                return Err(LoadError::new(format!("`{name}` cannot be declared so")));
            }
        })
    }

    /// A variadic function's last parameter has no size, and gets room for any caller's argument.
    pub fn frame_size(&self, variable: &Variable) -> u64 {
        match variable.space == ptx::Space::Param && variable.is_unsized() {
            true => self.unit.program.largest_argument().min(super::MAX_PARAMS),
            false => variable.size(),
        }
    }

    fn innermost(&mut self) -> &mut Scope<'a> {
        self.scopes.last_mut().expect("the parameters' scope is never left")
    }

    pub fn bind(&mut self, name: &'a str, binding: Binding<'a>) -> Option<Binding<'a>> {
        self.innermost().names.insert(name, binding)
    }

    /// What a name means here, unless it is a special register or unknown.
    pub fn lookup(&mut self, name: &'a str) -> Result<Option<Binding<'a>>> {
        let digits = name.bytes().rev().take(8).take_while(u8::is_ascii_digit).count();
        for depth in (0..self.scopes.len()).rev() {
            let scope = &self.scopes[depth];
            if let Some(binding) = scope.names.get(name) {
                return Ok(Some(binding.clone()));
            }
            let declaration = (1..=digits).rev().find_map(|digits| {
                let (prefix, number) = name.split_at(name.len() - digits);
                scope
                    .numbered
                    .get(prefix)
                    .copied()
                    .filter(|declaration| number.parse().ok() < declaration.count)
            });
            if let Some(declaration) = declaration {
                let binding = self.storage(name, declaration)?;
                self.scopes[depth].names.insert(name, binding.clone());
                return Ok(Some(binding));
            }
        }
        let symbols = &self.unit.program.symbols;
        Ok(match symbols.resolve(self.origin.module, name) {
            Some(crate::link::Symbol::Function(id)) => Some(Binding::Function(id)),
            Some(crate::link::Symbol::Variable(id)) => {
                symbols.variable(id).map(|variable| Binding::Memory { id, variable })
            }
            None => None,
        })
    }

    pub fn label(&self, name: &str) -> Result<usize> {
        match self.scopes.iter().rev().find_map(|scope| scope.names.get(name)) {
            Some(Binding::Label(block)) => Ok(*block),
            _ => Err(LoadError::new(format!("there is no label `{name}`"))),
        }
    }

    pub fn new_block(&mut self) -> usize {
        self.unit.instructions += 1;
        self.blocks.push(Block { insts: Vec::new(), exit: Exit::End, origin: self.origin });
        self.blocks.len() - 1
    }

    /// Ends the current block with `exit`, and continues in `next`.
    pub fn leave(&mut self, exit: Exit, next: usize) {
        let block = &mut self.blocks[self.current];
        (block.exit, block.origin) = (exit, self.origin);
        self.current = next;
    }

    pub fn emit(&mut self, kind: Kind, outs: &[Slot], ins: &[Slot]) {
        self.unit.instructions += 1;
        self.blocks[self.current].insts.push(Inst {
            kind,
            outs: outs.into(),
            ins: ins.into(),
            origin: self.origin,
        });
    }

    pub fn temporary(&mut self, class: Class) -> Slot {
        self.classes.push(class);
        self.classes.len() as Slot - 1
    }

    pub fn constant(&mut self, bits: u64) -> Slot {
        self.unit.fixed(Fixed::Constant(bits))
    }

    /// `None` for a fixed slot, which serves as any class.
    pub fn class(&self, slot: Slot) -> Option<Class> {
        match slot {
            FIXED.. => None,
            PINNED.. => Some(Class::Wide),
            _ => Some(self.classes[slot as usize]),
        }
    }
}
