//! Counted loops, whose tests are made ahead of them, against a model of each pass.

use cudrive::{Context, ErrorKind, Grid};
use cudrive_testkit::{Case, Outcome};

use super::on_all;

pub fn cases() -> Vec<Case> {
    on_all![hoisted_tests_agree_with_each_pass]
}

const LENGTH: usize = 64;
/// The model gives up on a longer loop.
const MAX_PASSES: usize = 200;

/// Adds 1 to `values[index * scale + bias]` and to the element after the next, while the index, after its step,
/// compares with the end.
fn text(comparison: &str, widening: &str, is_negated: bool) -> String {
    let not = if is_negated { "!" } else { "" };
    format!(
        ".version 8.0 .target sm_70 .address_size 64
        .visible .entry walk(.param .u64 values, .param .u32 start, .param .u32 step, .param .u32 end, .param .u32 scale, .param .u64 bias) {{
            .reg .b32 %index, %step, %end, %scale, %scaled;
            .reg .b64 %values, %bias, %at;
            .reg .pred %outcome;
            ld.param.u64 %values, [values];
            cvta.to.global.u64 %values, %values;
            ld.param.u32 %index, [start]; ld.param.u32 %step, [step]; ld.param.u32 %end, [end];
            ld.param.u32 %scale, [scale]; ld.param.u64 %bias, [bias];
        again:
            mul.lo.s32 %scaled, %index, %scale;
            mad.wide.{widening} %at, %scaled, 4, %values;
            add.s64 %at, %at, %bias;
            red.global.add.u32 [%at], 1;
            red.global.add.u32 [%at+8], 1;
            add.s32 %index, %index, %step;
            setp.{comparison} %outcome, %index, %end;
            @{not}%outcome bra again;
            ret;
        }}"
    )
}

struct Walk {
    start: i32,
    step: i32,
    end: i32,
    scale: i32,
    bias: i64,
}

impl Walk {
    /// Most start inside the buffer, whatever their index, and then wrap, overshoot or just fit.
    fn random(random: &mut fastrand::Rng, is_signed: bool) -> Self {
        let edges = [0, 0, 0, i32::MAX, i32::MIN, -1, 1 << 30];
        let start = edges[random.usize(..edges.len())].wrapping_add(random.i32(-12..12));
        let step = [1, 1, -1, 2, 3, -4, 0, 1 << 30, i32::MIN, i32::MAX][random.usize(..10)];
        let end = start
            .wrapping_add(step.wrapping_mul(random.i32(0..40)))
            .wrapping_add(random.i32(-1..=1) * random.i32(0..2));
        let scale = [1, 1, 1, -1, 2, 0, 4, 1 << 16][random.usize(..8)];
        let first = 4 * random.i64(-1..LENGTH as i64) + if random.u32(..30) == 0 { 2 } else { 0 };
        Self {
            start,
            step,
            end,
            scale,
            bias: first - 4 * widen(start.wrapping_mul(scale), is_signed),
        }
    }

    /// The buffer afterwards, or `Err` for a fault. `None` if it takes too long.
    fn model(
        &self,
        is_signed: bool,
        goes_on: impl Fn(i32, i32) -> bool,
    ) -> Option<Result<Vec<u32>, ()>> {
        let (mut values, mut index) = (vec![0; LENGTH], self.start);
        for _ in 0..MAX_PASSES {
            let at = 4 * widen(index.wrapping_mul(self.scale), is_signed) + self.bias;
            if at % 4 != 0 || !(0..4 * (LENGTH as i64 - 2)).contains(&at) {
                return Some(Err(()));
            }
            [0, 2].iter().for_each(|more| values[at as usize / 4 + more] += 1);
            index = index.wrapping_add(self.step);
            if !goes_on(index, self.end) {
                return Some(Ok(values));
            }
        }
        None
    }
}

fn widen(value: i32, is_signed: bool) -> i64 {
    if is_signed { value.into() } else { (value as u32).into() }
}

type Comparison = (&'static str, fn(i32, i32) -> bool);

fn hoisted_tests_agree_with_each_pass(context: &Context) -> Outcome {
    let comparisons: [Comparison; 6] = [
        ("lt.s32", |a, b| a < b),
        ("le.u32", |a, b| a as u32 <= b as u32),
        ("gt.s32", |a, b| a > b),
        ("hs.u32", |a, b| a as u32 >= b as u32),
        ("ne.s32", |a, b| a != b),
        ("eq.b32", |a, b| a == b),
    ];
    let (stream, mut random, mut seen) = (context.stream()?, fastrand::Rng::with_seed(7), [0; 2]);
    for (variant, &(comparison, holds)) in comparisons.iter().cycle().take(12).enumerate() {
        let (is_signed, is_negated) = ((variant + variant / 6) % 2 == 0, variant >= 6);
        let module = context.load_ptx(&text(
            comparison,
            if is_signed { "s32" } else { "u32" },
            is_negated,
        ))?;
        let (walk, program) = (module.guarded_kernel("walk")?, &module.programs()[0]);
        assert_eq!(
            program.guard(walk.info())?.ptx.matches("red.global").count(),
            4,
            "the loop has two copies"
        );
        for _ in 0..250 {
            let it = Walk::random(&mut random, is_signed);
            let Some(expected) = it.model(is_signed, |a, b| holds(a, b) != is_negated) else {
                continue;
            };
            let mut all = stream.zeros::<u32>(3 * LENGTH)?;
            stream.run(
                &walk,
                Grid::new(1, 1),
                (all.slice_mut(LENGTH..2 * LENGTH)?, it.start, it.step, it.end, it.scale, it.bias),
            )?;
            let outcome = stream
                .synchronize()
                .map_err(|error| assert_eq!(error.kind(), ErrorKind::KernelFault, "{error}"));
            stream.clear_status(&mut all)?;
            let all = stream.download(&all)?;
            let case =
                (comparison, is_signed, is_negated, it.start, it.step, it.end, it.scale, it.bias);
            assert_eq!(outcome.map(|()| all[LENGTH..2 * LENGTH].to_vec()), expected, "{case:?}");
            assert!(all[..LENGTH].iter().chain(&all[2 * LENGTH..]).all(|&it| it == 0), "{case:?}");
            seen[usize::from(expected.is_ok())] += 1;
        }
    }
    assert!(seen.iter().all(|&count| count > 500), "{seen:?}");
    Ok(())
}
