//! The divergence analysis, on kernels whose answers follow from reading them.

use warpcheck_ir::Uniformity::{self, Block, Varying, Warp};
use warpcheck_ir::{Divergence, Kernel, Op, Pc, Program, Unit};

/// In `body`, `t` is the thread's index, `n` and `a` are arguments, `v` is a varying predicate and `u` a uniform one.
fn kernel(body: &str) -> Kernel {
    let text = format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n.func f() {{ membar.gl; ret; }}\n\
         .entry k(.param .u32 count, .param .u64 data) {{\n.local .b32 slot;\n\
         .reg .b32 t, n, x, i; .reg .b64 a, b; .reg .pred v, u, p;\n\
         mov.u32 t, %tid.x; ld.param.u32 n, [count]; ld.param.u64 a, [data];\n\
         setp.lt.u32 v, t, n; setp.eq.u32 u, n, 7; mov.u32 x, 0; mov.u32 i, 0;\n{body}\nst.global.u32 [a], x;\nret;\n}}\n"
    );
    let module = ptx::parse(&text).unwrap();
    Program::link(vec![Unit::new("test".into(), text, module)]).unwrap().kernel("k").unwrap().unwrap()
}

#[test]
fn a_value_is_as_uniform_as_all_that_decides_it() {
    let cases: &[(&str, Uniformity)] = &[
        ("mov.u32 i, %ctaid.x; add.u32 x, n, i;", Block),
        ("shr.u32 x, t, 5;", Varying),
        ("@u mov.u32 x, 1;", Block),
        ("@v mov.u32 x, 1;", Varying),
        ("vote.sync.ballot.b32 x, v, -1;", Warp),
        ("vote.sync.ballot.b32 x, v, t;", Varying),
        ("shfl.sync.idx.b32 x, t, n, 31, -1;", Warp),
        ("shfl.sync.idx.b32 x, t, 0, 0x101f, -1;", Varying),
        ("bar.red.popc.u32 x, 0, v;", Block),
        ("activemask.b32 x;", Varying),
        ("frobnicate.b32 x;", Varying),
        // Memory.
        ("ld.u32 x, [a];", Block),
        ("ld.volatile.global.u32 x, [a];", Varying),
        ("atom.global.add.u32 x, [a], 1;", Varying),
        ("st.local.u32 [slot], t; ld.local.u32 x, [slot];", Varying),
        ("cvta.local.u64 b, slot; st.u32 [b], t; ld.u32 x, [b];", Varying),
        ("L: atom.global.cas.b32 i, [a], 0, 1; setp.ne.u32 p, i, 0; @p bra L; ld.global.u32 x, [a+4];", Varying),
        // Branches, and two sides that meet before the rejoin point.
        ("@u bra E; mov.u32 x, 1; E:", Block),
        ("@v bra E; mov.u32 x, 1; E:", Varying),
        ("@v bra M; mov.u32 i, 1; @u bra E; M: mov.u32 x, i; st.global.u32 [a], x; E: mov.u32 x, 0;", Varying),
        // A count is uniform in its loop, and after it only if all threads leave in one turn.
        ("L: add.u32 x, x, 1; setp.lt.u32 p, x, n; @p bra L;", Block),
        ("L: add.u32 x, x, 1; setp.lt.u32 p, x, t; @p bra L;", Varying),
        ("L: add.u32 x, x, 1; st.global.u32 [a], x; setp.lt.u32 p, x, t; @p bra L; mov.u32 x, 0;", Block),
        ("L: add.u32 x, x, 1; @v bra N; @u bra B; N: setp.lt.u32 p, x, n; @p bra L; B:", Varying),
        (
            "O: mov.u32 x, 0; L: add.u32 x, x, 1; setp.lt.u32 p, x, n; @p bra L;
             add.u32 i, i, 1; setp.lt.u32 p, i, t; @p bra O; mov.u32 x, 0;",
            Block,
        ),
        // Threads leave the inner loop in different turns, and rejoin only after the outer one.
        (
            "O: mov.u32 x, 0; L: add.u32 x, x, 1; @u bra E; setp.lt.u32 p, x, t; @p bra L;
             st.global.u32 [a], x; @u bra O; E: mov.u32 x, 0;",
            Varying,
        ),
    ];
    for (body, expected) in cases {
        let kernel = kernel(body);
        let x = kernel.register_names.iter().find(|named| named.name == "x").unwrap();
        assert_eq!(Divergence::of(&kernel).value(x.value.reg), *expected, "{body}");
    }
}

#[test]
fn threads_arrive_together_unless_a_branch_or_a_caller_has_parted_them() {
    let cases: &[(&str, Uniformity)] = &[
        ("@u bra E; call f; E:", Block),
        ("@v bra E; call f; E:", Varying),
        ("@v bra E; mov.u32 x, 1; E: call f;", Block),
        ("@v ret; call f;", Block),
        ("vote.sync.any.pred p, v, -1; @p bra E; call f; E:", Warp),
        ("L: call f; add.u32 i, i, 1; setp.lt.u32 p, i, t; @p bra L;", Varying),
    ];
    for (body, expected) in cases {
        let kernel = kernel(body);
        let fence = (0..).map(Pc).find(|&pc| matches!(kernel[pc].op, Op::Fence(_))).unwrap();
        assert_eq!(Divergence::of(&kernel).arrival(fence), *expected, "{body}");
    }
}
