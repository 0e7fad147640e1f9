//! Runs the command as if we were not there: it gets our signals, and we end as it did.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::ptr;

use libc::{c_int, sigset_t};

const FORWARDED: [c_int; 7] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
];

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set, before `sigaddset` or we read it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// Changes this thread's signal mask, and returns the old one.
fn change_mask(how: c_int, set: &sigset_t) -> sigset_t {
    let mut old = set_of([]);
    // SAFETY: both pointers are to initialised sets.
    unsafe { libc::pthread_sigmask(how, set, &mut old) };
    old
}

/// Runs `command` to its end. This must be the only thread, or another could take the signals.
pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    // If our parent ignored SIGCHLD, the child would leave no status.
    // SAFETY: the default action is no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    let awaited = set_of(FORWARDED.into_iter().chain([libc::SIGCHLD]));
    let inherited = change_mask(libc::SIG_BLOCK, &awaited);
    let parent = std::process::id();
    let prepare = move || {
        // SIGKILL cannot be forwarded, so the kernel is asked to, unless it has come already.
        // SAFETY: these calls take no pointer.
        unsafe {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            if libc::getppid() as u32 != parent {
                libc::_exit(1);
            }
        }
        change_mask(libc::SIG_SETMASK, &inherited);
        Ok(())
    };
    // SAFETY: `prepare` only makes system calls, which is allowed between `fork` and `exec`.
    let mut child = unsafe { command.pre_exec(prepare) }.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // SAFETY: all zeros are a valid `siginfo_t`, and both pointers are to initialised values.
        let (signal, info) = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            (libc::sigwaitinfo(&awaited, &mut info), info)
        };
        if FORWARDED.contains(&signal) && !is_from_keyboard(signal, &info) {
            // SAFETY: it takes no pointer. The child has not been reaped, so the id is still its own.
            unsafe { libc::kill(child.id() as libc::pid_t, signal) };
        }
    }
}

/// The terminal sends these to the child as well, which would take a second one for a second Ctrl-C.
fn is_from_keyboard(signal: c_int, info: &libc::siginfo_t) -> bool {
    matches!(signal, libc::SIGINT | libc::SIGQUIT) && info.si_code == libc::SI_KERNEL
}

/// The child's exit code. If a signal ended it, that ends us too: a shell stops a script only then.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // SAFETY: the only pointers are to a local value and null. The default action is no handler.
    unsafe {
        // A core dump of ours would replace the child's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of([signal]), ptr::null_mut());
        libc::raise(signal);
    }
    // A container's first process does not die of its own signals.
    ExitCode::from(128 + signal as u8)
}
