//! Users' own functions and operators.

use cudrive::ErrorKind::Compile;
use cudrive::array::{Array, ArrayOps, Function, Operator, iota};
use cudrive::{Complex, Context};
use cudrive_testkit::{Case, Outcome, cases, refused};

pub fn cases() -> Vec<Case> {
    cases! { each: functions_fuse, operators_reduce_and_scan, a_mistake_is_shown_in_its_own_line; }
}

fn functions_fuse(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let steps = "int steps = 0; // {braces} and \"quotes\" are only text
                 for (; n > 1; steps++) n = next(n);
                 return steps;";
    let next = "#include <stdint.h>\n__device__ uint64_t next(uint64_t n) { return n % 2 ? 3 * n + 1 : n / 2; }";
    // SAFETY: neither touches memory.
    let (collatz, turn) = unsafe {
        (
            Function::<(u64,), i32>::new(["n"], steps).with_preamble(next),
            Function::<(Complex<f32>, i32), f32>::new(
                ["z", "k"],
                "abs(z * conj(z)) + sqrt(4.0f) * fminf(k, INFINITY) // done",
            ),
        )
    };
    let z = Array::full(&stream, [], Complex::new(3.0, 4.0))?;
    let both = collatz.call((iota(3) + 26,)) + collatz.call((1,));
    assert_eq!(turn.call((&z, both)).to_vec(&stream)?, [45.0, 247.0, 61.0]);
    Ok(())
}

fn operators_reduce_and_scan(context: &Context) -> Outcome {
    let stream = context.stream()?;
    // Each element is the map x → high × x + low. Composing these is not commutative.
    let compose = "(a >> 32) * (b >> 32) << 32 | unsigned((b >> 32) * a + b)";
    // SAFETY: neither touches memory.
    let (compose, xor) =
        unsafe { (Operator::new(compose, 1_u64 << 32), Operator::new("a ^ b", 0)) };
    let mut random = fastrand::Rng::with_seed(9);
    let host: Vec<_> = (0..300_000).map(|_| random.u64(..) | 1 << 32).collect();
    let maps = Array::from_slice(&stream, host.len(), &host)?;
    assert_eq!(maps.reduce(&xor).item(&stream)?, host.iter().fold(0, |a, b| a ^ b));
    let step = |a: &mut u64, &b: &u64| {
        *a = ((*a >> 32) * (b >> 32)) << 32
            | u64::from((b >> 32).wrapping_mul(*a).wrapping_add(b) as u32);
        Some(*a)
    };
    assert!(maps.scan(&compose).to_vec(&stream)?.into_iter().eq(host.iter().scan(1 << 32, step)));
    let composed = |maps: &mut dyn Iterator<Item = &u64>| maps.scan(1 << 32, step).last();
    assert_eq!(Some(maps.reduce(&compose).item(&stream)?), composed(&mut host.iter()));
    for width in [3, 1000, 100_000] {
        let reduced = maps.reshape([host.len() / width, width])?.reduce(&compose);
        let rows = host.chunks(width).filter_map(|row| composed(&mut row.iter()));
        assert!(reduced.clone().axis(1).to_vec(&stream)?.into_iter().eq(rows));
        let columns = (0..width).filter_map(|it| composed(&mut host[it..].iter().step_by(width)));
        assert!(reduced.axis(0).to_vec(&stream)?.into_iter().eq(columns));
    }
    let by_rows = maps.reshape([2, 150_000])?.scan(&compose).axis(1).to_vec(&stream)?;
    assert!(
        by_rows.into_iter().eq(host.chunks(150_000).flat_map(|row| row.iter().scan(1 << 32, step)))
    );
    Ok(())
}

fn a_mistake_is_shown_in_its_own_line(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let run = |name: &str, code: &str, preamble: &str, words: &[&str]| {
        // SAFETY: it never runs.
        let function =
            unsafe { Function::<(f32,), f32>::new([name], code).with_preamble(preamble) };
        let error = refused(function.call((1.0,)).item(&stream), Compile, words).to_string();
        assert!(error.lines().count() <= 4 && !error.contains("users_"), "{error}");
    };
    run("x", "x + y", "", &["line 1 of the snippet", "\"y\"", "\n    x + y"]);
    run("x", "float y = x;\nreturn sqrt(y;", "", &["line 2 of the snippet", "return sqrt(y;"]);
    run("x", "(x +", "", &["line 1 of the snippet", "(x +"]);
    run("x", "if (x) { return 1;", "", &["of the snippet", "if (x) {"]);
    run("x", "if (x) return 1;", "", &["missing return", "if (x) return 1;"]);
    run("x", "x", "#include <stdint.h>\n__device__ oops f();", &["line 2 of the preamble", "oops"]);
    run("x", "float y = x; y", "", &["must end with a `return`"]);
    run("my x", "1", "", &["of the names", "my x"]);
    // SAFETY: it never runs.
    let operator = unsafe { Operator::new("a + c", 0) };
    refused(iota(4).reduce(&operator).item(&stream), Compile, &["a + c", "`a`, `b`"]);
    Ok(())
}
