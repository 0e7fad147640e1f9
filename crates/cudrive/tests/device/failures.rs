//! Kernels that fault on purpose. Leave these out under compute-sanitizer: `--skip failures::`.

use std::thread;
use std::time::Duration;

use cudrive::{Context, ContextOptions, ErrorKind, Grid, Kernel, Result, Stream};
use cudrive_testkit::{Case, Outcome, cases, child_on, refused};

use crate::fixtures::{Gate, Mix, kernel, pause};

pub fn cases() -> Vec<Case> {
    cases! {
        gpu: a_fault_loses_the_context_once;
        child: fault_and_drop_everything;
        cpu: a_fault_is_reported_once_to_whoever_depends_on_it, a_fault_outlives_its_stream_and_its_buffers,
            one_fault_does_not_hide_the_next, the_cache_hides_no_bad_access, timeouts_and_interrupts_stop_a_kernel,
            sticky_faults_lose_the_context_as_a_gpu_does;
    }
}

fn poke_null(stream: &Stream, poke: &Kernel) -> Result<()> {
    // SAFETY: no device has memory at null, so the kernel faults and writes nothing.
    unsafe { stream.launch(poke, Grid::new(1, 1), (0_u64, 0_usize, 1_u8)) }
}

fn fault_and_drop_everything() -> Outcome {
    let context = Context::open()?;
    let (stream, other, mix, poke) =
        (context.stream()?, context.stream()?, Mix::new(&context)?, kernel(&context, "poke")?);
    let (mut buffer, pinned) = (stream.zeros::<u32>(4)?, context.pinned::<u32>(4)?);
    let registered = context.register(vec![7_u8; 3])?;
    let mut written = context.register(vec![0_u32; 4])?;
    let gate = std::mem::ManuallyDrop::new(Gate::new(&context)?);
    mix.run(&stream, &mut buffer, &pinned, 0)?;
    gate.hold(&stream)?;
    poke_null(&stream, &poke)?;
    stream.copy(&buffer, &mut written)?;
    let future = stream.completion()?;
    let words = ["context is lost", "CUDA_ERROR_ILLEGAL_ADDRESS", "`poke`, `gate`, `mix`"];
    let first =
        refused(gate.open_during(|| pollster::block_on(future)), ErrorKind::ContextLost, &words);
    assert_eq!(first.driver_code(), Some(700));
    let later = [
        other.download(&buffer).err(),
        other.alloc::<u8>(1).err(),
        pinned.read().err(),
        Context::open().err(),
    ];
    for error in later {
        assert_eq!(error.unwrap().to_string(), first.to_string());
    }
    assert_eq!(registered.into_vec()?, [7; 3]);
    assert_eq!(written.into_vec().unwrap_err().error().kind(), ErrorKind::ContextLost);
    print!("done");
    Ok(())
}

fn sticky_faults_lose_the_context_as_a_gpu_does(usual: &Context) -> Outcome {
    let context = ContextOptions::new().sticky_faults(true).open(usual.device())?;
    assert!(usual.capabilities().survives_faults() && !context.capabilities().survives_faults());
    let (stream, other, poke) = (context.stream()?, context.stream()?, kernel(&context, "poke")?);
    let (buffer, untouched) = (stream.full(4, 1_u32)?, context.register(vec![7_u8; 3])?);
    let mut written = context.register(vec![0_u32; 4])?;
    // The gate stays shut, so the fault must stop its kernel.
    let gate = std::mem::ManuallyDrop::new(Gate::new(&context)?);
    gate.hold(&other)?;
    poke_null(&stream, &poke)?;
    stream.copy(&buffer, &mut written)?;
    let first = refused(stream.synchronize(), ErrorKind::ContextLost, &["is lost", "`poke`"]);
    for error in [other.synchronize().err(), other.alloc::<u8>(1).err(), context.stream().err()] {
        assert_eq!(error.unwrap().to_string(), first.to_string());
    }
    assert_eq!(untouched.into_vec()?, [7; 3]);
    assert_eq!(written.into_vec().unwrap_err().error().kind(), ErrorKind::ContextLost);
    Ok(usual.synchronize()?)
}

fn a_fault_loses_the_context_once(context: &Context) -> Outcome {
    let output = child_on(context, fault_and_drop_everything).output()?;
    let [out, err] = [output.stdout, output.stderr].map(String::from_utf8);
    let (out, err) = (out?, err?);
    // The driver under `cudrive exec` prints the fault. Nothing else may be printed.
    let is_of_fault =
        |line: &str| line.starts_with("cudrive: error: `poke`") || line.starts_with("  ");
    assert!(output.status.success() && err.lines().all(is_of_fault), "{}\n{err}", output.status);
    assert_eq!(out, "done");
    Ok(())
}

fn a_fault_is_reported_once_to_whoever_depends_on_it(context: &Context) -> Outcome {
    let (stream, dependent, unrelated) = (context.stream()?, context.stream()?, context.stream()?);
    let (poke, mut bytes) = (kernel(context, "poke")?, stream.zeros::<u8>(4)?);
    // SAFETY: the CPU device stops the write past the end.
    unsafe { stream.launch(&poke, Grid::new(1, 1), (&mut bytes, 4_usize, 1_u8)) }?;
    pause();
    assert_eq!(unrelated.download(&unrelated.zeros::<u8>(1)?)?, [0]);
    refused(dependent.download(&bytes), ErrorKind::KernelFault, &["poke", "argument 1, 4 × u8"]);
    stream.synchronize()?;
    dependent.synchronize()?;

    poke_null(&stream, &poke)?;
    refused(pollster::block_on(stream.completion()?), ErrorKind::KernelFault, &["null"]);
    Ok(context.synchronize()?)
}

fn one_fault_does_not_hide_the_next(context: &Context) -> Outcome {
    let (stream, poke) = (context.stream()?, kernel(context, "poke")?);
    let fault = || poke_null(&stream, &poke).and_then(|()| stream.completion());
    let (first, second) = (fault()?, fault()?);
    pause();
    refused(first.wait(), ErrorKind::KernelFault, &["null"]);
    refused(second.wait(), ErrorKind::KernelFault, &["null"]);
    (0..100).try_for_each(|_| fault().map(drop))?;
    refused(stream.synchronize(), ErrorKind::KernelFault, &["later work failed too"]);
    Ok(())
}

fn a_fault_outlives_its_stream_and_its_buffers(context: &Context) -> Outcome {
    poke_null(&context.stream()?, &kernel(context, "poke")?)?;
    refused(context.synchronize(), ErrorKind::KernelFault, &["null"]);
    Ok(context.synchronize()?)
}

fn the_cache_hides_no_bad_access(context: &Context) -> Outcome {
    let (stream, poke, one) = (context.stream()?, kernel(context, "poke")?, Grid::new(1, 1));
    let fault = |words| refused(stream.synchronize(), ErrorKind::KernelFault, words);
    let address = stream.export(&mut stream.zeros::<u8>(500)?)?.address();
    // SAFETY: the CPU device stops each of these writes.
    unsafe {
        stream.launch(&poke, one, (address, 0_usize, 1_u8))?;
        fault(&["freed"]);
        let mut smaller = stream.zeros::<u8>(400)?;
        stream.launch(&poke, one, (&mut smaller, 400_usize, 1_u8))?;
        fault(&["past the end"]);
        stream.launch(&poke, one, (smaller.slice_mut(..8)?, 8_usize, 1_u8))?;
        fault(&["8 × u8"]);
        stream.launch(&poke, one, (&smaller, 0_usize, 1_u8))?;
        fault(&["read-only"]);
    }
    Ok(())
}

fn timeouts_and_interrupts_stop_a_kernel(context: &Context) -> Outcome {
    let limited =
        ContextOptions::new().kernel_timeout(Duration::from_millis(20)).open(context.device())?;
    let (stream, gate) = (limited.stream()?, Gate::new(&limited)?);
    gate.hold(&stream)?;
    refused(stream.synchronize(), ErrorKind::Stopped, &["gate"]);

    let (stream, gate) = (context.stream()?, Gate::new(context)?);
    (0..3).try_for_each(|_| gate.hold(&stream))?;
    let outcome = thread::scope(|scope| {
        scope.spawn(|| context.interrupt().unwrap());
        stream.synchronize()
    });
    refused(outcome, ErrorKind::Stopped, &["gate"]);
    gate.hold(&stream)?;
    Ok(gate.open_during(|| stream.synchronize())?)
}
