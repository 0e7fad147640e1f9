//! CUDA's device runtime, through which a kernel launches others. This only queues the work, which
//! runs after the grid has ended.
//!
//! As on a GPU, a launch with an invalid shape only gives an error code. What would be undefined
//! behaviour there is a fault here.

use crate::code::{Builtin, Inst, Kind, Runtime, Space};
use crate::fault::FaultKind;
use crate::gang::handler::Gang;
use crate::gang::state::ExecResult;
use crate::gang::state::memory::{Place, Request};
use crate::launch::{Child, MAX_PENDING_BYTES, Work, error_text};

const SUCCESS: u32 = 0;
const MEMORY_ALLOCATION: u32 = 2;
const INVALID_CONFIGURATION: u32 = 9;

/// `cudaStreamTailLaunch`.
const TAIL: u64 = 3;
/// The handle of every stream and event that a kernel creates. They have no state.
const HANDLE: u64 = 0x100;

/// Unpacks a `dim3` from the two words in which it is passed.
fn sizes(low: u64, high: u64) -> [u32; 3] {
    [low as u32, (low >> 32) as u32, high as u32]
}

fn asks_for_errors(inst: &Inst) -> bool {
    matches!(inst.kind, Kind::Builtin(Builtin::Runtime(Runtime::LastError { .. })))
}

impl Gang<'_> {
    /// One lane's call, with its arguments as 64-bit words.
    pub(super) fn runtime(
        &mut self,
        function: Runtime,
        lane: usize,
        words: [u64; 8],
    ) -> ExecResult<u64> {
        let ([a, b, c, d, e, f, g, h], grid) = (words, self.grid);
        let machine = &grid.memory.program.machine;
        let status = match function {
            Runtime::GetParameterBuffer => {
                let child = self.child(lane, a, sizes(b, c), sizes(d, e), f as u32)?;
                return self.parameter_buffer(lane, child.needs.param_bytes.into(), Some(child));
            }
            Runtime::GetSizedParameterBuffer => return self.parameter_buffer(lane, b, None),
            Runtime::Launch => self.launch_child(lane, a, None, b)?,
            Runtime::LaunchWithShape => {
                let child = self.child(lane, a, sizes(c, d), sizes(e, f), g as u32)?;
                self.launch_child(lane, b, Some(child), h)?
            }
            Runtime::LastError { clear } => {
                let error = self.last_errors.get_mut(lane);
                return Ok(error
                    .map_or(SUCCESS, |error| if clear { std::mem::take(error) } else { *error })
                    .into());
            }
            Runtime::ErrorText { is_name } => return Ok(error_text(a as u32, is_name)),
            Runtime::Create => self.write_result(lane, a, &HANDLE.to_le_bytes())?,
            Runtime::Order => SUCCESS,
            Runtime::Number(number) => self.write_result(lane, a, &number.to_le_bytes())?,
            Runtime::Malloc => match machine.malloc(b) {
                Some(address) => self.write_result(lane, a, &address.to_le_bytes())?,
                None => MEMORY_ALLOCATION,
            },
            Runtime::Free => self.free(lane, a).map(|()| SUCCESS)?,
            Runtime::Copy | Runtime::Fill if c == 0 => SUCCESS,
            Runtime::Copy => {
                let (to, from) = (self.global(lane, a, c, true)?, self.global(lane, b, c, false)?);
                self.submit(lane, Work::Copy { to, from, bytes: c as usize }, e)?
            }
            Runtime::Fill => {
                let to = self.global(lane, a, c, true)?;
                self.submit(lane, Work::Fill { to, value: b as u8, bytes: c as usize }, d)?
            }
        };
        if status != SUCCESS {
            let lanes = self.shape.lanes();
            self.last_errors.resize(lanes, SUCCESS);
            self.last_errors[lane] = status;
        }
        Ok(status.into())
    }

    /// Writes a result through a pointer.
    fn write_result(&mut self, lane: usize, address: u64, bytes: &[u8]) -> ExecResult<u32> {
        let request = Request {
            space: Space::Generic,
            bytes: bytes.len(),
            align: bytes.len() as u64,
            write: true,
        };
        self.write_bytes(lane, address, request, bytes).map(|_| SUCCESS)
    }

    /// The host address of a range of global memory.
    fn global(&mut self, lane: usize, address: u64, bytes: u64, write: bool) -> ExecResult<u64> {
        let request =
            Request { space: Space::Global, bytes: bytes.min(1 << 62) as usize, align: 1, write };
        match self.check_access(lane, address, request)? {
            Place::Host { address, .. } => Ok(address),
            _ => Err(self.access_fault(lane, address, request, false)),
        }
    }

    fn child(
        &self,
        lane: usize,
        address: u64,
        grid: [u32; 3],
        block: [u32; 3],
        shared_bytes: u32,
    ) -> ExecResult<Child> {
        let needs = (self.grid.find_kernel)(address).map_err(|reason| {
            self.fault(FaultKind::IllegalOperation, lane, &format!("launched {reason}"))
        })?;
        Ok(Child { address, needs, grid, block, shared_bytes })
    }

    fn parameter_buffer(&self, lane: usize, bytes: u64, child: Option<Child>) -> ExecResult<u64> {
        // Compilers store a struct's last fields with a vector that also covers its padding.
        let address =
            self.grid.memory.program.machine.heap.allocate(bytes.min(1 << 32).next_multiple_of(16));
        let what = "found no room in the heap of `malloc` for the parameters of a launch";
        let address = address.ok_or_else(|| self.fault(FaultKind::OutOfMemory, lane, what))?;
        self.grid.requests.lock().open.insert(address, child);
        Ok(address)
    }

    fn launch_child(
        &mut self,
        lane: usize,
        buffer: u64,
        shaped: Option<Child>,
        stream: u64,
    ) -> ExecResult<u32> {
        // `<<<...>>>` discards the status. It gives the shape earlier, with the parameter buffer.
        let returns_status = shaped.is_some();
        let prepared = self.grid.requests.lock().open.remove(&buffer);
        let Some(child) = shaped.or(prepared.clone().flatten()) else {
            let what =
                format!("launched from {buffer:#x}, which is no parameter buffer that is in use");
            return Err(self.fault(FaultKind::IllegalOperation, lane, &what));
        };
        let mut params = vec![0; child.needs.param_bytes as usize];
        if !params.is_empty() {
            let request =
                Request { space: Space::Global, bytes: params.len(), align: 1, write: false };
            self.read_bytes(lane, buffer, request, &mut params)?;
        }
        if prepared.is_some() {
            self.grid.memory.program.machine.heap.free(buffer);
        }
        let verdict = child.needs.validate(&child.launch(self.grid.launch, &params));
        if let Err(why) = &verdict
            && self.check.is_some()
            && !returns_status
            && !self.code.insts.iter().any(asks_for_errors)
        {
            let what = format!("never asks for errors, and cannot launch a kernel {why}");
            return Err(self.fault(FaultKind::IllegalOperation, lane, &what));
        }
        if child.grid.contains(&0) || verdict.is_err() {
            return Ok(INVALID_CONFIGURATION);
        }
        self.submit(lane, Work::Launch(child, params), stream)
    }

    fn submit(&self, lane: usize, work: Work, stream: u64) -> ExecResult<u32> {
        if self.grid.requests.lock().add(work, stream == TAIL) {
            return Ok(SUCCESS);
        }
        let what = format!("has more than {MAX_PENDING_BYTES} bytes of launches waiting to start");
        Err(self.fault(FaultKind::OutOfMemory, lane, &what))
    }
}
