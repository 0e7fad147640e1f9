//! The other names in cuBLAS's headers, so that programs link and load. Each says that it is not supported.

use super::status::Status;
use crate::library;

/// The names lack their `cublas`. The functions ignore their arguments, as C's calling conventions allow.
macro_rules! unsupported {
    (@ $name:ident [$($suffix:literal),*]) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("cublas", stringify!($name), $suffix))]
            extern "C" fn export() -> Status {
                library::unsupported(concat!("cublas", stringify!($name), $suffix));
                Status::NOT_SUPPORTED
            }
        };
    )*};
    ($suffixes:tt $($name:ident)*) => {$(unsupported!(@ $name $suffixes);)*};
}

unsupported! { ["", "_64"]
    Cgbmv_v2 Chbmv_v2 Cher2_v2 Cher2k_v2 Cherk3mEx CherkEx Cherkx Chpmv_v2 Chpr2_v2 Chpr_v2 Csyr2_v2
    Csyr2k_v2 Csyrk3mEx CsyrkEx Csyrkx Ctbmv_v2 Ctbsv_v2 Ctpmv_v2 Ctpsv_v2 Dgbmv_v2 Drotm_v2
    Dsbmv_v2 Dspmv_v2 Dspr2_v2 Dspr_v2 Dsyr2_v2 Dsyr2k_v2 Dsyrkx Dtbmv_v2 Dtbsv_v2 Dtpmv_v2 Dtpsv_v2
    HSHgemvBatched HSHgemvStridedBatched HSSgemvBatched HSSgemvStridedBatched RotEx RotmEx Sgbmv_v2
    Srotm_v2 Ssbmv_v2 Sspmv_v2 Sspr2_v2 Sspr_v2 Ssyr2_v2 Ssyr2k_v2 Ssyrkx Stbmv_v2 Stbsv_v2 Stpmv_v2
    Stpsv_v2 TSSgemvBatched TSSgemvStridedBatched TSTgemvBatched TSTgemvStridedBatched Zgbmv_v2
    Zhbmv_v2 Zher2_v2 Zher2k_v2 Zherkx Zhpmv_v2 Zhpr2_v2 Zhpr_v2 Zsyr2_v2 Zsyr2k_v2 Zsyrkx Ztbmv_v2
    Ztbsv_v2 Ztpmv_v2 Ztpsv_v2
}

// Most of these are cuBLASXt's, and those of the first interface, in `cublas.h`.
unsupported! { [""]
    Alloc Caxpy Ccopy Cdotc Cdotu Cgbmv CgelsBatched Cgemm Cgemv CgeqrfBatched Cgerc Cgeru Chbmv
    Chemm Chemv Cher Cher2 Cher2k Cherk Chpmv Chpr Chpr2 CmatinvBatched Crot Crotg Crotg_v2 Cscal
    Csrot Csscal Cswap Csymm Csyr2k Csyrk Ctbmv Ctbsv Ctpmv Ctpsv Ctpttr Ctrmm Ctrmv Ctrsm Ctrsv
    Ctrttp Dasum Daxpy Dcopy Ddot Dgbmv DgelsBatched Dgemm Dgemv DgeqrfBatched Dger DmatinvBatched
    Dnrm2 Drot Drotg Drotg_v2 Drotm Drotmg Drotmg_v2 Dsbmv Dscal Dspmv Dspr Dspr2 Dswap Dsymm Dsymv
    Dsyr Dsyr2 Dsyr2k Dsyrk Dtbmv Dtbsv Dtpmv Dtpsv Dtpttr Dtrmm Dtrmv Dtrsm Dtrsv Dtrttp Dzasum
    Dznrm2 Free GetError GetLoggerCallback GetVersion Icamax Icamin Idamax Idamin Init Isamax Isamin
    Izamax Izamin LoggerConfigure RotgEx RotmgEx Sasum Saxpy Scasum Scnrm2 Scopy Sdot
    SetKernelStream SetLoggerCallback Sgbmv SgelsBatched Sgemm Sgemv SgeqrfBatched Sger Shutdown
    SmatinvBatched Snrm2 Srot Srotg Srotg_v2 Srotm Srotmg Srotmg_v2 Ssbmv Sscal Sspmv Sspr Sspr2
    Sswap Ssymm Ssymv Ssyr Ssyr2 Ssyr2k Ssyrk Stbmv Stbsv Stpmv Stpsv Stpttr Strmm Strmv Strsm Strsv
    Strttp Uint8gemmBias Xerbla XtCgemm XtChemm XtCher2k XtCherk XtCherkx XtCreate XtCspmm XtCsymm
    XtCsyr2k XtCsyrk XtCsyrkx XtCtrmm XtCtrsm XtDestroy XtDeviceSelect XtDgemm XtDspmm XtDsymm
    XtDsyr2k XtDsyrk XtDsyrkx XtDtrmm XtDtrsm XtGetBlockDim XtGetNumBoards XtGetPinningMemMode
    XtMaxBoards XtSetBlockDim XtSetCpuRatio XtSetCpuRoutine XtSetPinningMemMode XtSgemm XtSspmm
    XtSsymm XtSsyr2k XtSsyrk XtSsyrkx XtStrmm XtStrsm XtZgemm XtZhemm XtZher2k XtZherk XtZherkx
    XtZspmm XtZsymm XtZsyr2k XtZsyrk XtZsyrkx XtZtrmm XtZtrsm Zaxpy Zcopy Zdotc Zdotu Zdrot Zdscal
    Zgbmv ZgelsBatched Zgemm Zgemv ZgeqrfBatched Zgerc Zgeru Zhbmv Zhemm Zhemv Zher Zher2 Zher2k
    Zherk Zhpmv Zhpr Zhpr2 ZmatinvBatched Zrot Zrotg Zrotg_v2 Zscal Zswap Zsymm Zsyr2k Zsyrk Ztbmv
    Ztbsv Ztpmv Ztpsv Ztpttr Ztrmm Ztrmv Ztrsm Ztrsv Ztrttp
}
