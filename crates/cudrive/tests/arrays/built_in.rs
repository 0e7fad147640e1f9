//! Copies, fills, downloads and BLAS with no compiler, in a process from which NVRTC is hidden.

use cudrive::array::{Array, ArrayOps, ArrayView, ArrayViewMut, Element, Padding, stack};
use cudrive::blas::adjoint;
use cudrive::graph::Parameter;
use cudrive::{Complex, Context, ErrorKind, Stream, f16};
use cudrive_testkit::{Case, Outcome, cases, child_on, refused, succeeds};
use fastrand::Rng;

use crate::fixtures::{Pair, checking_stream, narrower};

pub fn cases() -> Vec<Case> {
    cases! {
        each: moving_elements_needs_no_compiler;
        child: move_elements;
    }
}

fn moving_elements_needs_no_compiler(context: &Context) -> Outcome {
    succeeds(child_on(context, move_elements).env("CUDRIVE_NVRTC", "none"));
    Ok(())
}

fn move_elements() -> Outcome {
    assert!(cudrive::toolkit::nvrtc().is_err());
    let stream = checking_stream(&Context::open()?)?;
    any_layouts(&stream, |random| random.u8(..))?;
    any_layouts(&stream, Rng::bool)?;
    any_layouts(&stream, |random| f16::from_f32(random.f32()))?;
    any_layouts(&stream, Rng::f32)?;
    any_layouts(&stream, |random| random.i64(..))?;
    any_layouts(&stream, |random| Complex::new(random.f32(), random.f32()))?;
    any_layouts(&stream, |random| Complex::new(random.f64(), random.f64()))?;
    special_elements(&stream)?;
    built_on_copies(&stream)?;
    blas(&stream)
}

/// Sizes lie beside the limits of tiles, and include ones that wide units divide.
fn any_layouts<T: Element>(stream: &Stream, value: fn(&mut Rng) -> T) -> Outcome {
    let mut random = Rng::with_seed(14);
    for round in 0..30 {
        let sizes: &[usize] = match round % 3 {
            0 => &[8, 16, 31, 33, 70],
            1 => &[1, 3, 9, 16],
            _ => &[0, 1, 2, 2, 2, 2, 2, 3],
        };
        let rank = [2, 3, round % 9][round % 3];
        let shape: Vec<_> = (0..rank).map(|_| sizes[random.usize(..sizes.len())]).collect();
        let mut target = Pair::new(stream, &mut random, &shape, value)?;
        let downloaded = target.ours().to_vec(stream)?;
        assert!(downloaded.iter().eq(target.theirs()), "{shape:?} {:?}", target.ours().strides());

        let own = if random.u8(..3) == 0 { narrower(&mut random, &shape) } else { shape.clone() };
        let source = Pair::new(stream, &mut random, &own, value)?;
        for fill in [None, Some(value(&mut random))] {
            let (mut ours, mut theirs) = target.both_mut();
            let case =
                format!("{shape:?} {:?} {:?} {fill:?}", ours.strides(), source.ours().strides());
            if let Some(fill) = fill {
                ours.assign(stream, fill)?;
                theirs.fill(fill);
            } else {
                ours.assign(stream, source.ours())?;
                theirs.assign(&source.theirs());
            }
            // What lies between the view's elements is as it was.
            assert!(target.device.to_vec(stream)?.iter().eq(&target.host), "{case}");
        }
    }
    Ok(())
}

fn special_elements(stream: &Stream) -> Outcome {
    // Any byte but 0 is true, and a copy of it is 1.
    let bytes: Vec<u8> = (0..=255).collect();
    let flags = Array::<bool>::from_buffer(stream.upload(&bytes)?, [16, 16])?;
    for view in [flags.view(), flags.t()] {
        let copy = stream.download(view.eval(stream)?.buffer())?;
        assert!(copy.into_iter().eq(bytes.iter().map(|&it| it.min(1))));
    }

    // A complex number need be only as aligned as its parts.
    let mut parts = stream.upload(&[0.0_f64, 1.0, 2.0, 3.0, 4.0, 5.0])?;
    let numbers = ArrayView::from(parts.slice(1..5)?.reinterpret::<Complex<f64>>()?);
    assert_eq!(numbers.flip(0)?.to_vec(stream)?, [Complex::new(3.0, 4.0), Complex::new(1.0, 2.0)]);
    let numbers = parts.slice_mut(1..5)?.reinterpret::<Complex<f64>>()?;
    ArrayViewMut::from(numbers).assign(stream, Complex::new(7.0, 8.0))?;
    assert_eq!(stream.download(&parts)?, [0.0, 7.0, 8.0, 7.0, 8.0, 5.0]);

    let (mut a, value) = (Array::<i16>::zeros(stream, [2, 3])?, Parameter::new(1_i16));
    let mut graph = stream.context().record(|it| a.slice_mut((.., 1))?.assign(it, &value))?;
    graph.set(&value, -5)?;
    stream.replay(&graph)?;
    assert_eq!(a.to_vec(stream)?, [0, -5, 0, 0, -5, 0]);
    Ok(())
}

fn built_on_copies(stream: &Stream) -> Outcome {
    let mut a = Array::from_slice(stream, [2, 2], &[1, 2, 3, 4])?;
    assert_eq!(a.t().plan(stream.context())?.schedules(), ["built-in copy"]);
    a.update(stream, |a| a.t())?;
    assert_eq!(a.to_string(), "[[1 3]\n [2 4]]");
    assert_eq!(stack(stream, [a.view(), a.t()], -1)?.to_vec(stream)?, [1, 1, 3, 2, 2, 3, 4, 4]);
    assert_eq!(a.roll(stream, 1, 1)?.to_vec(stream)?, [3, 1, 4, 2]);
    let padded = |padding| a.pad(stream, &[(0, 0), (1, 0)], padding)?.to_vec(stream);
    assert_eq!(padded(Padding::Constant(9))?, [9, 1, 3, 9, 2, 4]);
    assert_eq!(padded(Padding::Reflect)?, [3, 1, 3, 4, 2, 4]);

    let file = tempfile::NamedTempFile::new()?;
    a.t().save_npy(stream, file.path())?;
    assert_eq!(Array::<i32>::load_npy(stream, file.path())?.to_vec(stream)?, [1, 2, 3, 4]);
    Ok(())
}

fn blas(stream: &Stream) -> Outcome {
    let blas = stream.blas();
    let a = Array::from_slice(stream, [2, 2], &[0.0, 2.0, 4.0, 0.0])?;
    let b = Array::from_slice(stream, [2, 2], &[2.0, 4.0, 12.0, 16.0])?;
    assert_eq!(blas.solve(&a, &b)?.to_vec(stream)?, [3.0, 4.0, 1.0, 2.0]);
    // The last copy passes the status on.
    let singular = blas.solve(&Array::<f64>::zeros(stream, [2, 2])?, &b)?;
    refused(singular.to_vec(stream), ErrorKind::Numerical, &["singular"]);

    // A conjugate with no transpose has no routine, and so is copied.
    macro_rules! conjugates {
        ($($real:ty),*) => {$(
            let values: Vec<_> = (0..81).map(|it| Complex::new(it as $real, (it + 1) as $real)).collect();
            let ones: Vec<_> = (0..81).map(|it| Complex::from(<$real>::from(it % 10 == 0))).collect();
            let [a, identity] = [&values, &ones].map(|it| Array::from_slice(stream, [9, 9], it));
            let product = blas.matmul(adjoint(a?.t()), &identity?)?.to_vec(stream)?;
            assert!(product.into_iter().eq(values.iter().map(Complex::conj)));
        )*};
    }
    conjugates!(f32, f64);
    Ok(())
}
