//! Puts the declarations around the guarded kernel's body.

use cudrive_ptx::{Linkage, Space};

use super::writer::{IMAGES, List, MAILBOX, REPORT, REPORT_ARGUMENTS, TABLE, Writer, put};
use crate::Options;
use crate::inline::is_read_only;
use crate::ir::{Kernel, Role, space_name};
use crate::place::{Place, Refusal};
use crate::site::Site;
use crate::table::{ADDRESSES, Layout, ModuleVariable};

/// The room for parameters, before and since PTX 8.1 on sm_70.
const PARAMETER_BYTES: [u64; 2] = [4096, 32764];
/// A kernel that searches has room for this many exports beside its arguments. More go to device memory.
const SPARE_FOR_EXPORTS: usize = 6;
const MAX_SPARE: usize = 32;
/// A call anywhere in a kernel costs its loops registers, but a copy at each site takes time to assemble.
const MAX_INLINE_REPORTS: usize = 64;
/// The first version with `vote.sync`, which the checks use.
const OLDEST_VERSION: (u32, u32) = (6, 0);

pub(super) fn finish(
    mut writer: Writer<'_>,
    options: &Options,
) -> Result<(String, Layout, Vec<Site>), Refusal> {
    let body = std::mem::take(&mut writer.text) + &writer.cold;
    let version = writer.kernel.version.max(OLDEST_VERSION);
    let version = options.newest_version.map_or(version, |newest| version.min(newest));
    let (sm, suffix) = writer.kernel.target;
    fit_table(
        writer.kernel,
        &mut writer.layout,
        PARAMETER_BYTES[usize::from(version >= (8, 1) && sm >= 70)],
    )?;

    put!(writer, ".version {}.{}", version.0, version.1);
    put!(writer, ".target sm_{}{}", sm.max(30), String::from_iter(suffix));
    put!(writer, ".address_size 64");
    if body.contains("vprintf") {
        put!(
            writer,
            ".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);"
        );
    }
    if let bytes @ 1.. = 8 * writer.layout.globals.len() {
        put!(writer, ".visible .const .align 8 .b8 {ADDRESSES}[{bytes}];");
    }
    let report = writer.report();
    writer.declare(|space| space != Space::Local);
    writer.signature(options);
    put!(writer, "{{");
    for (ty, bits) in [("pred", 1), ("b8", 8), ("b16", 16), ("b32", 32), ("b64", 64), ("b128", 128)]
    {
        let count = writer.kernel.regs;
        if body.contains(&format!("%b{bits}_")) {
            put!(writer, ".reg .{ty} %b{bits}_<{count}>;");
        }
    }
    writer.declare(|space| space == Space::Local);
    let body =
        body.replace(IMAGES, &writer.layout.images_offset().to_string()).replace(REPORT, &report);
    Ok((writer.text + &body + "}\n", writer.layout, writer.sites))
}

/// Gives the table its spare ranges, as far as the parameters have room.
fn fit_table(kernel: &Kernel, layout: &mut Layout, room: u64) -> Result<(), Refusal> {
    let parameters = &kernel.variables[..kernel.parameters];
    let own = parameters.iter().fold(0, |end: u64, it| end.next_multiple_of(it.align) + it.bytes);
    let total = |layout: &Layout| own.next_multiple_of(8) + 8 + layout.bytes() as u64;
    if total(layout) > room {
        let reason = format!(
            "its parameters and its guards' take {} bytes, and the limit is {room}",
            total(layout)
        );
        return Err(kernel.places.refuse(Place::default(), reason));
    } else if !layout.searches {
        return Ok(());
    }
    let buffers = parameters.iter().map(|it| (it.bytes / 8).min(2) as usize).sum::<usize>();
    layout.spare = (buffers.saturating_sub(layout.roots.len()) + SPARE_FOR_EXPORTS).min(MAX_SPARE);
    while total(layout) > room {
        layout.spare -= 1;
    }
    for module in &kernel.places.modules {
        let is_in_memory = |space| matches!(space, Space::Global | Space::Const);
        let defined = module
            .variables
            .iter()
            .filter(|it| is_in_memory(it.space) && it.linkage != Linkage::Extern);
        layout.reachable.extend(defined.filter(|it| !it.ty.is_opaque()).map(|it| {
            let symbol = module[it.name].to_owned();
            ModuleVariable {
                bytes: it.size(),
                align: 1,
                is_writable: !is_read_only(&symbol, it.space),
                symbol,
            }
        }));
    }
    Ok(())
}

impl Writer<'_> {
    /// What each site ends with. It declares a function for that if there are many.
    fn report(&mut self) -> String {
        let lines = include_str!("report.ptx").lines().map(str::trim);
        let block = String::from_iter(lines.filter(|it| !it.starts_with("//")));
        if self.sites.len() <= MAX_INLINE_REPORTS {
            return block;
        }
        let declared = REPORT_ARGUMENTS.map(|(bits, name)| format!(".reg .b{bits} {name}"));
        put!(self, ".func $guard_report({}) {block}", List(&declared));
        format!("call $guard_report, ({}); exit;", List(&REPORT_ARGUMENTS.map(|it| it.1)))
    }

    fn declare(&mut self, is_wanted: fn(Space) -> bool) {
        for id in self.used.clone() {
            let it = self.kernel.variable(id).clone();
            let (space, align, bytes) = (space_name(it.space), it.align, it.padded_bytes().max(1));
            match (it.role, it.space, &it.text) {
                _ if !is_wanted(it.space) => {}
                (Role::DynamicShared, ..) => {
                    put!(self, ".extern .shared .align {align} .b8 {id}[];")
                }
                (Role::Private, _, Some(text)) => {
                    put!(
                        self,
                        ".global .align {align} .b8 {id}[{bytes}] = {{{}}};",
                        List(&[text, &[0][..]].concat())
                    );
                }
                (Role::Ordinary, Space::Const, _) => {
                    put!(self, ".visible .const .align {align} .b8 {id}[{bytes}];")
                }
                (Role::Ordinary | Role::Private, Space::Local | Space::Shared, _) => {
                    put!(self, ".{space} .align {align} .b8 {id}[{bytes}];");
                }
                _ => {}
            }
        }
    }

    fn signature(&mut self, options: &Options) {
        let (symbol, tuning, table) =
            (self.kernel.symbol.clone(), self.kernel.tuning, self.layout.bytes());
        put!(self, ".visible .entry {symbol}(");
        // `.ptr` is left out, since it promises an alignment.
        for id in self.kernel.variable_ids().take(self.kernel.parameters) {
            let (align, bytes) = (self.kernel.variable(id).align, self.kernel.variable(id).bytes);
            put!(self, ".param .align {align} .b8 {id}[{bytes}],");
        }
        put!(self, ".param .u64 {MAILBOX}, .param .align 8 .b8 {TABLE}[{table}])");
        for (name, threads) in
            [("maxntid", tuning.max_threads), ("reqntid", tuning.required_threads)]
        {
            threads.into_iter().for_each(|threads| put!(self, ".{name} {}", List(&threads)));
        }
        let has_bounds = tuning.max_threads.or(tuning.required_threads).is_some();
        let registers = tuning.max_registers.or(options.max_registers.filter(|_| !has_bounds));
        for (name, count) in [("minnctapersm", tuning.min_blocks), ("maxnreg", registers)] {
            count.into_iter().for_each(|count| put!(self, ".{name} {count}"));
        }
    }
}
