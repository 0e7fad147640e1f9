//! A failure reaches what depends on it, and nothing else.

use std::num::ParseIntError;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, mpsc};

use cudrive::{Context, Grid, Source};
use cudrive_tasks::ErrorKind::{
    Dependency, InvalidInput, NoWorker, OutOfMemory, Panicked, TaskFailed,
};
use cudrive_tasks::{Codelet, Param, Read, ReadWrite, RuntimeOptions, Scratch, Worker, Write};
use cudrive_testkit::{Case, Outcome, cases};

use crate::fixtures::*;

pub fn cases() -> Vec<Case> {
    cases! {
        each: a_failure_poisons_only_what_depends_on_it, tasks_that_could_never_run_are_refused,
            floods_of_tiny_tasks_keep_their_order_and_failures, a_destructor_that_panics_ends_no_thread,
            a_guarded_fault_fails_its_task_alone;
        cpu: a_kernels_fault_names_its_task, a_fault_that_another_task_hears_of_stays_its_own,
            code_that_does_not_load_is_tried_once;
        host: a_panic_on_the_host_poisons_its_data, a_scope_reports_poisoned_memory, a_skipped_task_drops_its_parameters,
            a_written_in_check_fails_its_task_alone;
    }
}

/// Panics on nothing, and otherwise fails to parse its text, having written first.
fn parse() -> Codelet<(ReadWrite<Words>, Param<Option<&'static str>>)> {
    let parse = |text: Option<&str>| {
        Ok(text.unwrap_or_else(|| panic_quietly("no text")).parse::<u32>().map(drop)?)
    };
    Codelet::<(ReadWrite<Words>, Param<Option<&str>>)>::new("parse")
        .cpu(move |(mut values, text)| {
            values[0] = 99;
            parse(text)
        })
        .device(move |stream, (mut values, text)| {
            stream.fill(values.view_mut()?, 99)?;
            parse(text)
        })
}

fn a_failure_poisons_only_what_depends_on_it(context: &Context) -> Outcome {
    let (runtime, add, copy) = (runtime(context)?, add(), copy());
    for (worker, (text, kind, cause)) in [CPU, DEVICE].into_iter().flat_map(|worker| {
        [(None, Panicked, "no text"), (Some("x"), TaskFailed, "invalid digit")]
            .map(|it| (worker, it))
    }) {
        let [poisoned, before, after, apart] =
            [(); 4].map(|()| runtime.vector(iota(2)).expect("it is small"));
        let earlier = runtime.submit(&copy, (&poisoned, &before))?;
        let failing =
            runtime.task(&parse(), (&poisoned, text)).name("the <bad> one").on(worker).submit()?;
        let dependent = runtime.submit(&copy, (&poisoned, &after))?;
        runtime.submit(&add, (&after, 1))?;
        runtime.submit(&add, (&apart, 1))?;

        let error =
            fails(runtime.wait(), kind, &["`the <bad> one`", cause, "2 other tasks failed too"]);
        assert_eq!(error.cause::<ParseIntError>().is_some(), text.is_some());
        fails(failing.wait(), kind, &[cause]);
        assert_eq!(
            fails(dependent.wait(), Dependency, &["`copy`", cause]).task(),
            Some("the <bad> one")
        );
        fails(poisoned.to_vec(), kind, &[cause]);
        fails(after.wait(), kind, &[cause]);
        earlier.wait()?;
        assert_eq!((before.to_vec()?, apart.to_vec()?), (vec![0, 1], vec![1, 2]));

        runtime.task(&copy, (&apart, &poisoned)).on(worker).submit()?;
        assert_eq!(poisoned.to_vec()?, [1, 2]);
        runtime.wait()?;
    }
    Ok(())
}

/// Each task shortens its vector by one. They pile up first, so that the device issues them in runs.
fn floods_of_tiny_tasks_keep_their_order_and_failures(context: &Context) -> Outcome {
    let (runtime, kernels) = (runtime(context)?, Kernels::load(context)?);
    let shorten = Codelet::<(ReadWrite<Words>, Param<(usize, u8)>)>::new("shorten").device(
        move |stream, (mut values, (len, ending))| {
            assert!(values.known_len().is_none_or(|known| known == len + 1), "it ran out of order");
            match ending {
                0 => Ok(values.truncate(len)?),
                1 => Err("injected".into()),
                _ => kernels.run(stream, "resize", (values.as_vec_to_fill(), 5000_u64)),
            }
        },
    );
    let mut rng = fastrand::Rng::with_seed(3);
    for (handles, ending) in
        [1, 40].into_iter().flat_map(|handles| [0, 1, 2, 1, 2].map(|it| (handles, it)))
    {
        let (gate, rounds) = (Gate::default(), 2000 / handles);
        let (whole, bad) = (runtime.zeros(handles * (rounds + 1))?, rng.usize(1000..2000));
        runtime.submit(&gate.holder(), &whole)?;
        let (parts, mut tasks) = (whole.split(handles)?, Vec::new());
        for index in 0..2000 {
            let step = (rounds - index / handles, if index == bad { ending } else { 0 });
            tasks.push(runtime.submit(&shorten, (&parts[index % handles], step))?);
        }
        gate.open();
        for (index, task) in tasks.iter().enumerate() {
            let is_hit = ending != 0 && index >= bad && index % handles == bad % handles;
            let wanted = is_hit.then_some(if index == bad { TaskFailed } else { Dependency });
            assert_eq!(
                task.wait().err().map(|error| error.kind()),
                wanted,
                "task {index}, with {bad} failing"
            );
        }
        let lens: Vec<_> = parts.iter().filter_map(|part| part.len().ok()).collect();
        assert_eq!(lens, vec![1; handles - usize::from(ending != 0)]);
    }
    Ok(())
}

fn tasks_that_could_never_run_are_refused(context: &Context) -> Outcome {
    let runtime = options(context).device_memory(100).start()?;
    let (small, large) = (runtime.zeros(20)?, runtime.zeros(26)?);
    let on_device = Codelet::<(Read<Words>, Scratch<u8>)>::new("on device").device(|_, _| Ok(()));
    fails(
        runtime.submit(&on_device, (&large, 0)),
        OutOfMemory,
        &["`on device` needs 104 bytes", "has 100 bytes"],
    );
    fails(runtime.submit(&on_device, (&small, 21)), OutOfMemory, &["needs 101 bytes"]);
    fails(runtime.submit(&on_device, (&small, usize::MAX)), OutOfMemory, &["`on device` needs"]);
    fails(large.prefetch(0), OutOfMemory, &["104 bytes"]);
    runtime.submit(&on_device, (&small, 20))?.wait()?;
    // One that can run on the CPU too goes there.
    runtime.submit(&look(), &large)?.wait()?;

    fails(
        runtime.task(&on_device, (&small, 0)).on(CPU).submit(),
        NoWorker,
        &["AnyCpu", "only a device implementation"],
    );
    fails(
        runtime.task(&look(), &small).on(Worker::Cpu(2)).submit(),
        NoWorker,
        &["Cpu(2)", "2 CPU workers"],
    );
    fails(
        runtime.task(&look(), &small).on(Worker::Device(64)).submit(),
        NoWorker,
        &["Device(64)", "and 1 device"],
    );
    fails(
        runtime.submit(&Codelet::<()>::new("empty"), ()),
        NoWorker,
        &["`empty`", "no implementation"],
    );
    fails(small.prefetch(1), NoWorker, &["no device 1"]);
    fails(RuntimeOptions::new().devices([]).window(0).start(), InvalidInput, &["window"]);
    fails(
        RuntimeOptions::new().devices([]).cpu_workers(usize::MAX).start(),
        InvalidInput,
        &["the most are"],
    );
    Ok(())
}

fn a_panic_on_the_host_poisons_its_data() -> Outcome {
    let runtime = host_only(1)?;
    let values = runtime.vector(iota(2))?.named("v");
    assert!(
        panic::catch_unwind(AssertUnwindSafe(|| values.read(|_| panic_quietly("reading"))))
            .is_err()
    );
    assert_eq!(values.to_vec()?, [0, 1]);
    assert!(
        panic::catch_unwind(AssertUnwindSafe(|| values.write(|_| panic_quietly("writing"))))
            .is_err()
    );
    fails(values.to_vec(), InvalidInput, &["left `v` half written"]);
    values.overwrite(|mut it| it.fill(3))?;
    assert_eq!(values.to_vec()?, [3, 3]);
    Ok(())
}

fn a_scope_reports_poisoned_memory() -> Outcome {
    let (runtime, mut memory) = (host_only(1)?, iota(4));
    let outcome = runtime.scope(|scope| {
        runtime.submit(&parse(), (&scope.vector(&mut memory)?.split(2)?[1], Some("x")))
    });
    fails(outcome, TaskFailed, &["`parse`"]);
    Ok(())
}

fn a_skipped_task_drops_its_parameters() -> Outcome {
    let (runtime, (sender, receiver)) = (host_only(1)?, mpsc::channel::<()>());
    let send = Codelet::<(Read<Words>, Param<mpsc::Sender<()>>)>::new("send")
        .cpu(|(_, sender)| Ok(sender.send(())?));
    let values = runtime.vector(iota(1))?;
    runtime.submit(&parse(), (&values, None))?;
    let task = runtime.submit(&send, (&values, sender))?;
    assert_eq!(receiver.recv_timeout(TIMEOUT), Err(mpsc::RecvTimeoutError::Disconnected));
    fails(task.wait(), Dependency, &["`send`"]);
    Ok(())
}

fn a_kernels_fault_names_its_task(context: &Context) -> Outcome {
    let (runtime, add, stray) = (runtime(context)?, add(), stray());
    let parts = runtime.vector(iota(40))?.split(40)?;
    for (index, part) in parts.iter().enumerate() {
        runtime.task(&add, (part, 1)).on(DEVICE).submit()?;
        if index % 7 == 3 {
            runtime.task(&stray, part).name(format!("stray {index}")).submit()?;
        }
        runtime.task(&add, (part, 1)).on(DEVICE).submit()?;
    }
    for (index, part) in (0..).zip(&parts) {
        match index % 7 {
            3 => drop(fails(part.to_vec(), TaskFailed, &[&format!("`stray {index}`")])),
            _ => assert_eq!(part.to_vec()?, [index + 2]),
        }
    }
    Ok(())
}

fn a_written_in_check_fails_its_task_alone() -> Outcome {
    a_guarded_fault_fails_its_task_alone(&sticky_cpu_device()?)
}

/// Enough tiny tasks to share events and be batched, submitted and then replayed.
fn a_guarded_fault_fails_its_task_alone(context: &Context) -> Outcome {
    let (runtime, source) = (runtime(context)?, Source::new(include_str!("kernels.cu")));
    let add = Codelet::<(ReadWrite<Words>, Param<u64>)>::new("add").guarded_kernel(
        source,
        "add",
        |stream, add, (mut out, len)| {
            Ok(stream.run(add, Grid::new(1, 64), (out.view_mut()?, len, 1))?)
        },
    );
    let (parts, is_faulty) =
        (runtime.vector(vec![0_u32; 300])?.split(300)?, |index: usize| index % 97 == 50);
    let submit_all = || {
        parts.iter().enumerate().try_for_each(|(index, part)| {
            let len = 1 + u64::from(is_faulty(index));
            runtime.task(&add, (part, len)).name(format!("add {index}")).submit().map(drop)
        })
    };
    let section = runtime.record(submit_all)?;
    for round in 1..=4 {
        if round == 1 { submit_all() } else { runtime.replay(&section) }?;
        for (index, part) in parts.iter().enumerate() {
            if is_faulty(index) {
                fails(part.to_vec(), TaskFailed, &[&format!("`add {index}`")]);
                part.overwrite(|mut it| it.fill(0))?;
            } else {
                assert_eq!(part.to_vec()?, [round], "{index}");
            }
        }
    }
    Ok(())
}

fn a_fault_that_another_task_hears_of_stays_its_own(context: &Context) -> Outcome {
    let (runtime, add) = (runtime(context)?, add());
    // The fills keep the fault from being seen before the next task waits.
    let stray =
        with_kernels(Codelet::<ReadWrite<Words>>::new("stray"), |stream, kernels, mut out| {
            let mut ballast = stream.alloc::<u32>(1 << 22)?;
            (1..9).try_for_each(|value| stream.fill(&mut ballast, value))?;
            kernels.run(stream, "stray", (out.view_mut()?,))
        });
    let waits =
        Codelet::<(Read<Words>, Param<bool>)>::new("waits").device(|stream, (values, tells)| {
            let outcome = stream.download(values.view()?);
            if tells { Ok(outcome.map(drop)?) } else { Ok(()) }
        });
    for tells in [false, true] {
        let (gate, poisoned, apart) =
            (Gate::default(), runtime.vector(iota(2))?, runtime.vector(iota(2))?);
        // While the device's thread is held, all three queue up, and so are in flight together.
        let held = gate.clone();
        let hold =
            Codelet::<(Read<Words>, Read<Words>)>::new("hold").device(move |_, _| held.pass());
        runtime.submit(&hold, (&poisoned, &apart))?;
        let sound = runtime.task(&add, (&apart, 1)).on(DEVICE).submit()?;
        let faulting = runtime.submit(&stray, &poisoned)?;
        let hearer = runtime.submit(&waits, (&poisoned, tells))?;
        gate.open();
        fails(faulting.wait(), TaskFailed, &["`stray`"]);
        fails(hearer.wait(), Dependency, &["`stray`"]);
        fails(poisoned.to_vec(), TaskFailed, &["`stray`"]);
        sound.wait()?;
        assert_eq!(apart.to_vec()?, [1, 2]);
    }
    Ok(())
}

/// Panics as it is dropped.
#[derive(Debug)]
struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        panic_quietly("dropped")
    }
}

impl std::fmt::Display for Bomb {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("bomb")
    }
}

impl std::error::Error for Bomb {}

fn a_destructor_that_panics_ends_no_thread(context: &Context) -> Outcome {
    let runtime = options(context).cpu_workers(1).start()?;
    let values = runtime.vector(iota(2))?;
    let fail = Codelet::<Write<Words>>::new("fail").cpu(|_| Err(Bomb.into()));
    for worker in [CPU, DEVICE] {
        runtime.submit(&fail, &values)?;
        fails(runtime.wait(), TaskFailed, &["bomb"]);
        // The data holds the last of the error, so the worker that replaces its value drops that.
        let mend =
            runtime.task(&copy(), (&runtime.vector(iota(1))?, &values)).on(worker).submit()?;
        eventually(|| mend.is_done());
        assert_eq!(values.to_vec()?, [0]);
    }
    // Any thread may be the last to hold a closure, or a recorded parameter.
    let bomb = Arc::new(Bomb);
    let owner = Codelet::<Param<Arc<Bomb>>>::new("owner").cpu(move |_| {
        let _held = &bomb;
        Ok(())
    });
    let section = runtime.record(|| runtime.submit(&owner, Arc::new(Bomb)).map(drop))?;
    runtime.replay(&section)?;
    drop((section, owner));
    Ok(runtime.wait()?)
}

fn code_that_does_not_load_is_tried_once(context: &Context) -> Outcome {
    fails(
        RuntimeOptions::new().cpu_workers(0).devices([]).start(),
        InvalidInput,
        &["needs a CPU worker"],
    );
    let (runtime, (tried, tries)) = (options(context).start()?, mpsc::channel());
    let load = move |context: &Context| {
        tried.send(())?;
        Ok(context.load_ptx("this is no PTX")?)
    };
    let broken = Codelet::<()>::new("broken").device_with(load, |_, _, ()| Ok(()));
    for _ in 0..3 {
        fails(
            runtime.task(&broken, ()).on(Worker::Device(0)).submit()?.wait(),
            TaskFailed,
            &["`broken`"],
        );
    }
    assert_eq!(tries.try_iter().count(), 1);
    Ok(())
}
