//! The end of a context, with all that it owns, and the end of the process.

use std::time::{Duration, Instant};
use std::{panic, thread};

use crate::abi::Handle;
use crate::code::Module;
use crate::context::{self, Context};
use crate::event::Event;
use crate::image::{Array, Mipmap, Texture};
use crate::memory::{self, Allocation, table};
use crate::stream::Stream;
use crate::{device, report};

/// How long an exit waits for work that the program has not waited for, in case that faults.
const EXIT_GRACE: Duration = Duration::from_secs(5);

/// Ends a context whose handle has been removed.
pub fn end(context: &Context) {
    context.drain();
    context.health.stop();
    report::output::flush();
    let id = context.id;
    let is_own = |allocation: &Allocation| allocation.request.context == id;
    if context.settings.check {
        memory::list_leaks(is_own);
    }
    for stream in Handle::<Stream>::all().iter().filter(|it| it.context().id == id) {
        let _ = stream.destroy();
    }
    Handle::<Event>::remove_all(|it| it.context.id == id);
    Handle::<Texture>::remove_all(|it| it.context_id == id);
    Handle::<Mipmap>::remove_all(|it| is_own(&it.levels[0].allocation));
    Handle::<Array>::remove_all(|it| is_own(&it.allocation));
    Handle::<Module>::remove_all(|it| it.context_id == id)
        .iter()
        .for_each(|module| module.unload());
    table::all().iter().filter(|it| is_own(it)).for_each(|allocation| allocation.free());
}

/// The loader calls this after the program's own destructors and `atexit` functions.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

extern "C" fn at_exit() {
    let Some(settings) = device::settings() else { return };
    // The panic has been printed, and nothing is left to tell of it.
    let _ = panic::catch_unwind(|| {
        context::end_callbacks();
        let (contexts, started) = (Handle::<Context>::all(), Instant::now());
        let patience = EXIT_GRACE.saturating_add(settings.timeout.unwrap_or_default());
        while contexts.iter().any(|it| it.is_busy()) && started.elapsed() < patience {
            thread::sleep(Duration::from_micros(200));
        }
        if contexts.iter().any(|it| it.is_busy()) {
            report::warn(
                "the program exited while the device was still working, so that work was not checked",
            );
        }
        contexts.iter().for_each(|context| context.health.stop());
        report::output::flush();
        // After a fault a program cannot free anything.
        if settings.check && contexts.iter().all(|it| it.health.notice().is_ok()) {
            memory::list_leaks(|_| true);
        }
    });
}
