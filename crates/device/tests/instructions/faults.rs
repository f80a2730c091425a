//! What the checks make of matrix instructions that are used wrongly. A GPU cannot say: the ISA leaves it undefined.

use report::Mode;

use crate::kernels::Kernel;
use crate::run;

const MOVE: &str = "movmatrix.sync.aligned.m8n8.trans.b16 d0, a0";
const LOAD: &str = "wmma.load.a.sync.aligned.row.m16n16k16.shared.f16 d8_b32";
const PRODUCT: &str = "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 d4_f32, a2_f16, b1_f16, c4_f32";

/// Gives lane 4 an undefined `register`, which is in row 1 of A, or column 1 of B. Then some `lanes` branch on `result`.
fn branch_on(result: &str, lanes: &str, register: &str) -> String {
    format!(
        "setp.eq.u32 p, lane, 4; @p shfl.sync.idx.b32 {register}, {register}, 0, 31, 16; {PRODUCT};
         setp.{lanes}; @!p bra end; setp.eq.u32 p, {result}, 5; @p st.shared.b32 [own_shared], 0; end: mov.b32 word, 0"
    )
}

#[test]
fn misuse_of_a_matrix_instruction_is_found() {
    let half = "setp.lt.u32 p, lane, 16";
    for (form, kind) in [
        (format!("{half}; @p {MOVE}; @!p {MOVE}"), "BarrierDivergence"),
        (format!("{half}; @p {MOVE}"), "BarrierDivergence"),
        (format!("{half}; @p exit; {MOVE}"), "BarrierDivergence"),
        (format!("st.shared.b32 [own_shared], a0; {LOAD}, [shared_tile]"), "LockstepRace"),
        (format!("{LOAD}, [shared_tile]; st.shared.b32 [own_shared], a0"), "LockstepRace"),
        (format!("{LOAD}, [shared_tile+3616]"), "OutOfBounds"),
        (format!("{LOAD}, [shared_tile], 20"), "Misaligned"),
        (branch_on("d1", "eq.u32 p, lane, 7", "a0"), "InactiveLaneRead"),
        (branch_on("d3", "eq.u32 p, lane, 28", "b0"), "InactiveLaneRead"),
    ] {
        let finding = run(&Kernel::named(&form), Mode::Check).err().unwrap_or_default();
        assert!(finding.contains(&format!("kind: {kind}")), "`{form}` gave `{finding}`, not {kind}");
    }
}

#[test]
fn an_undefined_element_reaches_only_its_own_row_or_column() {
    for form in [branch_on("d0", "gt.u32 p, lane, 7", "a0"), branch_on("d2", "ge.u32 p, lane, 0", "b0")] {
        // The undefined results are not stored, since the host would read them.
        let form = format!("{form}; exit");
        assert_eq!(run(&Kernel::named(&form), Mode::Check).err(), None, "{form}");
    }
}

#[test]
fn what_is_not_modelled_is_refused_by_name() {
    for instruction in [
        "mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e2m1.f32 d4_f32, a4_b32, b2_b32, c4_f32",
        "ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 d2_b32, [shared_row]",
        "tcgen05.fence::before_thread_sync ",
        "tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [shared_row]",
        "cp.async.bulk.global.shared::cta.bulk_group.cp_mask [own], [shared_row], 16, word",
        "st.async.release.gpu.global.u32 [own], word",
    ] {
        let name = instruction.split(' ').next().unwrap();
        let refusal = run(&Kernel::named(instruction), Mode::Run).err().unwrap_or_default();
        assert!(refusal.contains(&format!("`{name}` is not modelled")), "{refusal}");
    }
}
