//! Launches the kernel, once or repeatedly, and brings its outputs back.

use std::time::Duration;

use cudrive::{Args, ErrorKind, Grid, GuardedKernel, Kernel, Stream};

use super::argument::Role;
use super::report::Output;
use super::values::Value;
use super::watch;
use crate::array::Array;
use crate::console;
use crate::failure::{Failure, Result};

/// What to change on the command line, after a kernel's fault. It may be empty.
fn advice_on(fault: &str) -> &'static str {
    if fault.contains("read-only") {
        "inputs are read-only: put inout: before one that the kernel writes"
    } else if fault.contains("dynamic shared memory") {
        "--shared BYTES sets the size of dynamic shared memory"
    } else if fault.contains("overflowed its stack") {
        "--stack BYTES sets its size, up to 524288"
    } else if fault.contains("malloc has returned null") {
        "--heap BYTES sets its size"
    } else {
        ""
    }
}

pub struct Launcher<'a> {
    pub kernel: &'a Kernel,
    pub stream: Stream,
    pub grid: Grid,
    /// For a device that has no timeout of its own.
    pub timeout: Option<Duration>,
    pub values: Vec<Value<'a>>,
}

impl<'a> Launcher<'a> {
    /// Room on the host for each result.
    pub fn outputs(&self) -> Result<Vec<Output<'a>>> {
        let mut outputs = Vec::new();
        for (value, position) in self.values.iter().zip(1..) {
            let (start, target) = match value {
                Value::Buffer { start, role: Role::Printed, .. } => (start, None),
                Value::Buffer { start, role: Role::Saved(target), .. } => (start, Some(target)),
                _ => continue,
            };
            outputs.push(Output { position, array: Array::zeros(start.layout.clone())?, target });
        }
        Ok(outputs)
    }

    /// Launches and waits, and returns the time that the kernel took. It is the plain one unless `guarded` is given.
    pub fn launch(&mut self, guarded: Option<&GuardedKernel>) -> Result<Duration> {
        let Self { kernel, stream, grid, timeout, values } = self;
        let mut args = Args::new();
        for value in values {
            match value {
                Value::Scalar(scalar) => scalar.push_to(&mut args),
                Value::Buffer { on_device, role, .. } => {
                    on_device.push_to(&mut args, !matches!(role, Role::Input))
                }
            }
        }
        let mut accepted = false;
        let result = watch::with_timeout(*timeout, kernel.name(), || {
            stream.time(|| {
                if let Some(guarded) = guarded {
                    return stream.run(guarded, *grid, &args).map(|()| accepted = true);
                }
                // SAFETY: `launch` needs a kernel that stays within its buffers. That promise is the
                // user's, who asked to run it. It gets only device buffers, none of which Rust borrows.
                unsafe { stream.launch(kernel, *grid, &args) }.map(|()| accepted = true)
            })
        });
        let result = result.map(|((), time)| time);
        console::flush_kernel_output();
        result.map_err(|error| {
            use ErrorKind::{ContextLost, KernelFault, Stopped};
            let has_run = accepted || matches!(error.kind(), KernelFault | Stopped | ContextLost);
            let advice =
                if error.kind() == KernelFault { advice_on(&error.to_string()) } else { "" };
            let failure = Failure::from(error).note(advice);
            if has_run { failure.after_start() } else { failure }
        })
    }

    pub fn download(&self, outputs: &mut [Output<'_>]) -> Result<()> {
        for Output { position, array, .. } in outputs {
            if let Value::Buffer { on_device, .. } = &self.values[*position - 1] {
                on_device.download(&self.stream, array)?;
            }
        }
        Ok(())
    }

    /// Resets the writable buffers before a repeat, since a kernel may rely on their first contents.
    pub fn restore(&mut self) -> Result<()> {
        for value in &mut self.values {
            if let Value::Buffer { start, on_device, role: Role::Printed | Role::Saved(_) } = value
            {
                on_device.restore(&self.stream, start)?;
            }
        }
        Ok(())
    }
}
