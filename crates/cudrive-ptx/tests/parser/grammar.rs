//! Each form of the language gives the tree that it should.

use cudrive_ptx::*;

use crate::{GRAMMAR, kernel, module};

fn variable<'a>(module: &'a Module, name: &str) -> &'a Variable {
    module.variables.iter().find(|variable| &module[variable.name] == name).unwrap()
}

fn function<'a>(module: &'a Module, name: &str) -> &'a Function {
    module.functions.iter().find(|function| &module[function.name] == name).unwrap()
}

fn join<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(", ")
}

/// An operand in a spelling that shows its variant.
fn show(module: &Module, operand: &Operand) -> String {
    let all = |operands: &[Operand]| join(operands, |operand| show(module, operand));
    let maybe = |name: &Option<Span>| name.map_or("", |name| &module[name]);
    match operand {
        Operand::Name(name) => module[*name].to_owned(),
        Operand::Component { name, component } => {
            format!("{} of {}", &module[*component], &module[*name])
        }
        Operand::Constant(Constant::Integer(bits)) => format!("#{}", *bits as i64),
        Operand::Constant(other) => format!("{other:x?}"),
        Operand::Offset { name, offset } => format!("{} plus {offset}", &module[*name]),
        Operand::Address { base, offset } => format!("at({}{offset:+})", maybe(base)),
        Operand::Element { array, index, offset } => {
            format!("element({}, {}{offset:+})", &module[*array], maybe(index))
        }
        Operand::Sink => "sink".to_owned(),
        Operand::Not(name) => format!("not {}", &module[*name]),
        Operand::Negated(inner) => format!("minus {}", show(module, inner)),
        Operand::Pair(pair) => format!("pair({})", all(&pair[..])),
        Operand::Vector(items) => format!("vector({})", all(items)),
        Operand::List(items) => format!("list({})", all(items)),
        Operand::Coordinates(items) => format!("coordinates({})", all(items)),
    }
}

/// A body without its positions, a statement to a line.
pub fn outline(module: &Module, body: &[Statement]) -> Vec<String> {
    let counted = |name: Span, count: Option<u32>| match count {
        Some(count) => format!("{} x{count}", &module[name]),
        None => module[name].to_owned(),
    };
    let targets = |list: &Targets| {
        format!("{}: {}", &module[list.name], join(&list.targets, |t| counted(t.0, t.1)))
    };
    let place = |at: SourcePosition| format!("{}:{}:{}", at.file, at.line, at.column);
    let line = |statement: &Statement| match statement {
        Statement::Instruction(instruction) => {
            let guard = instruction.guard.map_or(String::new(), |guard| {
                format!("{} {} ", if guard.negated { "unless" } else { "if" }, &module[guard.name])
            });
            let modifiers = join(&instruction.modifiers, |&modifier| module[modifier].to_owned());
            let operands = join(&instruction.operands, |operand| show(module, operand));
            format!("{guard}{}[{modifiers}] {operands}", &module[instruction.opcode])
        }
        Statement::NoUnroll => "nounroll".into(),
        Statement::Label(name) => format!("label {}", &module[*name]),
        Statement::Variable(v) => {
            format!("{:?} {:?} {} of {}", v.space, v.ty, counted(v.name, v.count), v.size())
        }
        Statement::Block(inner) => format!("{{{}}}", outline(module, inner).join("; ")),
        Statement::Loc(loc) => format!("loc {} {:?}", place(loc.at), loc.inlined_at.map(place)),
        Statement::Prototype(p) => {
            format!("{}: {} to {}", &module[p.name], p.parameters.len(), p.returns.len())
        }
        Statement::CallTargets(list) => format!("calls {}", targets(list)),
        Statement::BranchTargets(list) => format!("branches {}", targets(list)),
    };
    body.iter().map(line).collect()
}

#[test]
fn statements_and_operands() {
    let module = parse(GRAMMAR).unwrap();
    let body = function(&module, "everything").body.as_ref().unwrap();
    let expected = [
        "Reg Pred p of 1",
        "Reg Pred q of 1",
        "Reg B32 %r x8 of 4",
        "Reg B64 %rd x3 of 8",
        "Reg F32 v of 16",
        "Local U32 stack of 16",
        "loc 1:10:3 None",
        "ld[param, u64] %rd1, at(out+0)",
        "mov[u32] %r1, x of %tid",
        "loc 1:2:5 Some(\"1:10:3\")",
        "setp[lt, and, s32] pair(p, q), %r1, #32, not p",
        "unless q ld[global, L2::128B, v2, u32] vector(%r2, sink), at(%rd1-8)",
        "ld[local, u32] %r3, at(+8)",
        "ld[shared::cta, u32] %r3, at(dynamic+0)",
        "st[local, u32] element(stack, %r1+1), %r3",
        "mov[u64] %rd2, pairs plus 4",
        "vmad[s32, s32, s32] %r4, minus b0 of %r1, h1 of %r2, %r3",
        "tex[2d, v4, f32, s32] pair(vector(x of v, y of v, z of v, w of v), p), \
         coordinates(picture, sampler, vector(%r1, %r2))",
        "add[s32] %r5, %r1, #15",
        "{Reg B32 %r1 of 4; label again; if p bra[] again}",
        "{label again; call[uni] list(%r6), add_one, list(%r5)}",
        "shape: 1 to 1",
        "call[] list(%r6), %rd2, list(#7), shape",
        "calls callees: add_one",
        "call[] list(%r6), %rd2, list(%r6), callees",
        "branches cases: case x2, done",
        "brx[idx] %r1, cases",
        "label case0",
        "label case1",
        "call[] stop",
        "label done",
        "ret[] ",
    ];
    assert_eq!(outline(&module, body), expected);
}

#[test]
fn header_files_and_aliases() {
    let module = parse(GRAMMAR).unwrap();
    assert_eq!((module.version, module.address_size), ((8, 8), 64));
    assert_eq!((module.target.sm, module.target.suffix), (90, Some('a')));
    assert_eq!(&module[module.target.options[0]], "texmode_independent");
    assert_eq!((module.file(1), module.file(2)), (Some(r"C:\src\café.cu"), None));
    let [alias] = module.aliases[..] else { panic!("{:?}", module.aliases) };
    assert_eq!((&module[alias.name], &module[alias.target]), ("other_name", "add_one"));

    let bare = parse(".version 6.0 .target compute_50 .target sm_70").unwrap();
    assert_eq!((bare.target.sm, bare.address_size), (70, 32));
}

#[test]
fn function_headers() {
    let module = parse(GRAMMAR).unwrap();
    let kernels: Vec<_> = module.kernels().map(|kernel| &module[kernel.name]).collect();
    assert_eq!(kernels, ["everything", "clustered"]);
    for name in ["elsewhere", "no_semicolon", "declared_inside"] {
        let declared = function(&module, name);
        assert_eq!((declared.linkage, &declared.body), (Linkage::Extern, &None));
    }
    assert_eq!(function(&module, "add_one").returns[0].space, Space::Reg);
    assert!(function(&module, "stop").tuning.no_return);

    let everything = function(&module, "everything");
    let layout: Vec<_> = everything.parameters.iter().map(|p| (p.size(), p.alignment())).collect();
    assert_eq!(layout, [(8, 8), (24, 8), (8, 8)]);
    let pointer = Pointer { space: Some(Space::Global), align: Some(16) };
    assert_eq!(everything.parameters[0].pointer, Some(pointer));
    let tuning = Tuning { max_threads: Some([64, 2, 1]), min_blocks: Some(2), ..Tuning::default() };
    assert_eq!(everything.tuning, tuning);
    let tuning = Tuning {
        required_threads: Some([32, 1, 1]),
        required_cluster: Some([2, 2, 1]),
        explicit_cluster: true,
        max_registers: Some(40),
        ..Tuning::default()
    };
    assert_eq!(function(&module, "clustered").tuning, tuning);
}

/// The initialiser of `name`, a scalar to a word.
fn initial(module: &Module, name: &str) -> Vec<String> {
    let values = variable(module, name).initializer.iter().flatten();
    let word = |(position, initial): (usize, &Initial)| {
        assert_eq!(initial.index, position as u64);
        match initial.value {
            InitialValue::Constant(constant) => show(module, &Operand::Constant(constant)),
            InitialValue::Address { name, offset, generic, byte } => {
                let generic = if generic { "generic " } else { "" };
                let byte = byte.map_or(String::new(), |byte| format!("byte {byte} of "));
                format!("{byte}{generic}{}{offset:+}", &module[name])
            }
        }
    };
    values.enumerate().map(word).collect()
}

#[test]
fn a_table_may_mix_plain_numbers_with_any_others() {
    let items = "0,1,\n 22, 010, 3, 0x10, 4 , 5, /* 6, */ 7, 2+6, -9, 10, 1000000000000000000, 11";
    let table = module(&format!(".global .u64 t[] = {{{items}}};")).unwrap();
    let expected = [0, 1, 22, 8, 3, 16, 4, 5, 7, 8, -9, 10, 10_i64.pow(18), 11];
    assert_eq!(initial(&table, "t"), expected.map(|value| format!("#{value}")));
    assert_eq!(variable(&table, "t").dimensions, [14]);

    let error = module(".global .b8 t[2] = {1, 2, 3, 4};").unwrap_err();
    assert_eq!((error.message(), error.column()), ("too many values: there is room for 2", 27));
    assert!(module(".global .b8 t[] = {1, 2,, 3};").is_err());
}

#[test]
fn variables_and_initializers() {
    let module = parse(GRAMMAR).unwrap();
    let get = |name| variable(&module, name);
    assert!(get("dynamic").is_unsized() && get("dynamic").alignment() == 16);
    assert_eq!((get("common").linkage, get("halves").linkage), (Linkage::Common, Linkage::Weak));
    assert!(get("first").managed && get("second").managed && !get("common").managed);
    assert_eq!((get("halves").size(), get("pairs").size()), (16, 8));
    assert_eq!(get("second").initializer, None);
    assert_eq!(get("picture").ty, Type::TexRef);
    assert_eq!(initial(&module, "first"), ["#-1"]);
    assert_eq!(initial(&module, "pairs"), ["#1", "#2", "#3", "#4"]);
    assert_eq!(initial(&module, "addresses"), ["add_one+0", "pairs+4", "generic pairs+4", "#0"]);
    assert_eq!(
        initial(&module, "bytes"),
        ["byte 0 of generic pairs+1", "byte 1 of pairs+0", "#18"]
    );
}

#[test]
fn short_inner_lists_are_packed_as_ptxas_packs_them() {
    let module = module(".global .s32 x[][2] = {{1}, {3}, {}};").unwrap();
    assert_eq!(variable(&module, "x").dimensions, [3, 2]);
    assert_eq!(initial(&module, "x"), ["#1", "#3"]);
}

#[test]
fn tables_mix_plain_entries_with_other_forms() {
    let module = module(".global .b64 x[] = {0, 255,010, 0x10, 7U, 1+2, 9 , 1e1, 5};").unwrap();
    let expected = ["#0", "#255", "#8", "#16", "#7", "#3", "#9", "F64(4024000000000000)", "#5"];
    assert_eq!(initial(&module, "x"), expected);
}

#[test]
fn huge_declarations_allocate_nothing() {
    let module = module(".global .b64 x[0x1000000000000] = {1};").unwrap();
    assert_eq!(variable(&module, "x").size(), 1 << 51);
    let module = kernel(".reg .b32 %r<4294967295>;").unwrap();
    let body = module.functions[0].body.as_ref().unwrap();
    assert_eq!(outline(&module, body), ["Reg B32 %r x4294967295 of 4"]);
}

#[test]
fn a_newer_isa_may_bring_instructions_and_directives() {
    let text = ".target sm_200f .entry k() .novel 1, 2 { fold.16x64b.a::b {x, y}, [z]; }";
    let module = parse(&format!(".version 10.1 {text}")).unwrap();
    let body = module.functions[0].body.as_ref().unwrap();
    assert_eq!(outline(&module, body), ["fold[16x64b, a::b] vector(x, y), at(z+0)"]);
    assert!(parse(&format!(".version 9.0 {text}")).unwrap_err().message().contains("`.novel`"));
}

#[test]
fn a_debug_build_parses_with_its_line_information() {
    let module = parse(include_str!("data/debug.ptx")).unwrap();
    assert_eq!(&module[module.target.options[0]], "debug");
    assert_eq!(module.file(1), Some("debug.cu"));
    let body = outline(&module, function(&module, "twice").body.as_ref().unwrap());
    assert!(body.iter().any(|line| line.starts_with("loc 1:3:")), "{body:?}");
}

#[test]
fn spans_lead_back_to_lines() {
    let module = kernel("/* é */\t@p add.s32 a,\r\n b, c;\r").unwrap();
    let Statement::Instruction(add) = &module.functions[0].body.as_ref().unwrap()[0] else {
        panic!("not an instruction");
    };
    assert_eq!(&module[add.span], "@p add.s32 a,\r\n b, c;");
    let at = module.locate(add.span);
    assert_eq!((at.line, at.column, at.text), (5, 9, "/* é */\t@p add.s32 a,"));
}
