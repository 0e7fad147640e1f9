//! The driver's linker, and the logs that its options ask for.
//!
//! The CPU device links modules as it loads them. So the result of a link is only its inputs, one after
//! another, once they have been shown to fit together.

use std::ffi::CString;

use parking_lot::Mutex;

use super::{Parsed, Refusal, image};
use crate::abi::constants::jit_option;
use crate::abi::{Bytes, Code, In, Out, Result, Value, ensure, object};
use crate::{memory, report};

/// Where a program wants to be told why its code was refused.
#[derive(Clone, Copy, Default)]
pub struct Log {
    /// The buffer, its capacity, and the option that is then set to the text's length.
    errors: Option<(Out<u8>, usize, Out<usize>)>,
}

impl Log {
    /// Reads a list of options, and fills in those that are results. The others tune a compiler that
    /// is not there.
    pub fn of(count: u32, options: In<u32>, values: Out<Value>) -> Result<Log> {
        let options = options.list(count as usize)?;
        ensure(options.is_empty() || !values.is_null())?;
        let place =
            |option| options.iter().position(|&it| it == option).map(|index| values.at(index));
        let buffer = |text, size| -> Option<(Out<u8>, usize, Out<usize>)> {
            let (text, size) = (place(text)?.get().ok()?.output(), place(size)?);
            // A size is an `unsigned int` in a pointer's place, whose other bits may be anything.
            let capacity = size.get().ok()?.address() as u32 as usize;
            text.set_text("", capacity).ok().map(|_| (text, capacity, size.cast()))
        };
        let errors = buffer(jit_option::ERROR_LOG_BUFFER, jit_option::ERROR_LOG_BUFFER_SIZE_BYTES);
        let information =
            buffer(jit_option::INFO_LOG_BUFFER, jit_option::INFO_LOG_BUFFER_SIZE_BYTES);
        [errors, information].into_iter().flatten().for_each(|(_, _, length)| length.offer(0));
        place(jit_option::WALL_TIME).inspect(|time| time.cast().offer(0_f32));
        Ok(Log { errors })
    }

    /// Tells the program, or else the user, and gives the code.
    pub fn refuse(&self, refusal: Refusal) -> Code {
        if let Some((text, capacity, length)) = self.errors {
            length.offer(text.set_text(&refusal.message, capacity).unwrap_or(0));
        } else if !refusal.message.is_empty() {
            report::warn(format_args!("{}: {}", crate::abi::call::name(), refusal.message));
        }
        refusal.code
    }
}

pub struct Linker {
    log: Log,
    inputs: Mutex<Vec<String>>,
    /// Each result stays until the linker is destroyed, since the program has pointers to them.
    results: Mutex<Vec<CString>>,
}

object!(Linker, INVALID_HANDLE);

impl Linker {
    pub fn new(log: Log) -> Linker {
        Linker { log, inputs: Mutex::default(), results: Mutex::default() }
    }

    /// The input is told by its contents, since under `cudrive exec` a "cubin" holds PTX.
    pub fn add(&self, input: &[u8]) -> Result {
        let modules = image::in_bytes(input).map_err(|it| self.log.refuse(it))?;
        Parsed::read(&modules).map_err(|it| self.log.refuse(it))?;
        self.inputs.lock().extend(modules);
        Ok(())
    }

    /// The linked image, and its size.
    pub fn complete(&self) -> Result<(Bytes, usize)> {
        let inputs = self.inputs.lock();
        let check = || -> std::result::Result<(), Refusal> {
            let parsed = Parsed::read(&inputs)?;
            parsed.check_complete()?;
            Ok(memory::machine().load(&parsed.trees).map(drop)?)
        };
        check().map_err(|it| self.log.refuse(Refusal { code: Code::INVALID_SOURCE, ..it }))?;
        let image = CString::new(inputs.join(image::SEPARATOR)).map_err(|_| Code::INVALID_PTX)?;
        let lent = (Bytes::lend(image.as_bytes(), 0), image.as_bytes_with_nul().len());
        self.results.lock().push(image);
        Ok(lent)
    }
}
