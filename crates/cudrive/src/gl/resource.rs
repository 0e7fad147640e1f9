//! A registered object without its Rust type, and the steps that map and unmap it.
//!
//! All state is here and none in the guard, so a guard that was forgotten, or dropped while its GL
//! context was not current, leaves a mapping that the next map or the drop finishes.
//!
//! Invariant: once a mapping is sealed, the ledger admits no more work on its allocation, whoever
//! still holds that. All earlier work comes before the memory is given back.

use std::sync::Arc;

use smallvec::SmallVec;

use super::context::{Claim, DeferredCleanup, GlContext};
use super::object::Object;
use super::store::Store;
use crate::backend::{Direction, Graphics, MapHint, Queue, Registration, Route, Rows};
use crate::core::{Allocation, Queued, Region, Work, ignoring_recordings, print_unseen};
use crate::image::{Storage, checked_layout};
use crate::order::{Access, Entry};
use crate::{Buffer, Context, Error, ErrorKind, Pinned, Result, Stream, fork};

/// How many past mappings may keep their texture and surface objects alive for work in flight,
/// before the next map waits for that work.
const MAX_RETIRED: usize = 8;

#[allow(missing_debug_implementations, reason = "public only for the sealed traits")]
pub struct Resource {
    pub(super) object: Object,
    pub(super) store: Store,
    sharing: Sharing,
    pub(super) mapping: Option<Mapping>,
    /// Held from just before a mapping until its end.
    claim: Option<Claim>,
    /// A ledger entry that each map and unmap writes, which orders them across streams.
    order: Entry,
    /// The images of past mappings, kept until the work that uses them has ended.
    retired: Vec<Arc<Storage>>,
    /// Why a mapping could not be handed back when its guard was dropped.
    deferred_error: Option<Error>,
    /// That error is of a result which OpenGL was given. Others come from deleting the object, which loses nothing.
    shows_bad_result: bool,
    pub(super) context: Context,
    gl_context: Arc<GlContext>,
}

enum Sharing {
    InPlace(Registration),
    /// Staged through `host`. Only work that writes `order`, or code that has waited for it, uses that.
    Copied {
        reason: String,
        host: Pinned<u8>,
        image: Option<Arc<Storage>>,
    },
}

pub(super) struct Mapping {
    pub allocation: Arc<Allocation>,
    pub image: Option<Arc<Storage>>,
    stream: Stream,
    hint: MapHint,
    is_revoked: bool,
    /// The device's copy of a buffer that is not shared in place.
    _copy: Option<Buffer<u8>>,
}

fn write_access(entry: &Entry) -> Access {
    entry.access(0, usize::MAX, true)
}

impl Mapping {
    fn entry(&self) -> &Entry {
        self.allocation.entry().expect("a mapping is never empty")
    }

    /// Refuses further work once the guard is gone. A graph may still hold the allocation, and could
    /// otherwise use it from any thread.
    fn seal(&mut self) {
        if !self.is_revoked && Arc::strong_count(&self.allocation) > 1 {
            self.is_revoked = true;
            self.entry().revoke();
        }
    }

    /// The access that orders an operation after all work on a sealed mapping. A revoked one needs none.
    fn access(&self) -> Option<Access> {
        (!self.is_revoked).then(|| write_access(self.entry()))
    }
}

impl Resource {
    /// Registers an object. Its GL context must be current, and `store` must describe it.
    pub(super) fn new(
        gl_context: &Arc<GlContext>,
        context: &Context,
        object: Object,
        store: Store,
    ) -> Result<Self> {
        let layout = match store {
            Store::Bytes(_) => None,
            Store::Texels(texels) => {
                Some(checked_layout(context, texels.layout.size(), texels.layout.format)?)
            }
        };
        let registered = context.retry_with_empty_caches(|| {
            let refusal = |reason| Error::new(ErrorKind::Unsupported, reason);
            let graphics = context.backend().graphics();
            let graphics =
                graphics.ok_or_else(|| refusal("the CPU device cannot reach OpenGL's memory"))?;
            match graphics.unshareable_reason().or(store.unshareable_reason()) {
                Some(reason) => Err(refusal(reason)),
                // SAFETY: `store` came from `Object::describe`, which checks the format, and the
                // GL context is current.
                None => unsafe { graphics.register(&object.descriptor()) },
            }
        });
        let sharing = match registered {
            Ok(registration) => Sharing::InPlace(registration),
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Driver) => {
                Sharing::Copied {
                    reason: error.to_string(),
                    host: context.pinned(store.bytes())?,
                    image: layout.map(|layout| Storage::allocate(context, layout)).transpose()?,
                }
            }
            Err(error) => return Err(error),
        };
        let store =
            if matches!(sharing, Sharing::Copied { .. }) { store.for_copying() } else { store };
        let (context, gl_context, order) = (context.clone(), gl_context.clone(), Entry::new());
        Ok(Self {
            object,
            store,
            sharing,
            mapping: None,
            claim: None,
            order,
            retired: Vec::new(),
            deferred_error: None,
            shows_bad_result: false,
            context,
            gl_context,
        })
    }

    pub(super) fn copy_reason(&self) -> Option<&str> {
        if let Sharing::Copied { reason, .. } = &self.sharing { Some(reason) } else { None }
    }

    fn registration(&self) -> Option<Registration> {
        if let Sharing::InPlace(registration) = self.sharing { Some(registration) } else { None }
    }

    /// Gets it ready to be mapped, and claims its object.
    fn prepare(&mut self, stream: &Stream, hint: &mut MapHint) -> Result<()> {
        if !self.context.is_same_as(stream.context()) {
            let (theirs, ours) = (self.context.device(), stream.context().device());
            let problem = format!(
                "was registered with another context (on {theirs}) than the stream's (on {ours})"
            );
            return self.object.refuse(problem, "map it on a stream of that context");
        }
        unmap(&mut [self])?;
        self.deferred_error.take().map_or(Ok(()), Err)?;
        let gl = self.gl_context.current()?;
        let _bound = self.object.bind_unchanged(gl, &self.store)?;
        // The driver maps a whole texture, and may discard all of it.
        if *hint == MapHint::Discard
            && self.object.has_other_subresources(gl)
            && self.registration().is_some()
        {
            *hint = MapHint::None;
        }
        if self.retired.len() >= MAX_RETIRED {
            self.order.wait_quietly();
        }
        if !self.retired.is_empty() && self.order.is_idle() {
            self.retired.clear();
        }
        self.claim = Some(self.gl_context.claim(gl, &self.object)?);
        Ok(())
    }

    /// # Safety
    /// Until the mapping has ended, the address is that of the store's bytes, or identifies its image.
    unsafe fn begin(
        &mut self,
        stream: &Stream,
        hint: MapHint,
        entry: Entry,
        address: u64,
    ) -> &mut Mapping {
        let is_image = matches!(self.store, Store::Texels(_));
        // SAFETY: the caller promises that the address is valid until the mapping ends, which it
        // does only once it is sealed, and after all its work.
        let allocation = unsafe {
            Allocation::lent(&self.context, address, self.store.bytes(), is_image, entry)
        }
        .into();
        let stream = stream.clone();
        self.mapping.insert(Mapping {
            allocation,
            image: None,
            stream,
            hint,
            is_revoked: false,
            _copy: None,
        })
    }

    /// Records a mapping that the driver has made, in an operation that wrote `entry`. The object
    /// counts as mapped even if this fails, so that it will be unmapped.
    fn begin_in_place(&mut self, stream: &Stream, hint: MapHint, entry: Entry) -> Result<()> {
        let (registration, graphics) =
            (self.registration().expect("it is in place"), graphics(stream));
        // SAFETY: it is mapped, its GL context is current, and the storage is closed by the unmap.
        let found = self.context.call_backend(|_| unsafe {
            let Store::Texels(texels) = self.store else {
                return Ok((graphics.address(registration, self.store.bytes())?, None));
            };
            let memory = graphics.image(registration, &self.object.descriptor(), &texels.layout)?;
            Ok((memory.address(), Some(Storage::new(&self.context, memory, texels.layout, None)?)))
        });
        // SAFETY: the driver gave the address for this mapping. Without one, it is ended unused.
        let mapping =
            unsafe { self.begin(stream, hint, entry, found.as_ref().map_or(0, |found| found.0)) };
        found.map(|(_, image)| mapping.image = image)
    }

    fn begin_copied(&mut self, stream: &Stream, hint: MapHint) -> Result<()> {
        let Sharing::Copied { host, image, .. } = &mut self.sharing else { return Ok(()) };
        if hint != MapHint::Discard {
            self.object.read(self.gl_context.current()?, &self.store, &mut host.write()?)?;
        }
        let image = image.clone();
        let copy = image.is_none().then(|| stream.alloc::<u8>(self.store.bytes())).transpose()?;
        let region = copy.as_ref().map(|buffer| buffer.view().region());
        let address =
            region.map(|it| it.address()).or(image.as_ref().map(|it| it.memory.address()));
        let (address, reuse) =
            (address.expect("it has one or the other"), region.and_then(|it| it.access(true)));
        let entry = Entry::new();
        let accesses = [write_access(&self.order), write_access(&entry)].into_iter().chain(reuse);
        // SAFETY: the mapping is about to hold the buffer or the image that has this address.
        let mapping = unsafe { self.begin(stream, hint, entry, address) };
        (mapping.image, mapping._copy) = (image, copy);
        let copy_in = |queue: &dyn Queue| match hint {
            MapHint::Discard => Ok(()),
            _ => self.copy(queue, Direction::ToImage),
        };
        // SAFETY: it touches the mapping and `host`, which these entries order.
        unsafe { submit_handoff(stream, accesses, copy_in) }
    }

    /// Copies between `host` and the mapping, in an operation on `order` that follows its other work.
    fn copy(&self, queue: &dyn Queue, direction: Direction) -> Result<()> {
        let (Sharing::Copied { host, .. }, Some(mapping)) = (&self.sharing, &self.mapping) else {
            return Ok(());
        };
        let (host, device) = (host.view().region().address(), mapping.allocation.address());
        let (to, from) =
            if direction == Direction::ToImage { (device, host) } else { (host, device) };
        // SAFETY: both ends have the store's size, and a mapping ends only after the work on `order` has ended.
        unsafe {
            match &mapping.image {
                Some(image) => image.memory.copy(queue, &image.layout.whole(), direction, host),
                None => queue.copy(Route::Within { to, from }, Rows::one(self.store.bytes())),
            }
        }
    }

    /// Ends a sealed mapping that copies, and tells whether `host` now has changes for the object.
    fn copy_back(&mut self) -> Result<bool> {
        let Some(mapping) = &self.mapping else { return Ok(false) };
        let writes = mapping.hint != MapHint::ReadOnly;
        let accesses = mapping.access().into_iter().chain([write_access(&self.order)]);
        let copy_out = |queue: &dyn Queue| {
            if writes { self.copy(queue, Direction::FromImage) } else { Ok(()) }
        };
        // SAFETY: it touches the mapping and `host`, which these entries order.
        let copied = unsafe { submit_handoff(&mapping.stream, accesses, copy_out) };
        // A kernel's fault stays for the stream's next wait, as it does where nothing is copied.
        self.end(true);
        copied.map(|()| writes)
    }

    /// Ends a copied mapping, and writes its changes to the object. Its GL context must be current.
    fn end_copied(&mut self) -> Result<()> {
        let _claim = self.claim.take();
        match (self.copy_back()?, &self.sharing) {
            (true, Sharing::Copied { host, .. }) => {
                self.object.write(self.gl_context.current()?, &self.store, &host.read()?)
            }
            _ => Ok(()),
        }
    }

    /// Drops a sealed mapping. `waits` must be set unless an operation on `order` already follows
    /// all its work.
    fn end(&mut self, waits: bool) {
        let Some(mapping) = self.mapping.take() else { return };
        if waits {
            mapping.entry().wait_quietly();
            self.order.wait_quietly();
        }
        self.retired.extend(mapping.image.filter(|_| self.registration().is_some()));
        self.claim = None;
    }

    fn seal(&mut self) {
        let is_in_place = self.registration().is_some();
        if let Some(mapping) = &mut self.mapping {
            mapping.seal();
            mapping.image.iter().filter(|_| is_in_place).for_each(|image| image.close());
        }
    }

    pub(super) fn check_status(&self) -> Result<()> {
        let Some(Mapping { stream, allocation, .. }) = &self.mapping else { return Ok(()) };
        Region::whole(allocation).check_failures(stream)
    }

    /// Unmaps it for a guard's drop, and leaves what goes wrong for the next map to report.
    pub(super) fn unmap_deferring_errors(&mut self) {
        // A context that is known to be lost says so itself.
        let is_usable = self.context.check().is_ok();
        let status = fork::check().and_then(|()| ignoring_recordings(|| self.check_status()));
        match (unmap(&mut [self]), status) {
            _ if self.mapping.is_some() || !is_usable => {}
            (Err(error), _) => {
                let error = error.note("so the last mapping's writes did not reach OpenGL");
                (self.deferred_error, self.shows_bad_result) = (Some(error), false);
            }
            (_, Err(error)) => {
                self.deferred_error =
                    Some(error.note("the last mapping gave that result to OpenGL"));
                self.shows_bad_result = true;
            }
            _ => {}
        }
    }
}

/// Submits the work that begins or ends mappings. It computes nothing, so it propagates no status.
///
/// # Safety
/// `work` touches only memory that stays valid until the work on these entries has ended.
unsafe fn submit_handoff(
    stream: &Stream,
    entries: impl Iterator<Item = Access>,
    work: impl Fn(&dyn Queue) -> Result<()>,
) -> Result<()> {
    let entries = &entries.collect::<SmallVec<[_; 8]>>();
    let run = &mut |queue: &dyn Queue| work(queue).map(|()| Queued::Running);
    // SAFETY: the caller promises that the entries order all the memory that the work touches.
    unsafe { stream.submit(&[], Work::Immediate { entries, run }) }
}

fn graphics(stream: &Stream) -> &dyn Graphics {
    stream.context().backend().graphics().expect("it has registered an object")
}

/// Maps all of them, or none.
pub(super) fn map(stream: &Stream, all: &mut [(&mut Resource, MapHint)]) -> Result<()> {
    if stream.is_recording() {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            "a graph cannot record the mapping of an OpenGL object",
        )
        .note("map it on another stream, and copy the graph's results into the mapping"));
    }
    stream.context().check()?;
    let mut prepared = 0;
    let outcome = all
        .iter_mut()
        .try_for_each(|(resource, hint)| resource.prepare(stream, hint).map(|()| prepared += 1));
    outcome.and_then(|()| map_prepared(stream, all)).inspect_err(|_| {
        for (resource, _) in &mut all[..prepared] {
            // Nothing was written, so nothing is copied back.
            resource.mapping.iter_mut().for_each(|mapping| mapping.hint = MapHint::ReadOnly);
            let _ = unmap(&mut [resource]);
            resource.claim = None;
        }
    })
}

fn map_prepared(stream: &Stream, all: &mut [(&mut Resource, MapHint)]) -> Result<()> {
    // Copied mappings go first. If one failed after an in-place map with `Discard`, the contents of
    // that other object would be lost although `map` returned an error.
    all.iter_mut().try_for_each(|(resource, hint)| resource.begin_copied(stream, *hint))?;
    let (mut requests, mut accesses) = (SmallVec::<[_; 4]>::new(), SmallVec::<[_; 8]>::new());
    let mut in_place = SmallVec::<[_; 4]>::new();
    for (resource, hint) in all {
        if let Some(registration) = resource.registration() {
            let entry = Entry::new();
            requests.push((registration, *hint));
            accesses.extend([write_access(&resource.order), write_access(&entry)]);
            in_place.push((resource, *hint, entry));
        }
    }
    if !requests.is_empty() {
        // SAFETY: each is unmapped and of this context, and its GL context is current.
        unsafe {
            submit_handoff(stream, accesses.into_iter(), |queue| {
                graphics(stream).map(queue, &requests)
            })
        }?;
    }
    let begun = in_place
        .into_iter()
        .map(|(resource, hint, entry)| resource.begin_in_place(stream, hint, entry));
    begun.collect::<SmallVec<[_; 4]>>().into_iter().collect()
}

/// Unmaps those that are mapped. One whose GL context is not current stays mapped, but sealed.
pub(super) fn unmap(all: &mut [&mut Resource]) -> Result<()> {
    fork::check()?;
    ignoring_recordings(|| unmap_all(all))
}

fn unmap_all(all: &mut [&mut Resource]) -> Result<()> {
    let (mut outcome, mut in_place) = (Ok(()), SmallVec::<[_; 4]>::new());
    for resource in all.iter_mut().filter(|resource| resource.mapping.is_some()) {
        resource.seal();
        match resource.gl_context.current().map(drop) {
            Ok(()) if resource.registration().is_some() => in_place.push(&mut **resource),
            current => outcome = outcome.and(current.and_then(|()| resource.end_copied())),
        }
    }
    let stream_of =
        |resource: &Resource| resource.mapping.as_ref().expect("it is mapped").stream.clone();
    for group in in_place.chunk_by_mut(|a, b| stream_of(a) == stream_of(b)) {
        let stream = stream_of(group[0]);
        let registrations: SmallVec<[_; 4]> =
            group.iter().filter_map(|it| it.registration()).collect();
        let accesses = group.iter().flat_map(|it| {
            [it.mapping.as_ref().and_then(Mapping::access), Some(write_access(&it.order))]
        });
        // SAFETY: each is mapped, its GL context is current, and this operation follows its work.
        let unmapped = unsafe {
            submit_handoff(&stream, accesses.flatten(), |queue| {
                graphics(&stream).unmap(queue, &registrations)
            })
        };
        group.iter_mut().for_each(|resource| resource.end(unmapped.is_err()));
        outcome = outcome.and(unmapped);
    }
    outcome
}

impl Drop for Resource {
    fn drop(&mut self) {
        if fork::in_child() {
            return;
        }
        let _ = unmap(&mut [self]);
        self.deferred_error.iter().filter(|_| self.shows_bad_result).for_each(print_unseen);
        // It is still mapped only if its GL context is not current.
        let claim = self.claim.take();
        let has_changes = self.registration().is_none() && self.copy_back().unwrap_or(false);
        self.end(true);
        self.order.wait_quietly();
        self.retired.clear();
        let cleanup = match &self.sharing {
            Sharing::InPlace(registration) => {
                DeferredCleanup::InPlace(self.context.backend().clone(), *registration, claim)
            }
            Sharing::Copied { host, .. } => {
                let Some(Ok(contents)) = has_changes.then(|| host.read()) else { return };
                DeferredCleanup::Copied(self.object, self.store, contents.to_vec(), claim)
            }
        };
        self.gl_context.clean_up_when_current(cleanup);
    }
}
