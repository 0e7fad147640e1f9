//! The bundles that this process has been given, which all its contexts share.

use cudrive_program::bundle::{Bundle, Entry};
use cudrive_sys::driver::CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};

use super::{Collector, VARIABLE, version};
use crate::array::recipe::Recipe;
use crate::{Arch, Context, Error, ErrorKind, Module, Result};

/// Each one's name, with its contents or the reason that it was refused.
static BUNDLES: RwLock<Vec<(String, Result<Bundle>)>> = RwLock::new(Vec::new());

/// Embeds a bundle of array kernels in the program, so that its arrays work where there is no NVRTC.
/// It gives a [`Result`](crate::Result) of `()`.
///
/// The path starts at the package's root, where Cargo runs tests. So the same one serves to collect the
/// kernels: `CUDRIVE_COLLECT=arrays.bundle cargo test`. Until then, an empty file will do.
///
/// ```ignore
/// cudrive::array::include_bundle!("arrays.bundle")?;
/// ```
///
/// The kernels serve every context and every crate in the process, and any number of crates may embed
/// their own. Only the first call does any work. Where there is an NVRTC, it is still used.
///
/// The file is code, and becomes part of the program when that is built, as a static library does. For
/// bytes that come at run time, see [`add_bundle`](crate::array::add_bundle).
///
/// # Errors
/// [`InvalidProgram`](crate::ErrorKind::InvalidProgram) if the file is damaged or is no bundle, and
/// [`Unsupported`](crate::ErrorKind::Unsupported) if another version of cudrive collected it. There is no
/// error while `CUDRIVE_COLLECT` is set, so that the program can collect it again.
#[doc(hidden)]
#[macro_export]
macro_rules! __include_bundle {
    ($path:literal) => {{
        static ADDED: ::std::sync::OnceLock<$crate::Result<()>> = ::std::sync::OnceLock::new();
        let bytes =
            ::core::include_bytes!(::core::concat!(::core::env!("CARGO_MANIFEST_DIR"), "/", $path));
        let name = ::core::concat!("the bundle ", $path, " of ", ::core::env!("CARGO_PKG_NAME"));
        // SAFETY: the bytes are one of the inputs that the program was built from.
        ADDED.get_or_init(|| unsafe { $crate::array::add_bundle(name, bytes) }).clone()
    }};
}

/// As [`include_bundle!`](crate::array::include_bundle), for a bundle from anywhere. Errors call it `name`.
///
/// # Safety
/// The bytes are what cudrive collected. Accidental damage is found and refused, but a bundle that was
/// forged could hold any code, which safe functions would then launch.
pub unsafe fn add_bundle(name: &str, bytes: &[u8]) -> Result<()> {
    let bundle = version::read_current(name, bytes);
    let outcome = match &bundle {
        Err(error) if Collector::of_process().is_none() => Err(error.clone().note(format!(
            "collect it again: empty the file, and run the tests with {VARIABLE} set to its path"
        ))),
        _ => Ok(()),
    };
    let mut bundles = BUNDLES.write();
    let is_known = |(known, contents): &(String, Result<Bundle>)| {
        known == name
            && contents.as_ref().map_err(Error::to_string)
                == bundle.as_ref().map_err(Error::to_string)
    };
    if !bundles.iter().any(is_known) {
        bundles.push((name.into(), bundle));
    }
    outcome
}

/// The entry for a source that suits this architecture best.
pub(in crate::array) fn find(
    source: u128,
    arch: Arch,
) -> Option<MappedRwLockReadGuard<'static, Entry>> {
    let best = RwLockReadGuard::try_map(BUNDLES.read(), |bundles| {
        let entries = bundles.iter().flat_map(|(_, it)| it).flat_map(|it| it.entries_of(source));
        // More drivers read the PTX of an older compiler.
        let rank = |it: &&Entry| (it.target(), std::cmp::Reverse(it.compiler()));
        entries.filter(|it| it.target() <= arch).max_by_key(rank)
    });
    best.ok()
}

/// `None` if no bundle has it for this context's device.
pub(in crate::array) fn load(context: &Context, recipe: &Recipe) -> Result<Option<Module>> {
    let found = find(recipe.source.digest(), context.properties().arch());
    let Some(entry) = found.as_deref().cloned() else { return Ok(None) };
    drop(found);
    match context.load(&entry.program()?) {
        Err(error) if error.driver_code() == Some(CUDA_ERROR_UNSUPPORTED_PTX_VERSION) => {
            let older = context.load(&entry.program_for_older_drivers()?);
            older.map(Some).map_err(|_| needs_newer_driver(&entry))
        }
        loaded => loaded.map(Some),
    }
}

fn needs_newer_driver(entry: &Entry) -> Error {
    let message = format!("the embedded kernel `{}` needs {}", entry.description(), entry.driver());
    Error::new(ErrorKind::Unsupported, message).note(
        "update the driver, or collect the bundle with the NVRTC of `cudrive setup --cuda 12.0`",
    )
}

/// The error for kernels that no bundle has, when compiling them has failed with `cause`.
pub(in crate::array) fn missing(recipe: &Recipe, cause: &Error) -> Error {
    let (bundles, source) = (BUNDLES.read(), recipe.source.digest());
    let message = "an array kernel is not embedded, and there is no NVRTC that can compile it";
    let mut error =
        Error::new(cause.kind(), message).note(format!("the kernel is {}", recipe.description));
    for (name, bundle) in bundles.iter() {
        error = error.note(match bundle.as_ref().map(|it| it.entries_of(source).next()) {
            Ok(None) => format!("{name} lacks it"),
            Ok(Some(entry)) => format!("{name} has it only for {} and later", entry.target()),
            Err(refusal) => refusal.to_string(),
        });
    }
    let advice = format!(
        "to add it, run a test that does this work, with NVRTC installed and {VARIABLE} set to the bundle's path,\n\
         and build again with `cudrive::array::include_bundle!` of that path"
    );
    error.note(advice).note(format!("or else install NVRTC: {cause}"))
}
