//! Elements that a task does not write, and data that has none.

use cudrive::array::{Array, ArrayOps, ArrayView};
use cudrive::{Context, DeviceVec};
use cudrive_tasks::{
    Codelet, ErrorKind, Matrix, Param, Read, ReadWrite, Runtime, Scratch, Value, Write,
};
use cudrive_testkit::{Case, Outcome, cases};

use crate::fixtures::*;

pub fn cases() -> Vec<Case> {
    cases! {
        each: skipped_elements_of_zeros_are_zeros, skipped_elements_of_tiles_are_zeros,
            no_task_sees_another_buffers_contents, empty_data_can_be_split_after_a_selection,
            a_failure_passes_through_empty_parts, a_new_length_keeps_what_a_kernel_wrote,
            a_short_vector_grows_into_zeros;
    }
}

const STALE: u32 = 77;

/// Leaves blocks for `len` elements in the device's cache, full of another vector's values.
fn soil(runtime: &Runtime, len: usize) -> Outcome {
    let all = [(); 3].map(|()| runtime.vector(vec![STALE; len]).expect("it is small"));
    all.iter().try_for_each(|it| it.prefetch(0)?.wait())?;
    drop(all);
    Ok(runtime.wait()?)
}

/// Each way for a task to write the first element alone, or none, and what that leaves of four.
const WAYS: [&[u32]; 20] = [
    &[9, 0, 0, 0],
    &[0; 4],
    &[0; 2],
    &[9, 0, 0],
    &[9; 4],
    &[0; 4],
    &[0; 3],
    &[0; 3],
    &[9, 0, 0],
    &[9, 0, 0],
    &[9, 0, 0],
    &[0; 3],
    &[9, 0, 0],
    &[9, 0, 0, 0],
    &[0; 3],
    &[9],
    &[9, 9, 0],
    &[9, 9],
    &[],
    &[],
];

fn skip() -> Codelet<(Write<Words>, Param<usize>)> {
    let codelet = Codelet::<(Write<Words>, Param<usize>)>::new("skip").cpu(|(mut out, way)| {
        out.truncate(WAYS[way].len());
        out.iter_mut().zip(WAYS[way]).filter(|it| *it.1 != 0).for_each(|(out, it)| *out = *it);
        Ok(())
    });
    with_kernels(codelet, |stream, kernels, (mut out, way)| {
        match way {
            0 => stream.fill(out.view_mut()?.into_slice(..1)?, 9)?,
            1 => {}
            2 => out.truncate(2)?,
            3 => {
                out.clear();
                kernels.run(stream, "push", (out.as_vec_to_fill(), 9_u32))?;
                out.set_len(3)?;
            }
            4 => kernels.run(stream, "add_to_vec", (out.as_vec_mut()?, 9_u32))?,
            5 => assert_eq!(stream.download(out.view()?)?, [0; 4]),
            6 => {
                out.clear();
                out.as_vec_mut()?.set_len(stream, 3)?;
            }
            7 => kernels.run(stream, "resize", (out.as_vec_to_fill(), 3_u64))?,
            8 => {
                out.clear();
                stream.fill(out.as_vec_to_fill().storage_mut().into_slice(..1)?, 9)?;
                out.set_len(3)?;
            }
            9 => {
                out.clear();
                let vec = out.as_vec_to_fill();
                kernels.run(stream, "push", (&mut *vec, 9_u32))?;
                vec.set_len(stream, 3)?;
            }
            11 => {
                out.clear();
                kernels.run(stream, "resize", (out.as_vec_mut()?, 3_u64))?;
            }
            12 => {
                out.clear();
                kernels.run(stream, "set_first", (out.as_vec_mut()?, 1_u64, 9_u32))?;
                out.set_len(3)?;
            }
            13 => {
                out.clear();
                kernels.run(stream, "push", (out.as_vec_mut()?, 9_u32))?;
                kernels.run(stream, "resize", (out.as_vec_mut()?, 4_u64))?;
            }
            14 => {
                out.clear();
                kernels.run(stream, "push", (out.as_vec_mut()?, 0_u32))?;
                out.set_len(3)?;
            }
            15 => {
                kernels.run(stream, "resize", (out.as_vec_mut()?, 2_u64))?;
                out.set_len(2)?;
                kernels.run(stream, "push", (out.as_vec_to_fill(), 9_u32))?;
            }
            16 => {
                (0..2)
                    .try_for_each(|_| kernels.run(stream, "push", (out.as_vec_to_fill(), 9_u32)))?;
                out.truncate(1).and_then(|()| out.set_len(3))?;
            }
            17 => {
                let (vec, mut left) = (out.as_vec_to_fill(), Array::full(stream, [], 2)?);
                stream.repeat_while(&mut left, |stream, left| {
                    kernels.run(stream, "push", (vec, 9_u32)).map_err(cudrive::Error::other)?;
                    left.update(stream, |left| left - 1)
                })?;
            }
            18 => _ = out.as_vec_to_fill(),
            19 => {
                out.set_len(2)?;
                out.as_vec_mut()?;
                out.set_len(2)?;
                let none = DeviceVec::<u32>::with_capacity(stream, 1)?;
                kernels.run(stream, "resize_as", (out.as_vec_to_fill(), &none))?;
            }
            _ => {
                kernels.run(stream, "set_first", (out.as_vec_to_fill(), 1_u64, 9_u32))?;
                out.set_len(3)?;
            }
        }
        Ok(())
    })
}

fn skipped_elements_of_zeros_are_zeros(context: &Context) -> Outcome {
    let skip = skip();
    // With room for three vectors, a part takes the place of one that is evicted.
    for (worker, cap) in [(CPU, 1 << 20), (DEVICE, 1 << 20), (DEVICE, 48)] {
        let runtime = options(context).device_memory(cap).start()?;
        for (way, wanted) in WAYS.into_iter().enumerate() {
            soil(&runtime, 4)?;
            let (whole, parted) = (runtime.zeros(4)?, runtime.zeros(16)?);
            for it in parted.split(4)?.iter().chain([&whole]) {
                runtime.task(&skip, (it, way)).on(worker).submit()?;
            }
            parted.gather()?;
            assert_eq!((whole.to_vec()?, parted.to_vec()?), (wanted.into(), wanted.repeat(4)));

            soil(&runtime, 4)?;
            let [a, b] = [(); 2].map(|()| runtime.zeros(4).expect("it is small"));
            let submit = |it| runtime.task(&skip, (it, way)).on(worker).submit();
            runtime.replay(&runtime.record(|| submit(&a).and(submit(&b)))?)?;
            assert_eq!([a.to_vec()?, b.to_vec()?], [wanted; 2], "in a section, way {way}");
        }
    }
    Ok(())
}

fn a_new_length_keeps_what_a_kernel_wrote(context: &Context) -> Outcome {
    let runtime = runtime(context)?;
    let write = Codelet::<(ReadWrite<Words>, Param<usize>)>::new("write");
    let write = with_kernels(write, |stream, kernels, (mut out, way)| {
        if way & 1 != 0 {
            out.clear();
        }
        let vec = if way & 2 != 0 { out.as_vec_to_fill() } else { out.as_vec_mut()? };
        match way & 4 {
            0 => kernels.run(stream, "set_first", (vec, 3_u64, 9_u32))?,
            _ => stream.fill(vec.storage_mut(), 9)?,
        }
        Ok(out.set_len(2).and(out.set_len(3))?)
    });
    for (way, is_len_on_device) in (0..8).flat_map(|way| [(way, false), (way, true)]) {
        let values = runtime.vector(iota(4))?;
        values.write(|mut it| it.truncate(1))?;
        if is_len_on_device {
            runtime.task(&keep(), (&values, 1)).on(DEVICE).submit()?;
        }
        runtime.submit(&write, (&values, way))?;
        assert_eq!(values.to_vec()?, [9; 3], "way {way}");
    }
    Ok(())
}

fn a_short_vector_grows_into_zeros(context: &Context) -> Outcome {
    let runtime = runtime(context)?;
    let grow = with_kernels(Codelet::<ReadWrite<Words>>::new("grow"), |stream, kernels, mut it| {
        kernels.run(stream, "resize", (it.as_vec_mut()?, 3_u64))
    });
    soil(&runtime, 4)?;
    let values = runtime.vector(vec![5, 0, 0, 0])?;
    values.write(|mut it| it.truncate(1))?;
    runtime.submit(&grow, &values)?;
    assert_eq!(values.to_vec()?, [5, 0, 0]);
    Ok(())
}

fn skipped_elements_of_tiles_are_zeros(context: &Context) -> Outcome {
    let runtime = runtime(context)?;
    let corner = Codelet::<Write<Matrix<u32>>>::new("corner")
        .device(|stream, mut tile| Ok(stream.fill(tile.view_mut().into_slice(..1)?, 9)?));
    soil(&runtime, 4)?;
    let matrix = runtime.zero_matrix(2, 4)?;
    matrix.tiles(2, 2)?.iter().try_for_each(|(_, tile)| runtime.submit(&corner, tile).map(drop))?;
    matrix.gather()?;
    assert_eq!(matrix.to_vec()?, [9, 0, 9, 0, 0, 0, 0, 0]);
    Ok(())
}

fn no_task_sees_another_buffers_contents(context: &Context) -> Outcome {
    let runtime = runtime(context)?;
    let is_own = |values: Vec<u32>| assert!(values.iter().all(|it| *it < 10), "{values:?}");
    let lengthen =
        Codelet::<ReadWrite<Words>>::new("lengthen").device(|_, mut it| Ok(it.set_len(4)?));
    let push = with_kernels(Codelet::<Write<Words>>::new("push"), |stream, kernels, mut out| {
        out.clear();
        kernels.run(stream, "push", (out.as_vec_mut()?, 9_u32))
    });
    for case in 0..4 {
        soil(&runtime, 4)?;
        let values = runtime.vector(iota(4))?;
        match case {
            0 => {}
            1 => values.write(|mut it| it.truncate(1))?,
            _ => drop(runtime.submit(&push, &values)?),
        }
        match case {
            0 | 2 => runtime.task(&skip(), (&values, 1)).on(DEVICE).submit()?,
            _ => runtime.submit(&lengthen, &values)?,
        };
        assert_eq!(values.len()?, 4);
        assert!(case != 3 || values.to_vec()?[0] == 9, "what was pushed stays");
        is_own(values.to_vec()?);
    }
    soil(&runtime, 1)?;
    let value = runtime.value(1);
    runtime.submit(&Codelet::<Write<Value<u32>>>::new("idle").device(|_, _| Ok(())), &value)?;
    is_own(vec![value.get()?]);

    let scribble = Codelet::<Scratch<u32>>::new("scribble").device(|stream, mut scratch| {
        assert!(stream.download(&scratch)?.iter().all(|it| *it == 0));
        Ok(stream.fill(&mut scratch, STALE)?)
    });
    Ok([4, 4, 0].into_iter().try_for_each(|len| runtime.submit(&scribble, len)?.wait())?)
}

fn empty_data_can_be_split_after_a_selection(context: &Context) -> Outcome {
    let runtime = runtime(context)?;
    let select =
        Codelet::<(Read<Words>, Write<Words>)>::new("select").device(|stream, (all, mut odd)| {
            let all = ArrayView::from(all.view()?);
            Ok(all.select((all % 2).equal(1)).eval_into(stream, odd.as_vec_to_fill())?)
        });
    for len in 0..4 {
        let [all, odd, copied] = [(); 3].map(|()| runtime.vector(iota(len)).expect("it is small"));
        runtime.submit(&select, (&all, &odd))?;
        for (from, to) in odd.split(4)?.iter().zip(&copied.split(4)?) {
            for (from, to) in from.split(2)?.iter().zip(&to.split(2)?) {
                runtime.task(&copy(), (from, to)).on(CPU).submit()?;
            }
        }
        copied.gather()?;
        assert_eq!(copied.to_vec()?, Vec::from_iter((1..len).step_by(2)));
    }
    Ok(())
}

fn a_failure_passes_through_empty_parts(context: &Context) -> Outcome {
    let runtime = runtime(context)?;
    let push = with_kernels(Codelet::<Write<Words>>::new("push"), |stream, kernels, mut out| {
        kernels.run(stream, "push", (out.as_vec_mut()?, 9_u32))
    });
    for _ in 0..20 {
        let empty = runtime.vector(iota(0))?;
        runtime.submit(&push, &empty)?;
        fails(empty.split(2)?[1].to_vec(), ErrorKind::TaskFailed, &["`push`", "overflowed"]);
    }
    Ok(())
}
