// Loads NVRTC's cubin, and then one that nvJitLink makes of another and of nvcc's.
#include <cuda.h>
#include <nvrtc.h>

#include <cassert>
#include <cstdio>
#include <vector>

// Its header comes only with the library, which a link of PTX does not need.
extern "C" {
int nvJitLinkCreate(void**, unsigned, const char**);
int nvJitLinkAddData(void*, int, const void*, size_t, const char*);
int nvJitLinkAddFile(void*, int, const char*);
int nvJitLinkComplete(void*);
int nvJitLinkGetErrorLogSize(void*, size_t*);
int nvJitLinkGetLinkedCubinSize(void*, size_t*);
int nvJitLinkGetLinkedCubin(void*, void*);
int nvJitLinkDestroy(void**);
}
const int CUBIN = 1;

const char* options[] = {"-arch=sm_80", "-rdc=true"};

std::vector<char> compile(const char* source) {
    nvrtcProgram program;
    size_t size;
    assert(!nvrtcCreateProgram(&program, source, "k.cu", 0, nullptr, nullptr));
    assert(!nvrtcCompileProgram(program, 2, options) && !nvrtcGetCUBINSize(program, &size));
    std::vector<char> cubin(size);
    assert(!nvrtcGetCUBIN(program, cubin.data()) && !nvrtcDestroyProgram(&program));
    return cubin;
}

int run(const std::vector<char>& cubin) {
    CUmodule module;
    CUfunction kernel;
    CUdeviceptr out;
    void* arguments[] = {&out};
    int result;
    assert(!cuModuleLoadData(&module, cubin.data()) && !cuModuleGetFunction(&kernel, module, "k"));
    assert(!cuMemAlloc(&out, 4) && !cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    assert(!cuMemcpyDtoH(&result, out, 4));
    return result;
}

int main() {
    CUcontext context;
    assert(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
    int alone = run(compile("extern \"C\" __global__ void k(int* out) { *out = 21; }"));

    auto caller = compile("__device__ int twice(int); extern \"C\" __global__ void k(int* out) { *out = twice(21); }");
    void* link;
    size_t size;
    assert(!nvJitLinkCreate(&link, 1, options) && !nvJitLinkAddData(link, CUBIN, caller.data(), caller.size(), "k"));
    assert(nvJitLinkComplete(link) && !nvJitLinkGetErrorLogSize(link, &size) && size > 20);
    assert(!nvJitLinkDestroy(&link) && !link);

    assert(!nvJitLinkCreate(&link, 1, options) && !nvJitLinkAddData(link, CUBIN, caller.data(), caller.size(), "k"));
    assert(!nvJitLinkAddFile(link, CUBIN, "twice.cubin") && !nvJitLinkComplete(link));
    assert(!nvJitLinkGetLinkedCubinSize(link, &size));
    std::vector<char> linked(size);
    assert(!nvJitLinkGetLinkedCubin(link, linked.data()) && !nvJitLinkDestroy(&link));
    printf("%d %d\n", alone, run(linked));
}
