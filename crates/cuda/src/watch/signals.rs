//! Shares `SIGSEGV` and `SIGTRAP` with the program.
//!
//! Once our handlers are installed, the program's are only noted, and get the signals that are not ours. Neither signal
//! can ever be blocked, since a fault would then kill the process.

use std::ffi::{c_int, c_void};
use std::mem::zeroed;
use std::sync::{Mutex, PoisonError};

use libc::{SIG_DFL, SIG_IGN, SIG_SETMASK, SIG_UNBLOCK, SIGSEGV, SIGTRAP, siginfo_t, sigset_t, ucontext_t};

use super::faults;
use super::next::{Next, keeping_errno};

type Action = libc::sigaction;

const OURS: [c_int; 2] = [SIGSEGV, SIGTRAP];
/// The codes of a fault for want of permission, and of the trap after one instruction.
const SEGV_ACCERR: c_int = 2;
const TRAP_TRACE: c_int = 2;

static SIGACTION: Next = Next::new(c"sigaction");
static SIGNAL: Next = Next::new(c"signal");
static SIGPROCMASK: Next = Next::new(c"sigprocmask");
static PTHREAD_SIGMASK: Next = Next::new(c"pthread_sigmask");

/// What the program wants for each of `OURS`, once our handlers are installed.
static THEIRS: Mutex<Option<[Action; 2]>> = Mutex::new(None);

pub fn resolve() {
    [&SIGACTION, &SIGNAL, &SIGPROCMASK, &PTHREAD_SIGMASK].into_iter().for_each(|next| _ = next.resolve());
}

pub fn install() {
    with_theirs(|theirs| {
        // SAFETY: all zeros is a valid action, and the handler has the signature that `SA_SIGINFO` asks for.
        *theirs = Some(OURS.map(|signal| unsafe {
            let mut ours: Action = zeroed();
            let mut old: Action = zeroed();
            ours.sa_sigaction = (handle as *const ()).addr();
            // An alternate stack may be too small for us. So a stack overflow kills the program without its handler.
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigfillset(&mut ours.sa_mask);
            set_action(signal, &ours, &mut old);
            old
        }));
    });
    // The process may have inherited a mask.
    set_mask(&without_ours(set_mask(&everything())));
}

pub fn blocking_all<T>(action: impl FnOnce() -> T) -> T {
    let mask = set_mask(&everything());
    let result = action();
    set_mask(&mask);
    result
}

fn with_theirs<T>(action: impl FnOnce(&mut Option<[Action; 2]>) -> T) -> T {
    blocking_all(|| action(&mut THEIRS.lock().unwrap_or_else(PoisonError::into_inner)))
}

fn everything() -> sigset_t {
    // SAFETY: all zeros is a valid set.
    unsafe {
        let mut set = zeroed();
        libc::sigfillset(&mut set);
        set
    }
}

fn without_ours(mut set: sigset_t) -> sigset_t {
    // SAFETY: the set and the signals are valid.
    OURS.into_iter().for_each(|signal| _ = unsafe { libc::sigdelset(&mut set, signal) });
    set
}

/// Returns the old one.
fn set_mask(mask: &sigset_t) -> sigset_t {
    let mut old = *mask;
    // SAFETY: both sets are valid.
    unsafe {
        PTHREAD_SIGMASK.call([SIG_SETMASK as usize, (&raw const *mask) as usize, (&raw mut old) as usize, 0, 0, 0, 0])
    };
    old
}

/// # Safety
/// As for `sigaction`.
unsafe fn set_action(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { SIGACTION.call([signal as usize, new as usize, old as usize, 0, 0, 0, 0]) as c_int }
}

unsafe extern "C-unwind" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the signal's description, and the context that it will restore.
    unsafe {
        let registers = &mut (*context.cast::<ucontext_t>()).uc_mcontext.gregs;
        let is_ours = keeping_errno(|| match (signal, (*info).si_code) {
            (SIGSEGV, SEGV_ACCERR) => faults::on_fault((*info).si_addr().addr() as u64, registers),
            (SIGTRAP, TRAP_TRACE) => {
                faults::on_step(registers);
                true
            }
            _ => false,
        });
        if !is_ours {
            forward(signal, info, context);
        }
    }
}

/// Does what the kernel would have done without us.
///
/// # Safety
/// The arguments must be those of a signal's handler.
unsafe fn forward(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let action = with_theirs(|theirs| {
        let action = &mut theirs.as_mut().expect("our handlers are installed")[usize::from(signal == SIGTRAP)];
        let current = *action;
        if current.sa_flags & libc::SA_RESETHAND != 0 {
            action.sa_sigaction = SIG_DFL;
        }
        current
    });
    // SAFETY: the caller's promise, and the program's that its handler has the signature that its flags say.
    unsafe {
        let was_sent = (*info).si_code <= 0;
        if action.sa_sigaction == SIG_IGN && was_sent {
            return;
        } else if matches!(action.sa_sigaction, SIG_DFL | SIG_IGN) {
            set_action(signal, &zeroed(), std::ptr::null_mut());
            // It arrives when we return.
            libc::raise(signal);
            return;
        }
        let mut mask = (*context.cast::<ucontext_t>()).uc_sigmask;
        for other in (1..=libc::SIGRTMAX()).filter(|other| libc::sigismember(&action.sa_mask, *other) == 1) {
            libc::sigaddset(&mut mask, other);
        }
        set_mask(&without_ours(mask));
        let handler: unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void) =
            std::mem::transmute(action.sa_sigaction);
        handler(signal, info, context);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: the program passes null or valid pointers.
    unsafe {
        let new = new.as_ref().map(|new| Action { sa_mask: without_ours(new.sa_mask), ..*new });
        let pointer = new.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        let Some(index) = OURS.iter().position(|ours| *ours == signal) else { return set_action(signal, pointer, old) };
        let mut previous: Action = zeroed();
        let status = with_theirs(|theirs| match theirs {
            Some(actions) => {
                previous = actions[index];
                actions[index] = new.unwrap_or(previous);
                0
            }
            None => set_action(signal, pointer, &mut previous),
        });
        old.as_mut().into_iter().for_each(|old| *old = previous);
        status
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: usize) -> usize {
    // SAFETY: all zeros is a valid action, and the program vouches for its handler.
    unsafe {
        if !OURS.contains(&signal) {
            return SIGNAL.call([signal as usize, handler, 0, 0, 0, 0, 0]) as usize;
        }
        let mut old: Action = zeroed();
        sigaction(signal, &Action { sa_sigaction: handler, sa_flags: libc::SA_RESTART, ..zeroed() }, &mut old);
        old.sa_sigaction
    }
}

/// # Safety
/// As for `sigprocmask`, which `next` must be like.
unsafe fn change_mask(next: &Next, how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        let new = new.as_ref().map(|new| if how == SIG_UNBLOCK { *new } else { without_ours(*new) });
        let new = new.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        next.call([how as usize, new as usize, old as usize, 0, 0, 0, 0]) as c_int
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the program's promise.
    unsafe { change_mask(&SIGPROCMASK, how, new, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the program's promise.
    unsafe { change_mask(&PTHREAD_SIGMASK, how, new, old) }
}
