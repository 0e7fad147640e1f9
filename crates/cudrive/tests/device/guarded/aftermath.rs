//! What a guarded kernel's fault reaches, and what it leaves alone.

use cudrive::array::{Array, ArrayOps};
use cudrive::graph::{GraphCache, Parameter};
use cudrive::{Buffer, Context, ErrorKind, Grid, Source};
use cudrive_testkit::{Case, Outcome, cases, refused};

use super::{faults, load, on_all};

pub fn cases() -> Vec<Case> {
    let own = cases! { gpu: a_fault_is_reported_while_other_streams_run; };
    let everywhere = on_all![
        only_what_depends_on_a_fault_reads_as_it,
        each_kind_of_wait_reports_it,
        one_fault_among_thousands_of_launches,
        each_replay_has_its_own_outcome,
        a_fault_ends_a_graphs_loops,
        batches_keep_faults_apart,
        a_fault_passes_through_the_variables_that_a_kernel_writes,
    ];
    own.into_iter().chain(everywhere).collect()
}

fn a_fault_is_reported_while_other_streams_run(context: &Context) -> Outcome {
    let ((module, stream), other) = (load(context)?, context.stream()?);
    let (gate, count) = (module.guarded_kernel("gate")?, module.guarded_kernel("count")?);
    let [mut first, mut second, mut bins] = [(); 3].map(|()| stream.zeros::<i32>(1).unwrap());
    other.run(&gate, ONE(), (&mut first, 0))?;
    faults(&stream, stream.run(&count, ONE(), (&mut bins, 1)), &["wrote out of bounds"]);
    refused(stream.download(&bins), ErrorKind::KernelFault, &["`count`"]);
    stream.run(&gate, ONE(), (&mut second, 1))?;
    assert_eq!(other.download(&first)?, [1]);
    Ok(())
}

fn a_fault_passes_through_the_variables_that_a_kernel_writes(context: &Context) -> Outcome {
    let module = context.compile(&Source::new(
        "__device__ int total, other, table[2] = {3, 4}, hidden;
        __device__ __noinline__ void add_one(int value) { atomicAdd(&total, value); }
        __global__ void add(const int* x) { add_one(x[threadIdx.x] * table[threadIdx.x & 1]); }
        __global__ void get(int* to) { *to = total; }
        __global__ void rest(int* to, int at) { *to = table[at] + ++other; }
        __global__ void leak(int** to) { *to = &hidden; }",
    ))?;
    let [add, get, rest] = ["add", "get", "rest"].map(|it| module.guarded_kernel(it).unwrap());
    let stream = context.stream()?;
    let (ones, mut to) = (stream.full(2, 1_i32)?, stream.zeros::<i32>(1)?);
    faults(&stream, stream.run(&add, Grid::new(1, 3), (&ones,)), &["read out of bounds"]);
    let mut hidden = module.variable::<i32>("hidden")?;
    // Any kernel might have been handed its address.
    refused(stream.download(&hidden), ErrorKind::KernelFault, &["`add`"]);
    stream.fill(&mut hidden, 0)?;
    stream.run(&rest, ONE(), (&mut to, 1))?;
    assert_eq!(stream.download(&to)?, [5]);
    // SAFETY: it writes one element.
    unsafe { stream.launch(get.unguarded(), ONE(), (&mut to,)) }?;
    refused(stream.download(&to), ErrorKind::KernelFault, &["`add`", "variable `total`"]);

    for buffer in [&mut module.variable::<i32>("total")?, &mut hidden, &mut to] {
        stream.fill(buffer, 0)?;
    }
    stream.run(&add, Grid::new(1, 2), (&ones,))?;
    stream.run(&get, ONE(), (&mut to,))?;
    assert_eq!(stream.download(&to)?, [7]);
    Ok(())
}

const ONE: fn() -> Grid = || Grid::new(1, 1);

/// Random chains of launches, copies and fills on three streams, against a model of what is poisoned.
fn only_what_depends_on_a_fault_reads_as_it(context: &Context) -> Outcome {
    let (module, first) = load(context)?;
    let (copy, streams) =
        (module.guarded_kernel("copy")?, [first, context.stream()?, context.stream()?]);
    let mut random = fastrand::Rng::with_seed(14);
    let mut buffers =
        (0..6).map(|value| streams[0].upload(&[value])).collect::<Result<Vec<Buffer<i32>>, _>>()?;
    let (mut model, mut seen): (Vec<_>, _) = ((0..6).map(Some).collect(), [0; 2]);
    for step in 0..1500 {
        let (stream, from) = (&streams[random.usize(..3)], random.usize(..6));
        let to = (from + random.usize(1..6)) % 6;
        let [source, target] = buffers.get_disjoint_mut([from, to])?;
        model[to] = match random.u32(..10) {
            0 => stream.run(&copy, ONE(), (&*source, target, 1_i64, 0_i64)).map(|()| None)?,
            1 | 2 => stream
                .run(&copy, ONE(), (&*source, target, 0_i64, 0_i64))
                .map(|()| model[to].and(model[from]))?,
            3 => {
                // SAFETY: both buffers have the one element that it touches.
                unsafe { stream.launch(copy.unguarded(), ONE(), (&*source, target, 0_i64, 0_i64)) }
                    .map(|()| model[to].and(model[from]))?
            }
            4 | 5 => stream.copy(&*source, target).map(|()| model[from])?,
            6..=8 => stream.fill(target, step).map(|()| Some(step))?,
            _ => {
                // The first wait may report a fault that has nothing to do with this buffer.
                let read = stream.download(&*target).or_else(|_| stream.download(&*target));
                assert_eq!(read.as_ref().ok().map(|it| it[0]), model[to], "step {step}: {read:?}");
                seen[usize::from(read.is_ok())] += 1;
                model[to]
            }
        };
    }
    assert!(seen.iter().all(|&count| count > 20), "{seen:?}");
    let _ = context.synchronize();
    Ok(())
}

fn each_kind_of_wait_reports_it(context: &Context) -> Outcome {
    let (module, stream) = load(context)?;
    let (count, words) = (module.guarded_kernel("count")?, &["`count` wrote out of bounds"]);
    let fault = || stream.run(&count, ONE(), (&mut stream.zeros::<i32>(1)?, 1));
    let earlier = stream.record()?;
    fault()?;
    earlier.synchronize()?;
    refused(stream.record()?.synchronize(), ErrorKind::KernelFault, words);
    fault()?;
    refused(pollster::block_on(stream.completion()?), ErrorKind::KernelFault, words);
    fault()?;
    refused(context.synchronize(), ErrorKind::KernelFault, words);
    fault()?;
    refused(
        std::iter::repeat_with(|| stream.is_idle()).find(|it| !matches!(it, Ok(false))).unwrap(),
        ErrorKind::KernelFault,
        words,
    );
    stream.synchronize()?;

    let (mut host, mut array) = (context.pinned::<i32>(1)?, Array::<i32>::zeros(&stream, [1])?);
    stream.run(&count, ONE(), (&mut host, 1))?;
    refused(host.read(), ErrorKind::KernelFault, words);
    stream.run(&count, ONE(), (&mut array, 1))?;
    let (other, _) = (context.stream()?, stream.synchronize());
    refused((&array + 1).sum().eval(&other)?.item(&other), ErrorKind::KernelFault, words);
    array.assign(&other, 2)?;
    assert_eq!((&array + 1).sum().eval(&other)?.item(&other)?, 3);
    Ok(())
}

fn one_fault_among_thousands_of_launches(context: &Context) -> Outcome {
    let (module, stream) = load(context)?;
    let count = module.guarded_kernel("count")?;
    let [mut good, mut bad] = [stream.zeros::<i32>(1)?, stream.zeros(1)?];
    for launch in 0..5000 {
        stream.run(&count, ONE(), (&mut good, 0))?;
        if launch % 1000 == 10 {
            stream.run(&count, ONE(), (&mut bad, launch))?;
        }
    }
    faults(&stream, Ok(()), &["40 bytes past the end", "later work failed too"]);
    assert_eq!(stream.download(&good)?, [5000]);
    refused(stream.download(&bad), ErrorKind::KernelFault, &["40 bytes past the end"]);
    Ok(())
}

fn each_replay_has_its_own_outcome(context: &Context) -> Outcome {
    let (module, stream) = load(context)?;
    let (copy, count, read) =
        (module.guarded_kernel("copy")?, module.guarded_kernel("count")?, Parameter::new(0_i64));
    let (from, mut to) = (stream.upload(&[10, 20])?, stream.zeros::<i32>(1)?);
    let inner =
        context.record(|stream| stream.run(&copy, ONE(), (&from, &mut to, &read, 0_i64)))?;
    let mut scratch = stream.zeros::<i32>(1)?;
    let mut graph = context.record(|stream| {
        stream.fill(&mut to, 0)?;
        stream.fill(&mut scratch, 0)?;
        stream.run(&count, ONE(), (&mut scratch, 0))?;
        stream.replay(&inner)?;
        stream.run(&count, ONE(), (&mut to, 0))
    })?;
    let mut results = Vec::new();
    for value in [0, 2, 1] {
        graph.set(&read, value)?;
        // A device that runs graphs step by step may report the fault here.
        let _ = stream.replay(&graph);
        results.push(stream.duplicate(&to)?);
    }
    let _ = stream.synchronize();
    assert_eq!([stream.download(&results[0])?, stream.download(&results[2])?], [[11], [21]]);
    refused(
        stream.download(&results[1]),
        ErrorKind::KernelFault,
        &["`copy` read out of bounds", "argument 1, 2 × i32"],
    );
    Ok(())
}

fn a_fault_ends_a_graphs_loops(context: &Context) -> Outcome {
    let (module, stream) = load(context)?;
    let count_down = module.guarded_kernel("count_down")?;
    for start in [3, 4, 3] {
        let (mut left, mut to) = (stream.upload(&[start])?, stream.zeros::<i32>(4)?);
        let looped = stream.repeat_while(&mut left, |stream, left| {
            stream.run(&count_down, ONE(), (left, &mut to))
        });
        let result = looped.and_then(|()| stream.download(&to));
        match start {
            3 => assert_eq!(result?, [0, 1, 1, 1]),
            _ => {
                drop(refused(result, ErrorKind::KernelFault, &["`count_down` wrote out of bounds"]))
            }
        }
    }
    Ok(())
}

fn batches_keep_faults_apart(context: &Context) -> Outcome {
    let (module, stream) = load(context)?;
    let (count, mut cache) = (module.guarded_kernel("count")?, GraphCache::new());
    let [mut good, mut other] = [stream.zeros::<i32>(1)?, stream.zeros(1)?];
    for run in 0..6 {
        stream.fill(&mut other, 0)?;
        stream.batch(&mut cache, || {
            (0..20).try_for_each(|_| stream.run(&count, ONE(), (&mut good, 0)))?;
            stream.run(&count, ONE(), (&mut other, i32::from(run == 3)))
        })?;
        assert_eq!(
            [stream.synchronize().is_err(), stream.download(&other).is_err()],
            [run == 3; 2]
        );
    }
    assert_eq!(stream.download(&good)?, [120]);
    Ok(())
}
