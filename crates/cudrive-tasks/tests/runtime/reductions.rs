//! Reductions keep every contribution, wherever they are combined.

use cudrive::{Context, bytemuck};
use cudrive_tasks::{Codelet, Element, Max, Min, Operator, Param, Reduce, Runtime, Sum, Vector};
use cudrive_testkit::{Case, Outcome, cases};

use crate::fixtures::*;

pub fn cases() -> Vec<Case> {
    cases! { each: a_short_vector_grows_to_take_a_contribution, nan_wins_in_min_and_max; }
}

/// One that combines on the host, and one that combines on the device.
fn runtimes(context: &Context) -> Outcome<[Runtime; 2]> {
    Ok([host_only(2)?, options(context).cpu_workers(0).start()?])
}

/// Reduces one accumulator with each of these contents into the vector.
fn reduce<T: Element, O: Operator<T>>(
    runtime: &Runtime,
    into: &Vector<T>,
    accumulators: &[&[T]],
) -> Outcome<Vec<T>> {
    let set = Codelet::<(Reduce<Vector<T>, O>, Param<Vec<T>>)>::new("set")
        .cpu(|(mut own, values)| {
            own.clear();
            Ok(own.extend_from_slice(&values)?)
        })
        .device(|stream, (mut own, values)| {
            own.truncate(values.len())?;
            Ok(stream.upload_into(&values, own.view_mut()?)?)
        });
    accumulators.iter().try_for_each(|it| runtime.submit(&set, (into, it.to_vec())).map(drop))?;
    Ok(into.to_vec()?)
}

fn a_short_vector_grows_to_take_a_contribution(context: &Context) -> Outcome {
    for runtime in runtimes(context)? {
        // Keeping the multiples of these leaves a length that only the device knows, if there is one.
        let short = |divisor| -> Outcome<Words> {
            let values = runtime.vector(vec![5, 6, 7, 8])?;
            runtime.submit(&keep(), (&values, divisor))?;
            Ok(values)
        };
        let sum = |divisor, all: &[&[u32]]| reduce::<_, Sum>(&runtime, &short(divisor)?, all);
        assert_eq!(sum(9, &[&[0, 0, 0, 1]])?, [0, 0, 0, 1]);
        assert_eq!(sum(9, &[&[1], &[], &[1, 0, 2], &[1, 1]])?, [3, 1, 2]);
        assert_eq!(sum(2, &[&[1, 1, 1, 0]])?, [7, 9, 1]);
        assert_eq!(sum(9, &[&[0; 4], &[0, 1, 0, 0], &[0; 4]])?, [0, 1]);
        assert_eq!(sum(2, &[&[1, 1, 0, 0], &[1]])?, [8, 9], "nothing lies past its length");
        assert_eq!(sum(1, &[&[1, 1]])?, [6, 7, 7, 8]);
        let most = u32::MAX;
        assert_eq!(reduce::<_, Min>(&runtime, &short(2)?, &[&[7, 7, most, 9]])?, [6, 7, most, 9]);
        assert_eq!(reduce::<_, Min>(&runtime, &short(2)?, &[&[7, 7, 0, most]])?, [6, 7, 0]);
        let (wide, none) = (runtime.vector(vec![1.0; 600])?, f64::NEG_INFINITY);
        wide.write(|mut it| it.truncate(1))?;
        let offers = Vec::from_iter((0..600).map(|it| if it % 500 == 0 { 2.0 } else { none }));
        assert_eq!(reduce::<_, Max>(&runtime, &wide, &[&offers])?, offers[..501]);
    }
    Ok(())
}

fn nan_wins_in_min_and_max(context: &Context) -> Outcome {
    fn check<T: Element + From<f32> + Into<f64>>(runtime: &Runtime) -> Outcome
    where
        Min: Operator<T>,
        Max: Operator<T>,
    {
        let nan = f32::NAN;
        let [start, first, second] =
            [[nan, 1., 1., 1., 0.], [2., -nan, 2., 2., -0.], [0., 0., nan, 0., 0.]]
                .map(|it| it.map(T::from));
        let (into, all) = (|| runtime.vector(start.to_vec()), [&first[..], &second]);
        let least = reduce::<_, Min>(runtime, &into()?, &all)?;
        let most = reduce::<_, Max>(runtime, &into()?, &all)?;
        for (found, numbers) in [(least, [0., -0.]), (most, [2., 0.])] {
            assert!(found[..3].iter().all(|&it| it.into().is_nan()));
            assert_eq!(
                bytemuck::cast_slice::<_, u8>(&found[3..]),
                bytemuck::bytes_of(&numbers.map(T::from))
            );
        }
        Ok(())
    }
    runtimes(context)?.iter().try_for_each(|it| check::<f32>(it).and(check::<f64>(it)))
}
