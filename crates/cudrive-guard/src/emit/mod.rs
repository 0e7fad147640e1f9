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

use self::block::Block;
use self::writer::{Writer, put};
use crate::Options;
use crate::ir::{Effect, Kernel};
use crate::origin::Origins;
use crate::place::Refusal;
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
    for (block, may_repeat) in blocks.iter().zip(block::may_repeat(&blocks)) {
        block.labels.iter().for_each(|label| put!(writer, "{label}:"));
        let insts = || block.items.iter().filter_map(|item| item.inst());
        let may_wait =
            insts().any(|it| matches!(it.effect, Effect::Synchronize | Effect::Collective));
        if may_wait && may_repeat {
            writer.leave_after_others_fault();
        }
        if may_wait || !writer.counted_loop(block) {
            writer.plain_block(block);
        }
    }
    module::finish(writer, options)
}

impl Writer<'_> {
    fn plain_block(&mut self, block: &Block) {
        let merged = self.merge(&block.items);
        self.segments(&block.items, &merged);
    }
}
