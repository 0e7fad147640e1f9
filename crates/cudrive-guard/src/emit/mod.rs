//! Prints the kernel with its checks.
//!
//! A check costs little arithmetic, but its branch stops the assembler from overlapping loads. So checks
//! of one address are [merged](merge), those of a stretch of code are made together at its
//! [start](segment), and those of a counted loop are made [before it](counted).

mod block;
mod counted;
mod fault;
mod merge;
mod module;
mod range;
mod segment;
mod writer;

use self::writer::{Writer, put};
use crate::Options;
use crate::ir::{Inst, Item, Kernel};
use crate::origin::Origins;
use crate::place::{Place, Refusal};
use crate::site::Site;
use crate::table::Layout;

pub(crate) fn emit(
    kernel: &mut Kernel,
    origins: &Origins,
    options: &Options,
) -> Result<(String, Layout, Vec<Site>), Refusal> {
    let mut writer = Writer::new(kernel, origins);
    let blocks = block::split(std::mem::take(&mut writer.kernel.items));
    writer.initialize(&blocks);
    // After a fault, what the stopped thread should have passed on could keep another in a loop for ever.
    let communicates =
        blocks.iter().flat_map(|it| &it.items).filter_map(Item::inst).any(Inst::communicates);
    for (block, heads_loop) in blocks.iter().zip(block::loop_heads(&blocks)) {
        block.labels.iter().for_each(|label| put!(writer, "{label}:"));
        let polls = communicates && heads_loop;
        if !writer.counted_loop(block, polls) {
            writer.plain_block(&block.items, polls);
        }
        if writer.is_too_long() {
            return Err(writer
                .kernel
                .places
                .refuse(Place::default(), "its checks would make it too long"));
        }
    }
    module::finish(writer, options)
}

impl Writer<'_> {
    fn plain_block(&mut self, items: &[Item], polls: bool) {
        // A pragma must come first in its loop.
        if items.iter().any(|item| matches!(item, Item::NoUnroll)) {
            put!(self, ".pragma \"nounroll\";");
        }
        if polls {
            self.leave_after_others_fault();
        }
        let merged = self.merge(items);
        self.segments(items, &merged);
    }
}
