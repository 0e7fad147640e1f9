//! `printf`, `assert`, `malloc`, `free` and `cudaGraphSetConditional`.

use std::io::Write;

use cudrive_ptx::wording::describe_assertion;

use crate::code::{Builtin, Space};
use crate::fault::FaultKind;
use crate::gang::check::report::uninitialized;
use crate::gang::handler::Gang;
use crate::gang::state::ExecResult;
use crate::gang::state::memory::Request;
use crate::printf;

/// The most bytes of each of an assertion's strings that a report quotes.
const MAX_QUOTED: usize = 1024;

impl Gang<'_> {
    pub(super) fn builtin(&mut self, builtin: Builtin) -> ExecResult {
        let (inst, machine) = (self.inst(), &self.grid.memory.program.machine);
        let mut text = Vec::new();
        for lane in self.active.lanes.lanes() {
            let words: [u64; 8] = std::array::from_fn(|index| {
                inst.ins.get(index).map_or(0, |&slot| self.registers.lane(slot, lane))
            });
            let [a, b, c, d, ..] = words;
            let result = match builtin {
                Builtin::Print => {
                    text.clear();
                    let count = printf::format(a, b, &mut text, |address, out| {
                        self.read_argument(lane, address, out)
                    })?;
                    if let Some(owner) = self.grid.memory.program.machine.owner() {
                        owner.print(&text);
                    } else {
                        // A closed standard output is not the kernel's fault.
                        let mut output = std::io::stdout().lock();
                        let _ = output.write_all(&text).and_then(|()| output.flush());
                    }
                    count as u64
                }
                Builtin::AssertFail => {
                    let [condition, file, function] = [a, b, d].map(|address| {
                        let bytes = printf::read_string(address, MAX_QUOTED, |address, out| {
                            self.read_argument(lane, address, out)
                        });
                        bytes.map_or_else(
                            |_| "?".into(),
                            |bytes| String::from_utf8_lossy(&bytes).into_owned(),
                        )
                    });
                    let (what, place) = describe_assertion(&condition, &file, c as u32, &function);
                    let mut fault = self.fault(FaultKind::Assertion, lane, &what);
                    fault.add_line(&place);
                    return Err(fault);
                }
                Builtin::Malloc => {
                    let address = machine.malloc(a);
                    self.heap_ran_out |= address.is_none();
                    address.unwrap_or(0)
                }
                Builtin::Free => self.free(lane, a).map(|()| 0)?,
                Builtin::SetCondition => self.set_condition(lane, a, b as u32).map(|()| 0)?,
                Builtin::Runtime(function) => self.runtime(function, lane, words)?,
            };
            inst.outs.iter().for_each(|&slot| self.registers.set_lane(slot, lane, result));
            // Any of these can take long, so look for a timeout after each lane.
            self.check_stop()?;
        }
        Ok(())
    }

    pub(super) fn free(&self, lane: usize, address: u64) -> ExecResult {
        if address == 0 || self.grid.memory.program.machine.free_malloced(address) {
            return Ok(());
        }
        let what =
            format!("freed {address:#x}, which malloc did not return or which was already freed");
        Err(self.fault(FaultKind::FreedMemory, lane, &what))
    }

    fn set_condition(&self, lane: usize, handle: u64, value: u32) -> ExecResult {
        let outcome = self.grid.memory.program.machine.conditions.read().set(handle, value);
        outcome.map_err(|instead| {
            let what = format!("used {handle:#x}, {instead}, as a conditional node's handle");
            self.fault(FaultKind::IllegalOperation, lane, &what)
        })
    }

    fn read_argument(&mut self, lane: usize, address: u64, out: &mut [u8]) -> ExecResult {
        let request = Request { space: Space::Generic, bytes: out.len(), align: 1, write: false };
        match self.read_bytes(lane, address, request, out)? {
            Some(taint) => Err(uninitialized(self, lane, taint, "printed")),
            None => Ok(()),
        }
    }
}
