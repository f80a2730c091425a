//! A kernel around a form that a whole warp runs: `movmatrix.sync.aligned.m8n8.trans.b16 d0, a0`.
//!
//! `a4_f16` stands for `{a0, a1, a2, a3}`, filled with values of that type. `a`, `b` and `c` are inputs and `d` results.
//! `global_tile`, `shared_tile` and `generic_tile` point at random bytes; `shared_row` and `generic_row` at 16 bytes
//! of them for each lane.

use std::fmt::Write;

use super::Kernel;
use crate::inputs::{Kind, Random};

/// Each block is one warp, with data of its own.
const BLOCKS: usize = 24;
const ROLES: [char; 4] = ['a', 'b', 'c', 'd'];
/// A block's memory holds eight 64-bit registers for each role, and then the tile.
const REGISTER_BYTES: usize = 32 * 8;
const ROLE_BYTES: usize = 8 * REGISTER_BYTES;
const TILE_START: usize = ROLES.len() * ROLE_BYTES;
const TILE_BYTES: usize = 4096;
const BLOCK_BYTES: usize = TILE_START + TILE_BYTES;

pub fn kernel(form: &str) -> Kernel {
    let mut random = Random(0);
    let mut memory: Vec<u8> = (0..BLOCKS * BLOCK_BYTES / 8).flat_map(|_| random.next().to_le_bytes()).collect();
    let mut text = form.to_owned();
    let mut types = ["b32"; 4];
    for word in form.split([' ', ',', ';']) {
        let Some((role, count, ty)) = vector(word) else { continue };
        let names: Vec<String> = (0..count).map(|index| format!("{}{index}", ROLES[role])).collect();
        text = text.replace(word, &format!("{{{}}}", names.join(", ")));
        types[role] = ty;
    }
    let mut loads = String::new();
    let mut stores = String::new();
    for (role, (name, ty)) in ROLES.into_iter().zip(types).enumerate() {
        let bits = Kind::named(ty).0.bits().max(32);
        writeln!(loads, ".reg .b{bits} {name}<8>;").unwrap();
        for (index, at) in (0..8).map(|index| (index, role * ROLE_BYTES + index * REGISTER_BYTES)) {
            writeln!(loads, "ld.global.b{bits} {name}{index}, [own+{at}];").unwrap();
            writeln!(stores, "st.global.b{bits} [own+{at}], {name}{index};").unwrap();
        }
        for (block, memory) in memory.chunks_mut(BLOCK_BYTES).enumerate() {
            fill(&mut memory[role * ROLE_BYTES..][..ROLE_BYTES], Kind::named(ty).0, block, &mut random);
        }
    }
    let mut copy_in = String::new();
    let mut copy_out = String::new();
    for at in (0..TILE_BYTES).step_by(REGISTER_BYTES).filter(|_| form.contains("shared_") || form.contains("generic_"))
    {
        let global = format!("[own+{}]", TILE_START + at);
        let shared = format!("[own_shared+{at}]");
        writeln!(copy_in, "ld.global.b64 wide, {global}; st.shared.b64 {shared}, wide;").unwrap();
        writeln!(copy_out, "ld.shared.b64 wide, {shared}; st.global.b64 {global}, wide;").unwrap();
    }
    let ptx = format!(
        ".version 8.8
        .target sm_90
        .address_size 64
        .const .b32 constants[4] = {{2, 3, 5, 7}};
        .visible .entry form(.param .u64 array) {{
            .shared .align 128 .b8 tile[{TILE_BYTES}];
            .reg .b32 lane, word, own_shared, shared_tile, shared_row;
            .reg .b64 wide, own, global_tile, generic_tile, generic_row;
            .reg .pred p;
            mov.u32 lane, %laneid;
            mov.u32 word, %ctaid.x;
            ld.param.u64 own, [array];
            cvta.to.global.u64 own, own;
            mad.wide.u32 own, word, {BLOCK_BYTES}, own;
            add.u64 global_tile, own, {TILE_START};
            mad.wide.u32 own, lane, 8, own;
            mov.u32 shared_tile, tile;
            mad.lo.u32 own_shared, lane, 8, shared_tile;
            cvta.shared.u64 generic_tile, tile;
            mad.lo.u32 word, lane, 37, word;
            and.b32 word, word, 255;
            mad.lo.u32 shared_row, word, 16, shared_tile;
            mad.wide.u32 generic_row, word, 16, generic_tile;
            {loads}
            {copy_in}
            bar.warp.sync -1;
            {text};
            bar.warp.sync -1;
            {copy_out}
            {stores}
            ret;
        }}"
    );
    Kernel { ptx, blocks: BLOCKS as u32, threads: 32, memory }
}

/// The role, count and type in `a4_f16`.
fn vector(word: &str) -> Option<(usize, usize, &str)> {
    let (start, ty) = word.split_once('_')?;
    let role = ROLES.iter().position(|role| start.starts_with(*role))?;
    Some((role, start[1..].parse().ok()?, ty))
}

/// A sum of many products hides all but the largest, so each block keeps to one range of values.
fn fill(memory: &mut [u8], kind: Kind, block: usize, random: &mut Random) {
    let bytes = kind.bits() as usize / 8;
    for element in memory.chunks_mut(bytes) {
        let value = match kind {
            Kind::Float { exponent, fraction } => {
                let one = (1u64 << (exponent - 1)) - 1;
                let sign = random.below(2) << (exponent + fraction);
                let fields = match block % 8 {
                    0 => one..one + 1,
                    1 | 2 => one - 3..one + 3,
                    3 => one - 12..one + 6,
                    4 => 0..4,
                    5 => (one / 2).saturating_sub(12)..one / 2 + 2,
                    6 => one + one / 2 - 2..one + one / 2 + 1,
                    _ => 0..2 * one + 1,
                };
                let field = fields.start + random.below(fields.end - fields.start);
                let value = sign | field << fraction | random.below(1 << fraction);
                match block / 8 {
                    1 if random.below(4) > 0 => sign,
                    2 if random.below(16) == 0 => kind.draw(random),
                    _ => value,
                }
            }
            _ if block.is_multiple_of(2) => random.next(),
            _ => kind.draw(random),
        };
        element.copy_from_slice(&value.to_le_bytes()[..bytes]);
    }
}
