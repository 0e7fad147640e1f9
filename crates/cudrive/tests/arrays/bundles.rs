//! Collecting kernels in some processes, and running on them in another, from which NVRTC is hidden.

use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use cudrive::ErrorKind::{InvalidProgram, NotInstalled, Unsupported};
use cudrive::array::{Array, ArrayOps, Function, add_bundle, cached_kernels, include_bundle};
use cudrive::{Context, Stream};
use cudrive_program::bundle::Bundle;
use cudrive_testkit::{Case, Outcome, cases, child, child_on, refused, succeeds};
use fastrand::Rng;
use ndarray::Axis;

use crate::fixtures::Lay::{self, *};
use crate::fixtures::{Pair, checking_stream, small};

pub fn cases() -> Vec<Case> {
    cases! {
        each: the_kernels_of_one_element_serve_every_layout, sorts_are_counted_with_other_kernels;
        host: a_bad_bundle_is_refused_and_an_old_one_is_collected_again;
        child: collect_in_one_thread, collect_in_many_threads, run_without_a_compiler, collect_one,
            add_bad_bundles;
    }
}

/// Tells a child where the bundle is.
const BUNDLE: &str = "CUDRIVE_TEST_BUNDLE";

/// What a program does with a matrix, checked against the host.
const WORK: [fn(&Stream, &Pair<i32>) -> Outcome; 5] = [map, reduce, scan, select_and_sort, count];

fn map(stream: &Stream, a: &Pair<i32>) -> Outcome {
    // SAFETY: it touches no memory.
    let mix = unsafe { Function::<(i32, i32), i32>::new(["x", "y"], "3 * x - y") };
    // With one element, the two operands are the same.
    let ours = mix.call((a.ours(), a.ours().slice((.., ..1))?)).to_vec(stream)?;
    let theirs = a.theirs();
    assert!(ours.iter().eq(&(&theirs * 3 - theirs.slice_axis(Axis(1), (..1).into()))));
    Ok(())
}

fn reduce(stream: &Stream, a: &Pair<i32>) -> Outcome {
    for axis in [0, 1] {
        let ours = (a.ours() - a.ours().sum().axis(axis).keep_axes()).to_vec(stream)?;
        let sums = a.theirs().sum_axis(Axis(axis)).insert_axis(Axis(axis));
        assert!(ours.iter().eq(&(&a.theirs() - &sums)), "axis {axis}");
    }
    Ok(())
}

fn scan(stream: &Stream, a: &Pair<i32>) -> Outcome {
    for axis in [0, 1] {
        let mut theirs = a.theirs().to_owned();
        theirs.accumulate_axis_inplace(Axis(axis), |before, it| *it += before);
        assert!(a.ours().cumsum().axis(axis).to_vec(stream)?.iter().eq(&theirs), "axis {axis}");
    }
    Ok(())
}

fn select_and_sort(stream: &Stream, a: &Pair<i32>) -> Outcome {
    let mut theirs: Vec<_> = a.theirs().iter().copied().collect();
    assert_eq!(a.ours().select(true).to_vec(stream)?, theirs);
    theirs.sort();
    assert_eq!(a.ours().sort().to_vec(stream)?, theirs);
    Ok(())
}

fn count(stream: &Stream, a: &Pair<i32>) -> Outcome {
    for bins in [100, 100_000] {
        let mut theirs = vec![0; bins];
        a.theirs().iter().for_each(|&it| theirs[it as usize] += 1);
        assert_eq!(a.ours().bincount(bins).to_vec(stream)?, theirs);
    }
    Ok(())
}

fn matrix(stream: &Stream, shape: [usize; 2], lay: Lay) -> Outcome<Pair<i32>> {
    Pair::laid(stream, &mut Rng::with_seed(14), (&shape, lay), |random| small(random) + 50)
}

fn collect_in_one_thread() -> Outcome {
    let stream = Context::open()?.stream()?;
    WORK.iter().rev().try_for_each(|work| work(&stream, &matrix(&stream, [1, 1], RowMajor)?))
}

/// Each process takes the work whose number has its parity.
fn collect_in_many_threads() -> Outcome {
    let (context, parity) = (Context::open()?, env::args().nth(1).unwrap().parse()?);
    thread::scope(|scope| {
        for work in WORK.iter().skip(parity).step_by(2) {
            let stream = context.stream().unwrap();
            scope
                .spawn(move || work(&stream, &matrix(&stream, [1, 1], RowMajor).unwrap()).unwrap());
        }
    });
    Ok(())
}

fn run_without_a_compiler() -> Outcome {
    let (context, bytes) = (Context::open()?, fs::read(env::var(BUNDLE)?)?);
    let stream = checking_stream(&context)?;
    let one = Array::<i32>::zeros(&stream, 1)?;
    let advice = ["checkedsum(i32[])", "CUDRIVE_COLLECT", "include_bundle!"];
    refused(one.sum().item(&stream), NotInstalled, &advice);
    include_bundle!("tests/arrays/sources/empty.bundle")?;
    // SAFETY: cudrive has just collected it.
    unsafe { add_bundle("the test's bundle", &bytes) }?;
    let words = ["neg(i32[])", "the test's bundle lacks it", "empty.bundle of cudrive lacks it"];
    refused((-&one).eval(&stream), NotInstalled, &words);

    let layouts = [
        ([1, 1], RowMajor),
        ([0, 3], RowMajor),
        ([7, 5], Flipped),
        ([131, 129], ColumnMajor),
        ([3, 4500], Shifted),
        ([600, 7], RowMajor),
    ];
    for (shape, lay) in layouts {
        let a = matrix(&stream, shape, lay)?;
        WORK.iter().try_for_each(|work| work(&stream, &a))?;
    }
    let a = matrix(&stream, [131, 129], RowMajor)?;
    assert!(a.ours().cumsum().axis(0).plan(&context)?.is_fallback());
    assert!(!one.cumsum().plan(&context)?.is_fallback());
    Ok(())
}

fn collecting<'c>(command: &'c mut Command, path: &Path) -> &'c mut Command {
    command.env("CUDRIVE_COLLECT", path)
}

fn the_kernels_of_one_element_serve_every_layout(context: &Context) -> Outcome {
    let folder = tempfile::tempdir()?;
    let [first, second] = ["first", "second"].map(|name| folder.path().join(name));
    thread::scope(|scope| {
        for parity in ["0", "1"] {
            let (mut command, first) = (child_on(context, collect_in_many_threads), &first);
            scope.spawn(move || succeeds(collecting(command.arg(parity), first)));
        }
    });
    // Neither the order nor the device matters.
    succeeds(collecting(child(collect_in_one_thread).env("CUDRIVE_DEVICE", "cpu"), &second));
    assert!(fs::read(&first)? == fs::read(&second)?);
    assert_eq!(fs::read_dir(&folder)?.count(), 2);
    succeeds(
        child_on(context, run_without_a_compiler).env(BUNDLE, first).env("CUDRIVE_NVRTC", "none"),
    );
    Ok(())
}

fn sorts_are_counted_with_other_kernels(context: &Context) -> Outcome {
    let context = cudrive::ContextOptions::new().open(context.device())?;
    let stream = context.stream()?;
    let a = Array::from_slice(&stream, 3, &[2, 3, 1])?;
    for _ in 0..2 {
        assert_eq!(a.sort().to_vec(&stream)?, [1, 2, 3]);
        assert_eq!(cached_kernels(&context), 1);
    }
    Ok(())
}

/// As a program does, it first embeds what it is about to collect.
fn collect_one() -> Outcome {
    // SAFETY: cudrive collected it, or else it is damaged.
    unsafe { add_bundle("it", &fs::read(env::var("CUDRIVE_COLLECT")?).unwrap_or_default()) }?;
    let stream = Context::open()?.stream()?;
    reduce(&stream, &matrix(&stream, [1, 1], RowMajor)?)
}

fn add_bad_bundles() -> Outcome {
    let bytes = fs::read(env::var(BUNDLE)?)?;
    // SAFETY: each is refused.
    let add = |bytes: &[u8]| unsafe { add_bundle("it", bytes) };
    refused(add(&bytes[..bytes.len() - 1]), InvalidProgram, &["it is damaged", "CUDRIVE_COLLECT"]);
    refused(add(b"version 1"), InvalidProgram, &["not a bundle"]);
    let mut bundle = Bundle::from_bytes("it", &bytes)?;
    bundle.maker.kernels += 1;
    refused(add(&bundle.to_bytes()), Unsupported, &["whose kernels differ", "collect it again"]);
    bundle.maker.release = "0.0.1".into();
    refused(add(&bundle.to_bytes()), Unsupported, &["collected with cudrive 0.0.1"]);
    // A library may well pass over those errors.
    let stream = Context::open()?.stream()?;
    refused(Array::<i32>::zeros(&stream, 1)?.sum().item(&stream), NotInstalled, &["cudrive 0.0.1"]);
    Ok(())
}

fn a_bad_bundle_is_refused_and_an_old_one_is_collected_again() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("arrays.bundle");
    succeeds(collecting(&mut child(collect_one), &path));
    let (bytes, written) = (fs::read(&path)?, fs::metadata(&path)?.modified()?);
    succeeds(child(add_bad_bundles).env(BUNDLE, &path).env("CUDRIVE_NVRTC", "none"));
    // With nothing new the file is left alone, or Cargo would build again.
    succeeds(collecting(&mut child(collect_one), &path));
    assert_eq!(fs::metadata(&path)?.modified()?, written);

    let mut old = Bundle::from_bytes("it", &bytes)?;
    old.maker.kernels += 1;
    fs::write(&path, old.to_bytes())?;
    succeeds(collecting(&mut child(collect_one), &path));
    assert!(fs::read(&path)? == bytes);

    let fails = |command: &mut Command, words: &str| {
        let output = command.output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(words), "{error}");
    };
    fails(collecting(&mut child(collect_one), &path).env("CUDRIVE_NVRTC", "none"), "needs NVRTC");
    fails(collecting(&mut child(collect_one), folder.path()), "not an ordinary file");
    fs::write(&path, "fn main() {}")?;
    fails(collecting(&mut child(collect_one), &path), "is not a bundle");
    assert_eq!(fs::read_to_string(&path)?, "fn main() {}");
    Ok(())
}
