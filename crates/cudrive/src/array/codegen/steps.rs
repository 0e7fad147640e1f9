//! Writes the C++ functions that compute a stage's nodes for a fragment, and decides what is inlined.
//!
//! Most steps work on one place at a time. A *collective* step needs the whole fragment: a gather, so
//! that its loads are in flight together; a run of random numbers; and a resident row's reduction, or
//! its division by a result of those. The steps between two of those are a *segment*, which is one function of the values at one place. Each
//! step goes in the last segment that it can, so that few values are kept across a reduction.
//!
//! The time that the compiler takes grows faster than the inlined code does. So the segments of a large
//! stage are called, and in a larger one still, each kind of step that has branches is one function too.

use std::fmt::Write;

use crate::array::dag::{Dag, Node};
use crate::array::element::Dtype;
use crate::array::fold::Fold;
use crate::array::op::Op;
use crate::array::planner::{Kind, MEDIUM_STEP, Schedule, Stage, Variant, step_cost};

/// Segments are inlined up to this cost at one place, and this at all of a thread's places.
const MAX_INLINED: usize = 800;
const MAX_INLINED_IN_ALL: usize = 16 * MAX_INLINED;
/// In a stage up to this cost, every step is inlined into its segment.
const MAX_WITHOUT_CALLS: usize = 2000;

/// Defines `Values`, and the functions that a schedule calls with one: `write_outputs`, and if there
/// are folds, `evaluate_elements` and perhaps `evaluate_inner_elements`.
pub fn define(dag: &Dag<'_>, stage: &Stage, variant: &Variant) -> String {
    let cost = stage.cost();
    let mut is_one_for_the_row = Vec::new();
    for node in &stage.nodes {
        // Users' code gives its value only at the places that are live.
        let is_own_one = !node.has_leaf() && node.op != Op::Call;
        is_one_for_the_row.push(
            is_own_one
                && node.elementwise_inputs().iter().all(|&it| is_one_for_the_row[usize::from(it)]),
        );
    }
    let folds: Vec<_> = stage.foldings(dag).map(|it| &it.fold).collect();
    let mut writer = Writer {
        nodes: &with_shared_means(stage, &folds),
        folds: &folds,
        is_one_for_the_row,
        stage,
        variant,
        is_inlined: cost <= MAX_INLINED
            && cost * variant.width * variant.packs <= MAX_INLINED_IN_ALL,
        calls_steps: cost > MAX_WITHOUT_CALLS,
        steps: Vec::new(),
        segments: 0,
        mask: None,
        text: String::new(),
    };
    let (mut fields, mut elements) = (String::new(), Vec::new());
    for node in stage.nodes.iter().filter(|_| stage.kind != Kind::Resident) {
        let names = match node.op {
            Op::Keep => {
                let mask = node.inputs()[1];
                fields += " unsigned kept = 0;";
                // A segment packs a mask that it computes.
                let is_packed = writer.role(writer.node(mask)) == Role::Step;
                let rest = format!("EACH(i, N) {}", pack_mask(mask));
                elements.push((mask, if is_packed { String::new() } else { rest }));
                writer.mask = Some(mask);
                vec!["candidates".into()]
            }
            Op::Fold => {
                let _ = write!(fields, " {} results{}[N];", node.dtype.cpp(), node.index);
                vec![format!("elements{}", node.index)]
            }
            _ => continue,
        };
        for (name, &input) in names.into_iter().zip(node.inputs()) {
            let _ = write!(fields, " {} {name}[N];", writer.node(input).dtype.cpp());
            elements.push((input, format!("EACH(i, N) values.{name}[i] = t{input}[i];")));
        }
    }
    let _ = writeln!(writer.text, "template <int N> struct Values {{{fields} }};");
    if variant.schedule == Schedule::Outer {
        writer.function("evaluate_inner_elements", &[elements.remove(0)]);
    }
    if !elements.is_empty() {
        writer.function("evaluate_elements", &elements);
    }
    if stage.kind != Kind::Select {
        let outputs = (stage.input_slots().len()..).zip(&stage.outputs).map(|(slot, output)| {
            let store = if output.is_per_line { "store_for_row" } else { "store" };
            (
                output.node,
                format!("fragment.template {store}<{slot}>(in.out{slot}, t{});", output.node),
            )
        });
        writer.function("write_outputs", &outputs.collect::<Vec<_>>());
    }
    writer.text
}

/// The stage's nodes. In a resident row, a variance gets an earlier mean of its elements as a second input.
fn with_shared_means(stage: &Stage, folds: &[&Fold]) -> Vec<Node> {
    let fold = |node: &Node| (node.op == Op::Fold).then(|| folds[usize::from(node.index)]);
    let mut nodes = stage.nodes.to_vec();
    for (position, node) in nodes.iter_mut().enumerate() {
        let is_its_mean =
            |it: &Node| matches!(fold(it), Some(Fold::Mean)) && it.inputs() == node.inputs();
        if stage.kind == Kind::Resident
            && fold(node).is_some_and(Fold::is_deviation)
            && let Some(mean) = stage.nodes[..position].iter().position(is_its_mean)
        {
            *node = Node::new(node.op, node.dtype, node.index, &[node.inputs()[0], mean as u16]);
        }
    }
    nodes
}

/// Sets one place's bit of a selection's mask. Doing that as soon as the place is computed matters: 32 flags
/// that are alive at once do not fit the predicate registers, and spill.
fn pack_mask(mask: u16) -> String {
    format!("values.kept |= unsigned(widen(t{mask}[i])) << i;")
}

/// How a node is computed, in the order in which a function does each kind between two segments.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Reduction,
    RowDivision,
    /// It has no inputs in this function.
    Source,
    /// A load that waits at a barrier, and so comes after the others have started.
    TransposedSource,
    Gather,
    RandomRun,
    Step,
}

struct Writer<'s> {
    stage: &'s Stage,
    nodes: &'s [Node],
    folds: &'s [&'s Fold],
    variant: &'s Variant,
    is_inlined: bool,
    calls_steps: bool,
    /// For each node, whether it depends only on scalars and on the results of folds.
    is_one_for_the_row: Vec<bool>,
    /// The body of each step that has become a function.
    steps: Vec<String>,
    segments: usize,
    /// The node that says which places a selection keeps.
    mask: Option<u16>,
    text: String,
}

impl<'s> Writer<'s> {
    fn node(&self, position: u16) -> &'s Node {
        &self.nodes[usize::from(position)]
    }

    fn is_marked(&self, slot: u16) -> bool {
        self.variant.marked_slots >> slot & 1 == 1
    }

    fn divides_a_row(&self, division: &Node) -> bool {
        let [dividend, divisor] =
            [0, 1].map(|input| self.is_one_for_the_row[usize::from(division.inputs()[input])]);
        self.stage.kind == Kind::Resident
            && matches!(division.dtype, Dtype::F16 | Dtype::Bf16 | Dtype::F32 | Dtype::F64)
            && divisor
            && !dividend
    }

    fn role(&self, node: &Node) -> Role {
        match node.op {
            Op::Fold if self.stage.kind == Kind::Resident => Role::Reduction,
            Op::Div if self.divides_a_row(node) => Role::RowDivision,
            Op::Array if self.variant.schedule == Schedule::Tiles && self.is_marked(node.index) => {
                Role::TransposedSource
            }
            Op::Fold | Op::Array | Op::Vector | Op::Counter | Op::Scalar | Op::Draw => Role::Source,
            Op::Gather | Op::GatherCounter => Role::Gather,
            op if op.is_distribution() && self.variant.has_random_runs => Role::RandomRun,
            _ => Role::Step,
        }
    }

    /// Defines a function that computes each of these nodes, as an array `t` and its position, and
    /// ends with their statements.
    fn function(&mut self, name: &str, results: &[(u16, String)]) {
        let nodes = self.nodes;
        // For each node that is needed: how many segments follow its own, and whether it must be an array.
        let (mut later, mut is_array) = (vec![None; nodes.len()], vec![false; nodes.len()]);
        for &(result, _) in results {
            (later[usize::from(result)], is_array[usize::from(result)]) = (Some(0), true);
        }
        let is_computed = |node: &Node| self.role(node) != Role::Source;
        for (position, node) in nodes.iter().enumerate().rev().filter(|(_, node)| is_computed(node))
        {
            let Some(own) = later[position] else { continue };
            for input in node.inputs().iter().map(|&input| usize::from(input)) {
                later[input] =
                    later[input].max(Some(own + usize::from(self.role(node) != Role::Step)));
            }
        }
        for (position, node) in
            nodes.iter().enumerate().filter(|&(it, node)| later[it].is_some() && is_computed(node))
        {
            for input in node.inputs().iter().map(|&input| usize::from(input)) {
                is_array[input] |= self.role(node) != Role::Step
                    || (later[input] != later[position] && nodes[input].op != Op::Scalar);
            }
        }

        let mut body = String::new();
        for round in (0..=later.iter().flatten().copied().max().unwrap_or(0)).rev() {
            let mut members: Vec<_> = (0..nodes.len() as u16)
                .filter(|&it| later[usize::from(it)] == Some(round))
                .collect();
            members.sort_by_key(|&it| self.role(self.node(it)));
            let (whole, steps) = members
                .split_at(members.partition_point(|&it| self.role(self.node(it)) != Role::Step));
            for &position in whole
                .iter()
                .filter(|&&it| self.node(it).op != Op::Scalar || is_array[usize::from(it)])
            {
                let _ = writeln!(body, "    {} t{position}[N];", self.node(position).dtype.cpp());
                let _ = writeln!(body, "    {}", self.statement(position));
            }
            if !steps.is_empty() {
                body += &self.segment(steps, &is_array);
            }
        }
        let statements: String =
            results.iter().map(|(_, statement)| format!("    {statement}\n")).collect();
        let _ = writeln!(
            self.text,
            "template <class Fragment, int N>\n\
             INLINE void {name}(const Fragment& fragment, const Operands& in, Values<N>& values) {{\n{body}{statements}}}"
        );
    }

    /// Fills the array of a node that is not in a segment.
    fn statement(&self, position: u16) -> String {
        let node = self.node(position);
        let (t, index, inputs) = (format!("t{position}"), node.index, node.inputs());
        let statement = match (node.op, self.role(node)) {
            (Op::Fold, Role::Reduction) => {
                let (function, rest) = match (self.folds[usize::from(index)].is_deviation(), inputs)
                {
                    (true, [_, mean]) => ("deviate", format!("t{mean}[0], in.setting{index}")),
                    (true, _) => ("deviate", format!("in.setting{index}, in")),
                    (false, _) => ("reduce", format!("in.identity{index}, in")),
                };
                let elements = inputs[0];
                format!(
                    "fragment.template {function}<{index}, Fold{index}>({t}, t{elements}, {rest});"
                )
            }
            (_, Role::RowDivision) => {
                format!("fragment.divide({t}, t{}, t{}[0]);", inputs[0], inputs[1])
            }
            (Op::Fold, _) => format!("EACH(i, N) {t}[i] = values.results{index}[i];"),
            (Op::Counter, _) => {
                format!("EACH(i, N) {t}[i] = fragment.template offset<{index}>(i);")
            }
            (Op::Scalar, _) => format!("EACH(i, N) {t}[i] = in.s{index};"),
            (Op::Draw, _) => format!(
                "EACH(i, N) {t}[i] = in.s{}.number();",
                self.stage.scalars.len() + usize::from(index)
            ),
            (_, Role::Gather) => {
                let (width, is_counter) = (self.gather_width(node), node.op == Op::GatherCounter);
                let array =
                    if is_counter { "(const Size*)nullptr".into() } else { format!("in.a{index}") };
                format!(
                    "gather<{index}, {width}, {is_counter}>({t}, {array}, in.axis{index}, t{}, fragment, in);",
                    inputs[0]
                )
            }
            (op, Role::RandomRun) => {
                let (distribution, ..) = op.function().expect("a distribution has a name");
                let (stored, [at, seed, draw]) = (node.dtype.cpp(), [0, 1, 2].map(|it| inputs[it]));
                format!(
                    "random_numbers<{distribution}<{stored}>>({t}, t{at}, t{seed}[0], t{draw}[0]);"
                )
            }
            _ => format!("fragment.template load<{index}>({t}, in.a{index});"),
        };
        // In memory, any byte but 0 is true. A copy of it is 1.
        match node.dtype == Dtype::Bool && node.has_leaf() {
            true => format!("{statement} EACH(i, N) {t}[i] = narrow<Bool>(widen({t}[i]));"),
            false => statement,
        }
    }

    /// A gather moves whole packs if their elements are adjacent, and have one index.
    fn gather_width(&self, gather: &Node) -> usize {
        let mut is_uniform = Vec::new();
        for node in &self.stage.nodes[..=usize::from(gather.inputs()[0])] {
            let is_own_uniform =
                if node.has_leaf() { self.is_marked(node.index) } else { node.op != Op::Fold };
            is_uniform.push(
                is_own_uniform && node.inputs().iter().all(|&it| is_uniform[usize::from(it)]),
            );
        }
        let is_packed = !self.variant.schedule.is_dense()
            && !self.is_marked(gather.index)
            && is_uniform[is_uniform.len() - 1];
        if is_packed { self.variant.width } else { 1 }
    }

    /// Defines the function of these steps, and gives the statements that call it at each place.
    fn segment(&mut self, steps: &[u16], is_array: &[bool]) -> String {
        let mut inputs: Vec<u16> =
            steps.iter().flat_map(|&it| self.node(it).inputs()).copied().collect();
        inputs.sort();
        inputs.dedup();
        inputs.retain(|input| steps.binary_search(input).is_err());
        let outputs: Vec<u16> =
            steps.iter().copied().filter(|&it| is_array[usize::from(it)]).collect();
        // The compiler would try to work out each `const` integer from the whole chain before it.
        let statements: String =
            steps.iter().map(|&it| format!("    auto t{it} = {};\n", self.step(it))).collect();

        let join = |nodes: &[u16], separator: &str, text: &dyn Fn(u16, &Node) -> String| {
            nodes.iter().map(|&it| text(it, self.node(it))).collect::<Vec<_>>().join(separator)
        };
        let declare = |position: u16, node: &Node| format!("{} t{position}", node.dtype.cpp());
        let argument = |position: u16, node: &Node| match node.op {
            Op::Scalar => format!("in.s{}", node.index),
            _ => format!("t{position}[i]"),
        };
        let (number, linkage) =
            (self.segments, if self.is_inlined { "INLINE" } else { "NOINLINE" });
        let definition = format!(
            "struct Segment{number} {{ {}; }};\n\
             {linkage} Segment{number} segment{number}({}) {{\n    USE_REAL_FUNCTIONS;\n{statements}    return {{{}}};\n}}\n",
            join(&outputs, "; ", &declare),
            join(&inputs, ", ", &declare),
            join(&outputs, ", ", &|position, _| format!("t{position}")),
        );
        let mut call = format!("segment{number}({})", join(&inputs, ", ", &argument));
        // Users' code need not end for the made-up values of a place that is not live.
        if steps.iter().any(|&it| self.node(it).op == Op::Call) {
            call = format!("fragment.is_live(i) ? {call} : Segment{number}{{}}");
        }
        let calls = format!(
            "    {}[N];\n    EACH(i, N) {{ const Segment{number} s = {call}; {} {} }}\n",
            join(&outputs, "[N]; ", &declare),
            join(&outputs, " ", &|position, _| format!("t{position}[i] = s.t{position};")),
            self.mask.filter(|mask| outputs.contains(mask)).map(pack_mask).unwrap_or_default(),
        );
        self.text += &definition;
        self.segments += 1;
        calls
    }

    /// The value of a step, as memory would hold it, so that fusing changes no result.
    fn step(&mut self, position: u16) -> String {
        let node = self.node(position);
        let list = |text: &dyn Fn(&u16) -> String| {
            node.inputs().iter().map(text).collect::<Vec<_>>().join(", ")
        };
        if !self.calls_steps || step_cost(&self.stage.nodes, node) < MEDIUM_STEP {
            return value(node, &list(&|input| format!("widen(t{input})")));
        }
        let body = value(node, "widen(inputs)...");
        let number = self.steps.iter().position(|it| *it == body).unwrap_or_else(|| {
            let _ = writeln!(self.text, "STEP(step{}, {body})", self.steps.len());
            self.steps.push(body);
            self.steps.len() - 1
        });
        format!("step{number}({})", list(&|input| format!("t{input}")))
    }
}

fn value(node: &Node, inputs: &str) -> String {
    let stored = node.dtype.cpp();
    match node.op.function() {
        Some((name, ..)) if node.op.is_distribution() => {
            format!("narrow<{stored}>(random_number<{name}<{stored}>>({inputs}))")
        }
        Some((name, _, true)) => format!("{name}<{stored}>({inputs})"),
        Some((name, _, false)) => format!("narrow<{stored}>({name}({inputs}))"),
        None => format!("narrow<{stored}>(users_function{}({inputs}))", node.index),
    }
}
