//! `out-of-bounds` and `misaligned`. The machine refuses such an access; this explains it.
//!
//! The bounds are those of an allocation, a shared variable or a thread's stack. An index that leaves one member
//! of a struct, or one local array, for its neighbour is not seen.

use ir::Op;
use machine::{BadAccess, Nearest, Place, first_lane};
use report::Kind;

use crate::describe::{Scene, lane_list};
use crate::findings::{Cause, Draft, Findings};

pub(crate) fn report(scene: Scene, findings: &mut Findings, access: &BadAccess) {
    findings.record(Cause::error(scene, kind(access), access.group.position), || explain(scene, access));
}

fn kind(access: &BadAccess) -> Kind {
    if access.misaligned { Kind::Misaligned } else { Kind::OutOfBounds }
}

pub(crate) fn explain(scene: Scene, access: &BadAccess) -> Draft {
    let &BadAccess { warp, group, address, size, .. } = access;
    let (noun, verb) = match scene.kernel()[group.position.pc].op {
        Op::Store(_) => ("write", "writes"),
        Op::Atomic(_) => ("atomic", "updates"),
        _ => ("read", "reads"),
    };
    let (message, whereabouts, help) = match access.nearest {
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
        Some(Nearest { place, base, size: room, .. }) => {
            let name = scene.place(place, base);
            let offset = if matches!(place, Place::Global(_)) {
                address.wrapping_sub(base) as i64
            } else {
                (address.wrapping_sub(base) as i32).into()
            };
            let is_dynamic =
                matches!(place, Place::Shared(variable) if scene.kernel().shared[variable as usize].size.is_none());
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
            "check that the allocation succeeded, and that its pointer reaches the kernel",
        ),
        None => (
            format!("{noun} outside all device memory"),
            format!("{address:#x}, which is in no allocation"),
            "pass kernels only device, managed or pinned memory, and check the index",
        ),
    };
    let thread = scene.thread(warp, first_lane(group.lanes));
    let site = scene.site(group.position, format!("{thread} {verb} {size} bytes at {whereabouts}"));
    let site = site.by(scene.lanes(warp, group.lanes, "have a bad address"));
    let draft = Draft::new(kind(access), scene.kernel_name(), message, vec![site]).help(help);
    if group.lanes.is_power_of_two() {
        return draft;
    }
    draft.note(format!("{} of {} have a bad address here", lane_list(group.lanes), scene.warp(warp)))
}
