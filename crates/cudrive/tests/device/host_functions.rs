//! Functions of the host in a stream's order.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use cudrive::graph::Parameter;
use cudrive::image::Image;
use cudrive::{Context, DeviceVec, Error, ErrorKind, Grid};
use cudrive_testkit::{Case, Outcome, cases, child_on, refused};

use crate::fixtures::{Gate, Mix, assert_held, common};

pub fn cases() -> Vec<Case> {
    cases! {
        each: it_follows_earlier_work_and_holds_later_work, it_is_ordered_by_its_buffer, each_replay_calls_it,
            a_loop_calls_it_in_each_pass, its_failure_ends_a_loop, its_error_and_its_panic_are_reported, it_cannot_wait_for_itself,
            it_may_drop_anything,
            it_is_not_shown_a_failed_buffer, its_failure_spoils_what_it_wrote_and_no_other_stream,
            a_replay_does_not_show_it_a_failed_buffer, a_failure_that_nobody_waited_for_is_printed;
        child: fail_and_leave;
    }
}

fn it_follows_earlier_work_and_holds_later_work(context: &Context) -> Outcome {
    let (stream, gate) = (context.stream()?, Gate::new(context)?);
    let ((started, has_started), (go_on, may_go_on)) = (mpsc::channel(), mpsc::channel());
    gate.hold(&stream)?;
    stream.call_on_host(move || {
        started.send(()).map_err(Error::other)?;
        may_go_on.recv().map_err(Error::other)
    })?;
    assert_held(&stream);
    assert!(has_started.try_recv().is_err());
    gate.open();
    has_started.recv()?;
    assert_held(&stream);
    go_on.send(())?;
    stream.synchronize()?;
    // It is dropped, too.
    assert!(has_started.recv().is_err());
    Ok(())
}

fn it_is_ordered_by_its_buffer(context: &Context) -> Outcome {
    let [a, b, c] = [(); 3].map(|()| context.stream().unwrap());
    let (mut host, (sender, seen)) = (context.managed::<u32>(3)?, mpsc::channel());
    for round in 0..20 {
        a.upload_into(&[3, round, 2], &mut host)?;
        b.update_on_host(&mut host, |values| {
            values.reverse();
            Ok(())
        })?;
        let sender = sender.clone();
        c.read_on_host(&host, move |values| sender.send(values.to_vec()).map_err(Error::other))?;
    }
    assert!((0..20).all(|round| seen.recv() == Ok(vec![2, round, 3])));
    c.read_on_host(&context.pinned::<u64>(0)?, move |none| {
        sender.send(vec![none.len() as u32]).map_err(Error::other)
    })?;
    assert_eq!(seen.recv()?, [0]);
    Ok(())
}

fn each_replay_calls_it(context: &Context) -> Outcome {
    let (stream, mix) = (context.stream()?, Mix::new(context)?);
    let (mut host, mut total, mut calls) = (context.pinned::<u32>(1)?, stream.zeros::<u32>(1)?, 0);
    let (alive, dropped) = mpsc::channel::<()>();
    let graph = context.record(|stream| {
        stream.update_on_host(&mut host, move |values| {
            let _ = &alive;
            calls += 1;
            values[0] = calls;
            Ok(())
        })?;
        mix.run(stream, &mut total, &host, 0)
    })?;
    (0..3).try_for_each(|_| stream.replay(&graph))?;
    drop(graph);
    assert!(dropped.recv().is_err());
    assert_eq!(stream.download(&total)?, [9 + 3 * 2 + 3]);
    Ok(())
}

fn a_loop_calls_it_in_each_pass(context: &Context) -> Outcome {
    let (stream, calls) = (context.stream()?, Arc::new(AtomicU32::new(0)));
    let (mut flag, mut host, own) =
        (stream.full(1, 1_u32)?, context.pinned::<u32>(1)?, calls.clone());
    let graph = context.record(|stream| {
        stream.repeat_while(&mut flag, |stream, flag| {
            let own = own.clone();
            stream.update_on_host(&mut host, move |go_on| {
                go_on[0] = u32::from(own.fetch_add(1, SeqCst) < 4);
                Ok(())
            })?;
            stream.copy(&host, flag)
        })
    })?;
    stream.replay(&graph)?;
    stream.synchronize()?;
    assert_eq!(calls.load(SeqCst), 5);
    assert_eq!(graph.host_driven(), Some("a loop or a branch has a host function"));
    Ok(())
}

fn its_error_and_its_panic_are_reported(context: &Context) -> Outcome {
    let stream = context.stream()?;
    stream.call_on_host(|| Err(Error::new(ErrorKind::Io, "the disk is full")))?;
    refused(stream.synchronize(), ErrorKind::Io, &["the disk is full", "host function"]);
    stream.call_on_host(|| std::panic::resume_unwind(Box::new("out of luck")))?;
    assert!(context.synchronize().unwrap_err().to_string().contains("panicked: out of luck"));
    assert_eq!(stream.download(&stream.full(1, 1_u8)?)?, [1]);
    Ok(stream.synchronize()?)
}

fn it_cannot_wait_for_itself(context: &Context) -> Outcome {
    let (stream, (sender, results)) = (context.stream()?, mpsc::channel());
    let (own, event, (shared, _)) = (stream.clone(), stream.record()?, context.shared_event()?);
    let (mut values, host) = (stream.zeros::<u32>(1)?, context.pinned::<u32>(1)?);
    let (send_later, later) = mpsc::channel::<cudrive::Completion>();
    stream.call_on_host(move || {
        let all = [
            own.synchronize(),
            own.context().synchronize(),
            event.synchronize(),
            shared.synchronize(),
            own.fill(&mut values, 1),
            own.download(&values).map(drop),
            host.read().map(drop),
            own.context().pinned::<u8>(1).map(drop),
            own.context().stream().map(drop),
            own.is_idle().map(drop),
            pollster::block_on(later.recv().map_err(Error::other)?),
            own.context().load_ptx(crate::fixtures::VEC_ADD).map(drop),
        ];
        sender.send(all).map_err(Error::other)
    })?;
    send_later.send(stream.completion()?)?;
    for result in results.recv()? {
        refused(result, ErrorKind::InvalidInput, &["a host function cannot"]);
    }
    assert!(results.recv().is_err());
    Ok(stream.synchronize()?)
}

fn its_failure_ends_a_loop(context: &Context) -> Outcome {
    let (stream, mut host) = (context.stream()?, context.pinned::<u32>(1)?);
    let (mut goes_on, (sender, calls)) = (stream.full(1, 1_u32)?, mpsc::channel());
    let mut passes = 0;
    stream.repeat_while(&mut goes_on, |stream, goes_on| {
        stream.update_on_host(&mut host, move |flag| {
            (flag[0], passes) = (1, passes + 1);
            sender.send(passes).map_err(Error::other)?;
            if passes < 2 { Ok(()) } else { Err(Error::new(ErrorKind::Io, "diverged")) }
        })?;
        stream.copy(&host, goes_on)
    })?;
    refused(stream.synchronize(), ErrorKind::Io, &["diverged"]);
    assert_eq!(Vec::from_iter(calls.try_iter()), [1, 2]);
    Ok(())
}

fn it_is_not_shown_a_failed_buffer(context: &Context) -> Outcome {
    let (stream, poke) = (context.stream()?, common(context)?.guarded_kernel("poke")?);
    let mut host = context.pinned::<u8>(4)?;
    stream.run(&poke, Grid::new(1, 1), (&mut host, 4_usize, 1_u8))?;
    stream.read_on_host(&host, |_| std::process::abort())?;
    refused(stream.synchronize(), ErrorKind::KernelFault, &["`poke`"]);
    stream.read_on_host(&host, |_| std::process::abort())?;
    refused(stream.synchronize(), ErrorKind::KernelFault, &["`poke`", "host function"]);
    Ok(())
}

fn a_replay_does_not_show_it_a_failed_buffer(context: &Context) -> Outcome {
    let (stream, poke) = (context.stream()?, common(context)?.guarded_kernel("poke")?);
    let (mut input, mut host) = (stream.zeros::<u8>(4)?, context.pinned::<u8>(4)?);
    let (mut more, mut vec) =
        (DeviceVec::<u8>::with_capacity(&stream, 4)?, DeviceVec::with_capacity(&stream, 2)?);
    let ((sender, seen), at) = (mpsc::channel(), Parameter::new(0_u64));
    let mut graph = context.record(|stream| {
        stream.copy(&input, &mut host)?;
        stream.run(&poke, Grid::new(1, 1), (&mut host, &at, 1_u8))?;
        vec.clear(stream).and_then(|()| vec.extend_from(stream, &more, ..))?;
        stream.read_on_host(&host, move |it| sender.send(it.to_vec()).map_err(Error::other))
    })?;
    let replay = |graph: &_| stream.replay(graph).and_then(|()| stream.synchronize());

    graph.set(&at, 4)?;
    refused(replay(&graph), ErrorKind::KernelFault, &["`poke`"]);
    graph.set(&at, 2)?;
    vec.clear(&stream).and_then(|()| stream.fill(vec.storage_mut(), 0))?;
    stream.run(&poke, Grid::new(1, 1), (&mut input, 4_usize, 1_u8))?;
    refused(replay(&graph), ErrorKind::KernelFault, &["`poke`"]);
    // The kernel's fault and the function's may come one at a time.
    let _ = stream.synchronize();
    stream.fill(&mut input, 0).and_then(|()| more.set_len(&stream, 3))?;
    refused(replay(&graph), ErrorKind::Overflow, &[]);
    assert!(seen.try_recv().is_err());

    more.set_len(&stream, 0).and_then(|()| vec.clear(&stream))?;
    stream.fill(vec.storage_mut(), 0).and_then(|()| replay(&graph))?;
    assert_eq!(Vec::from_iter(seen.try_iter()), [[0, 0, 1, 0]]);

    // Within another graph, it heeds that one's kernels and host functions too.
    let (mut other, fails) = (stream.zeros::<u8>(4)?, Arc::new(AtomicU32::new(0)));
    let (outer_at, own) = (Parameter::new(0_u64), fails.clone());
    let mut outer = context.record(|stream| {
        stream.run(&poke, Grid::new(1, 1), (&mut other, &outer_at, 1_u8))?;
        stream.call_on_host(move || {
            if own.load(SeqCst) == 0 { Ok(()) } else { Err(Error::other("no")) }
        })?;
        stream.replay(&graph)
    })?;
    for (index, fail) in [(0, 0), (4, 0), (0, 1), (0, 0)] {
        vec.clear(&stream).and_then(|()| stream.fill(vec.storage_mut(), 0))?;
        stream.fill(&mut other, 0).and_then(|()| outer.set(&outer_at, index))?;
        fails.store(fail, SeqCst);
        let is_good = (index, fail) == (0, 0);
        assert_eq!((replay(&outer).is_ok(), seen.try_iter().count()), (is_good, is_good.into()));
    }
    Ok(())
}

fn a_failure_that_nobody_waited_for_is_printed(context: &Context) -> Outcome {
    for (how, words) in [
        ("function", "disk full"),
        ("reader", "disk full"),
        ("guarded", "`poke`"),
        ("plain", ""),
        ("seen", ""),
    ] {
        let output = child_on(context, fail_and_leave).env("HOW", how).output()?;
        let text = String::from_utf8(output.stderr)?;
        assert!(output.status.success() && text.contains(words), "{how}: {text}");
        assert_eq!(
            text.matches("no wait has reported this error").count(),
            usize::from(how != "seen"),
            "{how}: {text}"
        );
    }
    Ok(())
}

fn fail_and_leave() -> Outcome {
    let (context, how) = (Context::open()?, std::env::var("HOW")?);
    let (stream, poke) = (context.stream()?, common(&context)?.kernel("poke")?);
    let mut bytes = stream.zeros::<u8>(4)?;
    match &*how {
        "function" => stream.call_on_host(|| {
            crate::fixtures::pause();
            Err(Error::other("disk full"))
        })?,
        "reader" => stream.read_on_host(&context.pinned::<u8>(4)?, |_| {
            crate::fixtures::pause();
            Err(Error::other("disk full"))
        })?,
        "plain" => {
            // SAFETY: nothing is mapped that far from a buffer, so the kernel faults.
            unsafe { stream.launch(&poke, Grid::new(1, 1), (&mut bytes, 1_u64 << 50, 1_u8)) }?
        }
        _ => stream.run(&poke.guarded()?, Grid::new(1, 1), (&mut bytes, 4_usize, 1_u8))?,
    }
    assert!(how != "seen" || stream.download(&bytes).is_err());
    Ok(())
}

fn it_may_drop_anything(context: &Context) -> Outcome {
    let (stream, mix) = (context.stream()?, Mix::new(context)?);
    let (mut host, mut total) = (context.pinned::<u32>(1)?, stream.zeros::<u32>(1)?);
    let (image, (sender, dropped)) = (Image::<u8>::zeros(&stream, [4])?, mpsc::channel::<()>());
    stream.fill(&mut host, 5)?;
    let graph = context.record(|stream| mix.run(stream, &mut total, &host, 0))?;
    stream.replay(&graph)?;
    let waits = (stream.record()?, stream.receipt(&total)?);
    let mut kept = Some((host, image, graph, mix, context.stream()?, waits));
    stream.call_on_host(move || {
        let _ = &sender;
        kept.take().inspect(|it| it.4.context().empty_cache());
        Ok(())
    })?;
    assert!(stream.download(&total)? == [5] && dropped.recv().is_err());
    Ok(())
}

fn its_failure_spoils_what_it_wrote_and_no_other_stream(context: &Context) -> Outcome {
    let (stream, other, gate) = (context.stream()?, context.stream()?, Gate::new(context)?);
    let (mut host, mut copy) = (context.pinned::<u32>(1)?, stream.zeros::<u32>(1)?);
    let fail = |values: &mut [u32]| {
        values[0] = 1;
        Err(Error::new(ErrorKind::Io, "half way"))
    };
    let graph = context.record(|stream| stream.update_on_host(&mut host, fail))?;
    for is_replayed in [false, true] {
        // None of these waits, and the second function is not called.
        gate.hold(&stream)?;
        stream.fill(&mut host, 0)?;
        if is_replayed { stream.replay(&graph) } else { stream.update_on_host(&mut host, fail) }?;
        stream.update_on_host(&mut host, |_| std::process::abort())?;
        stream.copy(&host, &mut copy)?;
        gate.open();
        refused(host.read().map(drop), ErrorKind::Io, &["half way"]);
        other.synchronize()?;
        refused(other.download(&copy), ErrorKind::Io, &["half way"]);
        refused(stream.synchronize(), ErrorKind::Io, &["half way", "host function"]);
        stream.synchronize()?;
    }
    stream.fill(&mut host, 2)?;
    assert_eq!(*host.read()?, [2]);
    Ok(())
}
