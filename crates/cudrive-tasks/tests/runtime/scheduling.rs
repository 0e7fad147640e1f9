//! Who runs what, and when.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;
use std::{fs, thread};

use cudrive::Context;
use cudrive_tasks::{Codelet, Commute, Param, Read, ReadWrite, Runtime, Value, Worker};
use cudrive_testkit::{Case, Outcome, cases, child_on, succeeds};

use crate::fixtures::*;

pub fn cases() -> Vec<Case> {
    cases! {
        each: pinned_tasks_run_where_they_are_told, the_quicker_side_gets_the_work, a_slow_first_run_is_forgotten,
            both_sides_share_a_long_queue, small_tasks_stay_with_large_data, idle_workers_sleep, devices_share_the_work;
        host: priorities_order_ready_tasks, successors_are_stolen, no_wake_up_is_lost, threads_submit_side_by_side;
        child: count_idle_time;
    }
}

fn priorities_order_ready_tasks() -> Outcome {
    let (runtime, gate, (sender, order)) = (host_only(1)?, Gate::default(), mpsc::channel());
    let note = Codelet::<(Read<Words>, Param<usize>)>::new("note")
        .cpu(move |(_, index)| Ok(sender.send(index)?));
    let held = runtime.zeros(1)?;
    runtime.submit(&gate.holder(), &held)?;
    let priorities = [-1, 0, 3, 0, i32::MIN, 3, i32::MAX];
    for (index, priority) in priorities.into_iter().enumerate() {
        runtime.task(&note, (&held, index)).priority(priority).submit()?;
    }
    gate.open();
    runtime.wait()?;
    assert_eq!(Vec::from_iter(order.try_iter()), [6, 2, 5, 1, 3, 0, 4]);
    Ok(())
}

/// One worker makes them all ready, and they end only if four run at once.
fn successors_are_stolen() -> Outcome {
    let (runtime, gate, barrier) = (host_only(4)?, Gate::default(), Barrier::new(4));
    let meet = Codelet::<Read<Words>>::new("meet").cpu(move |_| Ok(_ = barrier.wait()));
    let held = runtime.zeros(1)?;
    runtime.submit(&gate.holder(), &held)?;
    let tasks = (0..4).map(|_| runtime.submit(&meet, &held)).collect::<Result<Vec<_>, _>>()?;
    gate.open();
    eventually(|| tasks.iter().all(|task| task.is_done()));
    assert!(runtime.stats().cpu_tasks.iter().all(|&count| count >= 1));
    Ok(())
}

/// Bursts arrive as workers search, fall asleep and sleep. Each task of one needs the others to run.
fn no_wake_up_is_lost() -> Outcome {
    let (runtime, mut rng) = (host_only(5)?, fastrand::Rng::with_seed(1));
    let meet = Codelet::<Param<Arc<Barrier>>>::new("meet").cpu(|barrier| Ok(_ = barrier.wait()));
    for _ in 0..3000 {
        let (count, pins) = (rng.usize(1..=5), rng.usize(..4) == 0);
        let barrier = Arc::new(Barrier::new(count));
        let submit = |worker| {
            let task =
                runtime.task(&meet, barrier.clone()).priority(rng.i32(-1..=1) * rng.i32(0..=1));
            task.on(if pins { Worker::Cpu(worker) } else { CPU }).submit()
        };
        let tasks = (0..count).map(submit).collect::<Result<Vec<_>, _>>()?;
        let start = std::time::Instant::now();
        let pause = Duration::from_micros(rng.u64(..250));
        while start.elapsed() < pause || !tasks.iter().all(|task| task.is_done()) {
            assert!(start.elapsed() < TIMEOUT, "a task was left with its workers asleep");
            thread::yield_now();
        }
    }
    Ok(())
}

fn threads_submit_side_by_side() -> Outcome {
    let runtime =
        cudrive_tasks::RuntimeOptions::new().cpu_workers(3).devices([]).window(64).start()?;
    let step = Codelet::<(Vec<Commute<Value<u32>>>, ReadWrite<Value<u32>>)>::new("step").cpu(
        |(shared, own)| {
            shared.into_iter().chain([own]).for_each(|count| *count += 1);
            Ok(())
        },
    );
    let shared = [0; 3].map(|zero| runtime.value(zero));
    let submit = |first: usize| {
        let own = runtime.value(0);
        for round in 0..5000 {
            runtime.submit(&step, (vec![&shared[first], &shared[(first + 1) % 3]], &own))?;
            assert!(round % 500 != 0 || shared[first].get()? > round);
        }
        own.get()
    };
    let counts = thread::scope(|scope| {
        [0, 1, 2].map(|first| scope.spawn(move || submit(first))).map(|it| it.join())
    });
    assert_eq!(counts.map(|count| count.ok().and_then(Result::ok)), [Some(5000); 3]);
    assert_eq!(shared.map(|count| count.get().ok()), [Some(10_000); 3]);
    Ok(())
}

fn pinned_tasks_run_where_they_are_told(context: &Context) -> Outcome {
    let runtime = options(context).devices([context.clone(), cpu_device()?]).start()?;
    let check = |wanted| {
        if Worker::current() == Some(wanted) { Ok(()) } else { Err("it ran elsewhere".into()) }
    };
    let codelet =
        Codelet::<Param<Worker>>::new("check").cpu(check).device(move |_, wanted| check(wanted));
    for worker in
        [Worker::Cpu(0), Worker::Cpu(1), DEVICE, Worker::Device(1)].into_iter().cycle().take(100)
    {
        runtime.task(&codelet, worker).on(worker).submit()?;
    }
    runtime.wait()?;
    let stats = runtime.stats();
    assert_eq!(
        (stats.cpu_tasks, stats.devices[1].tasks, Worker::current()),
        (vec![25, 25], 25, None)
    );
    Ok(())
}

/// Each side takes as many milliseconds as it is told, given how often it has run. A device's time
/// is that between events around its host code.
fn napper(on_cpu: fn(usize) -> u64, on_device: fn(usize) -> u64) -> Codelet<ReadWrite<Words>> {
    let nap = |millis: fn(usize) -> u64| {
        let runs = AtomicUsize::new(0);
        move || {
            thread::sleep(Duration::from_millis(millis(runs.fetch_add(1, Ordering::SeqCst))));
            Ok(())
        }
    };
    let (on_cpu, on_device) = (nap(on_cpu), nap(on_device));
    Codelet::new("nap").cpu(move |_| on_cpu()).device(move |_, _| on_device())
}

/// How many of a chain's tasks the device ran.
fn device_share(
    runtime: &Runtime,
    codelet: &Codelet<ReadWrite<Words>>,
    data: &Words,
    tasks: usize,
) -> Outcome<u64> {
    let before = runtime.stats().devices[0].tasks;
    (0..tasks).try_for_each(|_| runtime.submit(codelet, data)?.wait())?;
    Ok(runtime.stats().devices[0].tasks - before)
}

fn the_quicker_side_gets_the_work(context: &Context) -> Outcome {
    let runtime = runtime(context)?;
    let data = runtime.zeros(1)?;
    let share = device_share(&runtime, &napper(|_| 100, |_| 1), &data, 40)?;
    assert!(share >= 36, "{share}");
    let share = device_share(&runtime, &napper(|_| 1, |_| 100), &data, 40)?;
    assert!(share <= 4, "{share}");
    Ok(())
}

fn a_slow_first_run_is_forgotten(context: &Context) -> Outcome {
    let runtime = runtime(context)?;
    let (data, slow_at_first) = (runtime.zeros(1)?, |run| if run == 0 { 150 } else { 1 });
    let share = device_share(&runtime, &napper(|_| 50, slow_at_first), &data, 40)?;
    assert!(share >= 35, "{share}");
    let share = device_share(&runtime, &napper(slow_at_first, |_| 50), &data, 60)?;
    assert!(share <= 30, "{share}");
    Ok(())
}

fn both_sides_share_a_long_queue(context: &Context) -> Outcome {
    let (runtime, codelet) = (runtime(context)?, napper(|_| 20, |_| 5));
    for part in &runtime.zeros(120)?.split(120)? {
        runtime.submit(&codelet, part)?;
    }
    runtime.wait()?;
    // More than either side's trials. Two workers at a quarter of its speed should take a third.
    let share = runtime.stats().devices[0].tasks;
    assert!((10..=110).contains(&share), "{share}");
    Ok(())
}

/// Only the device's trials should move data. A busy host can spoil the CPU's samples, so it gets three tries.
fn small_tasks_stay_with_large_data(context: &Context) -> Outcome {
    let mut on_device = Vec::new();
    while on_device.last().is_none_or(|&tasks| tasks > 8) {
        assert!(on_device.len() < 3, "the device ran {on_device:?} of 20 tasks");
        let (runtime, look) = (runtime(context)?, look());
        for part in &runtime.vector(vec![1; 40 << 20])?.split(20)? {
            runtime.submit(&look, part)?.wait()?;
        }
        on_device.push(runtime.stats().devices[0].tasks);
    }
    Ok(())
}

fn devices_share_the_work(context: &Context) -> Outcome {
    let devices = [context.clone(), cpu_device()?, cpu_device()?];
    let (runtime, codelet) =
        (options(context).cpu_workers(0).devices(devices).start()?, napper(|_| 0, |_| 5));
    for part in &runtime.zeros(60)?.split(60)? {
        runtime.submit(&codelet, part)?;
    }
    runtime.wait()?;
    assert!(
        runtime.stats().devices.iter().all(|device| device.tasks >= 8),
        "{:?}",
        runtime.stats()
    );
    Ok(())
}

fn idle_workers_sleep(context: &Context) -> Outcome {
    let ticks: u64 = succeeds(&mut child_on(context, count_idle_time)).trim().parse()?;
    // One thread that never slept would have 50.
    assert!(ticks < 10, "{ticks} ticks");
    Ok(())
}

/// Prints the hundredths of a second of processor time that half a second of idling takes.
fn count_idle_time() -> Outcome {
    let runtime = options(&Context::open()?).cpu_workers(4).start()?;
    let ticks = || -> Outcome<u64> {
        let stat = fs::read_to_string("/proc/self/stat")?;
        let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        Ok(times.map(str::parse::<u64>).sum::<Result<_, _>>()?)
    };
    for part in &runtime.zeros(100)?.split(100)? {
        runtime.submit(&look(), part)?;
    }
    runtime.wait()?;
    // A GPU's thread polls for 200 ms.
    thread::sleep(Duration::from_millis(300));
    let before = ticks()?;
    thread::sleep(Duration::from_millis(500));
    println!("{}", ticks()? - before);
    Ok(())
}
