//! Kernels and functions, and the statements of their bodies.

use super::{Instruction, Linkage, Variable};
use crate::Span;

/// An `.entry` or a `.func`.
#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    /// The symbol.
    pub name: Span,
    /// Whether it is an `.entry`.
    pub is_kernel: bool,
    /// The linkage.
    pub linkage: Linkage,
    /// Return values, in `.param` or `.reg` space.
    pub returns: Vec<Variable>,
    /// Parameters, in `.param` or `.reg` space.
    pub parameters: Vec<Variable>,
    /// The directives between the parameters and the body.
    pub tuning: Tuning,
    /// The statements, or `None` for a declaration.
    pub body: Option<Vec<Statement>>,
}

/// Performance directives. Dimensions that were left out are 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tuning {
    /// `.maxntid`: only the product is a limit.
    pub max_threads: Option<[u32; 3]>,
    /// `.reqntid`.
    pub required_threads: Option<[u32; 3]>,
    /// `.maxnreg`.
    pub max_registers: Option<u32>,
    /// `.minnctapersm`.
    pub min_blocks: Option<u32>,
    /// `.reqnctapercluster`.
    pub required_cluster: Option<[u32; 3]>,
    /// `.maxclusterrank`.
    pub max_cluster_rank: Option<u32>,
    /// `.explicitcluster`.
    pub explicit_cluster: bool,
    /// `.blocksareclusters`.
    pub blocks_are_clusters: bool,
    /// `.noreturn`.
    pub no_return: bool,
}

/// One item of a body. Other pragmas are dropped.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// An instruction.
    Instruction(Instruction),
    /// `name:`. It is visible in the whole of the enclosing block, before this point too.
    Label(Span),
    /// A declaration, visible from here to the end of the enclosing block.
    Variable(Box<Variable>),
    /// `{ ... }`: a scope for names and labels. The parser limits how deeply blocks nest.
    Block(Vec<Statement>),
    /// `.loc`: where the instructions that follow came from.
    Loc(Loc),
    /// `.pragma "nounroll";`
    NoUnroll,
    /// `name: .callprototype (returns) _ (parameters);`
    Prototype(Box<Prototype>),
    /// `name: .calltargets f, g;`
    CallTargets(Targets),
    /// `name: .branchtargets a, b, c<3>;`
    BranchTargets(Targets),
}

/// The signature of an indirect call.
#[derive(Clone, Debug, PartialEq)]
pub struct Prototype {
    /// The label that `call` names.
    pub name: Span,
    /// Return values.
    pub returns: Vec<Variable>,
    /// Parameters.
    pub parameters: Vec<Variable>,
}

/// The functions that an indirect call, or the labels that `brx.idx`, may go to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Targets {
    /// The label that the instruction names.
    pub name: Span,
    /// Each name. With a count it is a prefix: `L<3>` stands for `L0, L1, L2`.
    pub targets: Vec<(Span, Option<u32>)>,
}

/// `.loc 1 20 5, function_name $L__info_string0, inlined_at 1 31 9`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loc {
    /// The position in the source.
    pub at: SourcePosition,
    /// The call that this code was inlined into.
    pub inlined_at: Option<SourcePosition>,
}

/// A position in the file that the PTX was compiled from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourcePosition {
    /// The index for [`Module::file`](super::Module::file).
    pub file: u32,
    /// The line, from 1. It is 0 for code that belongs to no line.
    pub line: u32,
    /// The column.
    pub column: u32,
}
