//! Making, lending, splitting and reading data, and the access modes.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, thread};

use cudrive::Context;
use cudrive_tasks::ErrorKind::{InvalidInput, OutOfMemory};
use cudrive_tasks::{
    Codelet, Commute, Matrix, Max, Min, Operator, Param, Product, Read, ReadWrite, Reduce, Sum,
    Value, Vector, Write,
};
use cudrive_testkit::{Case, Outcome, cases};

use crate::fixtures::*;

pub fn cases() -> Vec<Case> {
    cases! {
        each: borrowed_memory_is_written_back, a_scope_ends_every_use, tiles_nest, data_outlives_its_runtime,
            operators_combine_on_a_device, pinned_memory_can_be_lent;
        host: parts_have_the_sizes_asked_for, wrong_sizes_are_refused, only_live_pieces_can_be_used,
            splitting_and_gathering_wait_for_nothing, conflicting_modes_are_refused, commuting_tasks_overtake_and_exclude,
            reductions_follow_the_order_of_submission, calls_that_would_hang_are_refused, a_task_may_hold_the_last_handle,
            an_empty_matrix_may_have_a_long_side, splits_nest_deeper_than_the_stack;
    }
}

fn parts_have_the_sizes_asked_for() -> Outcome {
    let runtime = host_only(1)?;
    let contents =
        |parts: Vec<Words>| parts.iter().map(Words::to_vec).collect::<Result<Vec<_>, _>>();
    let new = || runtime.vector(iota(5));
    assert_eq!(contents(new()?.split(3)?)?, [&[0, 1][..], &[2, 3], &[4]]);
    assert_eq!(contents(new()?.chunks(4)?)?, [&[0, 1, 2, 3][..], &[4]]);
    assert_eq!(contents(new()?.split_sizes(&[1, 0, 4])?)?, [&[0][..], &[], &[1, 2, 3, 4]]);
    assert_eq!(contents(runtime.zeros(1)?.split(2)?)?, [&[0][..], &[]]);
    let tiles = runtime.matrix(3, 3, iota(9))?.split(2, 2)?;
    assert_eq!((tiles.rows(), tiles.cols(), tiles[(0, 1)].to_vec()?), (2, 2, vec![2, 5]));
    assert!(tiles.get(0, 2).is_none() && tiles.get(2, 0).is_none());
    Ok(())
}

fn wrong_sizes_are_refused() -> Outcome {
    let runtime = host_only(1)?;
    let values = runtime.vector(iota(5))?.named("values");
    fails(values.split(0), InvalidInput, &["0 parts"]);
    fails(values.chunks(0), InvalidInput, &["at least one element"]);
    fails(values.split(usize::MAX), InvalidInput, &["the most is"]);
    fails(values.split_sizes(&[2, 2]), InvalidInput, &["`values` has 5 elements", "add up to 4"]);
    fails(values.split_sizes(&[usize::MAX, 6]), InvalidInput, &["add up to 18446744073709551621"]);
    fails(runtime.matrix(2, 3, iota(5)), InvalidInput, &["2 × 3", "5 were given"]);
    fails(runtime.zero_matrix::<u64>(1 << 31, 1 << 31), OutOfMemory, &["fit no memory"]);
    fails(runtime.zeros::<u8>(1 << 60)?.to_vec(), OutOfMemory, &["the host has no room"]);
    fails(values.write(|mut it| it.push(5))?, InvalidInput, &["6 does not fit", "capacity of 5"]);
    assert_eq!(values.to_vec()?, iota(5));
    Ok(())
}

fn only_live_pieces_can_be_used() -> Outcome {
    let (runtime, other) = (host_only(1)?, host_only(1)?);
    let values = runtime.vector(iota(4))?.named("v");
    fails(other.submit(&look(), &values), InvalidInput, &["`v` belongs to another runtime"]);
    let parts = values.split(2)?;
    fails(runtime.submit(&look(), &values), InvalidInput, &["`v` is split", "gather"]);
    fails(values.split(2), InvalidInput, &["`v` is split"]);
    values.gather()?;
    fails(parts[1].to_vec(), InvalidInput, &["`v[1]`", "gathered"]);
    values.gather()?;
    assert_eq!(values.to_vec()?, iota(4));
    Ok(())
}

fn conflicting_modes_are_refused() -> Outcome {
    let runtime = host_only(1)?;
    let values = runtime.vector(iota(4))?.named("v");
    fails(
        runtime.submit(&copy(), (&values, &values)),
        InvalidInput,
        &["`v` is named twice", "Read", "Write"],
    );
    let reducing = Codelet::<(Read<Words>, Reduce<Words, Sum>)>::new("reduce").cpu(|_| Ok(()));
    fails(runtime.submit(&reducing, (&values, &values)), InvalidInput, &["twice", "Reduce"]);
    let both = Codelet::<Vec<Read<Words>>>::new("both")
        .cpu(|all| Ok((all[0] == all[1]).then_some(()).ok_or("differ")?));
    Ok(runtime.submit(&both, vec![&values, &values])?.wait()?)
}

fn splitting_and_gathering_wait_for_nothing() -> Outcome {
    let (runtime, gate) = (host_only(2)?, Gate::default());
    let (held, free) = (runtime.vector(iota(6))?, runtime.vector(iota(2))?);
    runtime.submit(&gate.holder(), &held)?;
    for values in [&held, &free] {
        runtime.submit(&add(), (&values.split(2)?[1].split(2)?[0], 10))?;
        values.gather()?;
    }
    assert_eq!(free.to_vec()?, [0, 11]);
    let ready = held.ready()?;
    assert!(!ready.is_done());
    gate.open();
    pollster::block_on(ready)?;
    assert_eq!(held.to_vec()?, [0, 1, 2, 13, 14, 5]);
    Ok(())
}

fn tiles_nest(context: &Context) -> Outcome {
    let runtime = runtime(context)?;
    let fill = Codelet::<(Write<Matrix<u32>>, Param<u32>)>::new("fill")
        .device(|stream, (mut tile, value)| Ok(stream.fill(tile.view_mut(), value)?));
    let matrix = runtime.matrix(3, 4, iota(12))?;
    let tiles = matrix.tiles(2, 3)?;
    runtime.submit(&fill, (&tiles[(0, 1)], 70))?;
    runtime.submit(&fill, (&tiles[(0, 0)].tiles(1, 2)?[(1, 0)], 80))?;
    matrix.gather()?;
    assert_eq!(matrix.to_vec()?, [0, 1, 2, 70, 80, 80, 6, 70, 8, 9, 10, 11]);
    Ok(())
}

fn borrowed_memory_is_written_back(context: &Context) -> Outcome {
    let runtime = runtime(context)?;
    let (input, mut output, mut count) = (iota(40_000), vec![0; 40_000], 7_u32);
    let set = Codelet::<Write<Value<u32>>>::new("set").device(|stream, it| Ok(stream.fill(it, 9)?));
    runtime.scope(|scope| {
        let (input, output) = (scope.vector(&input)?, scope.vector(&mut output)?);
        fails(runtime.submit(&add(), (&input, 1)), InvalidInput, &["borrowed with `&`"]);
        input.prefetch(0)?;
        for (from, to) in input.split(2)?.iter().zip(&output.split(2)?) {
            fails(from.write(|_| ()), InvalidInput, &["borrowed with `&`"]);
            runtime.task(&copy(), (from, to)).on(DEVICE).submit()?;
        }
        input.gather()?;
        assert_eq!(input.to_vec()?, iota(40_000));
        runtime.submit(&set, &scope.value(&mut count)?)
    })?;
    assert_eq!((output, count), (input, 9));
    assert_eq!(moved(&runtime)?, (160_000, 160_004));
    assert_eq!(runtime.stats().devices[0].held, 0);
    Ok(())
}

fn a_scope_ends_every_use(context: &Context) -> Outcome {
    let runtime = runtime(context)?;
    let (mut memory, mut escaped) = (iota(4), Vec::new());
    let unwound = panic::catch_unwind(AssertUnwindSafe(|| {
        runtime.scope::<()>(|scope| {
            let values = scope.vector(&mut memory)?;
            escaped = values.split(2)?;
            mem::forget(runtime.task(&add(), (&escaped[0], 5)).on(DEVICE).submit()?);
            escaped.push(values);
            panic_quietly("in the scope")
        })
    }));
    assert!(unwound.is_err());
    assert_eq!(memory, [5, 6, 2, 3]);
    fails(escaped[0].to_vec(), InvalidInput, &["gathered"]);
    fails(runtime.submit(&add(), (&escaped[2], 1)), InvalidInput, &["scope that has ended"]);
    fails(escaped[2].gather(), InvalidInput, &["scope that has ended"]);
    Ok(())
}

fn pinned_memory_can_be_lent(context: &Context) -> Outcome {
    let (runtime, stream) = (runtime(context)?, context.stream()?);
    let mut pinned = context.pinned::<u32>(3)?;
    stream.fill(&mut pinned, 4)?;
    let graph = context.record(|stream| stream.fill(&mut pinned, 0))?;
    runtime.scope(|scope| {
        let values = scope.vector(&mut pinned)?;
        cudrive_testkit::refused(stream.replay(&graph), cudrive::ErrorKind::Busy, &["guard"]);
        runtime.task(&add(), (&values, 1)).on(DEVICE).submit()
    })?;
    assert_eq!(stream.download(&pinned)?, [5; 3]);
    Ok(())
}

fn data_outlives_its_runtime(context: &Context) -> Outcome {
    let runtime = runtime(context)?;
    let values = runtime.vector(iota(2))?;
    let task = runtime.task(&add(), (&values, 1)).on(DEVICE).submit()?;
    drop(runtime);
    assert!(task.is_done());
    assert_eq!(values.to_vec()?, [1, 2]);
    Ok(())
}

fn a_task_may_hold_the_last_handle() -> Outcome {
    let (runtime, gate) = (Arc::new(host_only(1)?), Gate::default());
    let hold = Codelet::<Param<(Arc<cudrive_tasks::Runtime>, Words, Gate)>>::new("hold")
        .cpu(|kept| kept.2.pass());
    let task = runtime.submit(&hold, (runtime.clone(), runtime.vector(iota(2))?, gate.clone()))?;
    drop(runtime);
    gate.open();
    Ok(task.wait()?)
}

fn commuting_tasks_overtake_and_exclude() -> Outcome {
    let (runtime, gate, is_inside) = (host_only(4)?, Gate::default(), AtomicBool::new(false));
    let append =
        Codelet::<(Commute<Words>, Read<Words>)>::new("append").cpu(move |(mut log, entry)| {
            assert!(!is_inside.swap(true, Ordering::SeqCst));
            thread::yield_now();
            is_inside.store(false, Ordering::SeqCst);
            Ok(log.extend_from_slice(entry)?)
        });
    let (log, late, early) =
        (runtime.zeros(101)?, runtime.vector(vec![1])?, runtime.vector(vec![2])?);
    log.write(|mut log| log.clear())?;
    runtime.submit(&gate.holder(), &late)?;
    runtime.submit(&append, (&log, &late))?;
    let others =
        (0..100).map(|_| runtime.submit(&append, (&log, &early))).collect::<Result<Vec<_>, _>>()?;
    others.iter().try_for_each(|task| task.wait())?;
    gate.open();
    assert_eq!(log.to_vec()?, [vec![2; 100], vec![1]].concat());
    Ok(())
}

fn reductions_follow_the_order_of_submission() -> Outcome {
    struct Digits;
    impl Operator<u32> for Digits {
        const IDENTITY: u32 = 0;

        fn combine(earlier: u32, later: u32) -> u32 {
            earlier * 10 + later
        }
    }
    let (runtime, gate) = (host_only(2)?, Gate::default());
    let digit = Codelet::<(Read<Words>, Reduce<Value<u32>, Digits>)>::new("digit").cpu(
        |(digit, number)| {
            *number += digit[0];
            Ok(())
        },
    );
    let (digits, number) = (runtime.vector(vec![1, 2, 3])?.split(3)?, runtime.value(9));
    runtime.submit(&gate.holder(), &digits[0])?;
    let tasks = digits
        .iter()
        .map(|it| runtime.submit(&digit, (it, &number)))
        .collect::<Result<Vec<_>, _>>()?;
    tasks[2].wait()?;
    gate.open();
    assert_eq!(number.get()?, 9123);
    Ok(())
}

fn operators_combine_on_a_device(context: &Context) -> Outcome {
    fn reduce<T: cudrive_tasks::Element, O: Operator<T>>(
        context: &Context,
        start: [T; 2],
        more: T,
    ) -> Outcome<Vec<T>> {
        let runtime = options(context).cpu_workers(0).start()?;
        let set_first =
            Codelet::<Reduce<Vector<T>, O>>::new("set first").device(move |stream, mut own| {
                Ok(stream.fill(own.view_mut()?.into_slice(..1)?, more)?)
            });
        let values = runtime.vector(start.to_vec())?;
        runtime.submit(&set_first, &values)?;
        let values = values.to_vec()?;
        assert_eq!(runtime.stats().devices[0].tasks, 2);
        Ok(values)
    }
    assert_eq!(reduce::<_, Sum>(context, [1.5_f32, 2.0], 4.0)?, [5.5, 2.0]);
    assert_eq!(reduce::<_, Sum>(context, [u64::MAX, 2], 4)?, [3, 2]);
    assert_eq!(reduce::<_, Product>(context, [-3_i64, 2], 4)?, [-12, 2]);
    assert_eq!(reduce::<_, Product>(context, [1.5_f64, 2.0], 4.0)?, [6.0, 2.0]);
    assert_eq!(reduce::<_, Min>(context, [3_i32, 2], -4)?, [-4, 2]);
    assert_eq!(reduce::<_, Max>(context, [3_u32, 2], u32::MAX)?, [u32::MAX, 2]);
    assert_eq!(reduce::<_, Max>(context, [3.0_f64, -2.0], 4.0)?, [4.0, -2.0]);
    Ok(())
}

fn calls_that_would_hang_are_refused() -> Outcome {
    let runtime = Arc::new(host_only(1)?);
    let (a, b) = (runtime.vector(iota(2))?, runtime.vector(iota(2))?);
    a.read(|_| {
        fails(a.write(|_| ()), InvalidInput, &["by this thread already"]);
        fails(runtime.submit(&add(), (&a, 1)), InvalidInput, &["submit a task inside `read`"]);
        fails(runtime.wait(), InvalidInput, &["wait for all tasks inside"]);
        a.read(|a| b.write(|mut b| b[0] = a[1]))
    })???;
    assert_eq!(b.to_vec()?, [1, 1]);
    let nested =
        Codelet::<(ReadWrite<Words>, Param<(Arc<cudrive_tasks::Runtime>, Words)>)>::new("nested")
            .cpu(|(_, (runtime, own))| {
                fails(own.to_vec(), InvalidInput, &["inside a task"]);
                fails(runtime.submit(&look(), &own), InvalidInput, &["inside a task"]);
                fails(runtime.wait(), InvalidInput, &["inside a task"]);
                Ok(())
            });
    Ok(runtime.submit(&nested, (&a, (runtime.clone(), a.clone())))?.wait()?)
}

fn an_empty_matrix_may_have_a_long_side() -> Outcome {
    let (runtime, most) = (host_only(1)?, isize::MAX as usize / 8);
    let nothing = Codelet::<Reduce<Matrix<u64>, Sum>>::new("nothing").cpu(|_| Ok(()));
    for shape in [|side| (0, side), |side| (side, 0)] {
        let (rows, cols) = shape(most + 1);
        fails(runtime.zero_matrix::<u64>(rows, cols), OutOfMemory, &["fit no memory"]);
        let (rows, cols) = shape(most);
        let matrix = runtime.matrix::<u64>(rows, cols, Vec::new())?;
        for (_, tile) in matrix.split(3, 3)?.iter() {
            runtime.submit(&nothing, tile)?;
        }
        matrix.gather()?;
        assert!(matrix.to_vec()?.is_empty());
    }
    Ok(())
}

fn splits_nest_deeper_than_the_stack() -> Outcome {
    let run = || {
        for gathers in [false, true] {
            let runtime = host_only(1)?;
            let whole = runtime.vector(iota(2))?.named("v");
            let inner = (0..50_000)
                .try_fold(whole.clone(), |it, _| it.split(1).map(|mut parts| parts.remove(0)))?;
            runtime.submit(&add(), (&inner, 1))?;
            assert_eq!(inner.to_vec()?, [1, 2]);
            assert!(inner.to_string().len() < 300, "its name grows with its depth");
            drop(inner);
            if gathers {
                whole.gather()?;
                assert_eq!(whole.to_vec()?, [1, 2]);
            }
        }
        Ok(())
    };
    thread::Builder::new().stack_size(256 << 10).spawn(run)?.join().expect("no panic")
}
