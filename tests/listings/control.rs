use crate::{FERMI, TESLA, buffer, listing, on_text};

/// Leaves the thread's index in R0, and the address of its element in R4 and R5.
const START: &str = "S2R R0, SR_Tid_X; ISCADD R4.CC, R0, c [0x0] [0x20], 0x2; IADD.X R5, RZ, c [0x0] [0x24];";

#[test]
fn tesla_rejoins_at_the_marked_instruction_without_the_lanes_that_returned() {
    let text = include_str!("tesla_paths.sass");
    let options = "--block 8 --arg i32[8]";
    let expected = [-1, 3, -6, 10, -15, 21, 0, 0];
    assert_eq!(buffer(&on_text("check", text, options)), expected);
    assert_eq!(buffer(&on_text("run", &format!("\u{feff}{}", text.replace('\n', "\r\n")), options)), expected);
    assert_eq!(on_text("check", text, &format!("{options} --model volta")).error_kinds(), ["lockstep-race"]);

    // The even lanes take the branch, and so run to their end before the odd ones store anything.
    let apart = text.replace("SSY 0x68", "NOP").replace("SHL.S", "SHL");
    assert_eq!(buffer(&on_text("run", &apart, options)), [0, 3, 0, 10, 0, 21, 0, 0]);

    let trace = on_text("run", text, &format!("{options} --trace")).stderr;
    let at_join: Vec<_> = trace.lines().filter(|line| line.contains("SHL.S")).map(|line| &line[6..20]).collect();
    assert_eq!(at_join, ["00000055 @0x68", "0000002a @0x68", "0000007f @0x68"], "{trace}");
    assert!(trace.contains("waiting: 000000aa@0x40"), "{trace}");
}

#[test]
fn fermi_breaks_continues_and_calls_and_then_has_every_lane_back() {
    let sum = |thread: i64| {
        let rounds = (1..=thread).filter(|round| round % 4 != 0);
        rounds.fold(0, |sum, round| {
            if sum > 40 {
                sum
            } else if round % 2 == 1 {
                2 * sum
            } else {
                sum + round
            }
        })
    };
    let expected: Vec<i64> =
        (0..40).flat_map(|thread| [sum(thread), if thread < 32 { 0xffff_ffff } else { 0xff }]).collect();
    for options in ["", "--branch-order fallthrough-first"] {
        let outcome = on_text("check", include_str!("fermi_loop.sass"), &format!("--block 40 --arg u32[80] {options}"));
        assert_eq!(buffer(&outcome), expected, "{options}");
    }
}

#[test]
fn the_listing_alone_decides_whether_the_sides_rejoin() {
    let together = |before: &str, after: &str| {
        let code = format!(
            "{START} ISETP.LT.AND P0, pt, R0, 0x2, pt; {before}; @P0 BRA 0x38; NOP{after}; NOP{after};
             VOTE.ANY R2, pt, pt; ST.E [R4], R2; EXIT"
        );
        buffer(&on_text("run", &listing(FERMI, &code), "--block 4 --arg i32[4]"))
    };
    assert_eq!(together("NOP", ""), [3, 3, 12, 12]);
    assert_eq!(together("SSY 0x40", ".S"), [15; 4]);
}

#[test]
fn a_uniform_branch_is_taken_by_all_or_none() {
    let code = format!("{START} ISETP.LT.AND P0, pt, R0, 0x28, pt; @P0 BRA.U 0x30; MOV R2, 0x1; ST.E [R4], R2; EXIT");
    let expected: Vec<i64> = (0..64).map(|thread| (thread >= 32).into()).collect();
    assert_eq!(buffer(&on_text("run", &listing(FERMI, &code), "--block 64 --arg i32[64]")), expected);
}

#[test]
fn a_barrier_orders_warps_and_its_absence_is_a_race() {
    let fermi = format!(
        "{START} ISETP.GE.AND P0, pt, R0, 0x3c, pt; SHL R2, R0, 0x2; STS [R2], R0; @P0 EXIT; BAR.RED.POPC RZ, RZ;
         IADD R2, -R2, 0xfc; LDS R3, [R2]; ST.E [R4], R3; EXIT"
    );
    let tesla = "I2I.U32.U16 R1, R0L; R2A A1, R1, 0x2; R2G.U32.U32 g [A1+0x8], R1; IADD32I R2, -R1, 0x3f;
        ISET.C0 o [0x7f], R1, c [0x1] [0x1], GE; RET C0.NE; BAR.ARV.WAIT b0, 0xfff; R2A A2, R2, 0x2;
        G2R.U32 R3, g [A2+0x8].U32; SHL R1, R1, 0x2; IADD R1, g [0x4], R1; GST.U32 global14 [R1], R3";
    let options = "--block 64 --arg i32[60] --constants 1=0,60";
    for text in [listing(FERMI, &fermi), listing(TESLA, tesla)] {
        assert_eq!(buffer(&on_text("run", &text, options)), Vec::from_iter((4..64).rev()));
        let without = text.replace("BAR.RED.POPC RZ, RZ", "NOP").replace("BAR.ARV.WAIT b0, 0xfff", "NOP");
        assert!(on_text("check", &without, options).error_kinds().contains(&"data-race"));
    }
}

#[test]
fn a_barrier_counts_predicates_and_a_shared_lock_loses_no_update() {
    let code = format!(
        "{START} ISETP.EQ.AND P1, pt, R0, RZ, pt; @P1 STS [RZ], RZ; ISETP.LT.AND P2, pt, R0, 0x23, pt;
         BAR.RED.POPC R6, RZ, RZ, P2; SSY 0x68; LDSLK P0, R2, [RZ]; @P0 IADD R2, R2, R6; @P0 STSUL [RZ], R2;
         @!P0 BRA 0x40; NOP.S CC.T; BAR.RED.POPC RZ, RZ; LDS R2, [RZ]; ST.E [R4], R2; EXIT"
    );
    assert_eq!(buffer(&on_text("check", &listing(FERMI, &code), "--block 64 --arg i32[64]")), [35 * 64; 64]);
}

#[test]
fn a_lock_within_a_warp_hangs_if_the_winner_must_wait_for_the_others() {
    let start = "MOV R4, c [0x0] [0x20]; MOV R5, c [0x0] [0x24]; MOV R7, 0x1;";
    let take = "ATOM.E.CAS R2, [R4], RZ, R7; ISETP.NE.AND P0, pt, R2, RZ, pt;";
    let work = "RED.E.ADD [R4+0x4], R7;";
    let free = "ATOM.E.EXCH RZ, [R4], RZ;";
    let run = |code: String| on_text("run", &listing(FERMI, &code), "--arg i32[2]");
    let outside = format!("{start} SSY 0x40; {take} @P0 BRA 0x20; NOP.S; {work} {free} EXIT");
    assert_eq!(run(outside).error_kinds(), ["deadlock"]);
    let by_continue = format!("{start} PBK 0x48; PCNT 0x20; {take} @!P0 BRK; CONT; {work} {free} EXIT");
    assert_eq!(run(by_continue).error_kinds(), ["deadlock"]);
    let inside = format!("{start} {take} @!P0 {work} @!P0 {free} @P0 BRA 0x18; EXIT");
    assert_eq!(buffer(&run(inside)), [0, 32]);
}

#[test]
fn a_loop_closed_by_continue_lets_the_block_that_it_waits_for_run() {
    let code = "MOV R4, c [0x0] [0x20]; MOV R5, c [0x0] [0x24]; S2R R0, SR_CTAid_X; ISETP.EQ.AND P0, pt, R0, 0x3, pt;
        @P0 RED.E.ADD [R4], R0; PCNT 0x28; LD.E.CV R2, [R4]; ISETP.EQ.AND P0, pt, R2, RZ, pt; @P0 CONT; EXIT";
    assert_eq!(buffer(&on_text("check", &listing(FERMI, code), "--grid 4 --block 1 --arg i32[1]")), [3]);
}

#[test]
fn threads_and_blocks_know_their_place_with_pointers_of_either_size() {
    // Element ((block * 3 + y) * 2 + x) gets its own index plus the second argument.
    let tesla = "I2I.U32.U16 R1, R0L; MOV.U16 R2L, g [0x6].U16; IMUL.U16.U16 R2, g [0x2].U16, R2L;
        I2I.U32.U16 R3, R0H; IADD R2, R2, R3; IMAD.U16 R1, g [0x1].U16, R2L, R1; SHL R2, R1, 0x2;
        IADD R2, g [0x4], R2; IADD R1, g [0x5], R1; GST.U32 global14 [R2], R1";
    let fermi = "S2R R0, SR_CTAid_X; S2R R1, SR_Tid_Y; S2R R2, SR_Tid_X; IMAD R0, R0, c [0x0] [0xc], R1;
        IMAD R0, R0, c [0x0] [0x8], R2; ISCADD R2, R0, c [0x0] [0x20], 0x2; IADD R0, R0, c [0x0] [0x24];
        ST [R2], R0; EXIT";
    let wide = tesla.replace("g [0x5]", "g [0x6]");
    for (text, option) in
        [(listing(TESLA, tesla), "--pointer-bytes 4"), (listing(TESLA, &wide), ""), (listing(FERMI, fermi), "")]
    {
        let outcome = on_text("check", &text, &format!("--grid 2 --block 2,3 --arg i32[12] --arg i32=5 {option}"));
        assert_eq!(buffer(&outcome), Vec::from_iter(5..17));
    }
}
