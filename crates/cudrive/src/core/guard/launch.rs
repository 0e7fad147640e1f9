//! Launches a guarded kernel: fills in its table, and submits it with a mailbox.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cudrive_guard::table::{Header, Image, Layout, Range, Root};
use smallvec::SmallVec;

use super::code::{Code, upload_sorted};
use super::mailbox::Lease;
use super::watch::{Description, NO_ARGUMENT, Watch};
use super::{Form, MAILBOX_PARAMETER};
use crate::Result;
use crate::backend::{BufferRange, Shape};
use crate::core::launch::{self, CheckedLaunch};
use crate::core::memory::StreamExport;
use crate::core::{Allocation, BufferArg, Grid, Kernel, Mode, RawArg, Region, Stream, Use, Work};
use crate::scalar::Element;

type Uses<'a> = SmallVec<[Use<'a>; 8]>;

fn range_of(it: &BufferRange) -> Range {
    Range::new(it.address, it.bytes as u64, it.writes)
}

fn unnamed(address: u64, bytes: usize, writes: bool) -> BufferRange {
    BufferRange { position: NO_ARGUMENT, address, bytes, writes, element: Element::of::<u8>() }
}

/// What a launch uses, and the part of that which has addresses.
#[inline]
fn gather<'a>(
    args: &[RawArg<'a>],
    exports: &'a [StreamExport],
) -> (Uses<'a>, SmallVec<[BufferRange; 4]>) {
    let (mut uses, mut ranges) = (Uses::new(), SmallVec::new());
    let mut add = |position, buffer: &BufferArg<'a>| {
        uses.push(buffer.as_use());
        if !buffer.region.allocation.is_image {
            ranges.push(buffer.as_range(position));
        }
    };
    for (position, arg) in args.iter().enumerate() {
        match arg.buffer() {
            Some(buffer) => add(position, buffer),
            None if arg.is_struct() => arg.buffers().iter().for_each(|it| add(position, it)),
            None => {}
        }
    }
    for export in exports {
        add(NO_ARGUMENT, &BufferArg::of::<u8>(export.region.as_region(), export.is_writable));
    }
    (uses, ranges)
}

/// The granted range that a word of an argument points into, or nearest to. Only these can be chosen, so a
/// wrong choice costs a false alarm at worst.
#[inline]
fn resolve(root: Root, args: &[RawArg<'_>], ranges: &[BufferRange], code: &Code) -> (u64, Range) {
    let (arg, own) =
        (&args[root.parameter], ranges.iter().filter(|it| it.position == root.parameter));
    let word = arg
        .bytes()
        .get(root.offset..)
        .and_then(|rest| rest.first_chunk())
        .map(|it| u64::from_le_bytes(*it));
    let Some(pointer) = word else { return Default::default() };
    // A struct may hold several views with one start.
    if let Some(it) = own.filter(|it| it.address == pointer).max_by_key(|it| (it.writes, it.bytes))
    {
        return (it.address, range_of(it));
    }
    let variables =
        code.plan.variables.iter().map(|it| it.range.start).zip(code.plan.variable_ranges());
    let all = ranges.iter().map(|it| (it.address, range_of(it))).chain(variables);
    all.filter(|it| pointer != 0 && it.1.is_near(pointer))
        .min_by_key(|it| it.1.distance_to(pointer))
        .unwrap_or_default()
}

impl Stream {
    /// Launches a kernel that reaches only its arguments and this stream's exports. With no form, it is on a
    /// device that makes sure of that by itself.
    pub(in crate::core) fn launch_confined(
        &self,
        plain: &Kernel,
        form: Option<&Form>,
        grid: &Grid,
        args: &[RawArg<'_>],
    ) -> Result<()> {
        let kernel = form.map_or(plain, |form| &form.kernel);
        let Some(shape) = launch::check(self, kernel, grid, args)? else { return Ok(()) };
        // These are uses, since an `Exported` may have been forgotten, and its buffer lent to the host or dropped.
        let exports = self.exported();
        self.context().device().retry_with_empty_caches(|| match form {
            Some(form) => self.launch_form(form, shape, args, &exports),
            None => {
                let launch = CheckedLaunch { kernel, shape, args, variables: &[] };
                // SAFETY: the device refuses any access outside the arguments and the exports.
                unsafe { self.submit(&gather(args, &exports).0, Work::Launch(&launch)) }
            }
        })
    }

    fn launch_form(
        &self,
        Form { kernel, code }: &Form,
        shape: Shape,
        args: &[RawArg<'_>],
        exports: &[StreamExport],
    ) -> Result<()> {
        static LAUNCHES: AtomicU64 = AtomicU64::new(0);
        code.refresh_constants(self, kernel)?;
        let (layout, spilled): (&Layout, Arc<Allocation>);
        layout = &code.plan.guarded.layout;
        let (mut uses, ranges) = gather(args, exports);
        let mut table = SmallVec::<[u64; 32]>::from_elem(0, layout.bytes() / 8);
        let (header, rest) =
            bytemuck::cast_slice_mut::<_, u8>(&mut table).split_at_mut(size_of::<Header>());
        let (listed, images) = rest.split_at_mut(layout.images_offset() - size_of::<Header>());
        let (listed, images): (&mut [Range], &mut [Image]) =
            (bytemuck::cast_slice_mut(listed), bytemuck::cast_slice_mut(images));

        let (mut roots, mut count, mut sorted) =
            (SmallVec::new(), layout.roots.len(), code.sorted.as_ref());
        for (entry, &root) in listed.iter_mut().zip(&layout.roots) {
            let (start, range) = resolve(root, args, &ranges, code);
            roots.push(start);
            *entry = range;
        }
        if layout.searches {
            let mut rest = Vec::new();
            for range in ranges.iter().map(range_of) {
                if listed[..count].contains(&range) {
                } else if let Some(entry) = listed.get_mut(count) {
                    (*entry, count) = (range, count + 1);
                } else {
                    rest.push(range);
                }
            }
            if !rest.is_empty() {
                rest.extend(code.plan.variable_ranges());
                spilled = upload_sorted(&self.immediate_in(self.context())?, rest)?;
                sorted = Some(&spilled);
            }
        }
        for (entry, &parameter) in images.iter_mut().zip(&layout.images) {
            *entry = args[parameter].image().unwrap_or_default();
        }
        let id = LAUNCHES.fetch_add(1, Ordering::Relaxed);
        *bytemuck::from_bytes_mut(header) = Header {
            launch: id,
            sorted: sorted.map_or(0, |it| it.address()),
            sorted_count: sorted.map_or(0, |it| it.bytes() / size_of::<Range>()) as u32,
            count: count as u32,
            zero: 0,
            is_cooperative: shape.cooperative.into(),
        };
        uses.extend(sorted.map(|it| Region::whole(it).using(Mode::Read)));
        let mut variables = Vec::new();
        if kernel.0.runs_on_host {
            let own = code.plan.variables.iter();
            variables.extend(own.map(|it| {
                unnamed(it.range.start, (it.range.end - it.range.start) as usize, it.is_writable)
            }));
            variables.extend(sorted.map(|it| unnamed(it.address(), it.bytes(), false)));
        }
        let (plan, images) = (code.plan.clone(), images.to_vec());
        let description = Description {
            id,
            plan,
            ranges,
            roots,
            images,
            shared_bytes: shape.shared_bytes,
            is_cooperative: shape.cooperative,
        };

        let (mailbox, watch) = match self.recorder() {
            Some(recorder) => (recorder.note_guarded_launch(self, description)?, None),
            None => {
                let lease = Lease::take(self.context())?;
                (lease.address(), Some(Watch::of_launch(lease, description)))
            }
        };
        let mut all = SmallVec::<[RawArg<'_>; 10]>::from_slice(args);
        all.push(RawArg::of_typed_parameter(
            &mailbox,
            if watch.is_some() { 0 } else { MAILBOX_PARAMETER },
        ));
        all.push(RawArg::of_bytes(bytemuck::cast_slice(&table)));
        let launch = CheckedLaunch { kernel, shape, args: &all, variables: &variables };
        // SAFETY: the pass confines the kernel to the table's ranges and images, each in its mode, and to its
        // module's variables and its mailbox. All of the table's are among the uses, or are such variables.
        unsafe { self.submit_watched(&uses, Work::Launch(&launch), watch) }
    }
}
