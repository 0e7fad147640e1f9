//! What a kernel wrote before it faulted or was stopped never reads as good.

use std::time::Duration;

use cudrive::ErrorKind::{KernelFault, Stopped};
use cudrive::{Context, ContextOptions, DeviceVec, Grid, Result, Stream, ViewMut};
use cudrive_testkit::{Case, Outcome, cases, refused};

use crate::fixtures::{Gate, Mix, common, kernel};

pub fn cases() -> Vec<Case> {
    cases! {
        cpu: it_stays_until_it_is_overwritten, it_passes_to_what_is_computed_from_it,
            every_way_to_the_host_reports_it, a_stopped_kernel_leaves_it_too, a_replay_leaves_it_too,
            exports_get_it, the_next_owner_of_the_memory_does_not;
    }
}

const WORDS: &[&str] = &["`poke`", "written by that kernel"];

/// Has a kernel fault while it may write the view, and waits for that.
fn fault_on<'a, T: cudrive::Pod>(stream: &Stream, target: impl Into<ViewMut<'a, T>>) -> Result<()> {
    let (poke, target) = (kernel(stream.context(), "poke")?, target.into().reinterpret::<u8>()?);
    let end = target.len();
    // SAFETY: the CPU device stops the write past the end.
    unsafe { stream.launch(&poke, Grid::new(1, 1), (target, end, 1_u8)) }?;
    refused(stream.synchronize(), KernelFault, &["poke"]);
    Ok(())
}

fn it_stays_until_it_is_overwritten(context: &Context) -> Outcome {
    let (stream, other) = (context.stream()?, context.stream()?);
    let mut values = stream.zeros::<u32>(8)?;
    fault_on(&stream, values.slice_mut(2..)?)?;
    for stream in [&stream, &other, &stream] {
        refused(stream.download(&values), KernelFault, WORDS);
    }
    assert_eq!(stream.download(values.slice(..2)?)?, [0, 0]);
    stream.fill(values.slice_mut(2..4)?, 1)?;
    other.upload_into(&[2, 2], values.slice_mut(4..6)?)?;
    refused(stream.download(&values), KernelFault, WORDS);
    stream.copy(&stream.full(2, 3)?, values.slice_mut(6..)?)?;
    assert_eq!(stream.download(&values)?, [0, 0, 1, 1, 2, 2, 3, 3]);

    fault_on(&stream, &mut values)?;
    stream.clear_status(&mut values)?;
    assert_eq!(stream.download(&values)?.len(), 8);
    Ok(())
}

fn it_passes_to_what_is_computed_from_it(context: &Context) -> Outcome {
    use cudrive::array::{Array, ArrayOps};
    let (stream, mix) = (context.stream()?, Mix::new(context)?);
    let (mut bad, good, mut mixed) = (stream.zeros(4)?, stream.full(4, 1)?, stream.zeros(4)?);
    fault_on(&stream, &mut bad)?;
    mix.run(&stream, &mut mixed, &bad, 0)?;
    refused(stream.download(&stream.duplicate(&mixed)?), KernelFault, WORDS);
    let mut array = Array::from_buffer(mixed, 4)?;
    refused((&array + 1).to_vec(&stream), KernelFault, WORDS);
    array.assign(&stream, &good)?;
    assert_eq!(array.max().item(&stream)?, 1);
    // A kernel may read what it writes.
    mix.run(&stream, &mut bad, &good, 0)?;
    refused(stream.download(&bad), KernelFault, WORDS);
    Ok(())
}

fn every_way_to_the_host_reports_it(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let mut values = DeviceVec::from_buffer(&stream, stream.zeros::<u32>(4)?, 4)?;
    fault_on(&stream, values.storage_mut())?;
    refused(values.read_len(&stream), KernelFault, WORDS);
    refused(values.copy_prefix(&stream, &mut context.pinned(4)?)?.wait(), KernelFault, WORDS);
    let mut host = context.register(vec![0; 4])?;
    stream.copy(values.storage(), &mut host)?;
    refused(host.read(), KernelFault, WORDS);
    refused(host.into_vec().map_err(cudrive::Error::from), KernelFault, WORDS);
    let elsewhere = ContextOptions::new().open(context.device())?.stream()?;
    refused(elsewhere.duplicate(values.storage()), KernelFault, WORDS);
    let receipt = values.receipt(&stream)?;
    values.clear(&stream)?;
    refused(receipt.wait(), KernelFault, WORDS);
    assert_eq!(values.to_vec(&stream)?, []);
    Ok(())
}

fn a_stopped_kernel_leaves_it_too(context: &Context) -> Outcome {
    let limited =
        ContextOptions::new().kernel_timeout(Duration::from_millis(20)).open(context.device())?;
    let (stream, mut flag) = (limited.stream()?, limited.pinned::<u32>(1)?);
    // SAFETY: the kernel only reads the flag.
    unsafe { stream.launch(&kernel(&limited, "gate")?, Grid::new(1, 1), (&mut flag,)) }?;
    refused(limited.synchronize(), Stopped, &["gate"]);
    refused(flag.read(), Stopped, &["gate", "written by that kernel"]);

    let (stream, mut flag, other) =
        (context.stream()?, context.pinned::<u32>(1)?, context.pinned::<u32>(1)?);
    let gate = kernel(context, "gate")?;
    // SAFETY: it touches only the flag.
    unsafe { stream.launch(&gate, Grid::new(1, 1), (&mut flag,)) }?;
    context.interrupt()?;
    refused(stream.download(&other), Stopped, &["gate"]);
    refused(stream.download(&flag), Stopped, &["gate", "written by that kernel"]);
    assert_eq!(stream.download(&other)?, [0]);
    Ok(())
}

fn a_replay_leaves_it_too(context: &Context) -> Outcome {
    let (stream, poke, at) =
        (context.stream()?, kernel(context, "poke")?, cudrive::graph::Parameter::new(4_u64));
    let (mut graph, bytes) = context.record_with(|stream| {
        let mut bytes = stream.zeros::<u8>(4)?;
        // SAFETY: the CPU device stops a write past the end.
        unsafe { stream.launch(&poke, Grid::new(1, 1), (&mut bytes, &at, 1_u8)) }?;
        stream.duplicate(&bytes)
    })?;
    stream.replay(&graph)?;
    refused(stream.synchronize(), KernelFault, &["poke"]);
    refused(stream.download(&bytes), KernelFault, WORDS);
    graph.set(&at, 3)?;
    stream.replay(&graph)?;
    assert_eq!(stream.download(&bytes)?, [0, 0, 0, 1]);
    Ok(())
}

fn exports_get_it(context: &Context) -> Outcome {
    let (stream, module) = (context.stream()?, common(context)?);
    let (mut written, read) = (stream.zeros::<u8>(4)?, stream.zeros::<u8>(4)?);
    let exports = (stream.export(&mut written)?, stream.export_shared(&read)?);
    let args = (exports.0.address(), 4_usize, 1_u8);
    // SAFETY: the CPU device stops the write past the end.
    unsafe { stream.launch(&module.kernel("poke")?, Grid::new(1, 1), args) }?;
    drop(exports);
    refused(stream.synchronize(), KernelFault, &["poke"]);
    refused(stream.download(&written), KernelFault, WORDS);
    assert_eq!(stream.download(&read)?, [0; 4]);

    // That kernel does not name it.
    assert_eq!(stream.download(&module.variable::<u32>("counter")?)?, [5]);
    Ok(())
}

fn the_next_owner_of_the_memory_does_not(context: &Context) -> Outcome {
    let (stream, gate, poke) = (context.stream()?, Gate::new(context)?, kernel(context, "poke")?);
    gate.hold(&stream)?;
    let one = Grid::new(1, 1);
    // SAFETY: the CPU device stops the first write, and the second is within its buffer.
    let next = unsafe {
        stream.launch(&poke, one, (&mut stream.alloc::<u8>(1)?, 1_usize, 1_u8))?;
        let mut next = stream.alloc::<u8>(1)?;
        stream.launch(&poke, one, (&mut next, 0_usize, 7_u8))?;
        next
    };
    refused(gate.open_during(|| stream.synchronize()), KernelFault, &["poke"]);
    assert_eq!(stream.download(&next)?, [7]);
    Ok(())
}
