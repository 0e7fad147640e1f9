//! Makes one flat function of a kernel and all that it calls, with every name resolved.
//!
//! With no calls left there is no stack to overflow and no return address to overwrite, and an address can
//! be followed from an argument into any function. The parameters of calls become local variables.

mod call;
mod operand;
mod scope;
mod symbols;

use std::slice;
use std::sync::Arc;

pub use self::symbols::is_literal;
use cudrive_ptx::{Function, Instruction, Loc, Module, Space, Span, Statement};
use foldhash::HashMap;
pub(crate) use symbols::is_read_only;

use self::scope::{Binding, Scope};
use self::symbols::Symbols;
use crate::ir::{Base, Effect, Guard, Inst, Item, Kernel, Label, Operand, Role, VarId};
use crate::place::{Place, Places, Refusal};

type Result<T> = std::result::Result<T, Refusal>;

/// The most statements and operands that a kernel may have once its calls are inlined.
const MAX_SIZE: usize = 1 << 21;

struct Inliner<'a> {
    modules: &'a [Arc<Module>],
    symbols: Symbols<'a>,
    kernel: Kernel,
    /// By module, declaration and name.
    variables: HashMap<(usize, Span, String), VarId>,
    /// The kernel, and then each function that is being inlined.
    frames: Vec<Frame<'a>>,
    size: usize,
}

struct Frame<'a> {
    module: usize,
    function: &'a Function,
    /// That of the parameters, and then one for each of `blocks`.
    scopes: Vec<Scope<'a>>,
    /// What is left of each open block.
    blocks: Vec<slice::Iter<'a, Statement>>,
    loc: Option<Loc>,
    call: Option<Place>,
    /// Where `ret` goes.
    end: Label,
    /// Where a predicated call goes instead.
    skip: Option<Label>,
    /// Where the caller wants each result that has to be copied.
    results: Vec<(Operand, Binding<'a>)>,
}

pub(crate) fn flatten(modules: &[Arc<Module>], symbol: &str) -> Result<Kernel> {
    let symbols = Symbols::of(modules);
    let Some((home, function)) = symbols.kernel(symbol) else {
        return Err(Refusal { reason: "it has no PTX".into(), lines: Vec::new() });
    };
    let mut places = Places::new(modules);
    let place = places.add(home, function.name, None, None);
    let targets = modules.iter().map(|it| (it.target.sm, it.target.suffix));
    let kernel = Kernel {
        symbol: symbol.to_owned(),
        version: modules.iter().map(|it| it.version).max().unwrap_or_default(),
        target: targets.max().unwrap_or_default(),
        tuning: function.tuning,
        items: Vec::new(),
        variables: Vec::new(),
        parameters: function.parameters.len(),
        images: Vec::new(),
        places,
        place,
        regs: 0,
        labels: 0,
    };
    let (variables, frames) = Default::default();
    let mut inliner = Inliner { modules, symbols, kernel, variables, frames, size: 0 };
    inliner.refuse_unusual(function)?;
    let mut scope = Scope::default();
    for (index, parameter) in function.parameters.iter().enumerate() {
        let name = &modules[home][parameter.name];
        let id = inliner.new_variable(name, parameter, Space::Param)?;
        inliner.kernel.variables[index].role = Role::Parameter(index);
        scope.bind(name, Binding::Variable(id));
    }
    inliner.push_frame(home, function, scope, Vec::new());
    while !inliner.frames.is_empty() {
        inliner.step()?;
    }
    Ok(inliner.kernel)
}

impl<'a> Inliner<'a> {
    fn frame(&self) -> &Frame<'a> {
        self.frames.last().expect("a function is open")
    }

    fn frame_mut(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().expect("a function is open")
    }

    fn text(&self, span: Span) -> &'a str {
        &self.modules[self.frame().module][span]
    }

    fn refuse(&self, reason: impl Into<String>) -> Refusal {
        self.kernel.places.refuse(self.kernel.place, reason)
    }

    fn malformed(&self) -> Refusal {
        self.refuse("it has an instruction whose operands do not fit")
    }

    fn spend(&mut self, size: usize) -> Result<()> {
        self.size += size;
        if self.size > MAX_SIZE {
            return Err(self.refuse(format!(
                "with its calls inlined, it has more than {MAX_SIZE} statements and operands"
            )));
        }
        Ok(())
    }

    fn refuse_unusual(&self, kernel: &Function) -> Result<()> {
        let has_option = |module: &Arc<Module>| {
            let is_plain = |&it: &Span| matches!(&module[it], "debug" | "texmode_unified");
            !module.target.options.iter().all(is_plain)
        };
        let tuning = kernel.tuning;
        let reason = if self.modules.iter().any(|it| it.address_size != 64) {
            "its addresses do not have 64 bits"
        } else if self.modules.iter().any(has_option) {
            "its target has an option that changes what instructions mean"
        } else if tuning.required_cluster.is_some()
            || tuning.explicit_cluster
            || tuning.blocks_are_clusters
        {
            "it runs in clusters"
        } else if kernel.parameters.iter().any(|it| it.space != Space::Param || it.count.is_some())
        {
            "it has a parameter that is no ordinary one"
        } else if self.kernel.symbol.starts_with("$guard_") || self.kernel.symbol.starts_with('%') {
            "its name is one that guards use"
        } else {
            return Ok(());
        };
        Err(self.refuse(reason))
    }

    fn push_frame(
        &mut self,
        module: usize,
        function: &'a Function,
        parameters: Scope<'a>,
        results: Vec<(Operand, Binding<'a>)>,
    ) {
        let call = Some(self.kernel.place).filter(|_| !self.frames.is_empty());
        let (scopes, blocks, end) = (vec![parameters], Vec::new(), self.kernel.label());
        self.frames.push(Frame {
            module,
            function,
            scopes,
            blocks,
            loc: None,
            call,
            end,
            skip: None,
            results,
        });
        self.open(function.body.as_deref().unwrap_or_default());
    }

    /// Starts a block, whose labels are known from its first statement on.
    fn open(&mut self, block: &'a [Statement]) {
        let mut scope = Scope::default();
        for statement in block {
            match statement {
                Statement::Label(name) => {
                    scope.bind(self.text(*name), Binding::Label(self.kernel.label()))
                }
                Statement::BranchTargets(list) => {
                    scope.bind(self.text(list.name), Binding::Targets(list))
                }
                _ => {}
            }
        }
        let frame = self.frame_mut();
        frame.scopes.push(scope);
        frame.blocks.push(block.iter());
    }

    fn scope_mut(&mut self) -> &mut Scope<'a> {
        self.frame_mut().scopes.last_mut().expect("a block is open")
    }

    /// Takes the next statement, or ends a block or a function.
    fn step(&mut self) -> Result<()> {
        self.spend(1)?;
        let frame = self.frame_mut();
        let Some(block) = frame.blocks.last_mut() else { return self.leave() };
        let Some(statement) = block.next() else {
            frame.blocks.pop();
            frame.scopes.pop();
            return Ok(());
        };
        match statement {
            Statement::Instruction(instruction) => self.instruction(instruction)?,
            Statement::Block(inner) => self.open(inner),
            Statement::Loc(loc) => frame.loc = Some(*loc),
            Statement::NoUnroll => self.kernel.items.push(Item::NoUnroll),
            Statement::Label(name) => {
                let Some(Binding::Label(label)) = self.find_local(self.text(*name))? else {
                    return Err(self.refuse(format!("`{}` is declared twice", self.text(*name))));
                };
                self.kernel.items.push(Item::Label(label));
            }
            Statement::Variable(declaration) => {
                let name = self.text(declaration.name);
                if declaration.count.is_some() {
                    self.scope_mut().add_family(name, declaration);
                } else {
                    self.move_to(declaration.name);
                    let binding = self.instantiate(name, declaration)?;
                    self.scope_mut().bind(name, binding);
                }
            }
            Statement::Prototype(_) | Statement::CallTargets(_) | Statement::BranchTargets(_) => {}
        }
        Ok(())
    }

    fn leave(&mut self) -> Result<()> {
        let Frame { end, skip, results, call, .. } = self.frames.pop().expect("a function is open");
        self.kernel.place = call.unwrap_or(self.kernel.place);
        self.kernel.items.push(Item::Label(end));
        results.iter().try_for_each(|(actual, formal)| self.take_result(actual, formal))?;
        self.kernel.items.extend(skip.map(Item::Label));
        if self.frames.is_empty() {
            self.kernel.push("exit", Effect::Exit, Vec::new());
        }
        Ok(())
    }

    fn move_to(&mut self, span: Span) {
        let &Frame { module, loc, call, .. } = self.frame();
        self.kernel.place = self.kernel.places.add(module, span, loc, call);
    }

    fn instruction(&mut self, instruction: &'a Instruction) -> Result<()> {
        self.move_to(instruction.span);
        let guard = match instruction.guard {
            Some(guard) => Some(Guard { reg: self.register(guard.name)?, negated: guard.negated }),
            None => None,
        };
        let opcode = self.text(instruction.opcode);
        if guard.is_some_and(|it| it.reg.bits != 1) {
            return Err(self.malformed());
        } else if opcode == "ret" {
            self.kernel.jump(guard, self.frame().end);
            return Ok(());
        } else if opcode == "call" {
            let (skip, depth) = (self.kernel.label(), self.frames.len());
            guard.into_iter().for_each(|it| self.kernel.jump(Some(it.opposite()), skip));
            self.call(&instruction.operands)?;
            match self.frames.get_mut(depth) {
                Some(callee) => callee.skip = Some(skip),
                None => self.kernel.items.push(Item::Label(skip)),
            }
            return Ok(());
        }
        let mut operands = self.operands(&instruction.operands)?;
        if matches!(opcode, "mov" | "cvta") {
            operands.iter_mut().for_each(|it| self.as_value(it));
        }
        let is_local = self.means_local_by_param(&operands);
        let words = instruction.modifiers.iter().map(|&it| match self.text(it) {
            "param" | "param::func" if is_local => "local",
            word => word,
        });
        let op = [opcode].into_iter().chain(words).collect::<Vec<_>>().join(".");
        // `confine` gives it its effect, and tells whether it has a result.
        let (effect, place) = (Effect::Pinned, self.kernel.place);
        self.kernel.items.push(Item::Inst(Inst {
            guard,
            op,
            operands,
            has_result: false,
            effect,
            place,
        }));
        Ok(())
    }

    /// Makes `array[index]` the address itself, where it is no access.
    fn as_value(&mut self, operand: &mut Operand) {
        match *operand {
            Operand::Address(Base::Variable(id), offset) => {
                *operand = Operand::Variable(id, offset)
            }
            Operand::Address(Base::Reg(reg), offset) => {
                *operand = self.kernel.compute("add.s64", 64, [reg.into(), offset.into()]).into();
            }
            _ => {}
        }
    }

    /// Whether `.param`, with these operands, is the space of a call's parameters and not the kernel's.
    fn means_local_by_param(&self, operands: &[Operand]) -> bool {
        let named = operands.iter().find_map(|operand| match *operand {
            Operand::Address(Base::Variable(id), _) | Operand::Variable(id, _) => Some(id),
            _ => None,
        });
        named.map_or(self.frames.len() > 1, |id| self.kernel.variable(id).space == Space::Local)
    }
}
