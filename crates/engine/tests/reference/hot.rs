//! Random statements that run often enough to become superblocks, with shared addresses that a thread's index decides.
//!
//! Each statement is a section of one loop. The sections first run singly, a barrier apart, until all are superblocks.
//! Only in the last round do they run together, so whatever races then has to be found in superblocks.

use fastrand::Rng;

use crate::kernels::{MEMORY_BYTES, THREADS, lane_mask, pick};

/// A superblock is made on the first visit, and used from the second.
const ROUNDS_ALONE: usize = 2;
/// Earlier statements are left out, to keep the rounds few.
const SECTIONS: usize = 10;

pub fn module(body: &[String]) -> String {
    let sections = &body[body.len().saturating_sub(SECTIONS)..];
    let section = |(index, text): (usize, &String)| {
        format!("setp.ne.and.u32 p, turn, {index}, alone; @p bra past{index}; {{ {text} }} past{index}:\n")
    };
    let count = sections.len();
    let sections = sections.iter().enumerate().map(section).collect::<String>();
    let rounds = ROUNDS_ALONE * count;
    let words = MEMORY_BYTES / 4;
    format!(
        ".version 8.0\n.target sm_75\n.address_size 64
.visible .entry random(.param .u64 memory) {{
.reg .b32 thread, lane, base, round, turn, sum, x; .reg .b64 global, at; .reg .pred p, alone;
.shared .align 16 .b8 scratch[{MEMORY_BYTES}];
mov.u32 thread, %tid.x; mov.u32 lane, %laneid; mov.u32 base, scratch; ld.param.u64 global, [memory];
mov.u32 sum, thread;
fill: mad.lo.u32 x, sum, 4, base; st.shared.u32 [x], sum; add.u32 sum, sum, {THREADS}; setp.lt.u32 p, sum, {words}; @p bra fill;
mov.u32 round, 0;
again: bar.sync 0; rem.u32 turn, round, {count}; setp.lt.u32 alone, round, {rounds};
{sections}add.u32 round, round, 1; @alone bra again;
mad.wide.u32 at, thread, 4, global; st.global.u32 [at], sum;
ret;
}}"
    )
}

pub fn statement(random: &mut Rng, next_value: &mut u32) -> String {
    if random.u32(..5) == 0 {
        return pick(random, &["bar.sync 0;", "bar.sync 0;", "bar.warp.sync -1;"]).into();
    }
    *next_value += 1;
    let parts = (0..random.u32(1..=2)).map(|index| access(random, &format!("skip{next_value}_{index}")));
    parts.collect::<String>() + &format!("mad.lo.u32 sum, sum, 3, {next_value};") + &indexing(random)
}

fn access(random: &mut Rng, label: &str) -> String {
    let (size, ty, data) =
        [(1, "u8", "y"), (4, "u32", "y"), (4, "u32", "y"), (8, "v2.u32", "{y, z}")][random.usize(..4)];
    let stride = [0, 1, 1, 1, 1, 2, -1][random.usize(..7)];
    let start = [0, 0, 0, 1, 16, 96][random.usize(..6)];
    let index = pick(random, &["thread", "thread", "lane"]);
    let mask = lane_mask(random);
    let first_warps = random.u32(1..=4);
    let work = if random.u32(..3) == 0 {
        format!("add.u32 y, sum, thread; not.b32 z, y; st.shared.{ty} [d], {data};")
    } else {
        format!("mov.u32 z, thread; ld.shared.{ty} {data}, [d]; xor.b32 w, y, z; add.u32 sum, sum, w;")
    };
    format!(
        "{{ .reg .b32 a, b, c, d, m, n, y, z, w; .reg .pred q, r;
  mad.lo.s32 a, {index}, {stride}, {start}; mul.lo.s32 b, a, {size}; and.b32 c, b, {}; add.u32 d, c, base;
  shr.u32 m, {mask}, lane; and.b32 n, m, 1; setp.eq.u32 q, n, 0; setp.ge.or.u32 r, thread, {}, q;
  @r bra {label}; {work} {label}: }}",
        MEMORY_BYTES - 1,
        32 * first_warps,
    )
}

/// An index times a size, added to a pointer, which superblocks make one operation.
fn indexing(random: &mut Rng) -> String {
    let ty = pick(random, &["u32", "s32"]);
    let size = 1u32 << random.u32(..31);
    let base = random.u64(..);
    format!(
        "{{ .reg .b32 i, low, high; .reg .b64 offset, address; mul.lo.u32 i, sum, 2654435761;
  mul.wide.{ty} offset, i, {size}; add.u64 address, offset, {base};
  mov.b64 {{low, high}}, address; xor.b32 sum, low, high; }}"
    )
}
