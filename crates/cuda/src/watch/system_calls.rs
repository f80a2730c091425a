//! The kernel does not fault on a protected page, but fails the call. So each function of the C library that hands it a
//! buffer is wrapped: the buffer's pages are open during the call, and the bytes that it moves are logged.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use device::context::Deed;

use super::next::{Arguments, Next, keeping_errno};
use super::signals;
use super::table::{self, Entry, HULL, Trace, pages_of};

/// Until the process uses CUDA, the wrappers only pass the call on.
static IS_TRACKING: AtomicBool = AtomicBool::new(false);
/// The pages of the calls in progress, as a start and an end. A guard that is set meanwhile must leave them open.
static IN_USE: [[AtomicU64; 2]; 128] = [const { [const { AtomicU64::new(0) }; 2] }; 128];

/// What a call hands to the kernel.
#[derive(Clone, Copy)]
struct Buffers {
    layout: Layout,
    deed: Deed,
    /// The call's result counts what it has moved in units of so many bytes; 0 if it does not say.
    unit: usize,
}

#[derive(Clone, Copy)]
enum Layout {
    /// An address and a length.
    Flat(usize, usize),
    /// The address and the length of an array of `iovec`s.
    Vectors(usize, usize),
    /// The address of a `msghdr`.
    Message(usize),
    Text(usize),
}

use Layout::{Flat, Message, Text, Vectors};

pub fn begin_to_track() {
    IS_TRACKING.store(true, SeqCst);
}

pub fn pages_in_use() -> impl Iterator<Item = Range<u64>> {
    IN_USE.iter().map(|[start, end]| start.load(SeqCst)..end.load(SeqCst)).filter(|pages| pages.start > 0)
}

fn filled(layout: Layout) -> Buffers {
    Buffers { layout, deed: Deed::Write, unit: 1 }
}

fn sent(layout: Layout) -> Buffers {
    Buffers { layout, deed: Deed::Read, unit: 1 }
}

impl Layout {
    /// # Safety
    /// The addresses must be as the call's documentation asks.
    unsafe fn for_each(self, visit: &mut dyn FnMut(Range<u64>)) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Flat(0, _) | Vectors(0, _) | Message(0) | Text(0) => {}
                Flat(start, length) => visit(start as u64..start.saturating_add(length) as u64),
                Vectors(start, count) => {
                    // The count is an `int`, and the kernel refuses more than these.
                    let count = Some(count as u32 as usize).filter(|count| *count <= 1024).unwrap_or(0);
                    for vector in std::slice::from_raw_parts(start as *const libc::iovec, count) {
                        Flat(vector.iov_base.addr(), vector.iov_len).for_each(visit);
                    }
                }
                Message(header) => {
                    let header = &*(header as *const libc::msghdr);
                    Vectors(header.msg_iov as usize, header.msg_iovlen).for_each(visit);
                }
                Text(start) => Flat(start, libc::strlen(start as _)).for_each(visit),
            }
        }
    }
}

/// Nothing here has a destructor, since the thread may be cancelled in the call.
///
/// # Safety
/// The arguments must be valid for `next`, and `buffers` must describe them.
unsafe fn pass_on(next: &Next, arguments: Arguments, buffers: Buffers) -> isize {
    let mut hull: Option<Range<u64>> = None;
    let mut widen = |bytes: Range<u64>| {
        hull = Some(hull.take().map_or(bytes.clone(), |hull| hull.start.min(bytes.start)..hull.end.max(bytes.end)));
    };
    if IS_TRACKING.load(SeqCst) {
        // SAFETY: the caller's promise.
        unsafe { buffers.layout.for_each(&mut widen) };
    }
    let Some(pages) = hull.map(|hull| pages_of(&hull)) else {
        // SAFETY: the caller's promise.
        return unsafe { next.call(arguments) };
    };
    let slot = IN_USE.iter().find(|[_, end]| end.compare_exchange(0, pages.end, SeqCst, SeqCst).is_ok());
    slot.inspect(|[start, _]| start.store(pages.start, SeqCst));
    let may_be_guarded = || pages.start < HULL[1].load(SeqCst) && HULL[0].load(SeqCst) < pages.end;
    if may_be_guarded() {
        keeping_errno(|| table::with(|table| table.open(&pages).then(|| table.log(Entry::Gap))));
    }
    // SAFETY: the caller's promise.
    let result = unsafe { next.call(arguments) };
    slot.into_iter().flatten().for_each(|bound| bound.store(0, SeqCst));
    if may_be_guarded() && keeping_errno(|| table::with(|table| table.open(&pages))) {
        // SAFETY: the caller's promise.
        keeping_errno(|| unsafe { log(buffers, result, &pages) });
    }
    result
}

/// # Safety
/// As for `pass_on`.
unsafe fn log(buffers: Buffers, result: isize, pages: &Range<u64>) {
    let (trace, _) = Trace::capture(None);
    let mut left = (result.max(0) as u64).saturating_mul(buffers.unit as u64);
    let mut log = |bytes: Range<u64>| {
        let count = left.min(bytes.end - bytes.start);
        left -= count;
        table::with(|table| table.log_access(bytes.start..bytes.start + count, buffers.deed, trace));
    };
    // SAFETY: the caller's promise.
    unsafe { buffers.layout.for_each(&mut log) };
    table::with(|table| table.close(pages));
}

/// For programs that make their system calls by number.
fn by_number([number, a, b, c, ..]: Arguments) -> Buffers {
    match number as libc::c_long {
        libc::SYS_read | libc::SYS_pread64 | libc::SYS_recvfrom => filled(Flat(b, c)),
        libc::SYS_write | libc::SYS_pwrite64 | libc::SYS_sendto => sent(Flat(b, c)),
        libc::SYS_readv | libc::SYS_preadv => filled(Vectors(b, c)),
        libc::SYS_writev | libc::SYS_pwritev => sent(Vectors(b, c)),
        libc::SYS_getrandom => filled(Flat(a, b)),
        _ => sent(Flat(0, 0)),
    }
}

/// Each group is the functions, the names of their arguments, and their buffers.
macro_rules! wrap {
    ($($($name:ident)+: |$arguments:pat_param| $buffers:expr;)*) => {
        $($(
            mod $name {
                pub static NEXT: super::Next = super::Next::new(
                    match std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                        Ok(name) => name,
                        Err(_) => panic!("a name holds no NUL"),
                    },
                );
            }

            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize) -> isize {
                let $arguments = [a, b, c, d, e, f, g];
                // SAFETY: the program's promise.
                unsafe { pass_on(&$name::NEXT, [a, b, c, d, e, f, g], $buffers) }
            }
        )+)*

        /// Handlers of signals call some of these, and must not be the first to.
        extern "C" fn resolve() {
            [$($(&$name::NEXT),+),*].into_iter().for_each(|next| _ = next.resolve());
            signals::resolve();
        }
    };
}

wrap! {
    read pread pread64 recv recvfrom __read_chk __pread_chk __pread64_chk __recv_chk __recvfrom_chk:
        |[_, start, length, ..]| filled(Flat(start, length));
    write pwrite pwrite64 send sendto:
        |[_, start, length, ..]| sent(Flat(start, length));
    readv preadv preadv64 preadv2 preadv64v2:
        |[_, start, count, ..]| filled(Vectors(start, count));
    writev pwritev pwritev64 pwritev2 pwritev64v2:
        |[_, start, count, ..]| sent(Vectors(start, count));
    recvmsg:
        |[_, header, ..]| filled(Message(header));
    sendmsg:
        |[_, header, ..]| sent(Message(header));
    fread fread_unlocked:
        |[start, unit, count, ..]| Buffers { unit, ..filled(Flat(start, unit.saturating_mul(count))) };
    __fread_chk __fread_unlocked_chk:
        |[start, _, unit, count, ..]| Buffers { unit, ..filled(Flat(start, unit.saturating_mul(count))) };
    fwrite fwrite_unlocked:
        |[start, unit, count, ..]| Buffers { unit, ..sent(Flat(start, unit.saturating_mul(count))) };
    fputs:
        |[start, ..]| Buffers { unit: 0, ..sent(Text(start)) };
    getrandom:
        |[start, length, ..]| filled(Flat(start, length));
    syscall:
        |arguments| by_number(arguments);
    getentropy:
        |[start, length, ..]| Buffers { unit: 0, ..filled(Flat(start, length)) };
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = resolve;
