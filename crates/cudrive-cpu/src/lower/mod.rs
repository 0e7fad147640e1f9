//! From the PTX tree to [`Code`], for one kernel and whatever it can call.
//!
//! Each function becomes blocks over virtual registers (`builder` and the files for each family of
//! instructions), is optimised (`simplify`), ordered (`layout`) and given slots (`slots`); then the
//! functions are joined (`assemble`). Sizes are checked before anything is allocated for them.

mod arithmetic;
mod assemble;
mod builder;
mod builtin;
mod bulk_copy;
mod call;
mod control;
mod frame;
mod graph;
mod image;
mod layout;
mod matrix;
mod memory;
mod operand;
mod provenance;
mod simplify;
mod slots;
mod special;
mod sync;

use cudrive_ptx::Variable;
use foldhash::{HashMap, HashSet};

use crate::code::{
    Class, Code, Fixed, GlobalWrites, Inst, Kind, Origin, RESERVED_SHARED_NAME, STANDARD_FIXED,
    SharedVariable, Slot,
};
use crate::link::{FunctionId, LinkedProgram, LoadError, VariableId};
use builder::Builder;

type Result<T> = std::result::Result<T, LoadError>;

/// Virtual registers from here are shared by all functions: the stack pointer, then the words
/// through which arguments and results pass.
const PINNED: Slot = 1 << 30;
const STACK_POINTER: Slot = PINNED;
/// Virtual registers from here index [`Unit::fixed`].
const FIXED: Slot = 1 << 31;

const MAX_INSTRUCTIONS: usize = 1 << 20;
/// The limits of sm_80.
const MAX_STATIC_SHARED: u64 = 48 << 10;
const MAX_LOCAL: u64 = 512 << 10;
const MAX_PARAMS: u64 = 32764;
/// The driver keeps this much at the start of shared memory; cooperative groups use it.
const RESERVED_SHARED: u32 = 1024;
/// The gap between shared variables, so that an overrun lands in none.
const SHARED_GAP: u32 = 64;

/// How control leaves a block.
#[derive(Clone, Debug)]
enum Exit {
    Jump(usize),
    Branch {
        predicate: Slot,
        targets: [usize; 2],
    },
    Switch {
        index: Slot,
        targets: Vec<usize>,
    },
    Return,
    /// The thread ends.
    End,
}

impl Exit {
    /// For a branch: where threads go whose predicate is false, then the others.
    fn targets(&self) -> &[usize] {
        match self {
            Exit::Jump(target) => std::slice::from_ref(target),
            Exit::Branch { targets, .. } => targets,
            Exit::Switch { targets, .. } => targets,
            Exit::Return | Exit::End => &[],
        }
    }

    fn targets_mut(&mut self) -> &mut [usize] {
        match self {
            Exit::Jump(target) => std::slice::from_mut(target),
            Exit::Branch { targets, .. } => targets,
            Exit::Switch { targets, .. } => targets,
            Exit::Return | Exit::End => &mut [],
        }
    }

    fn operand(&mut self) -> Option<&mut Slot> {
        match self {
            Exit::Branch { predicate: slot, .. } | Exit::Switch { index: slot, .. } => Some(slot),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
struct Block {
    insts: Vec<Inst>,
    exit: Exit,
    /// The origin of the exit.
    origin: Origin,
}

/// One function, which starts at block 0. Its calls name functions by their number in the [`Unit`].
#[derive(Debug)]
struct Body {
    blocks: Vec<Block>,
    classes: Vec<Class>,
    frame_bytes: u64,
}

/// What the functions of one kernel share while they are lowered.
struct Unit<'a> {
    program: &'a LinkedProgram,
    /// The kernel, then the functions found so far.
    functions: Vec<FunctionId>,
    numbers: HashMap<FunctionId, u32>,
    fixed: Vec<Fixed>,
    fixed_slots: HashMap<Fixed, Slot>,
    pinned: u32,
    shared: Vec<SharedVariable>,
    /// The fixed slot with each shared variable's address.
    shared_slots: HashMap<VariableId, Slot>,
    /// Those slots. No mere number shares one, so that addresses can be followed back to them.
    shared_roots: HashSet<Slot>,
    shared_bytes: u64,
    shared_end: u32,
    dynamic_alignment: u32,
    param_bytes: u32,
    instructions: usize,
    calls_pointers: bool,
    allocates_stack: bool,
    global_writes: GlobalWrites,
}

pub(crate) fn lower(program: &LinkedProgram, kernel: FunctionId) -> Result<Code> {
    let mut unit = Unit {
        program,
        functions: Vec::new(),
        numbers: HashMap::default(),
        fixed: Vec::new(),
        fixed_slots: HashMap::default(),
        pinned: 1,
        shared: Vec::new(),
        shared_slots: HashMap::default(),
        shared_roots: HashSet::default(),
        shared_bytes: 0,
        shared_end: RESERVED_SHARED,
        dynamic_alignment: 128,
        param_bytes: 0,
        instructions: 0,
        calls_pointers: false,
        allocates_stack: false,
        global_writes: GlobalWrites::NONE,
    };
    for fixed in STANDARD_FIXED {
        unit.fixed(fixed);
    }
    unit.number(kernel);
    let placed = |(error, origin): (LoadError, Origin)| {
        let module = program.symbols.module(origin.module);
        error.at(module, origin.span).in_source(origin.source_line(module))
    };
    let mut bodies = Vec::new();
    while let Some(&id) = unit.functions.get(bodies.len()) {
        bodies.push(Builder::build(&mut unit, id).map_err(placed)?);
    }
    // A function that only a pointer can reach may never run, so an error in it must not refuse the
    // kernel.
    let address_taken = if unit.calls_pointers { program.address_taken() } else { &[] };
    let address_taken: Vec<u32> = address_taken.iter().map(|&id| unit.number(id)).collect();
    while let Some(&id) = unit.functions.get(bodies.len()) {
        bodies.push(match Builder::build(&mut unit, id) {
            Err((error, origin)) if unit.instructions <= MAX_INSTRUCTIONS => {
                Body::refused(&error, origin)
            }
            outcome => outcome.map_err(placed)?,
        });
    }
    if program.machine.settings.check {
        bodies.iter_mut().for_each(|body| provenance::trace(&mut unit, body));
    }
    let origin = unit.origin_of(kernel);
    assemble::assemble(unit, bodies, &address_taken).map_err(|error| placed((error, origin)))
}

impl Body {
    fn refused(error: &LoadError, origin: Origin) -> Body {
        let kind = Kind::Refused(error.to_string().into());
        let insts = vec![Inst { kind, outs: Default::default(), ins: Default::default(), origin }];
        Body {
            blocks: vec![Block { insts, exit: Exit::End, origin }],
            classes: Vec::new(),
            frame_bytes: 0,
        }
    }
}

impl Unit<'_> {
    fn origin_of(&self, id: FunctionId) -> Origin {
        Origin { module: id.module, span: self.program.symbols.function(id).name, loc: None }
    }

    /// The function's number. A new function is queued for lowering.
    fn number(&mut self, id: FunctionId) -> u32 {
        *self.numbers.entry(id).or_insert_with(|| {
            self.functions.push(id);
            self.functions.len() as u32 - 1
        })
    }

    fn fixed(&mut self, value: Fixed) -> Slot {
        *self.fixed_slots.entry(value).or_insert_with(|| {
            self.fixed.push(value);
            FIXED + self.fixed.len() as Slot - 1
        })
    }

    /// The address of a shared variable, which is placed when it is first named.
    fn shared_address(&mut self, id: VariableId, variable: &Variable) -> Result<Slot> {
        let name = &self.program.symbols.module(id.module)[variable.name];
        let align = variable.alignment();
        if align > MAX_STATIC_SHARED {
            return Err(LoadError::new(format!(
                "`{name}` is aligned to more than shared memory's size"
            )));
        }
        if variable.is_unsized() {
            self.dynamic_alignment = self.dynamic_alignment.max(align as u32);
            return Ok(self.fixed(Fixed::DynamicShared));
        }
        if !self.shared_slots.contains_key(&id) {
            let total =
                self.shared_bytes.next_multiple_of(align).saturating_add(variable.size().max(1));
            if total > MAX_STATIC_SHARED {
                return Err(LoadError::new(format!(
                    "`{name}` brings static shared memory to {total} bytes; the limit is {MAX_STATIC_SHARED}"
                )));
            }
            // Compilers load a whole aligned vector where they need only the start of it.
            let size = variable.size().next_multiple_of(align.min(16)) as u32;
            let start = (self.shared_end + SHARED_GAP).next_multiple_of(align.max(64) as u32);
            (self.shared_bytes, self.shared_end) = (total, start + size);
            self.shared.push(SharedVariable { range: start..start + size, name: name.to_owned() });
            let slot = FIXED + self.fixed.len() as Slot;
            self.fixed.push(Fixed::Constant(start.into()));
            self.shared_slots.insert(id, slot);
            self.shared_roots.insert(slot);
        }
        Ok(self.shared_slots[&id])
    }

    /// The address of the scratch memory that the driver reserves for cooperative groups.
    fn reserved_shared(&mut self) -> u64 {
        let start = SHARED_GAP;
        if self.shared.first().is_none_or(|first| first.range.start != start) {
            self.shared.insert(
                0,
                SharedVariable { range: start..RESERVED_SHARED, name: RESERVED_SHARED_NAME.into() },
            );
        }
        start.into()
    }
}
