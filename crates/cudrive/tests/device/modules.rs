//! Loading and linking code, and its variables.

use std::fs;

use cudrive::{Arch, Context, ErrorKind, Grid, Module, Program, Source};
use cudrive_testkit::{Case, Outcome, cases, child_on, refused, succeeds};

use crate::fixtures::{VEC_ADD, common};

const VEC_ADD_SOURCE: &str = include_str!("../../examples/vec_add.cu");

pub fn cases() -> Vec<Case> {
    cases! {
        each: ptx_loads_from_strings_and_files, a_fatbin_loads, programs_link, a_name_is_sought_in_all_linked_programs_at_once, a_failed_link_names_the_symbol,
            variables_are_buffers, wrong_names_list_the_near_ones, bad_ptx_shows_its_line;
        cpu: a_cubin_is_refused_with_the_way_out;
        gpu: a_foreign_cubin_loads_and_is_checked, a_cubin_for_another_gpu_names_both,
            ptx_newer_than_the_driver_names_both_versions, kernels_can_launch_kernels,
            a_missing_device_runtime_is_named;
        child: load_a_parent;
    }
}

fn assert_adds(module: &Module) -> Outcome {
    let stream = module.context().stream()?;
    let (xs, mut sums) = (stream.upload(&[1.0_f32, 2.0])?, stream.zeros::<f32>(2)?);
    // SAFETY: the kernel touches only the first two elements.
    unsafe {
        stream.launch(&module.kernel("vecAdd")?, Grid::new(1, 32), (&xs, &xs, &mut sums, 2))
    }?;
    assert_eq!(stream.download(&sums)?, [2.0, 4.0]);
    Ok(())
}

fn ptx_loads_from_strings_and_files(context: &Context) -> Outcome {
    let windows = format!("\u{feff}// é\n{}", VEC_ADD.trim_end()).replace('\n', "\r\n");
    for text in [VEC_ADD, &format!("{VEC_ADD}\0"), &windows] {
        assert_adds(&context.load_ptx(text)?)?;
    }
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("vec add.ptx");
    refused(context.load_file(&path), ErrorKind::Io, &["vec add.ptx"]);
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [utf16, [b"// caf\xe9\n", VEC_ADD.as_bytes()].concat()] {
        fs::write(&path, bytes)?;
        assert_adds(&context.load_file(&path)?)?;
    }
    Ok(())
}

/// The fixture is `nvcc -fatbin -arch=sm_75 vec_add.cu`: a cubin, and compressed PTX.
fn a_fatbin_loads(context: &Context) -> Outcome {
    assert_adds(&context.load(&Program::from_bytes(include_bytes!("sources/vec_add.fatbin"))?)?)
}

fn cubin_for(arch: Arch) -> Outcome<Program> {
    Ok(Program::from_bytes(Source::new(VEC_ADD_SOURCE).compile(arch)?.cubin().unwrap())?)
}

fn a_cubin_is_refused_with_the_way_out(context: &Context) -> Outcome {
    refused(
        context.load(&cubin_for(Arch::new(8, 0))?),
        ErrorKind::Unsupported,
        &["machine code", "PTX"],
    );
    Ok(())
}

fn a_foreign_cubin_loads_and_is_checked(context: &Context) -> Outcome {
    let module = context.load(&cubin_for(context.properties().arch())?)?;
    let args = (0_u64, 0_u64, 0_u64, 0_u64);
    // SAFETY: a grid without blocks runs nothing.
    let launched =
        unsafe { context.stream()?.launch(&module.kernel("vecAdd")?, Grid::new(0, 1), args) };
    refused(launched, ErrorKind::ArgumentMismatch, &["argument 4"]);
    assert_adds(&module)
}

fn a_cubin_for_another_gpu_names_both(context: &Context) -> Outcome {
    let ours = context.properties().arch();
    let other = if ours.major() == 8 { Arch::new(9, 0) } else { Arch::new(8, 0) };
    let loaded = context.load(&cubin_for(other)?).and_then(|module| module.kernel("vecAdd"));
    refused(loaded, ErrorKind::InvalidProgram, &[&ours.to_string(), &other.to_string()]);
    Ok(())
}

fn ptx_newer_than_the_driver_names_both_versions(context: &Context) -> Outcome {
    let (major, minor) = cudrive::Driver::load()?.version();
    let loaded = context.load_ptx(&VEC_ADD.replace(".version 8.0", ".version 19.9"));
    refused(
        loaded,
        ErrorKind::InvalidProgram,
        &["PTX 19.9", &format!("CUDA {major}.{minor}"), "update the driver"],
    );
    Ok(())
}

fn bad_ptx_shows_its_line(context: &Context) -> Outcome {
    let ptx = VEC_ADD.replace("add.f32", "add.f33");
    let line = ptx.lines().position(|line| line.contains("add.f33")).unwrap() + 1;
    let loaded = context.load_ptx(&ptx).and_then(|module| module.kernel("vecAdd"));
    let error = loaded.unwrap_err();
    assert!(
        [&line.to_string(), "add.f33 "].iter().all(|word| error.to_string().contains(word)),
        "{error}"
    );
    assert_eq!(error.log().is_some_and(|log| log.contains("ptxas")), context.device().is_gpu());
    Ok(())
}

fn parts(context: &Context) -> Outcome<[Program; 2]> {
    let compile = |text| context.compile_program(&Source::new(text).relocatable(true));
    Ok([compile(include_str!("sources/caller.cu"))?, compile(include_str!("sources/callee.cu"))?])
}

fn programs_link(context: &Context) -> Outcome {
    let [caller, callee] = parts(context)?;
    let callee_as_ptx = Program::from_ptx(callee.ptx().unwrap())?;
    let unrelated = context.compile_program(&Source::new(VEC_ADD_SOURCE))?;
    let stream = context.stream()?;
    for programs in [[&caller, &callee, &unrelated], [&unrelated, &callee_as_ptx, &caller]] {
        let module = context.link(programs)?;
        let mut x = stream.upload(&[5])?;
        // SAFETY: the kernel touches one element.
        unsafe { stream.launch(&module.kernel("caller")?, Grid::new(1, 1), (&mut x,)) }?;
        assert_eq!(stream.download(&x)?, [19]);
        assert_eq!(stream.download(&module.variable::<i32>("offset")?)?, [4]);
        assert_adds(&module)?;
    }
    assert_adds(&context.compile(&Source::new(VEC_ADD_SOURCE).relocatable(true))?)
}

fn a_name_is_sought_in_all_linked_programs_at_once(context: &Context) -> Outcome {
    let compile = |text| context.compile_program(&Source::new(text).relocatable(true));
    let first = compile("namespace a { __global__ void fill() {} __global__ void step() {} }")?;
    let second = compile("__global__ void fill() {} namespace b { __global__ void step() {} }")?;
    let module = context.link([&first, &second])?;
    assert_eq!(module.kernel("fill")?.info().name(), "fill");
    refused(module.kernel("step"), ErrorKind::NotFound, &["a::step", "b::step"]);
    Ok(())
}

fn a_failed_link_names_the_symbol(context: &Context) -> Outcome {
    let [caller, callee] = parts(context)?;
    let alone = context.load(&caller).and_then(|module| module.kernel("caller"));
    let message = refused(alone, ErrorKind::InvalidProgram, &[]).to_string();
    assert!(message.contains("triple") || message.contains("offset"), "{message}");
    let message =
        refused(context.link([&caller, &callee, &callee]), ErrorKind::InvalidProgram, &[])
            .to_string();
    assert!(message.contains("triple") || message.contains("offset"), "{message}");
    if let Some(cubin) = context.compile_program(&Source::new(VEC_ADD_SOURCE))?.cubin() {
        let finished = Program::from_bytes(cubin)?;
        refused(context.link([&callee, &finished]), ErrorKind::InvalidProgram, &["relocatable"]);
    }
    refused(context.link([]), ErrorKind::InvalidInput, &["no programs"]);
    Ok(())
}

fn variables_are_buffers(context: &Context) -> Outcome {
    let (stream, module) = (context.stream()?, common(context)?);
    refused(module.variable::<u64>("steps"), ErrorKind::InvalidInput, &["12 bytes", "u64"]);
    let (mut steps, counter) =
        (module.variable::<u32>("steps")?, module.variable::<u32>("counter")?);
    stream.upload_into(&[1, 2, 3], &mut steps)?;
    // SAFETY: the kernel touches only its module's variables.
    unsafe { stream.launch(&module.kernel("count")?, Grid::new(1, 1), ()) }?;
    drop((module, steps));
    assert_eq!(stream.download(&counter)?, [11]);
    assert_eq!(
        stream.download(&common(context)?.variable::<u32>("counter")?)?,
        [5],
        "each load has its own"
    );
    Ok(())
}

fn wrong_names_list_the_near_ones(context: &Context) -> Outcome {
    let module = common(context)?;
    refused(module.kernel("vec_add"), ErrorKind::NotFound, &["vec_add", "vecAdd"]);
    refused(module.variable::<u32>("countr"), ErrorKind::NotFound, &["countr", "counter"]);
    Ok(())
}

fn kernels_can_launch_kernels(context: &Context) -> Outcome {
    let parent =
        context.compile(&Source::new(include_str!("sources/parent.cu")))?.kernel("parent")?;
    let stream = context.stream()?;
    let mut out = stream.zeros::<u32>(4)?;
    // SAFETY: the child writes four elements.
    unsafe { stream.launch(&parent, Grid::new(1, 1), (&mut out,)) }?;
    assert_eq!(stream.download(&out)?, [0, 1, 4, 9]);
    Ok(())
}

fn load_a_parent() -> Outcome {
    let loaded = Context::open()?.compile(&Source::new(include_str!("sources/parent.cu")));
    print!("{}", refused(loaded, ErrorKind::NotInstalled, &[]));
    Ok(())
}

fn a_missing_device_runtime_is_named(context: &Context) -> Outcome {
    let said = succeeds(child_on(context, load_a_parent).env("CUDRIVE_CUDADEVRT", "nowhere"));
    assert!(said.contains("libcudadevrt is not at nowhere"), "{said}");
    Ok(())
}
