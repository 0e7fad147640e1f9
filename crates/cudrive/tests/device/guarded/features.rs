//! What real kernels use, under guards, and what guards refuse.

use cudrive::image::{Image, Sampler};
use cudrive::{Arch, Context, ContextOptions, ErrorKind, Grid, Source, f16};
use cudrive_testkit::{Case, Outcome, cases, child_on, refused, succeeds};

use super::{faults, load, on_all};

pub fn cases() -> Vec<Case> {
    let own = cases! {
        each: printing_reads_only_what_the_kernel_may, checking_guards_unsafe_launches;
        gpu: machine_code_is_refused;
        child: print_guarded;
    };
    let everywhere = on_all![
        assertions_and_traps_leave_the_context,
        images_must_be_arguments,
        matrix_loads_and_asynchronous_copies,
        block_algorithms,
        nothing_waits_for_a_stopped_thread,
        a_mask_names_its_own_lane,
        what_cannot_be_confined_is_refused,
        a_fatbins_ptx_is_guarded,
    ];
    own.into_iter().chain(everywhere).collect()
}

const ONE: fn() -> Grid = || Grid::new(1, 1);

/// A context on that device in which guarded kernels have their checks written in.
fn writing_checks_in(device: cudrive::Device) -> ContextOptions {
    ContextOptions::new().sticky_faults(!device.is_gpu())
}

fn assertions_and_traps_leave_the_context(context: &Context) -> Outcome {
    let (module, stream) = load(context)?;
    let (check, give_up, mut to) = (
        module.guarded_kernel("check")?,
        module.guarded_kernel("give_up")?,
        stream.zeros::<i32>(1)?,
    );
    let words = [
        "`check` failed an assertion: `value > 0`",
        "the assertion is at guarded.cu:",
        "check(int *, int)",
    ];
    faults(&stream, stream.run(&check, Grid::new(64, 256), (&mut to, 0)), &words);
    stream.fill(&mut to, 0)?;
    faults(
        &stream,
        stream.run(&give_up, Grid::new(64, 256), (&mut to, 0)),
        &["`give_up` executed a trap", "guarded.cu:"],
    );
    stream.fill(&mut to, 0)?;
    stream.run(&check, ONE(), (&mut to, 3))?;
    assert_eq!(stream.download(&to)?, [3]);
    Ok(())
}

fn print_guarded() -> Outcome {
    let device = cudrive::Device::preferred()?;
    let (module, stream) = load(&writing_checks_in(device).open(device)?)?;
    let (print, text) = (module.guarded_kernel("print")?, stream.upload(b"text\0")?);
    for which in [0, 1] {
        stream.run(&print, ONE(), (&text, which))?;
        stream.synchronize()?;
    }
    faults(
        &stream,
        stream.run(&print, ONE(), (text.slice(..4)?, 0)),
        &["1 byte past the end of argument 1"],
    );
    faults(
        &stream,
        stream.run(&print, ONE(), (&stream.full(4000, b'x')?, 0)),
        &["printed a string of more than"],
    );
    Ok(())
}

fn printing_reads_only_what_the_kernel_may(context: &Context) -> Outcome {
    load(context)?;
    assert_eq!(
        succeeds(&mut child_on(context, print_guarded)),
        "0 text own literal 1099511627776\nother   2.5%\n"
    );
    Ok(())
}

fn checking_guards_unsafe_launches(context: &Context) -> Outcome {
    let context = writing_checks_in(context.device()).check_kernels(true).open(context.device())?;
    let (module, stream) = load(&context)?;
    let (copy, from, mut to) =
        (module.kernel("copy")?, stream.upload(&[1, 2])?, stream.zeros::<i32>(2)?);
    // SAFETY: this context checks each access, and stops the one that is outside.
    let mut launch =
        |read: i64| unsafe { stream.launch(&copy, ONE(), (&from, &mut to, read, 0_i64)) };
    launch(1)?;
    stream.synchronize()?;
    faults(&stream, launch(2), &["`copy` read out of bounds", "guarded.cu:"]);
    Ok(())
}

fn images_must_be_arguments(context: &Context) -> Outcome {
    let (module, stream) = load(context)?;
    let (sample, any) = (module.guarded_kernel("sample")?, module.guarded_kernel("sample_any")?);
    let (from, new) = (Image::from_slice(&stream, [1, 2], &[3.0_f32, 4.0])?, || {
        Image::<f32>::zeros(&stream, [3, 2])
    });
    let (texture, mut to) = (from.texture(Sampler::new())?, new()?);
    stream.run(&sample, ONE(), (&texture, &mut to, 2, 1))?;
    assert_eq!(to.to_vec(&stream)?, [0.0, 0.0, 0.0, 0.0, 0.0, 4.0]);
    for (x, y, place) in [
        (3, 0, "x = byte 12, y = 0"),
        (0, 2, "x = byte 0, y = 2"),
        (-1, 0, "x = byte -4"),
        (0, -1, "y = -1"),
    ] {
        faults(
            &stream,
            stream.run(&sample, ONE(), (&texture, &mut new()?, x, y)),
            &["wrote outside a surface", place, "3 × 2 texels"],
        );
    }
    faults(&stream, stream.run(&sample, ONE(), (&texture, &to, 0, 0)), &["read-only"]);

    let (line, integers, value) =
        (Image::<f32>::zeros(&stream, [4])?, Image::<u32>::zeros(&stream, [2, 2])?, || {
            stream.zeros::<f32>(1)
        });
    faults(&stream, stream.run(&any, ONE(), (texture.handle(), &mut value()?)), &[]);
    faults(
        &stream,
        stream.run(&any, ONE(), (0x1234_5678_u64, &mut value()?)),
        &["used 0x12345678", "as a texture"],
    );
    faults(
        &stream,
        stream.run(&any, ONE(), (&to, &mut value()?)),
        &["used a surface as a texture"],
    );
    faults(
        &stream,
        stream.run(&any, ONE(), (line.texture(Sampler::new())?, &mut value()?)),
        &["used a 1-D texture", "as a 2-D one"],
    );
    faults(
        &stream,
        stream.run(&any, ONE(), (integers.texture(Sampler::new())?, &mut value()?)),
        &["read floats from a texture that gives integers"],
    );
    Ok(())
}

fn matrix_loads_and_asynchronous_copies(context: &Context) -> Outcome {
    let (module, stream) = load(context)?;
    let (multiply, warp, tile) =
        (module.guarded_kernel("multiply")?, Grid::new(1, 32), || stream.zeros::<f32>(256));
    let (ones, mut product) = (stream.full(15 * 24 + 16, f16::ONE)?, tile()?);
    stream.run(&multiply, warp, (&ones, &mut product, 24))?;
    assert_eq!(stream.download(&product)?, [16.0; 256]);
    faults(
        &stream,
        stream.run(&multiply, warp, (ones.slice(..ones.len() - 1)?, &mut tile()?, 24)),
        &["read out of bounds", "argument 1"],
    );
    faults(
        &stream,
        stream.run(&multiply, warp, (&ones, tile()?.slice_mut(..255)?, 16)),
        &["wrote out of bounds", "argument 2"],
    );
    for stride in [1 << 31, -16_i32 as u32] {
        faults(&stream, stream.run(&multiply, warp, (&ones, &mut tile()?, stride)), &[]);
    }

    let (rows, mut words) = (module.guarded_kernel("load_rows")?, stream.zeros::<u32>(32)?);
    stream.run(&rows, warp, (&mut words, 7))?;
    assert_eq!(stream.download(&words)?, Vec::from_iter(0..32));
    faults(
        &stream,
        stream.run(&rows, warp, (&mut words, 8)),
        &["past the end of the shared variable `rows`", "thread (7, 0, 0)"],
    );

    let (ahead, from, new) =
        (module.guarded_kernel("copy_ahead")?, stream.upload(&[[1; 4], [2; 4]])?, || {
            stream.zeros::<[i32; 4]>(1)
        });
    let mut to = new()?;
    stream.run(&ahead, ONE(), (&from, &mut to, 1, 1))?;
    assert_eq!(stream.download(&to)?, [[2; 4]]);
    faults(
        &stream,
        stream.run(&ahead, ONE(), (&from, &mut new()?, 2, 0)),
        &["16 bytes past the end of argument 1"],
    );
    faults(
        &stream,
        stream.run(&ahead, ONE(), (&from, &mut new()?, 0, 2)),
        &["wrote out of bounds", "`tile`"],
    );
    Ok(())
}

fn block_algorithms(context: &Context) -> Outcome {
    let (module, stream) = load(context)?;
    let (sort, mut values) =
        (module.guarded_kernel("sort_and_sum")?, stream.upload(&Vec::from_iter((0..128).rev()))?);
    stream.run(&sort, Grid::new(1, 64), (&mut values, 0))?;
    assert_eq!(stream.download(&values)?, Vec::from_iter((0..128).map(|n| n * (n + 1) / 2)));
    faults(
        &stream,
        stream.run(&sort, Grid::new(1, 64), (&mut values, 1)),
        &["read out of bounds", "thread (63, 0, 0)"],
    );
    Ok(())
}

fn nothing_waits_for_a_stopped_thread(context: &Context) -> Outcome {
    let (module, stream) = load(context)?;
    let (hand_over, swap) =
        (module.guarded_kernel("hand_over")?, module.guarded_kernel("swap_blocks")?);
    let (new, grid) = (|| stream.zeros::<i32>(1), Grid::new(4, 128).cooperative());
    stream.run(&hand_over, Grid::new(1, 64), (&mut new()?, &mut new()?, 0))?;
    faults(
        &stream,
        stream.run(&hand_over, Grid::new(1, 64), (&mut new()?, &mut new()?, 1)),
        &["wrote out of bounds"],
    );
    let (step, mut to) = (module.guarded_kernel("hand_over_step")?, new()?);
    stream.run(&step, Grid::new(1, 64), (&mut to, 0))?;
    assert_eq!(stream.download(&to)?, [6]);
    faults(&stream, stream.run(&step, Grid::new(1, 64), (&mut to, 1)), &["wrote out of bounds"]);
    // The barrier that a fault has left half counted must not reach the next launch.
    for _ in 0..2 {
        let mut values = stream.upload(&[1, 2, 3, 4])?;
        stream.run(&swap, grid, (&mut values, 0))?;
        assert_eq!(stream.download(&values)?, [4, 3, 2, 1]);
        faults(
            &stream,
            stream.run(&swap, grid, (&mut values, -1)),
            &["read out of bounds", "block (0, 0, 0)"],
        );
    }
    faults(
        &stream,
        stream.run(&swap, Grid::new(1, 128), (&mut new()?, 0)),
        &["needs a cooperative launch"],
    );
    Ok(())
}

/// The CPU device finds this by itself only while it checks kernels.
fn a_mask_names_its_own_lane(context: &Context) -> Outcome {
    let options = ContextOptions::new().check_kernels(context.capabilities().survives_faults());
    let context =
        &options.sticky_faults(!context.capabilities().survives_faults()).open(context.device())?;
    let (module, stream) = load(context)?;
    let (shuffle, mut to) = (module.guarded_kernel("shuffle")?, stream.zeros::<i32>(1)?);
    let words = ["used the mask 0x00000005, which leaves out its own lane, 1"];
    faults(&stream, stream.run(&shuffle, Grid::new(1, 3), (&mut to, 5_u32)), &words);
    Ok(())
}

fn what_cannot_be_confined_is_refused(context: &Context) -> Outcome {
    let (module, _) = load(context)?;
    let reasons = [
        ("recursive", "is recursive"),
        ("indirect", "through a pointer"),
        ("allocating", "calls `malloc`"),
        ("any_format", "not a literal"),
    ];
    for (name, reason) in reasons {
        let words = [
            &format!("`{name}` cannot be guarded"),
            reason,
            "guarded.cu:",
            "at PTX line",
            "`Stream::launch`",
        ];
        refused(module.guarded_kernel(name), ErrorKind::Unsupported, &words);
        let program = &module.programs()[0];
        refused(program.check_can_guard(program.kernel(name)?), ErrorKind::Unsupported, &words);
    }
    Ok(())
}

const FILL: &str = "__global__ void fill(int* to) { to[threadIdx.x] = 1; }";

fn a_fatbins_ptx_is_guarded(context: &Context) -> Outcome {
    let program =
        Source::new(FILL).name("fill.cu").compile_fatbin(&[Arch::new(7, 5), Arch::new(12, 0)])?;
    let (fill, stream) = (context.load(&program)?.guarded_kernel("fill")?, context.stream()?);
    faults(
        &stream,
        stream.run(&fill, Grid::new(1, 3), (&mut stream.zeros::<i32>(2)?,)),
        &["thread (2, 0, 0)", "fill.cu:1"],
    );
    Ok(())
}

fn machine_code_is_refused(context: &Context) -> Outcome {
    let program = Source::new(FILL).compile(context.properties().arch())?;
    let module = context
        .load(&cudrive::Program::from_bytes(program.cubin().expect("it was compiled to one"))?)?;
    refused(
        module.guarded_kernel("fill"),
        ErrorKind::Unsupported,
        &["only machine code", "load its PTX"],
    );
    Ok(())
}
