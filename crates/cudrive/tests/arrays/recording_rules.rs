//! What a recording refuses, because its replays would not do what the code says.

use cudrive::ErrorKind::InvalidInput;
use cudrive::array::{Array, ArrayOps};
use cudrive::{Context, Grid, Source};
use cudrive_testkit::{Case, Outcome, cases, refused};

pub fn cases() -> Vec<Case> {
    cases! {
        each: conflicting_work_on_another_stream, conflicting_guards, work_that_all_went_elsewhere,
            a_recording_within_a_recording, a_body_that_rebinds, a_body_that_writes_elsewhere,
            a_result_before_its_replay, a_recording_that_rebinds, a_result_of_a_body_that_never_ran;
    }
}

const CONFLICTS: &[&str] = &["conflicts with what this thread has recorded"];

fn conflicting_work_on_another_stream(context: &Context) -> Outcome {
    let outer = context.stream()?;
    let [mut x, mut y, mut other] =
        [1.0_f32, 2.0, 3.0].map(|it| Array::full(&outer, 4, it).unwrap());
    let doubling = context.record(|stream| x.update(stream, |x| x * 2.0))?;
    let graph = context.record(|stream| {
        y.slice_mut(..2)?.assign(stream, x.slice(..2)?)?;
        refused(outer.blas().axpy(1.0, &other, &mut y), InvalidInput, CONFLICTS);
        refused(other.assign(&outer, &y), InvalidInput, CONFLICTS);
        refused(y.to_vec(&outer), InvalidInput, CONFLICTS);
        refused(outer.upload_into(&[0.0; 4], x.flat_mut()), InvalidInput, CONFLICTS);
        refused(outer.replay(&doubling), InvalidInput, CONFLICTS);
        // These give the same in either order, and another thread may do as it likes.
        other.assign(&outer, &x)?;
        y.slice_mut(2..)?.assign(&outer, 5.0)?;
        std::thread::scope(|scope| scope.spawn(|| y.to_vec(&outer)).join().unwrap()).map(drop)
    })?;
    outer.replay(&graph)?;
    assert_eq!(
        (y.to_vec(&outer)?, other.to_vec(&outer)?),
        (vec![1.0, 1.0, 5.0, 5.0], vec![1.0; 4])
    );
    Ok(())
}

fn conflicting_guards(context: &Context) -> Outcome {
    let (mut input, mut output) = (context.pinned::<i32>(2)?, context.pinned::<i32>(2)?);
    context.record(|stream| {
        input.write()?.fill(1);
        stream.copy(&input, &mut output)?;
        assert_eq!(*input.read()?, [1, 1]);
        refused(input.write(), InvalidInput, &["nothing has run yet"]);
        refused(output.read(), InvalidInput, &["nothing has run yet"]);
        Ok(())
    })?;
    Ok(())
}

fn work_that_all_went_elsewhere(context: &Context) -> Outcome {
    let (outer, words) = (context.stream()?, &["all the work went to another stream"]);
    let (mut x, never) = (Array::full(&outer, [], 1)?, Array::full(&outer, [], false)?);
    refused(context.record(|_| x.assign(&outer, 2)), InvalidInput, words);
    let in_a_body = context.record(|stream| stream.when(&never, |_, _| x.eval(&outer).map(drop)));
    refused(in_a_body, InvalidInput, words);
    assert_eq!(context.record(|_| x.item(&outer).map(drop))?.launches(), 0);
    Ok(())
}

fn a_recording_within_a_recording(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let mut x = Array::full(&stream, [], 1)?;
    let graph = context.record(|first| {
        x.update(first, |x| x + 1)?;
        let (inner, step) = (&mut None, Array::full(first, [], 10)?);
        *inner = Some(context.record(|second| {
            x.update(second, |x| x + &step)?;
            refused(x.update(first, |x| x + 1), InvalidInput, CONFLICTS);
            Ok(())
        })?);
        // The inner graph still reads it.
        drop((step, Array::full(first, [], 0)?));
        drop(Array::full(first, [], 0)?);
        first.replay(inner.as_ref().unwrap())
    })?;
    stream.replay(&graph)?;
    assert_eq!(x.item(&stream)?, 12);
    Ok(())
}

fn a_body_that_rebinds(context: &Context) -> Outcome {
    let (stream, words) = (context.stream()?, &["replaced a buffer", "`assign`"]);
    let (mut x, mut left) = (Array::full(&stream, 4, 1)?, Array::full(&stream, [], 3)?);
    let looped = stream.repeat_while(&mut left, |stream, left| {
        x = (&x + 1).eval(stream)?;
        left.update(stream, |left| left - 1)
    });
    refused(looped, InvalidInput, words);
    let branched = context.record(|stream| {
        let mut x = Array::full(stream, 4, 1)?;
        stream.when(&left, |stream, _| (&x + 1).eval(stream).map(|new| x = new))
    });
    refused(branched, InvalidInput, words);
    let halved = stream.when(&left, |stream, _| x.slice(..2)?.eval(stream).map(|new| x = new));
    refused(halved, InvalidInput, words);

    let (other, mut result) = (context.stream()?, None);
    let x = Array::full(&stream, 4, 1)?;
    stream.when(&left, |stream, _| {
        let input = Array::from_slice(&other, 4, &[1, 2, 3, 4])?;
        (&x + &input).eval(stream).map(|sum| result = Some(sum))
    })?;
    assert_eq!(result.unwrap().to_vec(&stream)?, [2, 3, 4, 5]);
    Ok(())
}

/// Unlike a loop's body, it may: that is how a model's layers are written.
fn a_recording_that_rebinds(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let mut x = Array::full(&stream, 4, 1)?;
    let graph = context
        .record(|stream| (0..3).try_for_each(|_| (&x + 1).eval(stream).map(|new| x = new)))?;
    for _ in 0..2 {
        stream.replay(&graph)?;
        assert_eq!(x.to_vec(&stream)?, [4; 4]);
    }
    Ok(())
}

fn a_result_of_a_body_that_never_ran(context: &Context) -> Outcome {
    let (stream, mut result) = (context.stream()?, None);
    let never = Array::full(&stream, [], false)?;
    drop(Array::full(&stream, 1000, 77)?);
    stream.when(&never, |stream, _| Array::full(stream, 1000, 5).map(|it| result = Some(it)))?;
    assert_eq!(result.unwrap().to_vec(&stream)?, [0; 1000]);
    Ok(())
}

fn a_body_that_writes_elsewhere(context: &Context) -> Outcome {
    let outer = context.stream()?;
    let (mut x, mut left) = (Array::full(&outer, 2, 1.0_f32)?, Array::full(&outer, [], 4)?);
    context.record(|stream| {
        stream.repeat_while(&mut left, |stream, left| {
            let words = &["wrote a buffer on the stream around it"];
            refused(x.update(&outer, |x| x * 2.0), InvalidInput, words);
            refused(outer.blas().scal(2.0, &mut x), InvalidInput, words);
            left.update(stream, |left| left - 1)
        })
    })?;
    assert_eq!(x.to_vec(&outer)?, [1.0; 2]);
    Ok(())
}

fn a_result_before_its_replay(context: &Context) -> Outcome {
    let (stream, words) = (context.stream()?, &["before any replay", "`replay` the graph first"]);
    let (graph, result) = context.record_with(|stream| Array::full(stream, 2, 7))?;
    refused(result.to_vec(&stream), InvalidInput, words);
    refused((&result + 1).to_vec(&stream), InvalidInput, words);
    stream.when(&Array::full(&stream, [], true)?, |stream, _| stream.replay(&graph))?;
    assert_eq!(result.to_vec(&stream)?, [7; 2]);

    let source = Source::new("__global__ void seven(int* x) { *x = 7; }");
    let seven = context.compile(&source)?.guarded_kernel("seven")?;
    let (graph, filled) = context.record_with(|stream| {
        let mut filled = stream.alloc::<i32>(1)?;
        stream.run(&seven, Grid::new(1, 1), (&mut filled,)).map(|()| filled)
    })?;
    refused(stream.download(&filled), InvalidInput, words);
    stream.replay(&graph)?;
    assert_eq!(stream.download(&filled)?, [7]);

    let mut orphan = None;
    let failed = context.record(|stream| {
        orphan = Some(Array::full(stream, 2, 7)?);
        stream.synchronize()
    });
    refused(failed, InvalidInput, &["cannot record"]);
    refused(orphan.unwrap().to_vec(&stream), InvalidInput, words);
    Ok(())
}
