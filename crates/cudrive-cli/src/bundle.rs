//! `cudrive inspect` of a bundle: its array kernels, and the GPUs and the driver that they need.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use cudrive_base::{Size, text};
use cudrive_program::bundle::{Bundle, Entry};
use serde_json::{Value, json};

use crate::console;
use crate::failure::Result;

/// Whether the file starts as a bundle does. A pipe does not count, since looking would use it up.
pub fn is_at(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok()
        && Bundle::is_one(&start)
}

/// Lists the kernels whose descriptions contain `filter`.
pub fn list(path: &Path, filter: Option<&str>, json: bool) -> Result<()> {
    let name = path.display().to_string();
    let bundle = Bundle::from_bytes(&name, &text::read_bytes(path)?)?;
    let is_wanted = |entry: &&Entry| filter.is_none_or(|it| entry.description().contains(it));
    let mut entries: Vec<_> = bundle.entries().filter(is_wanted).collect();
    entries.sort_by_key(|entry| (entry.description(), entry.target()));
    let arch = bundle.entries().map(Entry::target).min().map(|it| it.to_string());
    let driver = bundle.entries().map(Entry::driver).max();
    let release = &bundle.maker.release;
    if json {
        let kernels = entries.iter().map(|it| {
            json!({ "description": it.description(), "arch": it.target().to_string(), "ptx_bytes": it.ptx_bytes() })
        });
        let kernels = Value::from_iter(kernels);
        let cuda = driver.map(|it| it.cuda_version()).map(|(a, b)| format!("{a}.{b}"));
        return console::print_json(
            &json!({ "file": name, "cudrive": release, "arch": arch, "cuda": cuda, "kernels": kernels }),
        );
    }
    let count = console::count(bundle.entries().len(), "array kernel");
    let mut text = format!("{name}: a bundle of {count}, for cudrive {release}\n");
    if let Some((arch, driver)) = arch.zip(driver) {
        text += &format!("  for {arch} and later, with {driver} or later\n\n");
    }
    if let Some(filter) = filter.filter(|_| entries.is_empty()) {
        text += &format!("none of them mentions `{filter}`\n");
    }
    for entry in entries {
        let size = Size(entry.ptx_bytes()).to_string();
        text += &format!("{:6} {size:>10}  {}\n", entry.target(), entry.description());
    }
    console::print(&text)
}
