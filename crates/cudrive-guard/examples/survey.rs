//! Guards every kernel of some PTX files, and counts those that are refused.
//!
//!     cargo run --release -p cudrive-guard --example survey -- [--save FOLDER] FILE...

use std::sync::Arc;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut paths: Vec<String> = env::args().skip(1).collect();
    let folder =
        (paths.len() > 1 && paths[0] == "--save").then(|| paths.drain(..2).next_back()).flatten();
    let (mut guarded, mut total) = (0, 0);
    for path in &paths {
        let modules = [Arc::new(cudrive_ptx::parse(&fs::read_to_string(path)?)?)];
        for kernel in modules[0].kernels() {
            let symbol = &modules[0][kernel.name];
            total += 1;
            match cudrive_guard::guard(&modules, symbol, &Default::default()) {
                Ok(result) => {
                    guarded += 1;
                    folder.iter().try_for_each(|folder| {
                        fs::write(format!("{folder}/{total}.ptx"), &result.ptx)
                    })?;
                }
                Err(refusal) => println!("{path}: {symbol}: {}", refusal.reason),
            }
        }
    }
    println!("{guarded} of {total} kernels can be guarded");
    Ok(())
}
