//! What a kernel may reach beside its arguments. The CPU device stops it at anything else.

use cudrive::{Buffer, Context, ErrorKind, Grid, Module, Result, Source, Stream};
use cudrive_testkit::{Case, Outcome, cases, refused};

const STRAY: &str = "that is not an argument";
const ADVICE: &str = "pass it as an argument, or `export` it on this stream";

pub fn cases() -> Vec<Case> {
    cases! {
        each: a_table_reaches_exported_buffers, a_graph_keeps_the_exports_of_its_recording;
        cpu: a_stray_pointer_into_another_buffer_is_a_fault, an_export_ends_with_its_drop_and_its_stream,
            an_export_covers_only_its_view, a_shared_export_is_only_read, only_its_own_variables_are_a_modules;
    }
}

fn pointers(context: &Context) -> Result<Module> {
    context.compile(&Source::new(include_str!("sources/pointers.cu")))
}

/// Sets the element at `index` of each buffer in the table to 5.
fn set(stream: &Stream, module: &Module, table: &Buffer<u64>, index: i32) -> Result<()> {
    // SAFETY: on a GPU the table's buffers are exported, and the CPU device stops a stray write.
    unsafe { stream.launch(&module.kernel("set")?, Grid::new(1, table.len()), (table, index, 5)) }
}

#[track_caller]
fn faults(stream: &Stream, launched: Result<()>, words: &[&str]) {
    launched.unwrap();
    refused(stream.synchronize(), ErrorKind::KernelFault, words);
}

fn a_table_reaches_exported_buffers(context: &Context) -> Outcome {
    let (stream, module) = (context.stream()?, pointers(context)?);
    let (mut whole, mut other) = (stream.zeros::<i32>(200)?, stream.zeros::<i32>(2)?);
    let rows = whole.chunks_mut(2)?.step_by(2).chain([other.view_mut()]);
    let exports = rows.map(|row| stream.export(row)).collect::<Result<Vec<_>>>()?;
    let table = stream.upload(&Vec::from_iter(exports.iter().map(|it| it.address())))?;
    set(&stream, &module, &table, 1)?;
    drop(exports);
    assert_eq!(stream.download(&whole)?, [0, 5, 0, 0].repeat(50));
    assert_eq!(stream.download(&other)?, [0, 5]);
    Ok(())
}

fn a_graph_keeps_the_exports_of_its_recording(context: &Context) -> Outcome {
    let (stream, module) = (context.stream()?, pointers(context)?);
    let mut x = stream.zeros::<i32>(1)?;
    let table = stream.upload(&[x.view().as_raw()])?;
    let graph = context.record(|stream| {
        let _exported = stream.export(&mut x)?;
        set(stream, &module, &table, 0)
    })?;
    for _ in 0..2 {
        stream.fill(&mut x, 0)?;
        stream.replay(&graph)?;
        assert_eq!(stream.download(&x)?, [5]);
    }
    if !context.device().is_gpu() {
        faults(&stream, set(&stream, &module, &table, 0), &[STRAY]);
    }
    Ok(())
}

fn a_stray_pointer_into_another_buffer_is_a_fault(context: &Context) -> Outcome {
    let (stream, module) = (context.stream()?, pointers(context)?);
    let (mut x, mut table) = (stream.zeros::<i32>(1)?, stream.zeros::<u64>(1)?);
    // SAFETY: it writes one pointer.
    unsafe { stream.launch(&module.kernel("tell")?, Grid::new(1, 1), (&mut x, &mut table)) }?;
    faults(&stream, set(&stream, &module, &table, 0), &["`set` wrote", STRAY, ADVICE]);
    assert_eq!(stream.download(&x)?, [0]);

    let (pinned, managed) = (context.pinned::<i32>(1)?, context.managed::<i32>(1)?);
    for address in [pinned.view().as_raw(), managed.view().as_raw()] {
        let (table, mut values) = (stream.upload(&[address])?, stream.zeros::<i32>(1)?);
        let get = module.kernel("get")?;
        // SAFETY: the CPU device stops the read.
        let launched = unsafe { stream.launch(&get, Grid::new(1, 1), (&table, &mut values)) };
        faults(&stream, launched, &["`get` read", STRAY]);
    }
    Ok(())
}

fn an_export_ends_with_its_drop_and_its_stream(context: &Context) -> Outcome {
    let (stream, other, module) = (context.stream()?, context.stream()?, pointers(context)?);
    let mut x = stream.zeros::<i32>(1)?;
    let exported = stream.export(&mut x)?;
    let table = stream.upload(&[exported.address()])?;
    faults(&other, set(&other, &module, &table, 0), &[STRAY, ADVICE]);
    drop(exported);
    faults(&stream, set(&stream, &module, &table, 0), &[STRAY, ADVICE]);
    Ok(())
}

fn an_export_covers_only_its_view(context: &Context) -> Outcome {
    let (stream, module) = (context.stream()?, pointers(context)?);
    let mut x = stream.zeros::<i32>(8)?;
    let exported = stream.export(x.slice_mut(2..4)?)?;
    let table = stream.upload(&[exported.address()])?;
    faults(&stream, set(&stream, &module, &table, 2), &["past the end of an export of 8 bytes"]);
    faults(&stream, set(&stream, &module, &table, -1), &["before the start of an export"]);
    Ok(())
}

fn a_shared_export_is_only_read(context: &Context) -> Outcome {
    let (stream, module, one) = (context.stream()?, pointers(context)?, Grid::new(1, 1));
    let (x, mut values) = (stream.full(1, 7)?, stream.zeros::<i32>(1)?);
    let exported = stream.export_shared(&x)?;
    let table = stream.upload(&[exported.address()])?;
    // SAFETY: it reads the exported element.
    unsafe { stream.launch(&module.kernel("get")?, one, (&table, &mut values)) }?;
    assert_eq!(stream.download(&values)?, [7]);
    faults(&stream, set(&stream, &module, &table, 0), &["read-only", "`export` lets them write"]);
    // SAFETY: the CPU device stops the write.
    let launched = unsafe { stream.launch(&module.kernel("clear")?, one, (&exported,)) };
    faults(&stream, launched, &["read-only", "argument 1"]);
    Ok(())
}

fn only_its_own_variables_are_a_modules(context: &Context) -> Outcome {
    let (stream, first, second) = (context.stream()?, pointers(context)?, pointers(context)?);
    let mut table = stream.zeros::<u64>(1)?;
    // SAFETY: it writes one pointer.
    unsafe { stream.launch(&first.kernel("tellOwn")?, Grid::new(1, 1), (&mut table,)) }?;
    set(&stream, &first, &table, 0)?;
    assert_eq!(stream.download(&first.variable::<i32>("own")?)?, [5]);
    faults(&stream, set(&stream, &second, &table, 0), &["the variable `own`", ADVICE]);
    Ok(())
}
