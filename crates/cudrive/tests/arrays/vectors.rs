//! Vectors whose length a kernel decides, and the status that an overflow leaves.

use cudrive::ErrorKind::{ArgumentMismatch, Busy, InvalidInput, Overflow, ShapeMismatch};
use cudrive::array::{Array, ArrayOps, Expr, iota};
use cudrive::{Context, DeviceVec, Grid, Module, Source, Stream};
use cudrive_testkit::{Case, Outcome, cases, refused};

pub fn cases() -> Vec<Case> {
    cases! {
        each: kernels_push_from_divergent_lanes, a_later_kernel_reads_the_length, the_host_sets_the_length,
            an_overflow_passes_to_what_depends_on_it, expressions_stop_at_the_length,
            unequal_lengths_are_an_error, the_most_operands_fit_a_kernel, a_selection_can_overflow, a_replay_reports_its_own_overflow, the_element_type_is_checked,
            a_graphs_own_buffers_keep_no_status, a_refused_assignment_keeps_the_status;
    }
}

pub fn kernels(context: &Context) -> Outcome<Module> {
    Ok(context.compile(&Source::new(include_str!("sources/kernels.cu")))?)
}

fn squares(stream: &Stream, out: &mut DeviceVec<i32>, count: u64) -> Outcome {
    // SAFETY: `set` stays within the capacity.
    Ok(unsafe {
        stream.launch(
            &kernels(stream.context())?.kernel("squares")?,
            Grid::new(1, 64),
            (out, count),
        )
    }?)
}

fn total(stream: &Stream, values: &DeviceVec<i32>) -> Outcome<Array<i32>> {
    let mut sum = Array::zeros(stream, [])?;
    // SAFETY: it reads below the length, and writes one element.
    unsafe {
        stream.launch(
            &kernels(stream.context())?.kernel("total")?,
            Grid::new(1, 32),
            (values, &mut sum),
        )
    }?;
    Ok(sum)
}

fn kernels_push_from_divergent_lanes(context: &Context) -> Outcome {
    let (stream, sort) = (context.stream()?, kernels(context)?.kernel("sort_by_parity")?);
    let (mut even, mut odd) = (
        DeviceVec::<i32>::with_capacity(&stream, 5000)?,
        DeviceVec::<i32>::with_capacity(&stream, 99)?,
    );
    // SAFETY: `push` stays within the capacity.
    unsafe { stream.launch(&sort, Grid::covering(6000, 100), (&mut even, &mut odd, 6000)) }?;
    let mut found = even.to_vec(&stream)?;
    found.sort();
    assert!(
        found
            .into_iter()
            .eq((0..6000).step_by(2).flat_map(|value| vec![value; value as usize % 3]))
    );
    assert_eq!(refused(odd.to_vec(&stream), Overflow, &["3000"]).needed_capacity(), Some(3000));
    odd.clear_status(&stream)?;
    assert!(
        odd.read_len(&stream)? == 99 && odd.to_vec(&stream)?.iter().all(|value| value % 2 == 1)
    );
    Ok(())
}

fn a_later_kernel_reads_the_length(context: &Context) -> Outcome {
    let (first, second) = (context.stream()?, context.stream()?);
    let mut values = DeviceVec::from_buffer(&first, first.full(1000, 7)?, 1000)?;
    squares(&first, &mut values, 4)?;
    assert_eq!(total(&second, &values)?.item(&second)?, 14);
    assert_eq!((values.prefix(&second)?.len(), values.to_vec(&second)?), (4, vec![0, 1, 4, 9]));
    Ok(())
}

fn the_host_sets_the_length(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let mut values = DeviceVec::from_buffer(&stream, stream.upload(&[1, 2, 4])?, 1)?;
    assert_eq!(values.to_vec(&stream)?, [1]);
    values.set_len(&stream, 3)?;
    assert_eq!(total(&stream, &values)?.item(&stream)?, 7);
    refused(values.set_len(&stream, 4), InvalidInput, &["length of 4", "capacity of 3"]);
    let pair = Array::<i32>::zeros(&stream, [2])?;
    let unfit = (&values + &pair).sum().item(&stream).unwrap_err().to_string();
    assert!(unfit.contains("its capacity, here 3"), "{unfit}");
    values.clear(&stream)?;
    assert_eq!(values.to_vec(&stream)?, []);
    let mut none = DeviceVec::with_capacity(&stream, 0)?;
    squares(&stream, &mut none, 2)?;
    refused(none.to_vec(&stream), Overflow, &["capacity of 2"]);
    Ok(())
}

fn an_overflow_passes_to_what_depends_on_it(context: &Context) -> Outcome {
    let (stream, other) = (context.stream()?, context.stream()?);
    let mut values = DeviceVec::with_capacity(&stream, 3)?;
    squares(&stream, &mut values, 50)?;
    let mut sum = total(&other, &values)?;
    let doubled = (&sum * 2).eval(&stream)?;
    let mut pinned = context.pinned::<i32>(1)?;
    other.copy(doubled.buffer(), &mut pinned)?;
    refused(sum.item(&stream), Overflow, &["capacity of 50"]);
    refused(
        doubled.item(&other),
        Overflow,
        &["capacity of 50", "a kernel or a graph that used it"],
    );
    refused(pinned.read().map(drop), Overflow, &["capacity of 50"]);
    refused(pinned.write().map(drop), Overflow, &["clear_status"]);
    assert_eq!(Array::full(&stream, [], 1)?.item(&stream)?, 1);

    // The reader clamped the length, and overwriting forgets.
    sum.clear_status(&stream)?;
    assert_eq!(sum.item(&stream)?, 5);
    let mut doubled = doubled;
    doubled.update(&stream, |old| old + 1)?;
    refused(doubled.item(&stream), Overflow, &[]);
    doubled.assign(&stream, &sum)?;
    assert_eq!(doubled.item(&stream)?, 5);
    Ok(())
}

fn expressions_stop_at_the_length(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let all = iota(50_000).cast::<i32>().eval(&stream)?;
    let thirds = all.select((&all % 3).equal(0)).eval(&stream)?;
    assert_eq!((&thirds / 3).sum().item(&stream)?, (0..=16_666).sum());
    assert_eq!(thirds.argmax().item(&stream)?, 16_666);
    let few = (&thirds + 1).select(thirds.less(10)).eval(&stream)?;
    let small = DeviceVec::from_buffer(&stream, stream.upload(&[0, 3, 6, 9, 100])?, 4)?;
    assert_eq!((&few * &small).select(true).to_vec(&stream)?, [0, 12, 42, 90]);
    assert_eq!(few.cast::<f32>().mean().item(&stream)?, 5.5);

    let none = few.select(few.greater(99)).eval(&stream)?;
    assert_eq!((none.sum().item(&stream)?, none.select(true).to_vec(&stream)?), (0, vec![]));
    refused(none.argmax().item(&stream), InvalidInput, &["empty device vector"]);
    refused((&few + 1).eval(&stream), InvalidInput, &["select(true)"]);
    refused(few.sum().axes([]).eval(&stream), InvalidInput, &["select(true)"]);
    refused(
        (&few + all.broadcast([2, 50_000])?).sum().eval(&stream),
        ShapeMismatch,
        &["50000", "[2, 50000]"],
    );
    Ok(())
}

fn unequal_lengths_are_an_error(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let twos =
        |len, capacity| DeviceVec::from_buffer(&stream, stream.full(capacity, 2).unwrap(), len);
    for (len, capacity) in [(3, 10), (3, 3), (0, 0), (1, 1), (9000, 9000)] {
        let (six, other) = (twos(6, 10)?, twos(len, capacity)?);
        let words = ["unequal lengths", &format!("{} and {}", len.min(6), len.max(6))];
        refused((&six * &other).select(true).to_vec(&stream), ShapeMismatch, &words);
        refused((&other * &six).sum().item(&stream), ShapeMismatch, &words);
    }

    // Each replay sees the lengths of that moment.
    let (six, mut other) = (twos(6, 6)?, twos(0, 8)?);
    let (graph, dot) = context.record_with(|stream| (&six * &other).sum().eval(stream))?;
    other.set_len(&stream, 7)?;
    stream.replay(&graph)?;
    refused(dot.item(&stream), ShapeMismatch, &["6 and 7"]);
    other.set_len(&stream, 6)?;
    stream.replay(&graph)?;
    assert_eq!(dot.item(&stream)?, 24);

    // An overflow is the cause of what follows from it, and once it is forgiven the capacity is the length.
    let mut full = DeviceVec::with_capacity(&stream, 4)?;
    squares(&stream, &mut full, 6)?;
    refused((&six * &full).sum().item(&stream), Overflow, &["capacity of 6"]);
    full.clear_status(&stream)?;
    refused((&six * &full).sum().item(&stream), ShapeMismatch, &["4 and 6"]);
    assert_eq!((&twos(4, 9)? * &full).sum().item(&stream)?, 28);
    Ok(())
}

fn the_most_operands_fit_a_kernel(context: &Context) -> Outcome {
    let (stream, one) = (context.stream()?, cudrive::Complex::<f64>::ONE);
    let vectors: Vec<_> = (0..32)
        .map(|_| DeviceVec::from_buffer(&stream, stream.full(3, one).unwrap(), 2).unwrap())
        .collect();
    let sum = vectors.iter().fold(Expr::new(one), |sum, vector| sum + vector);
    assert_eq!((0..47).fold(sum, |sum, _| sum + one).sum().item(&stream)?, one * 160.0);
    Ok(())
}

fn a_selection_can_overflow(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let mut kept = DeviceVec::with_capacity(&stream, 10)?;
    let below =
        |limit| iota(30_000).select((iota(30_000) % 1000).less(limit) | iota(30_000).equal(29_999));
    below(2).eval_into(&stream, &mut kept)?;
    assert_eq!(refused(kept.sum().item(&stream), Overflow, &[]).needed_capacity(), Some(61));
    below(0).eval_into(&stream, &mut kept)?;
    assert_eq!(kept.to_vec(&stream)?, [29_999]);
    Ok(())
}

fn a_replay_reports_its_own_overflow(context: &Context) -> Outcome {
    let (stream, count) = (context.stream()?, cudrive::graph::Parameter::new(9_u64));
    let squares = kernels(context)?.kernel("squares")?;
    let (mut graph, sum) = context.record_with(|stream| {
        let mut values = DeviceVec::<i32>::with_capacity(stream, 4)?;
        // SAFETY: `set` stays within the capacity.
        unsafe { stream.launch(&squares, Grid::new(1, 64), (&mut values, &count)) }?;
        values.sum().eval(stream)
    })?;
    for _ in 0..2 {
        graph.set(&count, 9)?;
        stream.replay(&graph)?;
        refused(sum.item(&stream), Overflow, &["capacity of 9"]);
        graph.set(&count, 3)?;
        stream.replay(&graph)?;
        assert_eq!(sum.item(&stream)?, 5);
    }
    Ok(())
}

fn the_element_type_is_checked(context: &Context) -> Outcome {
    let (stream, squares) = (context.stream()?, kernels(context)?.kernel("squares")?);
    let mut doubles = DeviceVec::<f64>::with_capacity(&stream, 4)?;
    // SAFETY: it is refused.
    let launched = unsafe { stream.launch(&squares, Grid::new(1, 1), (&mut doubles, 1_u64)) };
    refused(launched, ArgumentMismatch, &["cudrive::Vec<int>", "of f64"]);
    Ok(())
}

fn a_graphs_own_buffers_keep_no_status(context: &Context) -> Outcome {
    let (stream, limit) = (context.stream()?, cudrive::graph::Parameter::new(9_u64));
    let (always, mut sum) = (Array::full(&stream, [], true)?, Array::zeros(&stream, [])?);
    let mut graph = context.record(|stream| {
        stream.when(&always, |stream, _| {
            let mut kept = DeviceVec::with_capacity(stream, 4)?;
            iota(20).select(iota(20).less(&limit)).eval_into(stream, &mut kept)?;
            // More buffers than one kernel passes a status to.
            let last =
                (0..100).try_fold(kept.sum().eval(stream)?, |last, _| (&last + 1).eval(stream))?;
            sum.assign(stream, &last)
        })
    })?;
    stream.replay(&graph)?;
    refused(sum.item(&stream), Overflow, &["capacity of 9"]);
    sum.clear_status(&stream)?;
    graph.set(&limit, 3)?;
    stream.replay(&graph)?;
    assert_eq!(sum.item(&stream)?, 103);
    Ok(())
}

fn a_refused_assignment_keeps_the_status(context: &Context) -> Outcome {
    let (stream, mut pinned) = (context.stream()?, context.pinned::<i32>(1)?);
    let mut values = DeviceVec::with_capacity(&stream, 1)?;
    squares(&stream, &mut values, 2)?;
    let mut sum = values.sum().eval(&stream)?;
    let graph = context.record(|stream| stream.copy(&pinned, sum.flat_mut()))?;
    std::mem::forget(pinned.write()?);
    refused(sum.assign(&stream, pinned.sum()), Busy, &[]);
    refused(stream.copy(&pinned, sum.flat_mut()), Busy, &[]);
    refused(stream.replay(&graph), Busy, &[]);
    refused(sum.item(&stream), Overflow, &[]);
    Ok(())
}
