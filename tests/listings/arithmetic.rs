use crate::{FERMI, TESLA, buffer, listing, on_text};

const INPUTS: [u32; 8] = [0, 1, 5, 0x8001, 0x1234_fedc, 0x7fff_ffff, 0x8000_0000, 0xffff_ffff];

/// Code that leaves in R6 what the function makes of R2 and R3.
type Case = (&'static str, fn(u32, u32) -> u32);

fn mask(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

fn low(value: u32) -> i32 {
    (value as i16).into()
}

/// Each thread takes one pair of inputs, and stores a result for each case.
fn hold(arch: u32, cases: &[Case]) {
    let bytes = 4 * cases.len();
    let mut code = match arch {
        TESLA => format!("I2I.U32.U16 R0, R0L; IMUL32I.U16.U16 R4, R0L, {bytes:#x}; IADD R4, g [0x4], R4;"),
        _ => format!("MOV R1, c [0x1] [0x100]; S2R R0, SR_Tid_X; IMAD R4, R0, {bytes:#x}, c [0x0] [0x20];"),
    };
    for (index, input) in INPUTS.iter().enumerate() {
        for (register, select) in [("R2", "SHR R6, R0, 0x3"), ("R3", "LOP.AND R6, R0, 0x7")] {
            code += &match arch {
                TESLA => format!("{select}; ISET.C0 o [0x7f], R6, {index:#x}, EQ; MVI {register} (C0.NE), {input:#x};"),
                _ => format!("{select}; ISETP.EQ.AND P0, pt, R6, {index:#x}, pt; @P0 MOV32I {register}, {input:#x};"),
            };
        }
    }
    let store = if arch == TESLA { "GST.U32 global14 [R4], R6" } else { "ST [R4], R6" };
    code.extend(cases.iter().map(|(case, _)| format!("MOV R6, 0x0; {case}; {store}; IADD32I R4, R4, 0x4;")));
    let options = format!("--block 64 --arg u32[{}]", 64 * cases.len());
    let results = buffer(&on_text("run", &listing(arch, &(code + "RET")), &options));
    for (thread, row) in results.chunks(cases.len()).enumerate() {
        let a = INPUTS[thread / 8];
        let b = INPUTS[thread % 8];
        for ((case, reference), &result) in cases.iter().zip(row) {
            assert_eq!(result as u32, reference(a, b), "{case} with {a:#x} and {b:#x}");
        }
    }
}

#[test]
fn tesla() {
    hold(
        TESLA,
        &[
            ("IADD R6, -R2, R3", |a, b| b.wrapping_sub(a)),
            ("IADD.C1 R7, R2, R3; IADD.CARRY1 R6, R124, R124", |a, b| a.overflowing_add(b).1.into()),
            ("IADD.C2 o [0x7f], R2, -R3; MVI R6 (C2.LT), 0x1", |a, b| ((a as i32) < b as i32).into()),
            ("IADD.C2 o [0x7f], R2, -R3; MVI R6 (C2.CARRY), 0x1", |a, b| (a >= b).into()),
            ("IADD.U16.C0 R6H, R2L, R3H; MVI.U16 R6L (C0.SIGN), 0x7", |a, b| {
                let sum = (a as u16).wrapping_add((b >> 16) as u16);
                (u32::from(sum) << 16) | (u32::from(sum >> 15) * 7)
            }),
            (
                "IMUL.U16.U16 R6, R2L, R3H; IMAD.U16 R6, R2H, R3L, R6; SHL R6, R6, 0x10; IMAD.U16 R6, R2L, R3L, R6",
                u32::wrapping_mul,
            ),
            ("IMUL32.S16.S16 R6, R2L, R3L", |a, b| (low(a) * low(b)) as u32),
            ("IMUL.HI.U24.U24 R6, R2, R3", |a, b| ((u64::from(a & 0xff_ffff) * u64::from(b & 0xff_ffff)) >> 16) as u32),
            ("IMAD.S24 R6, R2, R3, -R2", |a, b| {
                ((a << 8) as i32 >> 8).wrapping_mul((b << 8) as i32 >> 8).wrapping_sub(a as i32) as u32
            }),
            ("ISET R6, R2, R3, LE", |a, b| mask(a <= b)),
            ("ISET.S32 R6, R2, R3, GT", |a, b| mask(a as i32 > b as i32)),
            ("IMIN.S32 R6, R2, R3", |a, b| (a as i32).min(b as i32) as u32),
            ("IMAX R6, R2, R3", u32::max),
            ("ISAD.S32 R6, R2, R3, R2", |a, b| (a as i32).abs_diff(b as i32).wrapping_add(a)),
            ("LOP.PASS_B R6, R2, ~R3", |_, b| !b),
            ("LOP.XOR.U16 R6L, R2H, R3L", |a, b| (a >> 16 ^ b) & 0xffff),
            ("SHR R6, R2, R3", u32::unbounded_shr),
            ("SHR.S32 R6, R2, R3", |a, b| (a as i32).unbounded_shr(b) as u32),
            ("I2I.U32.S32 R6, |R2|", |a, _| (a as i32).unsigned_abs()),
            ("I2I.S32.S16 R6, R2L", |a, _| low(a) as u32),
            ("I2I.U32.U16.BEXT R6, R2H", |a, _| a >> 16 & 0xff),
            ("LST.U32 local [0x8], R2; LLD.S8 R6, local [0x9]", |a, _| (a >> 8) as i8 as u32),
            (
                "R2A A1, R0, 0x3; ADA A1, A1, 0x40; R2G.U32.U32 g [A1+++0x1], R2; R2G.U16.U16 g [A1+0x0], R3H;
              ADA A2, A1, 0xfffc; IADD R6, g [A2+0x0], R124; I2I.U32.U16 R7, g [A2+0x2].U16; LOP.XOR R6, R6, R7",
                |a, b| a ^ b >> 16,
            ),
            (
                "GST.U32 global14 [R4], R2; GRED.IMIN.S32 global14 [R4], R3; GATOM.EXCH.U32 R6, global14 [R4], R2",
                |a, b| (a as i32).min(b as i32) as u32,
            ),
        ],
    );
}

#[test]
fn fermi() {
    fn wide(high: u32, low: u32) -> i64 {
        (u64::from(high) << 32 | u64::from(low)) as i64
    }
    hold(
        FERMI,
        &[
            ("IADD R6, R2, 0xfffff", |a, _| a.wrapping_sub(1)),
            ("IADD32I R6, R2, 0xfffff", |a, _| a.wrapping_add(0xfffff)),
            ("IADD R7.CC, R2, -R3; IADD.X R6, R3, -R2", |a, b| (wide(b, a).wrapping_sub(wide(a, b)) >> 32) as u32),
            ("IADD RZ.CC, R2, -R3; ISETP.LE.X.AND P0, pt, R3, R3, pt; @P0 MOV R6, 0x1", |a, b| (a <= b).into()),
            ("IADD RZ.CC, R2, -R3; ISET.GT.X.AND R6, R3, R2, pt", |a, b| mask(wide(b, a) > wide(a, b))),
            ("IMUL.HI R6, R2, R3", |a, b| ((i64::from(a as i32) * i64::from(b as i32)) >> 32) as u32),
            ("IMAD.U32.U32 R7.CC, R2, R3, R2; IMAD.U32.U32.HI.X R6, R2, R3, RZ", |a, b| {
                ((u64::from(a) * u64::from(b) + u64::from(a)) >> 32) as u32
            }),
            ("IMAD R6, -R2, R3, R2", |a, b| a.wrapping_sub(a.wrapping_mul(b))),
            ("ISCADD R6, R2, -R3, 0x4", |a, b| (a << 4).wrapping_sub(b)),
            ("IMNMX.U32 R6, R2, R3, !pt", u32::max),
            ("ICMP.LT R6, R2, 0x9, R3", |a, b| if (b as i32) < 0 { a } else { 9 }),
            ("ISETP.LT.U32.AND P0, P1, R2, R3, pt; SEL R6, R2, R3, P1", u32::max),
            (
                "ISETP.EQ.AND P0, pt, R2, RZ, pt; ISETP.EQ.OR P1, pt, R3, RZ, P0; PSETP.XOR.AND P0, pt, P0, P1, pt; @P0 MOV R6, 0x1",
                |a, b| (a != 0 && b == 0).into(),
            ),
            ("SHL.W R6, R2, R3", u32::wrapping_shl),
            ("SHR R6, R2, R3", |a, b| (a as i32).unbounded_shr(b) as u32),
            ("BFE R6, R2, 0x808", |a, _| (a >> 8) as i8 as u32),
            ("BFE.U32.BREV R6, R2, 0x2000", |a, _| a.reverse_bits()),
            ("BFI R6, R2, 0x40c, R3", |a, b| b & !0xf000 | (a & 15) << 12),
            ("POPC R6, R2, ~R3", |a, b| (a & !b).count_ones()),
            ("FLO.U32 R6, R2", |a, _| a.checked_ilog2().unwrap_or(!0)),
            ("PRMT R6, R2, 0x5410, R3", |a, b| a & 0xffff | b << 16),
            ("I2I.S32.S8 R6, R2.B1", |a, _| (a >> 8) as i8 as u32),
            ("I2I.U8.S32.SAT R6, R2", |a, _| (a as i32).clamp(0, 255) as u32),
            ("IADD R7, R1, -0x8; STL.64 [R7], R2; LDL.U16 R6, [R7+0x6]", |_, b| b >> 16),
            ("ST [R4], R2; ATOM.CAS R7, [R4], R3, RZ; LD.CG R6, [R4]", |a, b| if a == b { 0 } else { a }),
        ],
    );
}
