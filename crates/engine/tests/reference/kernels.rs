//! Random statements of PTX.

use fastrand::Rng;

/// Two warps and part of a third.
pub const THREADS: u32 = 80;
pub const MEMORY_BYTES: u32 = 1024;
/// Flags lie beyond the data.
const DATA_BYTES: u32 = 512;
/// No statement writes here.
const UNWRITTEN: u32 = MEMORY_BYTES - 4;

/// A read races only if its value is used.
const USE: &str = "add.u32 x, y, z; setp.eq.u32 p, x, 0x7fedcba9; @p trap;";

pub fn module(body: &[String]) -> String {
    format!(
        ".version 8.0\n.target sm_80\n.address_size 64
.visible .entry random(.param .u64 memory) {{
.reg .b32 thread, lane, warp, block, x, y, z, sum; .reg .b64 global, shared, at; .reg .pred p;
.shared .align 16 .b8 scratch[{MEMORY_BYTES}];
mov.u32 thread, %tid.x; mov.u32 lane, %laneid; shr.u32 warp, thread, 5; mov.u32 block, %ctaid.x;
ld.param.u64 global, [memory]; cvta.shared.u64 shared, scratch; mov.u32 sum, 0; mov.u32 z, 0;
and.b32 x, thread, 63; mad.wide.u32 at, x, 16, shared; setp.lt.u32 p, thread, 64; @p st.v4.u32 [at], {{z, z, z, z}}; bar.sync 0;
{}
ret;
}}",
        body.join("\n")
    )
}

pub fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

pub fn lane_mask(random: &mut Rng) -> u32 {
    [u32::MAX, 0xffff, 0xffff_0000, 0b11, 0b110, 1, 2, 0x5555_5555, random.u32(..) | 1][random.usize(..9)]
}

/// Sets `p` in the lanes of `mask`.
fn in_mask(mask: u32) -> String {
    format!("shr.u32 x, {mask}, lane; and.b32 x, x, 1; setp.ne.u32 p, x, 0;")
}

/// Sets `p` in some threads.
fn some_threads(random: &mut Rng) -> String {
    let mut text = in_mask(lane_mask(random));
    for index in ["warp", "block"] {
        if random.u32(..4) > 0 {
            text += &format!(" setp.eq.and.u32 p, {index}, {}, p;", random.u32(..3));
        }
    }
    text
}

fn access(random: &mut Rng) -> String {
    let (size, ty, data) =
        [(1, "u8", "y"), (4, "u32", "y"), (4, "u32", "y"), (8, "v2.u32", "{y, z}")][random.usize(..4)];
    let stride = [0, 1, 1, 1, 2, 7, -1][random.usize(..7)];
    let start = [0, 0, 1, 16, 32][random.usize(..5)];
    let index = pick(random, &["thread", "lane"]);
    let address = format!(
        "mad.lo.s32 x, {index}, {stride}, {start}; mul.lo.s32 x, x, {size}; and.b32 x, x, {}; cvt.u64.u32 at, x; add.u64 at, at, {};",
        DATA_BYTES - 1,
        pick(random, &["global", "shared"])
    );
    let operation = match random.u32(..8) {
        0 if size == 4 => format!("red.{}.add.u32 [at], 1", pick(random, &["cta", "gpu"])),
        1 if size == 4 => format!("atom.{}.cas.b32 y, [at], {}, y", pick(random, &["cta", "gpu"]), random.u32(..2)),
        0..4 => format!("ld.{ty} {data}, [at]"),
        _ => format!("st.{ty} [at], {data}"),
    };
    format!(
        "{} {address} add.u32 y, thread, {}; not.b32 z, y; @p {operation}; {USE}",
        some_threads(random),
        random.u16(..)
    )
}

fn signal(random: &mut Rng) -> String {
    let flag = format!("[{}+{}]", pick(random, &["global", "global", "shared"]), DATA_BYTES + 4 * random.u32(..2));
    let scope = if flag.contains("shared") { pick(random, &["cta", "gpu"]) } else { "gpu" };
    let operation = match random.u32(..4) {
        0 => format!("ld.{}.{scope}.u32 y, {flag}", pick(random, &["relaxed", "acquire"])),
        1 => format!("red.{}.{scope}.add.u32 {flag}, 1", pick(random, &["relaxed", "release"])),
        _ => format!("atom.{}.{scope}.add.u32 y, {flag}, 1", pick(random, &["relaxed", "relaxed", "acq_rel"])),
    };
    format!("{} @p {operation}; add.u32 sum, sum, y;", some_threads(random))
}

/// A volatile access to shared memory, between plain ones that keep it from being a fence's partner, and so a flag.
fn volatile(random: &mut Rng) -> String {
    let stride = [0, 4, 4, 8][random.usize(..4)];
    let operation = pick(random, &["ld.volatile.u32 y, [at]", "st.volatile.u32 [at], thread"]);
    format!(
        "{} mad.wide.u32 at, lane, {stride}, shared; @p ld.u32 y, [shared+{UNWRITTEN}]; @p {operation}; @p ld.u32 z, [shared+{UNWRITTEN}]; {USE}",
        some_threads(random)
    )
}

/// Begins an asynchronous copy into shared memory, or commits or waits for those that have been begun.
fn copy(random: &mut Rng) -> String {
    let operation = match random.u32(..4) {
        0 => "cp.async.commit_group".into(),
        1 => format!("cp.async.wait_group {}", random.u32(..2)),
        2 => "cp.async.wait_all".into(),
        _ => format!("cp.async.ca.shared.global [x], [global+{UNWRITTEN}], 4"),
    };
    let start = 4 * random.u32(..32);
    format!(
        "{} mov.u32 x, scratch; mad.lo.u32 x, thread, 4, x; add.u32 x, x, {start}; @p {operation};",
        some_threads(random)
    )
}

fn fence(random: &mut Rng) -> String {
    format!("{} @p membar.{};", some_threads(random), pick(random, &["cta", "gl", "gl"]))
}

pub fn statement(random: &mut Rng, next_barrier: &mut u32) -> String {
    match random.u32(..29) {
        0 => "bar.sync 0;".into(),
        1 if *next_barrier < 16 => {
            let absent = random.u32(..3);
            let first = pick(random, &["sync", "arrive"]);
            let [first_warp, second_warp] = [1, 2].map(|step| (absent + step) % 3);
            // A warp that only arrives could lap its partner, so no two statements share a barrier.
            let id = *next_barrier;
            *next_barrier += 1;
            format!(
                "setp.eq.u32 p, warp, {first_warp}; @p bar.{first} {id}, 64; setp.eq.u32 p, warp, {second_warp}; @p bar.sync {id}, 64;"
            )
        }
        1..5 => {
            let mask = lane_mask(random);
            format!("{} @p bar.warp.sync {mask};", in_mask(mask))
        }
        5..7 => fence(random),
        7..9 => signal(random),
        9 => format!("membar.gl; {} membar.gl;", signal(random)),
        10..12 => volatile(random),
        12..15 => copy(random),
        _ => access(random),
    }
}
