//! `mbarrier` objects, whose state is a 64-bit word in shared memory.

use smallvec::SmallVec;

use crate::code::{Access, MbarrierOp};
use crate::fault::FaultKind;
use crate::gang::handler::Gang;
use crate::gang::state::ExecResult;
use crate::gang::state::mask::Bits;
use crate::gang::state::memory::{Place, Request};

/// The fields of an mbarrier, from the lowest bit: pending and expected arrivals, bytes, the phase.
const COUNT_BITS: u32 = 20;
const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;
const BYTES_MASK: u64 = (1 << 23) - 1;

#[derive(Clone, Copy)]
struct Mbarrier {
    pending: u64,
    expected: u64,
    bytes: u64,
    phase: u64,
}

impl Mbarrier {
    fn unpack(bits: u64) -> Mbarrier {
        let (expected, bytes) =
            (bits >> COUNT_BITS & COUNT_MASK, bits >> (2 * COUNT_BITS) & BYTES_MASK);
        Mbarrier { pending: bits & COUNT_MASK, expected, bytes, phase: bits >> 63 }
    }

    fn pack(self) -> u64 {
        self.pending
            | self.expected << COUNT_BITS
            | (self.bytes & BYTES_MASK) << (2 * COUNT_BITS)
            | self.phase << 63
    }

    /// The next state and the instruction's result, or what is wrong.
    fn apply(mut self, op: MbarrierOp, first: u64, second: u64) -> Result<(Mbarrier, u64), String> {
        let (before, count) = (self.pack(), u64::from(first as u32));
        let arrivals = match op {
            MbarrierOp::Init if (1..=COUNT_MASK).contains(&count) => {
                return Ok((Mbarrier { pending: count, expected: count, bytes: 0, phase: 0 }, 0));
            }
            MbarrierOp::Init => {
                return Err(format!(
                    "gave an mbarrier the count {count}, outside 1 to {COUNT_MASK}"
                ));
            }
            MbarrierOp::Invalidate => return Ok((Mbarrier::unpack(0), 0)),
            MbarrierOp::Test { parity } => {
                return Ok((
                    self,
                    u64::from(self.phase != if parity { first & 1 } else { first >> 63 }),
                ));
            }
            MbarrierOp::Arrive { drop } => {
                self.bytes = self.bytes.wrapping_add(second) & BYTES_MASK;
                self.expected = self.expected.saturating_sub(if drop { count } else { 0 });
                count
            }
            MbarrierOp::Transact { complete } => {
                self.bytes =
                    self.bytes.wrapping_add(if complete { count.wrapping_neg() } else { count })
                        & BYTES_MASK;
                0
            }
            MbarrierOp::BulkCopyDone => {
                self.bytes = self.bytes.wrapping_sub(count) & BYTES_MASK;
                0
            }
            MbarrierOp::CopiesDone { counts } => counts.into(),
        };
        let excess = || {
            format!("made {arrivals} arrivals at an mbarrier that expects {} more", self.pending)
        };
        self.pending = self.pending.checked_sub(arrivals).ok_or_else(excess)?;
        if self.pending == 0 && self.bytes == 0 {
            (self.pending, self.phase) = (self.expected, self.phase ^ 1);
        }
        Ok((self, before))
    }
}

impl Gang<'_> {
    pub(super) fn mbarrier(&mut self, access: &Access, op: MbarrierOp) -> ExecResult {
        let inst = self.inst();
        for warp in Bits(self.active.warps) {
            let (lanes, mut results) = (self.active.lanes.0[warp], [0; 32]);
            let [addresses, firsts, seconds] = [0, 1, 2]
                .map(|at| inst.ins.get(at).map_or([0; 32], |&slot| self.registers.row(slot, warp)));
            // The checker takes each run of lanes at one mbarrier at once: its offset, and those lanes.
            let mut runs = SmallVec::<[(usize, u32); 2]>::new();
            for index in Bits(lanes) {
                let (lane, address) =
                    (32 * warp + index, addresses[index].wrapping_add(access.offset as u64));
                let place = self.check_access(lane, address, Request::new(access, 8, true))?;
                let outcome =
                    match place {
                        Place::Shared(_) => Mbarrier::unpack(self.read_value(lane, place, 0, 8))
                            .apply(op, firsts[index], seconds[index]),
                        _ => Err("used an mbarrier that is not in shared memory".into()),
                    };
                let (next, result) =
                    outcome.map_err(|what| self.fault(FaultKind::IllegalOperation, lane, &what))?;
                if let (Some(check), Place::Shared(offset)) = (&mut self.check, place) {
                    check.before_mbarrier(&self.state, lane, place, op)?;
                    match runs.last_mut() {
                        _ if matches!(op, MbarrierOp::Test { .. }) && result == 0 => {}
                        Some((last, lanes)) if *last == offset => *lanes |= 1 << index,
                        _ => runs.push((offset, 1 << index)),
                    }
                }
                self.write_value(lane, place, 0, 8, next.pack());
                results[index] = result;
                match op {
                    MbarrierOp::Test { .. } => self.spin.observe(address, next.pack()),
                    _ => self.spin.progress(),
                }
            }
            if let Some(check) = &mut self.check {
                runs.iter()
                    .for_each(|&(offset, lanes)| check.after_mbarrier(warp, lanes, offset, op));
            }
            inst.outs.iter().for_each(|&slot| self.registers.set_row(slot, warp, lanes, &results));
        }
        Ok(())
    }
}
