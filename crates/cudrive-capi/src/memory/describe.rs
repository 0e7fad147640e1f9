//! How reports speak of memory: an allocation's size and kind, where it was made, and where it was freed.

use std::collections::BTreeMap;
use std::fmt::Write;

use cudrive_cpu::Description;
use cudrive_ptx::wording::{self, NEAR, describe_near, distance};

use super::{Allocation, Kind, host_address, memory, table};
use crate::report::{self, Site, count, output};

/// The most places that a list of leaks names.
const LISTED_LEAKS: usize = 10;
/// How far past registered memory an access still counts as an overrun of it.
const OVERRUN: u64 = 64;
/// A GPU rounds each allocation up to this.
const GPU_GRANULE: u64 = 512;

/// `252 bytes of device memory from cudaMalloc at app.cu:12`
pub fn name(allocation: &Allocation) -> String {
    let kind = match allocation.kind() {
        Kind::Device | Kind::Mapped => "device memory",
        Kind::Managed => "managed memory",
        Kind::Pinned => "pinned memory",
        Kind::Registered => "registered memory",
        Kind::Array => "an array",
        Kind::Imported => "another process's memory",
        Kind::Variable { .. } => {
            let (symbol, bytes) = (&allocation.request.symbol, count(allocation.bytes(), "byte"));
            return format!("the variable `{symbol}`, {bytes}");
        }
    };
    let name = format!("{} of {kind} from {}", count(allocation.bytes(), "byte"), allocation.made);
    // The lock is not held while a site is looked up, which runs a program.
    let freed = allocation.state.lock().freed.clone();
    match freed {
        Some(site) if site == allocation.made => format!("{name}, whose graph has not run"),
        Some(site) => format!("{name}, freed by {site}"),
        None => name,
    }
}

/// Where an access lies, relative to the nearest allocation.
pub(super) fn place(address: u64, bytes: u64) -> String {
    let host = host_address(address);
    if super::machine().is_in_heap(host) {
        return format!(
            "address {address:#x}, which is from a kernel's malloc, and only kernels can use"
        );
    }
    match (Owner::description(host, bytes), table::find(address)) {
        (Some(description), _) => description.place,
        (None, Some(it)) => describe_near(address, bytes, &it.range(), &name(&it)),
        (None, None) => wording::describe_far(address),
    }
}

/// Lists what the program has not freed, of the allocations that `is_ending` picks.
pub fn list_leaks(is_ending: impl Fn(&Allocation) -> bool) {
    let mut by_site = BTreeMap::<Site, (usize, usize)>::new();
    for allocation in table::all() {
        let is_own = !matches!(allocation.kind(), Kind::Variable { .. } | Kind::Registered);
        if is_own && is_ending(&allocation) && !allocation.is_given_up() {
            let (bytes, number) = by_site.entry(allocation.made.clone()).or_default();
            (*bytes, *number) = (*bytes + allocation.bytes(), *number + 1);
        }
    }
    let mut leaks: Vec<_> = by_site.into_iter().collect();
    leaks.sort_by_key(|(_, total)| std::cmp::Reverse(*total));
    let amount =
        |(bytes, number)| format!("{} in {}", count(bytes, "byte"), count(number, "allocation"));
    let total = leaks.iter().fold((0, 0), |sum, (_, it)| (sum.0 + it.0, sum.1 + it.1));
    let mut message = format!("the program leaked {}", amount(total));
    for (site, total) in leaks.iter().take(LISTED_LEAKS) {
        let _ = write!(message, "\n  {} from {site}", amount(*total));
    }
    if leaks.len() > LISTED_LEAKS {
        let _ = write!(
            message,
            "\n  and more from {}",
            count(leaks.len() - LISTED_LEAKS, "other place")
        );
    }
    if !leaks.is_empty() {
        report::warn(message);
    }
}

/// Gives the CPU device memory for variables, and answers it as it reports a kernel's fault.
#[derive(Debug)]
pub(super) struct Owner;

impl Owner {
    fn description(host: u64, bytes: u64) -> Option<Description> {
        let allocation = if memory().arena.holds(host) {
            table::nearest(host)?
        } else {
            table::at_or_before(host, OVERRUN).filter(|it| it.kind() == Kind::Registered)?
        };
        let (range, name) = (allocation.host_range(), name(&allocation));
        let wrapped = [4, 8, 1, 2, 16].into_iter().filter(|_| distance(host, &range) >= NEAR / 2);
        let place =
            wrapped.filter_map(|size| wording::describe_wrapped(host, &range, size, &name)).next();
        Some(Description {
            is_freed: range.contains(&host) && !allocation.is_open(),
            is_in_padding: allocation.is_open()
                && range.start <= host
                && host.saturating_add(bytes) - range.start
                    <= (range.end - range.start).next_multiple_of(GPU_GRANULE),
            place: place.unwrap_or_else(|| describe_near(host, bytes, &range, &name)),
        })
    }
}

// SAFETY: the arena gives each range of zeros to one user, and keeps it mapped until it is given back.
unsafe impl cudrive_cpu::Owner for Owner {
    fn allocate(&self, bytes: usize) -> Option<u64> {
        memory().arena.allocate(bytes)
    }

    unsafe fn release(&self, host: u64, bytes: usize) {
        let end = host + super::arena::footprint(bytes).expect("it was allocated");
        memory().arena.give(host..end, bytes as u64, false);
    }

    fn describe(&self, host: u64, bytes: u64) -> Option<Description> {
        Owner::description(host, bytes)
    }

    fn describe_stray(&self, address: u64) -> String {
        let (page, mut resident) = (address as usize & !(super::arena::page_size() - 1), 0);
        // SAFETY: `mincore` does not touch the page, and writes one byte for it.
        let is_mapped =
            unsafe { libc::mincore(std::ptr::without_provenance_mut(page), 1, &mut resident) } == 0;
        if !is_mapped || super::is_device_address(address) || memory().arena.holds(address) {
            return wording::describe_far(address);
        }
        format!(
            "address {address:#x}, which is ordinary host memory: kernels take device, managed or pinned memory"
        )
    }

    fn print(&self, text: &[u8]) {
        output::add(text);
    }
}
