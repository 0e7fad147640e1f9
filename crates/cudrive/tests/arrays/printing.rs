//! `Display`, beside what NumPy prints.

use cudrive::array::{Array, ArrayOps, Element, Slice};
use cudrive::{Complex, Context, Pod, Stream, bf16, f16};
use cudrive_testkit::{Case, Outcome, cases};

pub fn cases() -> Vec<Case> {
    cases! {
        each: arrays_print_as_in_numpy, views_and_options_are_printed, a_failure_is_printed_in_place;
    }
}

fn printed<T: Element + Pod>(stream: &Stream, shape: &[usize], bytes: &[u8]) -> Outcome<String> {
    Ok(Array::<T>::from_slice(stream, shape, &bytemuck::pod_collect_to_vec(bytes))?.to_string())
}

fn arrays_print_as_in_numpy(context: &Context) -> Outcome {
    let stream = context.stream()?;
    for case in include_str!("tables/printing.txt").split_terminator("\n=\n") {
        let (head, theirs) = case.split_once('\n').unwrap();
        let [kind, shape, hex] = head.split(' ').collect::<Vec<_>>()[..] else { panic!("{head}") };
        let shape = shape.split(',').map(str::parse).collect::<Result<Vec<_>, _>>()?;
        let byte = |at: usize| u8::from_str_radix(&hex[2 * at..][..2], 16);
        let bytes = (0..hex.len() / 2).map(byte).collect::<Result<Vec<_>, _>>()?;
        let ours = match kind {
            "bool" => Array::<bool>::from_buffer(stream.upload(&bytes)?, shape)?.to_string(),
            "int8" => printed::<i8>(&stream, &shape, &bytes)?,
            "uint64" => printed::<u64>(&stream, &shape, &bytes)?,
            "float16" => printed::<f16>(&stream, &shape, &bytes)?,
            "float32" => printed::<f32>(&stream, &shape, &bytes)?,
            "float64" => printed::<f64>(&stream, &shape, &bytes)?,
            "complex64" => printed::<Complex<f32>>(&stream, &shape, &bytes)?,
            "complex128" => printed::<Complex<f64>>(&stream, &shape, &bytes)?,
            _ => panic!("{kind}"),
        };
        assert_eq!(ours, theirs, "{kind}");
    }
    Ok(())
}

fn views_and_options_are_printed(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let a = Array::from_slice(&stream, [2, 50_000], &Vec::from_iter(0..100_000))?;
    let backwards = a.slice((.., Slice::stepping(.., -1)))?;
    assert_eq!(
        backwards.to_string(),
        "[[49999 49998 49997 ...     2     1     0]\n [99999 99998 99997 ... 50002 50001 50000]]"
    );
    assert_eq!(a.slice((.., 1..3))?.t().to_string(), "[[    1 50001]\n [    2 50002]]");
    assert_eq!(a.slice((1, 7))?.to_string(), "50007");
    assert_eq!(format!("{:#}", a.slice((0, 10..1210))?).split_whitespace().count(), 1201);
    let thirds = Array::from_slice(&stream, 3, &[1.0 / 3.0, 0.5, 1.9999])?;
    assert_eq!(format!("{thirds:.2}"), "[0.33 0.5  2.  ]");
    assert_eq!(Array::full(&stream, 1, bf16::from_f32(0.1))?.to_string(), "[0.1]");
    Ok(())
}

fn a_failure_is_printed_in_place(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let text = Array::full(&stream, 2, i32::MAX)?.sum().eval(&stream)?.to_string();
    assert!(text.starts_with("<") && text.contains("wrapping"), "{text}");

    let mut a = Array::full(&stream, 2, 1)?;
    context.record(|stream| {
        assert_eq!(a.to_string(), "[1 1]");
        a.update(stream, |a| a + 1)?;
        assert!(a.to_string().contains("nothing has run yet"), "{a}");
        Ok(())
    })?;
    Ok(())
}
