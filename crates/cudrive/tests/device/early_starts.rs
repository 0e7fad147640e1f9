//! Ordinary CUDA C++ kernels start early on a GPU that can do so, and still see their predecessors' writes.

use cudrive::{
    Arch, Buffer, Context, ContextOptions, Driver, Grid, Module, Result, Source, Stream,
};
use cudrive_testkit::{Case, Outcome, cases};

const ROUNDS: usize = 100;

pub fn cases() -> Vec<Case> {
    cases! {
        each: dependent_kernels_keep_their_order_from_nvrtc;
        gpu: ordinary_kernels_start_early_from_a_cubin, switching_early_starts_off_leaves_the_code_alone,
            dependent_kernels_keep_their_order_from_nvcc;
    }
}

fn source(more: &str) -> Source {
    Source::new(format!("{}{more}", include_str!("sources/dependent.cu"))).instantiate("flip<85>")
}

fn ordinary_kernels_start_early_from_a_cubin(context: &Context) -> Outcome {
    let context = ContextOptions::new().early_starts(true).open(context.device())?;
    let arch = context.properties().arch();
    let is_supported = arch >= Arch::new(9, 0) && Driver::load()?.version() >= (12, 4);
    let program = context.compile_program(&source(""))?;
    let plan = program.early_start(arch);
    assert!(plan.ptx().is_none(), "the driver would have to compile it");
    for name in ["triple", "flip<85>"] {
        assert_eq!(plan.kernels.contains(program.kernel(name)?.symbol()), is_supported, "{name}");
    }
    Ok(())
}

fn switching_early_starts_off_leaves_the_code_alone(context: &Context) -> Outcome {
    let context = ContextOptions::new().early_starts(false).open(context.device())?;
    let source = source("").line_info(true);
    let (plain, module) = (source.compile(context.properties().arch())?, context.compile(&source)?);
    assert!(module.programs()[0].cubin() == plain.cubin());
    keeps_order(&module)
}

fn dependent_kernels_keep_their_order_from_nvrtc(context: &Context) -> Outcome {
    keeps_order(&context.compile(&source(""))?)?;
    keeps_order(&context.compile(&source("").line_info(true).max_registers(32))?)
}

fn dependent_kernels_keep_their_order_from_nvcc(context: &Context) -> Outcome {
    keeps_order(&context.compile(&source("#include <vector>\nint main() { return 0; }"))?)
}

/// Runs a chain on a stream and then in a graph.
fn keeps_order(module: &Module) -> Outcome {
    let chain =
        ["produce", "triple", "produce", "flip<85>", "triple"].map(|name| module.kernel(name));
    let chain = chain.into_iter().collect::<Result<Vec<_>>>()?;
    let submit = |stream: &Stream, value: &mut Buffer<u32>| {
        chain.iter().cycle().take(ROUNDS * chain.len()).try_for_each(|kernel| {
            // SAFETY: each kernel touches only the buffer's one element.
            unsafe { stream.launch(kernel, Grid::covering(1, 1), (&mut *value,)) }
        })
    };
    let round = |value: u32, _| {
        (value.wrapping_add(1).wrapping_mul(3).wrapping_add(1) ^ 85).wrapping_mul(3)
    };

    let stream = module.context().stream()?;
    let mut value = stream.zeros::<u32>(1)?;
    submit(&stream, &mut value)?;
    assert_eq!(stream.download(&value)?, [(0..ROUNDS).fold(0, round)]);
    let graph = module.context().record(|stream| submit(stream, &mut value))?;
    stream.replay(&graph)?;
    assert_eq!(stream.download(&value)?, [(0..2 * ROUNDS).fold(0, round)]);
    Ok(())
}
