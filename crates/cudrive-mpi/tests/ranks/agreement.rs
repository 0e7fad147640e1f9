//! Ranks whose programs differ.

use std::thread;

use cudrive_mpi::{Cluster, ClusterOptions, Layout, OnRank};
use cudrive_tasks::{Codelet, ErrorKind, Max, Param, Reduce, Result, Sum};
use cudrive_testkit::{Case, Outcome};

use crate::fixtures::*;
use crate::job::{DIFFER, all, on, universe};

pub fn cases() -> Vec<Case> {
    all([
        on(2, each_difference_is_told),
        on(4, each_difference_reaches_all),
        on(2, threads_opt_in),
        on(2, unspecified_elements_are_no_difference),
    ])
}

/// A program of the vector, which differs where the flag is set.
type Program = fn(&Cluster, &Words, bool) -> Result<()>;

fn with_parameter<T: Clone + Send + 'static>(cluster: &Cluster, value: T) -> Result<()> {
    cluster.submit(&Codelet::<Param<T>>::new("p").cpu(|_| Ok(())), value).map(drop)
}

const PROGRAMS: &[Program] = &[
    // Each waits for a value that the other never sends.
    |it, v, odd| it.task(&add(), (v, 1)).on_rank((!odd).into()).submit().and(v.to_vec()).map(drop),
    |it, v, odd| it.submit(&if odd { add() } else { keep() }, (v, 1)).map(drop),
    |it, v, odd| it.submit(&add(), (v, odd.into())).map(drop),
    |it, v, odd| it.task(&look(), v).name(odd.to_string()).submit().map(drop),
    |it, v, odd| (0..usize::from(odd)).try_for_each(|_| it.submit(&look(), v).map(drop)),
    |it, v, odd| if odd { it.wait() } else { it.submit(&add(), (v, 1))?.wait() },
    |it, _, odd| it.vector(vec![1, u32::from(odd)]).map(drop),
    |it, _, odd| it.zero_matrix::<u8>(2 + usize::from(odd), 3 - usize::from(odd)).map(drop),
    |it, _, odd| if odd { it.zeros::<f32>(4).map(drop) } else { it.zeros::<u32>(4).map(drop) },
    |it, _, odd| it.zeros::<u8>(1 << 20)?.write(|mut all| all[5000 + usize::from(odd)] = 1),
    |it, _, odd| with_parameter(it, (1_u8, u8::from(odd))),
    |it, _, odd| with_parameter(it, odd.to_string()),
    |it, _, odd| with_parameter(it, vec![0.5; odd.into()]),
    |it, _, odd| with_parameter(it, odd.then_some(0_u8)),
    |it, _, odd| with_parameter(it, 0..usize::from(odd)),
    |_, v, odd| v.write(|mut values| values[3] = odd.into()),
    |_, v, odd| v.split_sizes(if odd { &[1, 3] } else { &[2, 2] }).map(drop),
    |it, v, odd| {
        it.distribute(v, Layout::from_fn(move |_, _| odd.into())).and(v.split(2)).map(drop)
    },
    |it, v, odd| match odd {
        true => it.submit(&Codelet::<Reduce<Words, Sum>>::new("r").cpu(|_| Ok(())), v).map(drop),
        false => it.submit(&Codelet::<Reduce<Words, Max>>::new("r").cpu(|_| Ok(())), v).map(drop),
    },
];

fn each_difference_is_told() -> Outcome {
    let _universe = universe()?;
    for (index, program) in PROGRAMS.iter().enumerate() {
        for differs in [false, true] {
            let cluster = Cluster::new()?;
            let (values, is_last) =
                (cluster.vector(iota(4))?, cluster.rank() + 1 == cluster.size());
            let rank = cluster.rank();
            let outcome = program(&cluster, &values, differs && is_last).and(cluster.finish());
            assert_eq!(outcome.is_err(), differs, "program {index}: {outcome:?}");
            if differs {
                fails(
                    outcome,
                    ErrorKind::InvalidInput,
                    &[DIFFER, &format!("rank {rank}'s last calls: ")],
                );
            }
        }
    }
    Ok(())
}

fn each_difference_reaches_all() -> Outcome {
    each_difference_is_told()
}

fn threads_opt_in() -> Outcome {
    let _universe = universe()?;
    let five = Codelet::<Reduce<Words, Sum>>::new("five").cpu(|mut sum| {
        sum.fill(5);
        Ok(())
    });
    for any_thread in [false, true] {
        let cluster = ClusterOptions::new().any_thread(any_thread).start()?;
        let values = cluster.vector(iota(2))?;
        cluster.submit(&add(), (&values, 1))?;
        cluster.task(&five, &values).on_rank(1).submit()?;
        let submit = || cluster.submit(&add(), (&values, 10)).and_then(|_| cluster.wait());
        let outcome = thread::scope(|scope| scope.spawn(submit).join().expect("no panic"));
        if !any_thread {
            fails(outcome, ErrorKind::InvalidInput, &["a second thread", "any_thread"]);
        }
        assert_eq!(values.to_vec()?, if any_thread { [16, 17] } else { [6, 7] });
        thread::spawn(|| cluster.finish()).join().expect("no panic")?;
    }
    Ok(())
}

fn unspecified_elements_are_no_difference() -> Outcome {
    let (cluster, mut lent) = (Cluster::new()?, [1, 2, 3, 4]);
    for _ in 0..2 {
        cluster.scope(|scope| {
            let values = scope.vector(&mut lent)?;
            cluster.submit(&keep(), (&values, 2)).and(values.len())
        })?;
        assert_eq!(lent, [2, 4, 0, 0]);
    }
    let values = cluster.zeros(3)?;
    cluster.submit(&add(), (&values, 9))?;
    values.overwrite(|mut values| values[0] = 1)?;
    assert_eq!(values.to_vec()?, [1, 0, 0]);
    Ok(cluster.finish()?)
}
