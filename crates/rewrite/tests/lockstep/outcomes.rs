//! Which small kernels are changed, which need nothing, and which are left alone.

use warpcheck_rewrite::{Obstacle, Outcome, harden};

/// `%a` and `%b` point to the thread's own word behind each argument, and `%own` to its word of shared `s`.
fn module(body: &str) -> String {
    format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n.extern .func elsewhere();
        .entry k(.param .u64 one, .param .u64 other) {{
        .reg .b32 %t, %base, %own, %x, %y, %z; .reg .b64 %one, %other, %a, %b; .reg .pred %p, %q;
        .shared .b32 s[256]; .shared .b32 u[256];
        ld.param.u64 %one, [one]; ld.param.u64 %other, [other]; mov.u32 %t, %tid.x;
        mad.wide.u32 %a, %t, 4, %one; mad.wide.u32 %b, %t, 4, %other; mov.u32 %base, s; mad.lo.u32 %own, %t, 4, %base;
        {body}
        ret; }}"
    )
}

/// What is not changed must be the same to the byte.
fn outcome(body: &str) -> Outcome {
    let text = module(body);
    let mut hardened = harden(&text, |_| true).unwrap();
    let outcome = hardened.kernels.remove(0).outcome;
    assert_eq!(hardened.text != text, matches!(outcome, Outcome::Changed(_)), "{body}");
    outcome
}

/// It makes any kernel need a barrier.
const TALK: &str = "st.shared.u32 [%own], %t; ld.shared.u32 %z, [%own+4];";

#[test]
fn what_is_private_in_every_launch_needs_nothing() {
    for body in [
        "ld.global.u32 %x, [%a]; st.global.u32 [%a], %x;",
        "ld.global.nc.u32 %x, [%b+4]; st.global.u32 [%a], %x;",
        "ld.shared.u32 %x, [%own+128]; st.shared.u32 [%own], %x;",
        "st.shared.u32 [%own], %t; ld.shared.u32 %x, [u+4]; st.global.u32 [%a], %x;",
        "st.shared.u32 [%own], %t; bar.sync 0; ld.shared.u32 %x, [%own+4];",
        "st.shared.u32 [%own], %t; bar.warp.sync -1; ld.shared.u32 %x, [%own+4];",
        "red.global.add.u32 [%one], 1; atom.global.add.u32 %x, [%other], 1;",
    ] {
        assert_eq!(outcome(body), Outcome::NeedsNothing, "{body}");
    }
}

#[test]
fn what_some_launch_shares_gets_a_barrier() {
    for body in [
        // The arguments may overlap.
        "ld.global.u32 %x, [%b]; st.global.u32 [%a], %x;",
        // In a block of 16 by 2, two lanes have one `threadIdx.x`.
        "mov.u32 %y, %tid.y; ld.global.u32 %x, [%a]; st.global.u32 [%a], %x;",
        "ld.shared.u32 %x, [%own+124]; st.shared.u32 [%own], %x;",
        "ld.shared.v2.u32 {%x, %y}, [%own]; st.shared.u32 [%own], %x;",
        "st.shared.u32 [%own], %t; bar.warp.sync 0xffff; ld.shared.u32 %x, [%own+4];",
        "red.global.add.u32 [%one], 1; atom.global.add.u32 %x, [%one], 0; st.shared.u32 [%own], %x;",
    ] {
        assert!(matches!(outcome(body), Outcome::Changed(additions) if additions.barriers == 1), "{body}");
    }
}

#[test]
fn a_loop_that_may_wait_for_another_lane_is_left_alone() {
    let lock = "L: atom.global.cas.b32 %x, [%one], 0, 1; setp.ne.u32 %p, %x, 0; @%p bra L;";
    for body in [
        &format!("{lock} atom.global.exch.b32 %y, [%one], 0;"),
        &format!("{lock} membar.gl; st.global.u32 [%one], 0;"),
        // A ticket lock, a semaphore, and a lock in one bit of a word.
        "atom.global.add.u32 %y, [%one], 1; L: ld.volatile.global.u32 %x, [%other]; setp.ne.u32 %p, %x, %y; @%p bra L;
         red.global.add.u32 [%other], 1;",
        "L: atom.global.add.u32 %x, [%one], -1; setp.gt.s32 %p, %x, 0; @%p bra M; red.global.add.u32 [%one], 1; bra L;
         M: red.global.add.u32 [%one], 1;",
        "ld.global.u32 %x, [%one]; L: and.b32 %y, %x, -2; atom.global.cas.b32 %x, [%one], %y, 1;
         setp.ne.u32 %p, %x, %y; @%p bra L; red.global.and.b32 [%one], -2;",
        // Lane 0 waits for lane 1.
        &format!(
            "setp.ne.u32 %q, %t, 0; @%q bra M; {lock} M: setp.ne.u32 %p, %t, 1; @%p bra N; st.global.u32 [%one], 0; N:"
        ),
    ] {
        assert_eq!(outcome(&format!("{body} {TALK}")), Outcome::LeftAlone(Obstacle::WaitingLoop, None), "{body}");
    }
}

#[test]
fn a_loop_that_waits_for_no_lane_is_hardened() {
    for body in [
        "ld.global.u32 %x, [%one]; L: mov.u32 %y, %x; atom.global.cas.b32 %x, [%one], %y, %t; setp.eq.u32 %p, %x, %y;
         @!%p bra L; st.global.u32 [%one], 0;",
        "L: st.volatile.shared.u32 [u], %t; ld.volatile.shared.u32 %x, [u]; setp.ne.u32 %p, %x, %t; @%p bra L;
         st.volatile.shared.u32 [u], 0;",
        "L: atom.global.add.u32 %x, [%one], 1; setp.lt.u32 %p, %x, 99; @%p bra L; st.global.u32 [%b], 0;",
        "mov.u32 %y, 0; L: add.u32 %y, %y, 1; ld.volatile.shared.u32 %x, [u]; setp.lt.u32 %p, %y, %x; @%p bra L;
         st.volatile.shared.u32 [u], 0;",
        // Warps contend for this lock, but no two lanes of one.
        "setp.ne.u32 %q, %t, 0; @%q bra M; L: atom.global.cas.b32 %x, [%one], 0, 1; setp.ne.u32 %p, %x, 0; @%p bra L;
         M: @%q bra N; atom.global.exch.b32 %y, [%one], 0; N:",
    ] {
        assert!(matches!(outcome(&format!("{body} {TALK}")), Outcome::Changed(_)), "{body}");
    }
}

#[test]
fn what_cannot_be_followed_is_named() {
    let obstacle = |body| match outcome(&format!("{body} {TALK}")) {
        Outcome::LeftAlone(obstacle, _) => obstacle,
        other => panic!("{body}: {other:?}"),
    };
    assert_eq!(obstacle("call elsewhere;"), Obstacle::CallsOtherModule(Some("elsewhere".into())));
    assert_eq!(obstacle("mbarrier.arrive.shared.b64 _, [u];"), Obstacle::Instruction("mbarrier".into()));
    assert_eq!(obstacle("setp.eq.u32 %p, %t, 0; @%p bar.warp.sync -1;"), Obstacle::Guarded("bar".into()));
}

#[test]
fn hardening_twice_is_hardening_once_however_the_text_is_laid_out() {
    let text = module(&format!("/* é; {{ */ setp.eq.u32 %p, %t, 0; @%p bra L; {TALK} vote // ;\n.any.pred %q, %p; L:"));
    for text in [text.replace('\n', "\r\n"), text.replace(".version 8.0", ".version 4.3"), text] {
        let once = harden(&text, |_| true).unwrap().text;
        assert!(once.contains(".sync.any") && ptx::parse(&once).unwrap().version >= (6, 2), "{once}");
        assert_eq!(harden(&once, |_| true).unwrap().text, once);
    }
}
