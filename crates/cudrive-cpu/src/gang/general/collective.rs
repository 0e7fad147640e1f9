//! Warp collectives: shuffles, votes, reductions and matrix instructions.
//!
//! A lane continues once every live lane of its member mask is at an instruction of the same form.
//! For an exchange, that need not be the same instruction.

use smallvec::SmallVec;

use crate::code::{Access, Collective, Exchange, Kind, Reduction, Slot, Vote};
use crate::gang::check::sync_misuse;
use crate::gang::handler::Gang;
use crate::gang::state::ExecResult;
use crate::gang::state::mask::{Bits, Mask};
use crate::gang::state::memory::Request;
use crate::gang::state::rows::Row;
use crate::matrix;
use crate::matrix::Transfer;

/// `set` holds the members whose predicate is true.
#[inline(always)]
pub fn vote(mode: Vote, members: u32, set: u32) -> u32 {
    match mode {
        Vote::All => (set == members).into(),
        Vote::Any => (set != 0).into(),
        Vote::Uniform => (set == 0 || set == members).into(),
        Vote::Ballot => set,
    }
}

fn reduce(op: Reduction, a: u32, b: u32) -> u32 {
    match op {
        Reduction::Add => a.wrapping_add(b),
        Reduction::Min { signed: true } => (a as i32).min(b as i32) as u32,
        Reduction::Min { signed: false } => a.min(b),
        Reduction::Max { signed: true } => (a as i32).max(b as i32) as u32,
        Reduction::Max { signed: false } => a.max(b),
        Reduction::And => a & b,
        Reduction::Or => a | b,
        Reduction::Xor => a ^ b,
    }
}

/// Computes both results of an exchange for the lanes in `members`, which all gave the same mask.
fn exchange(form: Exchange, members: u32, [_, a, b, c]: &[Row; 4], [first, second]: &mut [Row; 2]) {
    let lanes_where = |test: &dyn Fn(usize) -> bool| {
        Bits(members).filter(|&lane| test(lane)).fold(0, |set, lane| set | 1 << lane)
    };
    let common = match form {
        Exchange::Vote(mode) => vote(mode, members, lanes_where(&|lane| a[lane] & 1 == 1)),
        Exchange::Reduce(op) => {
            Bits(members).map(|lane| a[lane] as u32).reduce(|a, b| reduce(op, a, b)).unwrap_or(0)
        }
        _ => members.trailing_zeros(),
    };
    for lane in Bits(members) {
        let (value, flag) = match form {
            Exchange::Shuffle(mode) => {
                // A lane outside the mask supplies no defined value.
                let (source, in_range) = mode.source(lane, b[lane] as u32, c[lane] as u32);
                (if members >> source & 1 == 1 { a[source] as u32 } else { 0 }, in_range)
            }
            Exchange::Match { all, wide } => {
                let equal: u32 =
                    lanes_where(&|other| (a[other] ^ a[lane]) << if wide { 0 } else { 32 } == 0);
                (if all && equal != members { 0 } else { equal }, equal == members)
            }
            _ => (common, lane as u32 == common),
        };
        (first[lane], second[lane]) = (value.into(), flag.into());
    }
}

impl Gang<'_> {
    /// Whether every live lane in an active lane's member mask is active too.
    #[inline(always)]
    fn members_are_active(&self, members: Slot) -> bool {
        self.parked_slots == 0
            || Bits(self.active.warps).all(|warp| {
                let (lanes, elsewhere) =
                    (self.active.lanes.0[warp], self.live.0[warp] & !self.active.lanes.0[warp]);
                elsewhere == 0 || {
                    let masks = self.registers.row(members, warp);
                    Bits(lanes).all(|lane| masks[lane] as u32 & elsewhere == 0)
                }
            })
    }

    pub(super) fn collective(&mut self, collective: &Collective, members: Slot) -> ExecResult {
        if !self.members_are_active(members) {
            self.wait_here();
            return Ok(());
        }
        for warp in Bits(self.active.warps) {
            self.run_collective(collective, warp, &[(self.pc - 1, self.active.lanes.0[warp])])?;
        }
        Ok(())
    }

    pub fn resolve_collectives(&mut self) -> ExecResult {
        let (code, mut released) = (self.code, Mask::NONE);
        for index in 0..self.waiting.len() {
            let first = self.waiting[index];
            let Kind::Collective(collective) = &code.insts[first.pc as usize].kind else {
                continue;
            };
            let same_form = |pc: u32| match (collective, &code.insts[pc as usize].kind) {
                (Collective::Exchange(own), Kind::Collective(Collective::Exchange(other))) => {
                    own == other
                }
                _ => pc == first.pc,
            };
            for warp in
                Bits(first.lanes.zip(&released, |lanes, released| lanes & !released).warps())
            {
                let groups = self.waiting.iter().filter(|group| same_form(group.pc));
                let mut parts: SmallVec<[_; 4]> = groups
                    .map(|group| (group.pc, group.lanes.0[warp] & !released.0[warp]))
                    .collect();
                let here = parts.iter().fold(0, |here, part| here | part.1);
                let masks = self.operand(0, warp, &parts);
                let mut ready = 0;
                for lane in Bits(here) {
                    let wanted = masks[lane] as u32 & self.live.0[warp];
                    let agreed = wanted & !here == 0
                        && Bits(wanted)
                            .all(|other| masks[other] as u32 & self.live.0[warp] == wanted);
                    ready |= u32::from(agreed) << lane;
                }
                parts.iter_mut().for_each(|part| part.1 &= ready);
                parts.retain(|part| part.1 != 0);
                if let Some(&(pc, _)) = parts.first() {
                    self.pc = pc + 1;
                    self.run_collective(collective, warp, &parts)?;
                    released.0[warp] |= ready;
                }
            }
        }
        self.release(&released);
        Ok(())
    }

    /// One operand of a warp's lanes. Each lane reads the slot that its own instruction names.
    fn operand(&self, operand: usize, warp: usize, parts: &[(u32, u32)]) -> Row {
        let mut merged = [0; 32];
        for &(pc, lanes) in parts {
            let Some(&slot) = self.code.insts[pc as usize].ins.get(operand) else { continue };
            let row = self.registers.row(slot, warp);
            (0..32).for_each(|lane| {
                merged[lane] = if lanes >> lane & 1 == 1 { row[lane] } else { merged[lane] }
            });
        }
        merged
    }

    /// `parts` lists the participating lanes as `(pc, lanes at that instruction)`.
    pub fn run_collective(
        &mut self,
        collective: &Collective,
        warp: usize,
        parts: &[(u32, u32)],
    ) -> ExecResult {
        let (code, lanes) = (self.code, parts.iter().fold(0, |lanes, part| lanes | part.1));
        let inst = &code.insts[parts[0].0 as usize];
        let sources = |gang: &Self| {
            (1..inst.ins.len())
                .map(|operand| gang.operand(operand, warp, parts))
                .collect::<Vec<Row>>()
        };
        let mut results = SmallVec::<[Row; 2]>::from_elem([0; 32], inst.outs.len().max(2));
        let checked = self.check.is_some();
        if checked && !matches!(collective, Collective::Exchange(_)) {
            sync_misuse::check_whole_warp(self, warp, lanes)?;
        }
        match collective {
            Collective::Exchange(form) => {
                let (operands, mut pair) =
                    ([0, 1, 2, 3].map(|operand| self.operand(operand, warp, parts)), [[0; 32]; 2]);
                if checked {
                    sync_misuse::check_masks(self, warp, parts, &operands[0])?;
                }
                let mut rest = lanes;
                while let Some(leader) = Bits(rest).next() {
                    let members = (operands[0][leader] as u32 | 1 << leader) & rest;
                    exchange(*form, members, &operands, &mut pair);
                    if let Some(check) = &mut self.check {
                        check.on_exchange(&self.state, *form, warp, members, parts, &operands);
                    }
                    rest &= !members;
                }
                results[..2].copy_from_slice(&pair);
            }
            Collective::Product(product) => {
                product.eval(&sources(self), &mut results[..inst.outs.len()]);
                self.consume_fuel(16);
            }
            Collective::Transfer { transfer, access, has_stride } => {
                let (sources, first) = (sources(self), lanes.trailing_zeros() as usize);
                let stride = has_stride.then(|| sources[1][first] as u32);
                // An exited lane supplies no address, so it gets the first lane's.
                let address =
                    |lane: usize| sources[0][if lanes >> lane & 1 == 1 { lane } else { first }];
                let addresses =
                    std::array::from_fn(|lane| address(lane).wrapping_add(access.offset as u64));
                let registers = if transfer.is_store() {
                    &sources[1 + usize::from(*has_stride)..]
                } else {
                    &[]
                };
                self.transfer(
                    transfer,
                    access,
                    (warp, lanes),
                    (&addresses, stride),
                    registers,
                    &mut results[..inst.outs.len()],
                )?;
                self.consume_fuel(4);
            }
        }
        for &(pc, lanes) in parts {
            for (&slot, row) in code.insts[pc as usize].outs.iter().zip(&results) {
                self.registers.set_row(slot, warp, lanes, row);
            }
        }
        Ok(())
    }

    fn transfer(
        &mut self,
        transfer: &Transfer,
        access: &Access,
        (warp, lanes): (usize, u32),
        (addresses, stride): (&Row, Option<u32>),
        stored: &[Row],
        loaded: &mut [Row],
    ) -> ExecResult {
        // The lanes synchronise before and after, since each may access memory for another.
        let synchronize = |gang: &mut Self| {
            gang.check.iter_mut().for_each(|check| check.order.synchronize_warp(warp, lanes))
        };
        // Checking requires the 16-byte alignment that CUDA documents for `wmma`, though a GPU
        // needs less.
        let checked = self.check.is_some();
        let request = |at: matrix::Access, bytes: usize, write| Request {
            space: access.space,
            bytes,
            align: if checked { at.align.max(bytes.min(16) as u64) } else { at.align },
            write,
        };
        synchronize(self);
        if transfer.is_store() {
            transfer.store(addresses, stride, stored, |at, bytes| {
                self.write_bytes(
                    32 * warp + at.lane,
                    at.address,
                    request(at, bytes.len(), true),
                    bytes,
                )
                .map(drop)
            })?;
        } else {
            transfer.load(addresses, stride, loaded, |at, bytes| {
                self.read_bytes(
                    32 * warp + at.lane,
                    at.address,
                    request(at, bytes.len(), false),
                    bytes,
                )
                .map(drop)
            })?;
        }
        synchronize(self);
        Ok(())
    }
}
