//! Devices, contexts, threads and raw handles.

use std::{ptr, thread};

use cudrive::{Buffer, Context, ContextOptions, Device, ErrorKind, Grid, Stream};
use cudrive_testkit::{Case, Outcome, cases, child, refused, succeeds};

use crate::fixtures::{Mix, kernel, pattern};

pub fn cases() -> Vec<Case> {
    cases! {
        host: devices_parse_and_print, the_environment_chooses_the_device, public_types_cross_threads;
        child: print_preferred;
        each: properties_are_plausible, a_device_has_one_shared_context, handles_work_from_any_thread,
            separate_contexts_keep_apart, copies_cross_contexts, raw_buffers_go_out_and_come_in,
            a_stack_or_a_heap_that_cannot_be_had_is_refused;
        gpu: raw_contexts_and_streams_come_in, another_current_context_is_put_back,
            a_gpu_refuses_what_only_the_cpu_can_do, drops_spare_another_librarys_capture,
            the_heap_and_the_stack_can_grow;
    }
}

fn devices_parse_and_print() -> Outcome {
    let all = Device::all()?;
    assert_eq!(all.len() as u32, Device::gpu_count()? + 1);
    assert_eq!(all.last(), Some(&Device::cpu()));
    for device in all {
        assert_eq!(device.to_string().parse::<Device>()?, device);
    }
    for text in ["", "tpu", "gpu:", "gpu:-1", "cpu:0"] {
        refused(text.parse::<Device>(), ErrorKind::InvalidInput, &["cpu, gpu or gpu:N"]);
    }
    assert!("gpu:99".parse::<Device>().is_err());
    Ok(())
}

fn print_preferred() -> Outcome {
    match Context::open() {
        Ok(context) => print!("{}", context.device()),
        Err(error) => print!("{error}"),
    }
    Ok(())
}

fn the_environment_chooses_the_device() -> Outcome {
    let with = |name, value| {
        succeeds(child(print_preferred).env("CUDRIVE_DEVICE", "cpu").env(name, value))
    };
    assert_eq!(with("CUDRIVE_DEVICE", "cpu"), "cpu");
    assert_eq!(with("CUDRIVE_DEVICE", ""), Device::all()?[0].to_string());
    assert!(with("CUDRIVE_DEVICE", "fpga").contains("chosen by CUDRIVE_DEVICE"));
    assert_eq!(
        with("CUDRIVE_CACHING", "maybe"),
        "CUDRIVE_CACHING is `maybe`, and should be 1 or 0"
    );
    assert!(with("CUDRIVE_CPU_WORKERS", "-2").contains("should be a whole number"));
    Ok(())
}

fn public_types_cross_threads() -> Outcome {
    use cudrive::*;
    fn compiles_if_shareable<T: Send + Sync>() {}
    type Handles = (Context, Stream, Module, Kernel, Event, Completion, Error, Program, Source);
    type Memory<'a> = (
        Buffer<f32>,
        Pinned<u8>,
        Managed<u8>,
        ViewMut<'a, u8>,
        WriteGuard<'a, u8>,
        Transfer<u8>,
        Args<'a>,
    );
    compiles_if_shareable::<(Handles, Memory<'_>)>();
    compiles_if_shareable::<(cudrive::Graph, cudrive::DeviceVec<u8>, cudrive::array::Expr<'_, f32>)>(
    );
    // A result that is one word wide keeps the launch path cheap.
    assert_eq!(size_of::<Result<()>>(), size_of::<usize>());
    Ok(())
}

fn properties_are_plausible(context: &Context) -> Outcome {
    let properties = context.properties();
    assert!(!properties.name().is_empty());
    assert!(properties.arch().major() >= 5 && properties.multiprocessors() > 0);
    assert_eq!((properties.warp_size(), properties.max_threads_per_block()), (32, 1024));
    assert_eq!(properties.max_grid(), [i32::MAX as u32, 65535, 65535]);
    assert!(properties.shared_bytes_per_block() <= properties.shared_bytes_per_multiprocessor());
    assert_eq!(properties.pci_address().is_some(), context.device().is_gpu());
    assert_eq!(context.memory_usage()?.total(), properties.total_memory());
    Ok(())
}

fn a_device_has_one_shared_context(context: &Context) -> Outcome {
    let (first, second) = (context.device().open()?, context.device().open()?);
    assert_eq!(first, second);
    assert_ne!(first, ContextOptions::new().open(context.device())?);
    Ok(())
}

fn handles_work_from_any_thread(context: &Context) -> Outcome {
    let separate = ContextOptions::new().separate(true).open(context.device())?;
    for context in [context, &separate] {
        let (mix, shared) = (Mix::new(context)?, context.stream()?);
        let ones = shared.full(100, 1_u32)?;
        let work = |add: u32| -> Outcome {
            let own = context.stream()?;
            let mut values = own.zeros::<u32>(100)?;
            for stream in [&own, &shared, &own] {
                mix.run(stream, &mut values, &ones, add)?;
            }
            assert_eq!(shared.download(&values)?, [13 * (1 + add); 100]);
            Ok(())
        };
        thread::scope(|scope| {
            let threads: Vec<_> = (0..8).map(|add| scope.spawn(move || work(add))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
    }
    Ok(())
}

fn separate_contexts_keep_apart(context: &Context) -> Outcome {
    let other = ContextOptions::new().separate(true).open(context.device())?;
    let (stream, mix) = (context.stream()?, Mix::new(context)?);
    let (mut ours, mut theirs) = (stream.zeros::<u32>(4)?, other.stream()?.zeros::<u32>(4)?);
    let invalid = ErrorKind::InvalidInput;
    refused(
        mix.run(&stream, &mut ours, &theirs, 0),
        invalid,
        &["argument 2 of `mix`", "another context"],
    );
    refused(
        mix.run(&other.stream()?, &mut theirs, &ours, 0),
        invalid,
        &["`mix` was loaded in another"],
    );
    refused(stream.fill(&mut theirs, 1), invalid, &["another context", "Stream::copy"]);
    refused(context.enable_peer_access(&other), ErrorKind::Unsupported, &["Stream::copy"]);
    let (start, end) = (stream.record()?, other.stream()?.record()?);
    refused(end.duration_since(&start), invalid, &["two contexts"]);
    Ok(())
}

/// From this context to a separate one on its device, to the CPU device, to each other GPU, and back.
fn copies_cross_contexts(context: &Context) -> Outcome {
    let values = pattern(100_000);
    let home = context.stream()?;
    for device in Device::all()? {
        let away = ContextOptions::new().separate(true).open(device)?.stream()?;
        let (there, mut back) =
            (away.duplicate(&home.upload(&values)?)?, home.zeros(values.len())?);
        away.copy(&there, &mut back)?;
        home.wait_for(&away.record()?)?;
        assert!(home.download(&back)? == values, "through {device}");
    }
    Ok(())
}

fn raw_buffers_go_out_and_come_in(context: &Context) -> Outcome {
    let (stream, mix) = (context.stream()?, Mix::new(context)?);
    let mut original = stream.upload(&[1_u32, 2, 3, 4])?;
    let address = stream.export(original.slice_mut(2..)?)?.address();
    for bad in [0, address + 1, u64::MAX - 3] {
        // SAFETY: it is refused, and never used.
        refused(
            unsafe { Buffer::<u32>::from_raw(context, bad, 2, ()) },
            ErrorKind::InvalidInput,
            &["2 × u32"],
        );
    }
    // SAFETY: the owner holds two elements there, and all work is on one stream.
    let mut imported = unsafe { Buffer::<u32>::from_raw(context, address, 2, original) }?;
    mix.run(&stream, &mut imported, &stream.zeros(2)?, 1)?;
    assert_eq!(stream.download(&imported)?, [10, 13]);
    assert_eq!(stream.as_raw().is_some(), context.device().is_gpu());
    Ok(())
}

fn raw_contexts_and_streams_come_in(_: &Context) -> Outcome {
    let maker = ContextOptions::new().separate(true).open(Device::gpu(0)?)?;
    let made = maker.stream()?;
    let (poke, mut bytes) = (kernel(&maker, "poke")?, made.zeros::<u8>(2)?);
    // SAFETY: each owner keeps its handle alive.
    let (context, stream) = unsafe {
        let context = Context::from_raw(maker.as_raw().unwrap(), maker.clone())?;
        (context.clone(), Stream::from_raw(&context, made.as_raw().unwrap(), made.clone())?)
    };
    // SAFETY: the kernel writes the second of two bytes.
    unsafe { stream.launch(&poke, Grid::new(1, 1), (&mut bytes, 1_usize, 9_u8)) }?;
    // SAFETY: null is the default stream, which is always valid.
    let default = unsafe { Stream::from_raw(&context, ptr::null_mut(), ()) }?;
    assert_eq!(default.download(&bytes)?, [0, 9]);

    // SAFETY: the handle is live.
    let foreign = unsafe { Stream::from_raw(&Device::gpu(0)?.open()?, made.as_raw().unwrap(), ()) };
    refused(foreign, ErrorKind::InvalidInput, &["another CUDA context"]);
    Ok(())
}

fn another_current_context_is_put_back(context: &Context) -> Outcome {
    let api = &cudrive_sys::driver::load().unwrap().api;
    let current = || {
        let mut handle = ptr::null_mut();
        // SAFETY: it writes one handle.
        unsafe { api.cuCtxGetCurrent(&mut handle) }.unwrap();
        handle
    };
    let on_a_new_thread = || -> Outcome {
        let theirs = ContextOptions::new().separate(true).open(context.device())?;
        theirs.stream()?.zeros::<u8>(1)?;
        assert!(current().is_null());
        // SAFETY: the handle is live.
        unsafe { api.cuCtxSetCurrent(theirs.as_raw().unwrap()) }.unwrap();
        // SAFETY: null is the default stream, which is always valid.
        let default = unsafe { Stream::from_raw(context, ptr::null_mut(), ()) }?;
        for stream in [context.stream()?, default] {
            let (ones, mut values) = (stream.full(2, 1_u32)?, stream.zeros::<u32>(2)?);
            Mix::new(context)?.run(&stream, &mut values, &ones, 4)?;
            assert_eq!(stream.download(&values)?, [5; 2]);
        }
        assert_eq!(Some(current()), theirs.as_raw());
        Ok(())
    };
    thread::scope(|scope| scope.spawn(on_a_new_thread).join().unwrap())
}

fn a_gpu_refuses_what_only_the_cpu_can_do(context: &Context) -> Outcome {
    refused(context.interrupt(), ErrorKind::Unsupported, &["cannot stop"]);
    Ok(())
}

fn drops_spare_another_librarys_capture(context: &Context) -> Outcome {
    const GLOBAL_MODE: u32 = 0;
    let api = &cudrive_sys::driver::load().unwrap().api;
    let (theirs, stream, mut graph) = (context.stream()?, context.stream()?, ptr::null_mut());
    let (sevens, host) = (stream.full(1 << 20, 7_u32)?, context.register(vec![0; 1 << 20])?);
    let transfer = stream.download_async(&sevens, host)?;
    let handle = theirs.as_raw().unwrap();
    // SAFETY: the handle is live, and cudrive has no work on that stream.
    unsafe {
        api.cuStreamBeginCapture(handle, GLOBAL_MODE).unwrap();
        drop((transfer, sevens, stream));
        api.cuStreamEndCapture(handle, &mut graph).expect("the capture is still valid");
        api.cuGraphDestroy(graph).unwrap();
    }
    Ok(())
}

fn the_heap_and_the_stack_can_grow(context: &Context) -> Outcome {
    let options = ContextOptions::new().separate(true).heap_bytes(64 << 20).stack_bytes(32 << 10);
    let context = options.open(context.device())?;
    let (stream, greedy) = (context.stream()?, kernel(&context, "greedy")?);
    let mut out = stream.zeros::<u32>(2)?;
    // SAFETY: the kernel writes two elements, and its recursion fits the stack.
    unsafe { stream.launch(&greedy, Grid::new(1, 1), (&mut out, 32_usize << 20, 300)) }?;
    assert_eq!(stream.download(&out)?, [1, (1..=300).sum()]);
    Ok(())
}

fn a_stack_or_a_heap_that_cannot_be_had_is_refused(context: &Context) -> Outcome {
    let open = |options: ContextOptions| options.separate(true).open(context.device());
    let stack = open(ContextOptions::new().stack_bytes((512 << 10) + 1));
    refused(stack, ErrorKind::InvalidInput, &["524289 bytes of stack", "the limit is 524288"]);
    for bytes in [1 << 60, usize::MAX] {
        let error = open(ContextOptions::new().heap_bytes(bytes)).unwrap_err().to_string();
        assert!(error.contains("heap") && error.contains(&bytes.to_string()), "{error}");
    }
    Ok(())
}
