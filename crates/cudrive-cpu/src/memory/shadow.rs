//! The shadow of one buffer during one launch: for each cell of it, stamps of the latest accesses.
//!
//! It is allocated a page at a time, so a launch pays only for what it touches. Workers read and
//! write stamps without locks. Two that access one cell at the same moment may lose a stamp, which
//! can hide a race but not invent one.

use std::cell::Cell;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Block;

/// The cells in a page.
pub(crate) const PAGE_CELLS: usize = 1024;
/// The pages in a table, which is allocated when the first of them is touched.
const TABLE_PAGES: usize = 128;
/// Stamps are cut from slabs of this size, which can have large pages.
const SLAB_BYTES: usize = 8 << 20;
/// The most slabs that a machine's launches may have at once, which is 1 GiB.
const MAX_SLABS: usize = 128;
/// The most that it keeps for later launches, to which new memory would be far slower.
const MAX_KEPT_SLABS: usize = 32;

/// Which of a cell's stamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Plane {
    WeakWrite,
    StrongWrite,
    Read,
    /// A read by another thread than that of `Read`.
    OtherRead,
}

/// One stamp for each cell of a page. 0 means none.
pub(crate) type Stamps = [Cell<u32>; PAGE_CELLS];

#[derive(Debug, Default)]
struct Slabs {
    all: Vec<Block>,
    /// How many sets of stamps have been cut from them,
    cut: usize,
    /// and the addresses of those that were given back.
    spare: Vec<usize>,
}

/// Where a machine's shadows get their memory. That stays allocated while any of it is in use.
#[derive(Debug, Default)]
pub(crate) struct StampPool(Mutex<Slabs>);

impl StampPool {
    /// The address of zeroed stamps. `None` at the limit of memory.
    fn take(&self) -> Option<usize> {
        let mut slabs = self.0.lock();
        if let Some(address) = slabs.spare.pop() {
            drop(slabs);
            // SAFETY: these stamps lie in a slab, and the shadow that had them is gone.
            unsafe { ptr::with_exposed_provenance_mut::<Stamps>(address).write_bytes(0, 1) };
            return Some(address);
        }
        let offset = slabs.cut * size_of::<Stamps>();
        if offset == slabs.all.len() * SLAB_BYTES {
            let slab =
                (slabs.all.len() < MAX_SLABS).then(|| Block::aligned(SLAB_BYTES, 2 << 20))??;
            slab.prefer_large_pages();
            slabs.all.push(slab);
        }
        slabs.cut += 1;
        Some(slabs.all[offset / SLAB_BYTES].start() as usize + offset % SLAB_BYTES)
    }

    fn give_back(&self, addresses: impl Iterator<Item = usize>) {
        let mut slabs = self.0.lock();
        slabs.spare.extend(addresses);
        if slabs.spare.len() == slabs.cut && slabs.all.len() > MAX_KEPT_SLABS {
            *slabs = Slabs::default();
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Page {
    /// The addresses of its stamps, or 0.
    planes: [AtomicUsize; 4],
    /// About how many reads it has had while nothing had written it.
    pub early_reads: AtomicU32,
}

impl Page {
    #[inline(always)]
    pub fn plane(&self, plane: Plane) -> Option<&Stamps> {
        let address = self.planes[plane as usize].load(Acquire);
        // SAFETY: a page exists only within its shadow, which keeps the pool and these stamps until
        // it is dropped. Other workers access them too, as they do a kernel's own memory: any bits
        // are valid, and what is read is checked before it serves as an index.
        unsafe { ptr::with_exposed_provenance::<Stamps>(address).as_ref() }
    }

    #[inline(always)]
    pub fn is_written(&self) -> bool {
        self.plane(Plane::WeakWrite).is_some() || self.plane(Plane::StrongWrite).is_some()
    }
}

type Table = OnceLock<Box<[Page]>>;

#[derive(Debug)]
pub(crate) struct Shadow {
    pub range: Range<u64>,
    /// Whether the launch is expected to write the buffer, or has. Until then reads are not stamped.
    pub is_written: AtomicBool,
    cells: usize,
    tables: OnceLock<Box<[Table]>>,
    pool: Arc<StampPool>,
}

impl Shadow {
    pub fn new(range: Range<u64>, cells: usize, is_written: bool, pool: Arc<StampPool>) -> Shadow {
        Shadow { range, is_written: is_written.into(), cells, tables: OnceLock::new(), pool }
    }

    /// The page that holds a cell of the buffer.
    #[inline(always)]
    pub fn page(&self, cell: usize) -> &Page {
        let (table, page) = (cell / PAGE_CELLS / TABLE_PAGES, cell / PAGE_CELLS % TABLE_PAGES);
        match self.tables.get().and_then(|tables| tables[table].get()) {
            Some(pages) => &pages[page],
            None => &self.new_table(table)[page],
        }
    }

    #[cold]
    fn new_table(&self, table: usize) -> &[Page] {
        let pages = self.cells.div_ceil(PAGE_CELLS);
        let empty = || (0..pages.div_ceil(TABLE_PAGES)).map(|_| OnceLock::new()).collect();
        self.tables.get_or_init(empty)[table]
            .get_or_init(|| (0..pages.min(TABLE_PAGES)).map(|_| Page::default()).collect())
    }

    /// One plane of one of its pages, which is added if need be. `None` at the limit of memory.
    #[inline(always)]
    pub fn plane_to_write<'a>(&self, page: &'a Page, plane: Plane) -> Option<&'a Stamps> {
        page.plane(plane).or_else(|| self.new_plane(page, plane))
    }

    #[cold]
    fn new_plane<'a>(&self, page: &'a Page, plane: Plane) -> Option<&'a Stamps> {
        let (own, new) = (&page.planes[plane as usize], self.pool.take()?);
        if own.compare_exchange(0, new, AcqRel, Relaxed).is_err() {
            self.pool.give_back([new].into_iter());
        }
        page.plane(plane)
    }
}

impl Drop for Shadow {
    fn drop(&mut self) {
        let Some(tables) = self.tables.take() else { return };
        let pages = tables.into_iter().filter_map(OnceLock::into_inner).flatten();
        let planes = pages.flat_map(|page| page.planes).map(AtomicUsize::into_inner);
        self.pool.give_back(planes.filter(|&address| address != 0));
    }
}
