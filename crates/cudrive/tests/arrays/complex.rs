//! Complex functions on edge cases, against the values that NumPy gave and the rules of C's Annex G.

use std::str::FromStr;

use cudrive::array::{Array, ArrayOps, ArrayView, Element, Expr, Float, Inexact};
use cudrive::{Complex, Context, Stream};
use cudrive_testkit::{Case, Outcome, cases};

use crate::fixtures::together;

pub fn cases() -> Vec<Case> {
    cases! {
        each: f32_agrees_with_numpy, f64_agrees_with_numpy, small_whole_powers_are_exact,
        a_running_product_starts_with_its_first_element;
    }
}

fn a_running_product_starts_with_its_first_element(context: &Context) -> Outcome {
    let (stream, infinity) = (context.stream()?, Complex::new(f32::INFINITY, 0.0));
    let array = Array::full(&stream, [1], infinity)?;
    assert_eq!(array.cumprod().to_vec(&stream)?, [infinity]);
    Ok(())
}

type Wide = Complex<f64>;

/// A file of `tables/`, and the precision of its type.
struct Table {
    text: &'static str,
    epsilon: f64,
    least_normal: f64,
}

fn f32_agrees_with_numpy(context: &Context) -> Outcome {
    let text = include_str!("tables/complex64.txt");
    let table =
        Table { text, epsilon: f32::EPSILON.into(), least_normal: f32::MIN_POSITIVE.into() };
    table.check::<f32>(&context.stream()?)
}

fn f64_agrees_with_numpy(context: &Context) -> Outcome {
    let text = include_str!("tables/complex128.txt");
    let table = Table { text, epsilon: f64::EPSILON, least_normal: f64::MIN_POSITIVE };
    table.check::<f64>(&context.stream()?)
}

fn is_infinite(z: Wide) -> bool {
    z.re.is_infinite() || z.im.is_infinite()
}

/// What Annex G says of a product or a quotient with an infinite operand or a zero divisor: only
/// whether it is an infinity or a zero. NumPy gives NaN for some of these.
fn required_class(name: &str, a: Wide, b: Wide) -> Option<fn(Wide) -> bool> {
    let is_nonzero = |z: Wide| is_infinite(z) || (z.is_finite() && z != Wide::ZERO);
    match name {
        "*" if (is_infinite(a) || is_infinite(b)) && is_nonzero(a) && is_nonzero(b) => {
            Some(is_infinite)
        }
        "/" if (is_infinite(a) && b.is_finite()) || (is_nonzero(a) && b == Wide::ZERO) => {
            Some(is_infinite)
        }
        "/" if a.is_finite() && is_infinite(b) => Some(|z| z == Wide::ZERO),
        "pow"
            if is_infinite(a)
                && b.im == 0.0
                && b.re.fract() == 0.0
                && (1.0..=100.0).contains(&b.re.abs()) =>
        {
            Some(if b.re > 0.0 { is_infinite } else { |z| z == Wide::ZERO })
        }
        _ => None,
    }
}

impl Table {
    fn check<T>(&self, stream: &Stream) -> Outcome
    where
        T: Float + FromStr + Into<f64> + Default,
        Complex<T>: Inexact + Element<Real = T>,
    {
        let mut wrong =
            self.compare(stream, "unary", ["abs", "sqrt", "exp", "ln", "sin", "cos"], |z, _| {
                [z.abs().with_im(T::default()), z.sqrt(), z.exp(), z.ln(), z.sin(), z.cos()]
            })?;
        wrong.extend(self.compare::<T, _>(stream, "binary", ["*", "/"], |a, b| [a * b, a / b])?);
        wrong.extend(self.compare::<T, _>(stream, "power", ["pow"], |a, b| [a.pow(b)])?);
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
        Ok(())
    }

    /// Runs a group of functions on its lines, and describes each result that is wrong.
    fn compare<T, const N: usize>(
        &self,
        stream: &Stream,
        group: &str,
        names: [&str; N],
        functions: impl for<'a> Fn(
            ArrayView<'a, Complex<T>>,
            ArrayView<'a, Complex<T>>,
        ) -> [Expr<'a, Complex<T>>; N],
    ) -> Outcome<Vec<String>>
    where
        T: Float + FromStr + Into<f64>,
        Complex<T>: Element,
    {
        let parse = |line: &str| -> Vec<_> {
            let parts: Vec<T> =
                line.split_whitespace().map(|it| it.parse().ok().unwrap()).collect();
            parts.chunks(2).map(|it| Complex::new(it[0], it[1])).collect()
        };
        let lines: Vec<_> =
            self.text.lines().filter_map(|it| it.strip_prefix(group)).map(parse).collect();
        let operands = lines[0].len() - N;
        let numbers = Array::from_slice(stream, [lines.len(), operands + N], &lines.concat())?;
        let results = together(
            stream,
            functions(numbers.slice((.., 0))?, numbers.slice((.., operands - 1))?),
        )?;

        let widen = |z: Complex<T>| Wide::new(z.re.into(), z.im.into());
        let mut wrong = Vec::new();
        for (column, (name, results)) in names.into_iter().zip(results).enumerate() {
            for (line, ours) in lines.iter().zip(results) {
                let [a, b, theirs, ours] =
                    [line[0], line[operands - 1], line[operands + column], ours].map(widen);
                if !self.agrees(name, a, b, ours, theirs) {
                    wrong.push(format!(
                        "{name} of {:?} gave {ours:?}, not {theirs:?}",
                        &line[..operands]
                    ));
                }
            }
        }
        Ok(wrong)
    }

    fn agrees(&self, name: &str, a: Wide, b: Wide, ours: Wide, theirs: Wide) -> bool {
        if let Some(is_in_class) = required_class(name, a, b) {
            return is_in_class(ours);
        }
        // Annex G leaves some signs open: beside a NaN, at an infinite angle, and of zeros in arithmetic.
        let is_sign_open = a.is_nan() || theirs.is_nan() || (name == "exp" && a.im.is_infinite());
        let is_arithmetic = matches!(name, "*" | "/" | "pow");
        // A power's error grows with its exponent, and is relative to its larger part.
        let (ulps, least) = match name {
            "pow" if theirs.is_finite() => {
                let logarithm = a.re.abs().max(a.im.abs()).ln().abs().min(800.0) + 4.0;
                (4.0 + b.l1_norm() * logarithm, theirs.re.abs().max(theirs.im.abs()))
            }
            _ => (8.0, 0.0),
        };
        [(ours.re, theirs.re), (ours.im, theirs.im)].into_iter().all(|(ours, theirs)| {
            let scale = theirs.abs().max(least).max(self.least_normal);
            let is_near =
                theirs.is_finite() && (ours - theirs).abs() <= ulps * self.epsilon * scale;
            let may_flip = is_sign_open || (is_arithmetic && theirs.is_finite());
            (ours.is_nan() && theirs.is_nan())
                || ((is_near || ours == theirs) && (may_flip || ours.signum() == theirs.signum()))
                || (is_sign_open && ours == -theirs && theirs.is_infinite())
        })
    }
}

fn small_whole_powers_are_exact(context: &Context) -> Outcome {
    let stream = context.stream()?;
    let bases =
        [(1, 2), (-3, 0), (0, 1), (1, -1), (-2, 3)].map(|(re, im)| Complex::<i64>::new(re, im));
    let exact = |z: Complex<i64>| Wide::new(z.re as f64, z.im as f64);
    let column = Array::from_slice(&stream, [bases.len(), 1], &bases.map(exact))?;
    let exponents =
        Array::from_slice(&stream, 25, &Vec::from_iter((0..25).map(|n| Wide::from(f64::from(n)))))?;
    let powers = bases.iter().flat_map(|base| (0..25).map(move |n| exact(base.powu(n))));
    assert_eq!(column.pow(&exponents).to_vec(&stream)?, Vec::from_iter(powers));
    let inverse =
        column.slice(3)?.pow(Array::full(&stream, [], Wide::from(-6.0))?.view()).item(&stream)?;
    assert_eq!(inverse, Wide::new(0.0, -0.125));
    Ok(())
}
