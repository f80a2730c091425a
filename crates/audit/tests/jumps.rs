//! Polling loops whose way round or way out is not a plain branch. Each listing was written for its test.

use warpcheck_audit::sass::functions;

/// Whether `code`, with `;` between its instructions and labels, polls with no `YIELD`.
fn starves(code: &str) -> bool {
    let line = |(index, text): (usize, &str)| match text.trim() {
        label if label.ends_with(':') => format!("{label}\n"),
        instruction => format!("/*{:04x}*/ {instruction} ;\n", 16 * index),
    };
    let lines: String = code.split(';').enumerate().map(line).collect();
    functions(&format!(".text.k:\n{lines}"))[0].starves()
}

const POLL: &str = ".L_x_0:; LDG.E.STRONG.SYS R0, [R2]; ISETP.NE.AND P0, PT, R0, RZ, PT";

#[test]
fn a_call_of_a_label_leaves_the_loop() {
    assert!(starves(&format!("{POLL}; @P0 CALL.REL.NOINC `(.L_x_1); BRA `(.L_x_0); .L_x_1:; EXIT")));
}

#[test]
fn a_branch_on_divergence_may_fall_through() {
    assert!(starves(&format!("{POLL}; BRA.DIV `(.L_x_1); @!P0 BRA `(.L_x_0); .L_x_1:; EXIT")));
}
