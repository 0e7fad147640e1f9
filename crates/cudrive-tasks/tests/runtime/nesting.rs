//! Waits inside `read` and `write`, while other threads use the same data.

use std::sync::Barrier;
use std::thread;

use cudrive_tasks::{Codelet, ErrorKind, ReadWrite, Result, Runtime, Task};
use cudrive_testkit::{Case, Outcome, cases};

use crate::fixtures::*;

pub fn cases() -> Vec<Case> {
    cases! {
        host: a_wait_for_what_the_closure_holds_up_is_refused, threads_that_nest_in_a_ring_do_not_deadlock,
            a_wait_inside_a_read_can_outlast_other_work;
    }
}

/// Has another thread submit a task that adds 1 to each.
fn add_to_all(runtime: &Runtime, all: &[&Words]) -> Result<Task> {
    let add = Codelet::<Vec<ReadWrite<Words>>>::new("add").cpu(|all| {
        all.into_iter().for_each(|mut it| it[0] += 1);
        Ok(())
    });
    thread::scope(|threads| threads.spawn(|| runtime.submit(&add, all.to_vec())).join())
        .expect("no panic")
}

fn a_wait_for_what_the_closure_holds_up_is_refused() -> Outcome {
    let runtime = host_only(2)?;
    let [x, y, z, apart] =
        ["x", "y", "z", "apart"].map(|name| runtime.zeros(1).expect("it is small").named(name));
    x.read(|_| -> Outcome {
        add_to_all(&runtime, &[&x, &y])?;
        let task = add_to_all(&runtime, &[&y, &z])?;
        let outcomes = [
            y.read(|_| ()),
            z.len().map(drop),
            y.write(|mut it| it.clear()),
            z.overwrite(|mut it| it.clear()),
            task.wait(),
            pollster::block_on(task),
            apart.read(|_| z.to_vec().map(drop))?,
        ];
        for outcome in outcomes {
            fails(outcome, ErrorKind::InvalidInput, &["of `x` could deadlock"]);
        }
        assert_eq!((x.to_vec()?, x.len()?, apart.to_vec()?), (vec![0], 1, vec![0]));
        Ok(())
    })??;
    assert_eq!([x.to_vec()?, y.to_vec()?, z.to_vec()?], [[1], [2], [1]], "a refused write is none");
    Ok(runtime.wait()?)
}

fn threads_that_nest_in_a_ring_do_not_deadlock() -> Outcome {
    let runtimes = [host_only(1)?, host_only(1)?];
    for count in [2, 3, 4] {
        let all =
            (0..count).map(|it| runtimes[it / 2].zeros::<u32>(1)).collect::<Result<Vec<_>>>()?;
        let all_hold = Barrier::new(count);
        let nest = |index: usize| {
            all[index].write(|_| {
                all_hold.wait();
                all[(index + 1) % count].to_vec().is_err()
            })
        };
        let refused = thread::scope(|threads| {
            let started = Vec::from_iter((0..count).map(|it| threads.spawn(move || nest(it))));
            started.into_iter().map(|it| it.join().expect("no panic")).collect::<Result<Vec<_>>>()
        })?;
        assert_eq!(refused.iter().filter(|it| **it).count(), 1, "the one that closes the ring");
    }
    Ok(())
}

fn a_wait_inside_a_read_can_outlast_other_work() -> Outcome {
    let (runtime, gate) = (host_only(2)?, Gate::default());
    let (x, y) = (runtime.zeros(1)?, runtime.zeros(1)?);
    runtime.submit(&gate.holder(), &y)?;
    runtime.submit(&add(), (&y, 5))?;
    x.read(|_| -> Outcome {
        add_to_all(&runtime, &[&x])?;
        thread::spawn(move || {
            thread::sleep(std::time::Duration::from_millis(20));
            gate.open();
        });
        assert_eq!(y.to_vec()?, [5]);
        Ok(())
    })?
}
