//! Says in one line what a stage's kernel computes, for errors and for the list of a bundle.

use crate::array::dag::{Dag, Node};
use crate::array::op::Op;
use crate::array::planner::{Kind, Stage, Variant};

/// An operand that is longer than this is left out, so that shared nodes cannot make a formula huge.
const LONGEST_OPERAND: usize = 80;

/// For example `sum(mul(f32[], f32)): row reduction, 4 × 4 at a time`, of an array times a scalar.
pub fn describe(dag: &Dag<'_>, stage: &Stage, variant: &Variant) -> String {
    let mut formulas: Vec<String> = Vec::with_capacity(stage.nodes.len());
    for node in &stage.nodes {
        let operand = |&input: &u16| match &formulas[usize::from(input)] {
            long if long.len() > LONGEST_OPERAND => "...",
            short => short,
        };
        let operands = node.inputs().iter().map(operand).collect::<Vec<_>>().join(", ");
        let name = name_of(dag, stage, node);
        formulas.push(if operands.is_empty() { name } else { format!("{name}({operands})") });
    }
    let outputs: Vec<_> = stage.outputs.iter().map(|it| &*formulas[usize::from(it.node)]).collect();
    let layouts = match variant.is_wide
        && variant.groups > 0
        && variant.simple_groups == 0
        && variant.width == 1
    {
        true => "for any size and strides".into(),
        false => format!("{} × {} at a time", variant.packs, variant.width),
    };
    format!("{}: {}, {layouts}", outputs.join(" and "), variant.schedule.name())
}

fn name_of(dag: &Dag<'_>, stage: &Stage, node: &Node) -> String {
    let element = node.dtype.name();
    match node.op {
        Op::Array | Op::View => format!("{element}[]"),
        Op::Vector => format!("DeviceVec<{element}>"),
        Op::Scalar => element.into(),
        Op::Gather => format!("{element}[].take"),
        Op::Counter => "iota".into(),
        Op::GatherCounter => "iota.take".into(),
        Op::Draw => "draw".into(),
        Op::Call => "function".into(),
        Op::Keep => "select".into(),
        Op::Cast => format!("cast<{element}>"),
        Op::Fold => {
            let folding = &dag.foldings[usize::from(stage.folds[usize::from(node.index)])];
            let prefix = if stage.kind == Kind::Scan { "scan_" } else { "" };
            prefix.to_owned() + &folding.fold.cpp().to_lowercase()
        }
        op => {
            op.function().map_or("?", |(name, ..)| name.trim_start_matches("op::")).to_lowercase()
        }
    }
}
