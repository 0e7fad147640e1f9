//! A kernel launch as data, which runs alike on any device.

use std::ops::Range;

use anyhow::{Context as _, Result, ensure};
use cudrive::{Arch, Args, Context, Grid, Module, Program, Source};

use crate::compare::{Element, Tolerance};
use crate::images::Picture;

/// The bytes of each of a case's outputs.
pub type Results = Vec<Vec<u8>>;

/// How a kernel is launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// As it is.
    Plain,
    /// With bounds checks, and with bytes around each buffer that it must leave alone.
    Guarded,
}

/// How many bytes lie on each side of a guarded kernel's buffers, and their value.
const CANARY: (usize, u8) = (512, 0xc5);

/// Cases whose kernels are in one module.
#[derive(Debug)]
pub struct Batch {
    pub(crate) code: Code,
    /// The launches.
    pub cases: Vec<Case>,
}

#[derive(Debug)]
pub(crate) enum Code {
    Ptx(String),
    Cuda(Box<Source>),
}

/// One launch.
#[derive(Debug)]
pub struct Case {
    /// The suite's name, a slash, and a name that is unique within it.
    pub name: String,
    pub(crate) kernel: String,
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) shared_bytes: usize,
    pub(crate) cooperative: bool,
    pub(crate) arguments: Vec<Argument>,
    pub(crate) outputs: Vec<Output>,
}

#[derive(Debug)]
pub(crate) enum Argument {
    Buffer(Vec<u8>),
    Zeros(usize),
    Value(Vec<u8>),
    /// A case has at most one.
    Image(Picture),
}

/// An array within a buffer argument.
#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub argument: usize,
    pub bytes: Range<usize>,
    pub element: Element,
}

/// Results that are judged together.
#[derive(Debug)]
pub(crate) struct Output {
    pub label: String,
    pub columns: Vec<Column>,
    /// What each result was computed from, for reports.
    pub operands: Vec<Column>,
    pub tolerance: Option<Tolerance>,
}

impl Output {
    /// The first `bytes` of an argument.
    pub fn whole(
        argument: usize,
        bytes: usize,
        element: Element,
        tolerance: Option<Tolerance>,
    ) -> Output {
        let columns = vec![Column { argument, bytes: 0..bytes, element }];
        Output {
            label: format!("argument {}", argument + 1),
            columns,
            operands: Vec::new(),
            tolerance,
        }
    }
}

impl Batch {
    /// The PTX that every device is given.
    pub fn program(&self) -> Result<Program> {
        let program = match &self.code {
            Code::Ptx(text) => Program::from_ptx(text),
            Code::Cuda(source) => source.compile_ptx(Arch::new(8, 0)),
        };
        program.with_context(|| format!("building {}", self.cases[0].name))
    }

    /// Runs each case of `program`, and collects its error or what `judge` has to say about its results.
    pub fn problems(
        &self,
        context: &Context,
        program: &Program,
        form: Form,
        judge: impl Fn(&Case, Results) -> Result<Vec<String>>,
    ) -> Vec<String> {
        let module = match context.load(program) {
            Ok(module) => module,
            Err(error) => return vec![format!("{}: {error:#}", self.cases[0].name)],
        };
        let run = |case: &Case| {
            let verdict = case.run(context, &module, form).and_then(|results| judge(case, results));
            verdict.unwrap_or_else(|error| vec![format!("{}: {error:#}", case.name)])
        };
        self.cases.iter().flat_map(run).collect()
    }
}

impl Case {
    pub(crate) fn new(name: String, kernel: &str, grid: [u32; 3], block: [u32; 3]) -> Case {
        let kernel = kernel.to_owned();
        Case {
            name,
            kernel,
            grid,
            block,
            shared_bytes: 0,
            cooperative: false,
            arguments: Vec::new(),
            outputs: Vec::new(),
        }
    }

    /// The kernel's name.
    pub fn kernel(&self) -> &str {
        &self.kernel
    }

    /// Splits the outputs' bytes, laid end to end, into results.
    pub fn split(&self, mut bytes: &[u8]) -> Result<Results> {
        let take = |output: &Output| {
            let size = output.columns.iter().map(|column| column.bytes.len()).sum();
            Ok(bytes
                .split_off(..size)
                .with_context(|| format!("the results of {} are too short", self.name))?
                .to_vec())
        };
        self.outputs.iter().map(take).collect()
    }

    /// Runs the kernel from its batch's `module`.
    pub fn run(&self, context: &Context, module: &Module, form: Form) -> Result<Results> {
        let stream = context.stream()?;
        let margin = vec![CANARY.1; if form == Form::Guarded { CANARY.0 } else { 0 }];
        let allocate = |argument: &Argument| match argument {
            Argument::Zeros(bytes) if margin.is_empty() => stream.zeros::<u8>(*bytes),
            Argument::Zeros(bytes) => {
                stream.upload(&[&margin[..], &vec![0; *bytes], &margin].concat())
            }
            Argument::Buffer(bytes) => stream.upload(&[&margin[..], bytes, &margin].concat()),
            Argument::Value(_) | Argument::Image(_) => stream.upload(&margin.repeat(2)),
        };
        let mut buffers = self.arguments.iter().map(allocate).collect::<Result<Vec<_>, _>>()?;
        let picture =
            self.arguments.iter().enumerate().find_map(|(index, argument)| match argument {
                Argument::Image(picture) => {
                    Some(picture.upload(&stream).map(|image| (index, image)))
                }
                _ => None,
            });
        let mut image = picture.transpose()?;
        let (mut args, mut unused) = (Args::new(), image.as_mut());
        for (argument, buffer) in self.arguments.iter().zip(&mut buffers) {
            let buffer = buffer.slice_mut(margin.len()..buffer.len() - margin.len())?;
            match argument {
                Argument::Value(bytes) => args.push_bytes(bytes),
                Argument::Image(picture) => {
                    let (_, image) = unused.take().context("a case has two images")?;
                    image.push(&mut args, picture.sampler)?
                }
                // The corpus's kernels are known to take words.
                _ if self.name.starts_with("corpus/") => args.push(buffer.reinterpret::<u32>()?),
                _ => args.push(buffer),
            };
        }
        let grid = Grid::new(self.grid, self.block).shared_bytes(self.shared_bytes);
        let grid = if self.cooperative { grid.cooperative() } else { grid };
        let kernel = module.kernel(&self.kernel)?;
        match form {
            // SAFETY: the kernels are this crate's own, and the CPU device checks that they keep to their buffers.
            Form::Plain => unsafe { stream.launch(&kernel, grid, args) },
            Form::Guarded => stream.run(&kernel.guarded()?, grid, args),
        }?;
        let outcome = stream.synchronize();
        let mut contents = Vec::new();
        for buffer in &mut buffers {
            if stream.clear_status(&mut *buffer).is_err() {
                break;
            }
            let whole = stream.download(&*buffer)?;
            ensure!(
                whole.starts_with(&margin) && whole.ends_with(&margin),
                "it wrote outside a buffer"
            );
            contents.push(whole[margin.len()..whole.len() - margin.len()].to_vec());
        }
        outcome?;
        if let Some((index, image)) = image {
            contents[index] = image.download(&stream)?;
        }
        let gather = |output: &Output| {
            let columns = output
                .columns
                .iter()
                .map(|column| &contents[column.argument][column.bytes.clone()]);
            columns.collect::<Vec<_>>().concat()
        };
        Ok(self.outputs.iter().map(gather).collect())
    }
}
