//! `out-of-bounds` and `misaligned`. The machine refuses such an access; this explains it.
//!
//! **Method.** Every address is resolved to an allocation, a shared variable or a thread's stack. These lie far apart,
//! like AddressSanitizer's objects between their red zones, and freed addresses are not reused for a long time.
//!
//! **What it can miss.** An index that leaves one member of a struct, or one local array, for its neighbour; and one so
//! wild that it lands in another object.

use ir::{BULK_GRANULE, Op};
use machine::{BadAccess, Group, MemoryObject, Nearest, WarpId, first_lane};
use report::{Kind, Site};

use crate::context::{LaunchContext, lane_list};
use crate::findings::{Cause, Draft, Findings};

pub(crate) fn report(context: LaunchContext, findings: &mut Findings, access: &BadAccess) {
    let object = access.nearest.map(|nearest| context.object_key(nearest.object, nearest.base));
    findings.record(Cause::error(context, kind(access), access.group.position).on(object), || explain(context, access));
}

fn kind(access: &BadAccess) -> Kind {
    if access.misaligned { Kind::Misaligned } else { Kind::OutOfBounds }
}

pub(crate) fn explain(context: LaunchContext, access: &BadAccess) -> Draft {
    let &BadAccess { warp, group, address, size, .. } = access;
    let (noun, verb) = match context.kernel()[group.position.pc].op {
        Op::Atomic(_) => ("atomic", "updates"),
        _ if access.writes => ("write", "writes"),
        _ => ("read", "reads"),
    };
    let is_bulk = matches!(context.kernel()[group.position.pc].op, Op::Bulk(_));
    let (noun, verb) = if is_bulk && access.misaligned { ("bulk copy", "copies") } else { (noun, verb) };
    let (message, whereabouts, help) = match access.nearest {
        _ if access.absent_rank.is_some() => (
            format!("{noun} in a block that the cluster does not have"),
            format!("rank {} of {} blocks", access.absent_rank.unwrap_or(0), context.launch.blocks_per_cluster()),
            "check the rank or the multicast mask, and the size of cluster that the launch asks for",
        ),
        _ if is_bulk && access.misaligned && !size.is_multiple_of(BULK_GRANULE) => (
            format!("bulk copy of {size} bytes, which is not a multiple of {BULK_GRANULE}"),
            format!("{address:#x}"),
            "round the size up, or move the rest with ordinary loads and stores",
        ),
        _ if is_bulk && access.misaligned => (
            "misaligned bulk copy".into(),
            format!("{address:#x}, which is not a multiple of {size}"),
            "align a bulk copy's addresses to 16 bytes, a tensor's box in shared memory to 128, and a tensor map to 64",
        ),
        Some(Nearest { object, base, .. }) if access.read_only => (
            format!("{noun} to {}, which is read-only", context.object(object, base)),
            format!("offset {}", address - base),
            "write only to memory that is neither `__constant__` nor registered as read-only",
        ),
        _ if access.misaligned => (
            format!("misaligned {noun} of {size} bytes"),
            format!("{address:#x}, which is not a multiple of {size}"),
            "align the pointer to the size of the type that it is cast to, or copy with `memcpy`",
        ),
        Some(Nearest { freed: true, base, size, .. }) => (
            format!("{noun} of memory that has been freed"),
            format!("offset {} of a freed allocation of {size} bytes", address.wrapping_sub(base) as i64),
            "free the memory only after the last kernel that uses it",
        ),
        Some(Nearest { object, base, size: room, .. }) => {
            let name = context.object(object, base);
            let offset = if matches!(object, MemoryObject::Global(_)) {
                address.wrapping_sub(base) as i64
            } else {
                (address.wrapping_sub(base) as i32).into()
            };
            let is_dynamic = matches!(object, MemoryObject::Shared(variable) if context.kernel().shared[variable as usize].size.is_none());
            let is_within = offset >= 0 && offset + i64::from(size) <= room.into();
            let (side, help) = match () {
                () if is_within => ("in the wrong state space of", "use the state space that the pointer belongs to"),
                () if offset < 0 => ("before the start of", "check the index, and the condition that guards it"),
                () if is_dynamic => {
                    ("past the end of", "check the index, and the bytes of shared memory that the launch asks for")
                }
                () => ("past the end of", "check the index, and the condition that guards it"),
            };
            (format!("{noun} {side} {name}"), format!("offset {offset} of {room} bytes"), help)
        }
        None if address < 1 << 16 => (
            format!("{noun} through a null pointer"),
            format!("{address:#x}"),
            match context.kernel().uses_heap() {
                true => {
                    "test what `malloc` and `new` return; the heap has 8 MiB unless `cudaLimitMallocHeapSize` gives it more"
                }
                false => "check that the allocation succeeded, and that its pointer reaches the kernel",
            },
        ),
        None => (
            format!("{noun} outside all device memory"),
            format!("{address:#x}, which is in no allocation"),
            "pass kernels only device, managed or pinned memory, and check the index",
        ),
    };
    let thread = context.thread(warp, first_lane(group.lanes));
    let amount = if is_bulk && access.misaligned && size.is_multiple_of(BULK_GRANULE) {
        String::new()
    } else {
        format!(" {size} bytes")
    };
    let site = context.site(group.position, format!("{thread} {verb}{amount} at {whereabouts}"));
    let site = site.by(context.lanes(warp, group.lanes, "have a bad address"));
    // A bulk copy is nearly always inline PTX in a wrapper, which only passes on what its caller has worked out.
    let callers = Vec::from_iter(site.chain.iter().skip_while(|frame| **frame != site.frame).skip(1).cloned());
    let call = Site::new(callers, site.instruction.clone(), "its addresses and size are given here".into());
    let call = (is_bulk && !call.chain.is_empty() && call.frame.is_users()).then_some(call);
    let sites = [site].into_iter().chain(call).collect();
    let mut draft = Draft::new(kind(access), context.kernel_name(), message, sites).help(help);
    draft.subject = access.nearest.map(|nearest| context.object(nearest.object, nearest.base)).unwrap_or_default();
    if group.lanes.is_power_of_two() {
        return draft;
    }
    draft.note(format!("{} of {} have a bad address here", lane_list(group.lanes), context.warp(warp)))
}

pub(crate) fn explain_overflow(context: LaunchContext, warp: WarpId, group: Group, depth: u32, limit: u64) -> Draft {
    let label = format!("{} is {depth} calls deep here", context.thread(warp, first_lane(group.lanes)));
    let site = context.site(group.position, label).by(context.lanes(warp, group.lanes, "call"));
    Draft::new(Kind::OutOfBounds, context.kernel_name(), "recursion overflows the thread's stack", vec![site])
        .note(format!("the stack has {limit} bytes, and the driver cannot tell how much a recursive function needs"))
        .help("raise the limit with `cudaDeviceSetLimit(cudaLimitStackSize, bytes)`, or turn the recursion into a loop")
}
