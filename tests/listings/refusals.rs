use crate::{FERMI, TESLA, listing, on_text};

#[track_caller]
fn assert_refused(text: &str, words: &[&str]) {
    let outcome = on_text("check", text, "--arg i32[1]");
    assert_eq!((outcome.status, &outcome.json["verdict"]), (2, &"incomplete".into()), "{}", outcome.stderr);
    let gaps = outcome.json["gaps"].to_string();
    assert!(words.iter().all(|word| gaps.contains(word)), "{words:?} are not all in {gaps}");
}

#[test]
fn what_is_not_modelled_is_refused_by_name_only_if_a_lane_reaches_it() {
    assert_refused(
        &listing(FERMI, "NOP; FFMA.FTZ R0, R1, 1.5, R2; EXIT"),
        &["`FFMA.FTZ` is not modelled", "\"line\":4"],
    );
    assert_refused(&listing(FERMI, "IADD.SAT R0, R1, R2; EXIT"), &["`IADD.SAT`"]);
    assert_refused(&listing(FERMI, "S2R R0, SR_VirtId; EXIT"), &["`SR_VirtId`"]);
    assert_refused(&listing(TESLA, "MVC R0, c [0x1] [0x2]"), &["word 2 of constant bank 1", "--constants"]);
    assert_refused(&listing(TESLA, "R2G.U32.U32 g [0x4], R0"), &["a write to the arguments is not modelled"]);
    assert_refused(&listing(FERMI, "NOP"), &["past the end of the listing"]);
    assert_refused(&listing(FERMI, "MOV R4, c [0x0] [0x20]; LD.CG R6, [R4]"), &["past the end of the listing"]);
    assert_refused(&listing(FERMI, "CAL 0x0; EXIT"), &["past the limit of 4096"]);
    assert_eq!(on_text("check", &listing(FERMI, "@!pt MUFU.RCP R0, R1; EXIT; TEX R0"), "").status, 0);
}

#[test]
fn a_malformed_listing_gets_its_line_and_cause() {
    let good = listing(FERMI, "NOP; EXIT");
    assert_refused(&listing(FERMI, "NOP; BRA 0x44"), &["line 4", "no instruction is at 0x44"]);
    assert_refused(&listing(FERMI, "IADD R0, R1"), &["line 3", "takes 3 operands"]);
    assert_refused(&listing(FERMI, "MOV R0, Qé"), &["line 3", "`Qé` is not an operand"]);
    assert_refused(&listing(FERMI, "MOV R0, c [0x0] [0x28]"), &["line 3", "byte 8 of the arguments"]);
    assert_refused(&good.replace("EXIT;", "EX"), &["line 4", "does not end with `;`"]);
    assert_refused(&good.replace("0008", "0000"), &["line 4", "does not come after"]);
    assert_refused(&good.replace("code for sm_20", ""), &["line 2", "must come first"]);
    assert_refused(&good.replace("Function : k", ""), &["line 3", "Function : NAME"]);
    assert_refused(&good.replace(": k", ": _Z1kPii"), &["the kernel takes 2, not 1"]);
    assert_refused(&(good + &listing(TESLA, "RET")), &["line 6", "already came for sm_20"]);
    assert_refused(&listing(35, "EXIT"), &["line 1", "sm_35"]);
    assert_refused("", &["expected `code for sm_NN`"]);
}

#[test]
fn a_pop_with_nothing_to_pop_is_a_fault() {
    let outcome = on_text("run", &listing(FERMI, "SSY 0x10; BRK; EXIT"), "");
    assert_eq!(outcome.status, 1);
    assert!(outcome.stderr.contains("`BRK` with no `PBK`"), "{}", outcome.stderr);
}
