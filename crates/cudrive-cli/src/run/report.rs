//! What a successful run prints and saves.

use std::io::Write;
use std::time::Duration;

use cudrive::{Grid, Kernel};
use serde_json::{Value, json};

use super::watch;
use crate::array::{Array, npy};
use crate::console;
use crate::failure::Result;
use crate::output::{self, Staged, Target};

pub struct Output<'a> {
    /// From 1.
    pub position: usize,
    pub array: Array,
    pub target: Option<&'a Target>,
}

pub struct Report<'a> {
    pub kernel: &'a Kernel,
    pub grid: Grid,
    pub outputs: Vec<Output<'a>>,
    /// Of the repeats, or else of the one launch.
    pub times: Vec<Duration>,
    /// Whether the first launch had bounds checks written into it.
    pub is_guarded: bool,
    pub has_repeats: bool,
}

impl Report<'_> {
    /// Saves and prints the outputs. If anything fails, no file changes.
    pub fn deliver(mut self, out: &mut dyn Write, as_json: bool) -> Result<()> {
        self.times.sort();
        let staged = self.stage()?;
        let text = if as_json { format!("{}\n", self.to_json()) } else { self.to_text() };
        console::write(out, text.as_bytes())?;
        watch::commit(staged)?;

        for Output { array, target, .. } in &self.outputs {
            if let Some(target) = target {
                say!("saved {} as {}", array.layout, target.path().display());
            }
        }
        let (name, [least, median, most]) = (self.kernel.name(), self.milliseconds());
        match self.times.len() {
            _ if self.grid.grid_dim().contains(&0) => {
                say!("warning: nothing ran, since the grid has no blocks");
            }
            _ if self.is_guarded && !self.has_repeats => {
                say!("`{name}` took {median:.3} ms with bounds checks: --repeat times it without");
            }
            1 => say!("`{name}` took {median:.3} ms"),
            count => say!(
                "`{name}` took {median:.3} ms: the median of {count}, from {least:.3} to {most:.3}"
            ),
        }
        Ok(())
    }

    fn stage(&self) -> Result<Vec<Staged>> {
        let mut saved: Vec<_> =
            self.outputs.iter().filter_map(|it| Some((it.target?, &it.array))).collect();
        // A write to a stream cannot be undone, so files, which may fail, are staged first.
        saved.sort_by_key(|(target, _)| !target.is_file());
        let staged = saved.into_iter().filter_map(|(target, array)| {
            output::stage(target, |out| npy::write(array, out)).transpose()
        });
        staged.collect()
    }

    /// The least, the median and the most.
    fn milliseconds(&self) -> [f64; 3] {
        let (times, last) = (&self.times, self.times.len() - 1);
        let median = (times[last / 2] + times[last.div_ceil(2)]) / 2;
        [times[0], median, times[last]].map(|time| time.as_nanos() as f64 / 1e6)
    }

    fn to_text(&self) -> String {
        let printed = self.outputs.iter().filter(|output| output.target.is_none());
        printed
            .map(|Output { position, array, .. }| {
                format!("argument {position}, {}:\n{}\n", array.layout, array.to_text())
            })
            .collect()
    }

    fn to_json(&self) -> Value {
        let outputs = self.outputs.iter().map(|Output { position, array, target }| {
            let layout = &array.layout;
            let mut output = json!({ "argument": position, "type": layout.element.to_string(), "shape": layout.shape });
            match target {
                Some(target) => output["file"] = target.path().to_string_lossy().into(),
                None => output["values"] = array.to_json(),
            }
            output
        });
        let (context, [least, median, most]) = (self.kernel.context(), self.milliseconds());
        json!({
            "device": context.device().to_string(),
            "device_name": context.properties().name(),
            "kernel": self.kernel.name(),
            "grid": self.grid.grid_dim(),
            "block": self.grid.block_dim(),
            "kernel_ms": median,
            "min_ms": least,
            "max_ms": most,
            "guarded": self.is_guarded,
            "timed_launches": self.times.len(),
            "outputs": Value::from_iter(outputs),
        })
    }
}
