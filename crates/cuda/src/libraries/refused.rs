//! The rest of these libraries, so that every program loads. Each ends the run, by name.

use crate::thread::Export;

/// What is not modelled, and then names by their starts, their ends and their middles, in every combination.
macro_rules! refuse_families {
    ($what:literal: $([$($start:ident)+] $ends:tt $middles:tt;)+) => {
        $($(refuse_families!(@middles $what $start $ends $middles);)+)+
    };
    (@middles $what:literal $start:ident $ends:tt [$($middle:ident)+]) => {
        $(refuse_families!(@ends $what $start $middle $ends);)+
    };
    (@ends $what:literal $start:ident $middle:ident [$($end:literal)+]) => {$(
        const _: () = {
            #[unsafe(export_name = concat!(stringify!($start), stringify!($middle), $end))]
            extern "C" fn function() -> ! {
                refuse(concat!(stringify!($start), stringify!($middle)), $what)
            }
        };
    )+};
}

fn refuse(name: &'static str, what: &str) -> ! {
    crate::export::enter(Export::named(name));
    super::refuse(what)
}

refuse_families! {
    "this routine of cuBLAS":
    [cublasS cublasD cublasC cublasZ] ["" "_64"] [dgmm gbmv_v2 symm_v2 symv_v2 syr2_v2 syr2k_v2 syr_v2 syrk_v2 syrkx
        tbmv_v2 tbsv_v2 tpmv_v2 tpsv_v2 trmm_v2 trmv_v2];
    [cublasC cublasZ] ["" "_64"] [hbmv_v2 hemm_v2 hemv_v2 her2_v2 her2k_v2 her_v2 herk_v2 herkx hpmv_v2 hpr2_v2
        hpr_v2];
    [cublasS cublasD] ["" "_64"] [gemmGroupedBatched sbmv_v2 spmv_v2 spr2_v2 spr_v2];
    [cublasC] ["" "_64"] [herk3mEx herkEx syrk3mEx syrkEx];
    [cublas] ["" "_64"] [GemmGroupedBatchedEx RotmEx];
    [cublasS cublasD cublasC cublasZ] [""] [gelsBatched geqrfBatched getrfBatched getriBatched getrsBatched
        matinvBatched tpttr trttp];
    [cublas] [""] [GetEmulationSpecialValuesSupport GetEnvironmentMode GetFixedPointEmulationMantissaBitCountPointer
        GetFixedPointEmulationMantissaBitOffset GetFixedPointEmulationMantissaControl
        GetFixedPointEmulationMaxMantissaBitCount GetLoggerCallback RotgEx RotmgEx SetEmulationSpecialValuesSupport
        SetEnvironmentMode SetFixedPointEmulationMantissaBitCountPointer SetFixedPointEmulationMantissaBitOffset
        SetFixedPointEmulationMantissaControl SetFixedPointEmulationMaxMantissaBitCount Uint8gemmBias Xerbla];
}

refuse_families! {
    "cuBLAS's legacy API, from before `cublas_v2.h`":
    [cublasS cublasD cublasC cublasZ] [""] [axpy copy gbmv gemm gemv rot rotg scal swap symm syr2k syrk tbmv tbsv tpmv
        tpsv trmm trmv trsm trsv];
    [cublasC cublasZ] [""] [dotc dotu gerc geru hbmv hemm hemv her her2 her2k herk hpmv hpr hpr2];
    [cublasS cublasD] [""] [asum dot ger nrm2 rotm rotmg sbmv spmv spr spr2 symv syr syr2];
    [cublasC] [""] [srot sscal];
    [cublasD] [""] [zasum znrm2];
    [cublasS] [""] [casum cnrm2];
    [cublasZ] [""] [drot dscal];
    [cublas] [""] [Icamax Icamin Idamax Idamin Isamax Isamin Izamax Izamin];
}

refuse_families! {
    "cuBLASXt":
    [cublasXtS cublasXtD cublasXtC cublasXtZ] [""] [gemm spmm symm syr2k syrk syrkx trmm trsm];
    [cublasXtC cublasXtZ] [""] [hemm her2k herk herkx];
    [cublasXt] [""] [GetBlockDim GetNumBoards GetPinningMemMode MaxBoards];
}

refuse_families! {
    "this part of cuBLASLt":
    [cublasLt] [""] [EmulationDescCreate EmulationDescDestroy EmulationDescGetAttribute EmulationDescInit_internal
        EmulationDescSetAttribute GroupedMatrixLayoutCreate GroupedMatrixLayoutInit_internal
        MatmulAlgoCapGetAttribute];
}

refuse_families! {
    "this part of cuRAND":
    [curand] [""] [CreatePoissonDistribution DestroyDistribution GenerateBinomial GenerateBinomialMethod
        GetDirectionVectors32 GetDirectionVectors64 GetScrambleConstants32 GetScrambleConstants64];
}
