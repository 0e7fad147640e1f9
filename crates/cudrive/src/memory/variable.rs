//! A module's variables as buffers.

use bytemuck::Pod;

use super::Buffer;
use crate::core::Module;
use crate::program::{Declared, lookup};
use crate::scalar::Element;
use crate::{Error, ErrorKind, Result, VariableInfo, cpp};

impl Module {
    /// A `__device__` or `__constant__` variable, as a buffer of as many `T` as it has room for.
    ///
    /// Work on it is ordered against every launch of this module's kernels, on any stream.
    ///
    /// ```
    /// # let context = cudrive::Context::open()?;
    /// # let stream = context.stream()?;
    /// let source = cudrive::Source::new("__constant__ float weights[3];");
    /// let mut weights = context.compile(&source)?.variable::<f32>("weights")?;
    /// stream.upload_into(&[0.25, 0.5, 0.25], &mut weights)?;
    /// # Ok::<(), cudrive::Error>(())
    /// ```
    pub fn variable<T: Pod>(&self, name: &str) -> Result<Buffer<T>> {
        let info: &VariableInfo = lookup::find(self.programs(), name)?;
        if let Declared::Struct(wanted) = info.declared()
            && let Some(difference) = cpp::mismatch(Element::of::<T>(), wanted)
        {
            let message = format!("`{name}` is not of the type that was asked for");
            return Err(Error::new(ErrorKind::InvalidInput, message).note(difference));
        }
        let allocation = self.variable_memory(name)?;
        let (bytes, is_aligned) =
            (allocation.bytes(), allocation.address().is_multiple_of(align_of::<T>() as u64));
        if bytes.checked_rem(size_of::<T>()) != Some(0) || !is_aligned {
            let element = Element::of::<T>().name();
            let message =
                format!("`{name}` has {bytes} bytes, which are not whole, aligned {element}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Buffer::new(allocation, bytes / size_of::<T>()))
    }
}
