//! Loads and stores of matrices by a whole warp.

use cudrive_ptx::Space;

use super::{Confiner, Result};
use crate::ir::{Base, Effect, Guard, Inst, Mode, Operand, Violation};

const SHAPES: &str = "m16n16k16 m8n32k16 m32n8k16 m16n16k8 m8n8k4 m8n8k32 m8n8k128";
/// The rows of a matrix lie at multiples of this many bytes, and each has as many in `ldmatrix`.
const ROW_BYTES: u32 = 16;
/// With a longer stride, the assembler's 32-bit arithmetic within a tile could wrap.
const MAX_STRIDE_BYTES: i64 = 1 << 25;

fn bits_of(ty: &str) -> Option<u32> {
    Some(match ty {
        "b1" => 1,
        "s4" | "u4" => 4,
        "s8" | "u8" => 8,
        "f16" | "bf16" => 16,
        "tf32" | "f32" | "s32" => 32,
        "f64" => 64,
        _ => return None,
    })
}

/// The one modifier that `parse` takes.
fn only<'a, T>(inst: &'a Inst, parse: impl Fn(&'a str) -> Option<T>) -> Option<T> {
    let mut found = inst.modifiers().filter_map(parse);
    found.next().filter(|_| found.next().is_none())
}

/// How many lines a `wmma` tile has in memory, how many elements each has, and their bits.
fn tile_of(inst: &Inst) -> Option<(u32, u32, u32)> {
    let shape = only(inst, |word| {
        let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        Some((m.parse().ok()?, n.parse().ok()?, k.parse().ok()?))
    });
    let (m, n, k): (u32, u32, u32) = shape?;
    let (rows, columns) = only(inst, |word| match word {
        "a" => Some((m, k)),
        "b" => Some((k, n)),
        "c" | "d" => Some((m, n)),
        _ => None,
    })?;
    let (lines, length) = only(inst, |word| match word {
        "row" => Some((rows, columns)),
        "col" => Some((columns, rows)),
        _ => None,
    })?;
    Some((lines, length, only(inst, bits_of)?))
}

impl Confiner<'_> {
    /// `ldmatrix` and `stmatrix`, in which each of the first lanes gives one row's address.
    pub(super) fn matrix_rows(&mut self, mut inst: Inst) -> Result {
        self.allow(&inst, false, &["sync aligned m8n8 x1 x2 x4 trans shared shared::cta b16"])?;
        let count = only(&inst, |word| word.strip_prefix('x')?.parse::<i64>().ok());
        let (count, is_load) =
            (count.ok_or_else(|| self.unknown(&inst))?, inst.opcode() == "ldmatrix");
        let (at, mode) = if is_load { (1, Mode::Read) } else { (0, Mode::Write) };
        if self.only_space(&inst)?.is_none() {
            // It has no other space, so a generic address is converted and then checked.
            let generic = self.locate(inst.operands.get(at), None, ROW_BYTES, mode)?;
            let shared = self.kernel.compute("cvta.to.shared.u64", 64, [generic.address.into()]);
            inst.operands[at] = Operand::Address(Base::Reg(shared), generic.offset);
            inst.op = inst.op.replace(".b16", ".shared.b16");
        }
        let access = self.locate(inst.operands.get(at), Some(Space::Shared), ROW_BYTES, mode)?;
        // Before sm_80, the lanes that give no row must have valid addresses too.
        let gives_row = (count < 4 && self.kernel.target.0 >= 80).then(|| {
            let lane = self.kernel.compute("mov.u32", 32, [Operand::Special("%laneid".into())]);
            Guard::when(self.kernel.compute("setp.lt.u32", 1, [lane.into(), (8 * count).into()]))
        });
        inst.operands[at] = self.check_access(gives_row, access);
        self.keep_with(
            inst,
            is_load,
            if is_load { Effect::Collective } else { Effect::Synchronize },
            &[at],
        )
    }

    /// Each lane is checked for the whole tile, since its own address and stride decide what it touches.
    pub(super) fn wmma(&mut self, mut inst: Inst) -> Result {
        let (at, mode) = match inst.op.split('.').nth(1) {
            Some("load") => (1, Mode::SharedRead),
            Some("store") => (0, Mode::SharedWrite),
            Some("mma") => return self.keep(inst, true, Effect::Collective),
            _ => return Err(self.unknown(&inst)),
        };
        let words = "load store a b c d sync aligned row col global shared shared::cta \
            b1 s4 u4 s8 u8 f16 bf16 tf32 f32 s32 f64";
        self.allow(&inst, false, &[SHAPES, words])?;
        let (lines, length, bits) = tile_of(&inst).ok_or_else(|| self.unknown(&inst))?;
        let mut access =
            self.locate(inst.operands.get(at), self.only_space(&inst)?, ROW_BYTES, mode)?;
        let (line_bytes, gaps) = (length * bits / 8, i64::from(lines - 1));
        let is_allowed = |bits: u64| {
            bits.is_multiple_of(u64::from(ROW_BYTES) * 8) && bits < MAX_STRIDE_BYTES as u64 * 8
        };
        let constant = |it: &Operand| {
            it.integer()?.checked_mul(bits.into()).filter(|&it| is_allowed(it) && it < 1 << 17)
        };
        match &mut inst.operands[..] {
            [_, _] => access.bytes = lines * line_bytes,
            [_, _, stride] if constant(stride).is_some() => {
                access.bytes =
                    (lines - 1) * (constant(stride).unwrap_or(0) / 8) as u32 + line_bytes;
            }
            [_, _, stride] => {
                let elements = self.integer(stride, 32)?;
                let kernel = &mut *self.kernel;
                let stride_bits =
                    kernel.compute("mul.wide.u32", 64, [elements.into(), i64::from(bits).into()]);
                let allowed_bits = (MAX_STRIDE_BYTES - i64::from(ROW_BYTES)) * 8;
                let stray =
                    kernel.compute("and.b64", 64, [stride_bits.into(), (!allowed_bits).into()]);
                let is_valid = kernel.compute("setp.eq.u64", 1, [stray.into(), 0.into()]);
                let value = kernel.in_register(&elements.into(), 64);
                kernel.require(is_valid, &[value], Violation::MatrixStride);
                let stride_bytes = kernel.compute("shr.u64", 64, [stride_bits.into(), 3.into()]);
                access.more =
                    Some(kernel.compute("mul.lo.u64", 64, [stride_bytes.into(), gaps.into()]));
                (*stride, access.bytes) = (elements.into(), line_bytes);
            }
            _ => return Err(self.malformed()),
        }
        inst.operands[at] = self.check_access(None, access);
        self.keep_with(
            inst,
            at == 1,
            if at == 1 { Effect::Collective } else { Effect::Synchronize },
            &[at],
        )
    }
}
