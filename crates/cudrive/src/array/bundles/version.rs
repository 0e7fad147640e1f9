//! The version of the kernels. With it, a bundle that is out of date is refused as a whole when the
//! program starts, and not found wanting kernel by kernel.

use std::sync::LazyLock;

use cudrive_program::bundle::{Bundle, Maker};

use crate::array::{codegen, scatter, sort, standalone};
use crate::{Error, ErrorKind, Result, Source};

pub fn ours() -> &'static Maker {
    static OURS: LazyLock<Maker> = LazyLock::new(|| {
        let files = [sort::FILES, scatter::FILES, standalone::FILES].concat();
        let sources = files.iter().map(|file| file.source(&Default::default()));
        let digests = sources.chain([codegen::every_file()]).map(|it| Source::digest(&it));
        let bytes: Vec<u8> = digests.flat_map(u128::to_le_bytes).collect();
        Maker {
            release: env!("CARGO_PKG_VERSION").into(),
            kernels: xxhash_rust::xxh3::xxh3_128(&bytes),
        }
    });
    &OURS
}

/// Reads a bundle. One of another format or of other kernels is an error of kind `Unsupported`.
pub fn read_current(name: &str, bytes: &[u8]) -> Result<Bundle> {
    let (mut bundle, ours) = (Bundle::from_bytes(name, bytes)?, ours());
    if Bundle::is_blank(bytes) {
        bundle.maker = ours.clone();
    }
    let other = match &bundle.maker {
        theirs if theirs == ours => return Ok(bundle),
        Maker { release, .. } if *release != ours.release => {
            format!("cudrive {release}, and this is {}", ours.release)
        }
        _ => format!("another revision of cudrive {}, whose kernels differ", ours.release),
    };
    Err(Error::new(ErrorKind::Unsupported, format!("{name} was collected with {other}")))
}
