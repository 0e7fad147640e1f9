//! Finding the driver's functions by name and version, and refusing its private tables.

use std::env;
use std::sync::Once;

use crate::abi::constants::{lookup_flag, lookup_result};
use crate::abi::{Code, Out, Result, Text, Value, call, ensure, entry_points};
use crate::device::CUDA_VERSION;
use crate::report;

/// The releases in which supported functions got a new symbol. A name's first mention gives it `_v2`.
#[rustfmt::skip]
const REVISIONS: &[(i32, &str)] = &[
    (3020, "cuDeviceTotalMem cuModuleGetGlobal cuMemGetInfo cuMemAlloc cuMemAllocPitch cuMemFree \
        cuMemGetAddressRange cuMemAllocHost cuMemHostGetDevicePointer cuMemcpyHtoD \
        cuMemcpyDtoH cuMemcpyDtoD cuMemcpyDtoA cuMemcpyAtoD cuMemcpyHtoA cuMemcpyAtoH \
        cuMemcpyAtoA cuMemcpy2D cuMemcpy2DUnaligned cuMemcpy3D cuMemcpyHtoDAsync \
        cuMemcpyDtoHAsync cuMemcpyDtoDAsync cuMemcpyHtoAAsync cuMemcpyAtoHAsync \
        cuMemcpy2DAsync cuMemcpy3DAsync cuMemsetD8 cuMemsetD16 cuMemsetD32 cuMemsetD2D8 \
        cuMemsetD2D16 cuMemsetD2D32 cuArrayCreate cuArrayGetDescriptor cuArray3DCreate \
        cuArray3DGetDescriptor cuCtxCreate"),
    (4000, "cuCtxDestroy cuCtxPushCurrent cuCtxPopCurrent cuStreamDestroy cuEventDestroy"),
    (6050, "cuLinkCreate cuLinkAddData cuLinkAddFile cuMemHostRegister"),
    (10010, "cuStreamBeginCapture"),
    (11000, "cuDevicePrimaryCtxRelease cuDevicePrimaryCtxSetFlags cuDevicePrimaryCtxReset \
        cuIpcOpenMemHandle cuGraphInstantiate"),
    (11030, "cuStreamGetCaptureInfo"),
    (11040, "cuDeviceGetUuid cuCtxCreate"),
    (11070, "cuStreamWaitValue32 cuStreamWaitValue64 cuStreamWriteValue32 cuStreamWriteValue64 \
        cuStreamBatchMemOp"),
    (12000, "cuGraphAddKernelNode cuGraphKernelNodeGetParams cuGraphKernelNodeSetParams \
        cuGraphExecKernelNodeSetParams cuGraphExecUpdate cuGetProcAddress"),
    (12020, "cuMemPrefetchAsync cuMemAdvise"),
    (12030, "cuStreamGetCaptureInfo cuStreamUpdateCaptureDependencies cuGraphGetEdges \
        cuGraphNodeGetDependencies cuGraphNodeGetDependentNodes cuGraphAddDependencies \
        cuGraphRemoveDependencies cuGraphAddNode"),
    (12050, "cuCtxCreate cuStreamGetCtx"),
    (12080, "cuEventElapsedTime"),
    (13000, "cuCtxGetDevice cuCtxSynchronize cuMemcpyBatchAsync cuMemcpy3DBatchAsync"),
];

/// NVIDIA's compilers ask for a private table, and work without it.
const COMPILERS: [&str; 3] = ["libnvrtc", "libnvJitLink", "libnvvm"];

/// The symbol that a program built with this release of CUDA would link to.
fn symbol(name: &str, version: i32) -> String {
    let is_revised =
        |&&(since, names): &&(i32, &str)| since <= version && names.split(' ').any(|it| it == name);
    match REVISIONS.iter().filter(is_revised).count() {
        0 => name.to_owned(),
        revisions => format!("{name}_v{}", revisions + 1),
    }
}

#[cfg(test)]
crate::abi::tests::declare!(|facts| {
    for (version, name) in REVISIONS.iter().flat_map(|it| it.1.split(' ').map(|name| (it.0, name)))
    {
        facts.assert(format!(
            "std::is_same_v<PFN_{name}_v{version}, decltype(&{})>",
            symbol(name, version)
        ));
    }
});

entry_points!(
    /// A name that is not known gives success, and null.
    #[export(cuGetProcAddress_v2)]
    fn look_up(
        name: Text,
        function: Out<u64>,
        version: i32,
        flags: u64,
        status: Out<u32>,
    ) -> Result {
        let name = name.string()?;
        function.set(0)?;
        ensure(version <= CUDA_VERSION && flags <= lookup_flag::PER_THREAD_DEFAULT_STREAM)?;
        let is_per_thread = flags == lookup_flag::PER_THREAD_DEFAULT_STREAM
            || (flags == 0 && call::is_per_thread());
        let suffixes = if is_per_thread { &["_ptsz", "_ptds", ""][..] } else { &[""] };
        let is_of_driver =
            matches!(name.as_bytes(), [b'c', b'u', b'A'..=b'Z', ..]) && !name.contains('_');
        let symbol = symbol(&name, version);
        let mut candidates = suffixes.iter().filter(|_| is_of_driver);
        let found = candidates.find_map(|suffix| report::own_symbol(&format!("{symbol}{suffix}")));
        status.offer(found.map_or(lookup_result::SYMBOL_NOT_FOUND, |_| lookup_result::SUCCESS));
        function.set(found.unwrap_or(0))
    }

    #[export(cuGetProcAddress)]
    fn look_up_without_status(name: Text, function: Out<u64>, version: i32, flags: u64) -> Result {
        look_up(name, function, version, flags, Out::NULL)?;
        Code::NOT_FOUND.unless(function.get()? != 0)
    }

    #[export(cudaGetDriverEntryPointByVersion; "_ptsz")]
    fn look_up_by_version(
        name: Text,
        function: Out<u64>,
        version: u32,
        flags: u64,
        status: Out<u32>,
    ) -> Result {
        look_up(name, function, version.try_into().map_err(|_| Code::INVALID_VALUE)?, flags, status)
    }

    #[export(cudaGetDriverEntryPoint; "_ptsz")]
    fn look_up_current(name: Text, function: Out<u64>, flags: u64, status: Out<u32>) -> Result {
        look_up(name, function, CUDA_VERSION, flags, status)
    }

    #[export(cuGetExportTable, cudaGetExportTable)]
    fn private_table(table: Out<u64>, _id: Value) -> Result {
        table.set(0)?;
        let caller = call::site().calling_object().unwrap_or_else(|| "the program".into());
        if !COMPILERS.iter().any(|compiler| caller.starts_with(compiler)) {
            let message = format!(
                "{caller} holds NVIDIA's own CUDA runtime, which needs private parts of NVIDIA's driver\n  \
                 rebuild it under `cudrive exec`, which links it with the CPU device's"
            );
            // A program that ignores the error would pass with no kernel run. A library may only be probing.
            static REPORTED: Once = Once::new();
            match env::current_exe().is_ok_and(|program| program.ends_with(&caller)) {
                true => REPORTED.call_once(|| report::bug(message)),
                false => report::warn_once(message),
            }
        }
        Err(Code::NOT_SUPPORTED)
    }
);
