// Arrays, textures and surfaces, through the runtime.
#include "harness.h"

enum Form { PLAIN, FETCH, LAYERED, CUBE, LEVEL };

__global__ void sample(float* out, cudaTextureObject_t texture, Form form, float x, float y, float z) {
    *out = form == PLAIN     ? tex2D<float>(texture, x, y)
           : form == FETCH   ? tex1Dfetch<float>(texture, (int)x)
           : form == LAYERED ? tex2DLayered<float>(texture, x, y, (int)z)
           : form == CUBE    ? texCubemap<float>(texture, x, y, z)
                             : tex2DLod<float>(texture, x, y, z);
}
__global__ void paint(cudaSurfaceObject_t surface) { surf2Dwrite(100.f + threadIdx.x, surface, 4 * threadIdx.x, 1); }

static float read(cudaTextureObject_t texture, Form form, float x, float y = 0, float z = 0) {
    static float* out = on_device<float>(1);
    sample<<<1, 1>>>(out, texture, form, x, y, z);
    return fetch(out);
}

static const cudaChannelFormatDesc FLOATS = {32, 0, 0, 0, cudaChannelFormatKindFloat};

// Fills an array with `first`, `first + 1` and so on.
static void count_into(cudaArray_t array, cudaExtent extent, float first = 0) {
    float values[256];
    for (int i = 0; i < 256; i++) values[i] = first + i;
    cudaMemcpy3DParms copy = {};
    copy.srcPtr = make_cudaPitchedPtr(values, 4 * extent.width, extent.width, extent.height);
    copy.dstArray = array;
    copy.extent = extent;
    copy.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3D(&copy));
}

static cudaResourceDesc over(cudaArray_t array) {
    cudaResourceDesc resource = {};
    resource.res.array.array = array;
    return resource;
}

SECTION(arrays) {
    cudaArray_t array, other;
    cudaExtent extent;
    unsigned flags;
    float row[8] = {};
    cudaChannelFormatDesc format = {8, 8, 8, 0, cudaChannelFormatKindUnsigned};
    SHOW(cudaMallocArray(&array, &format, 4, 4));
    SHOW(cudaMallocArray(&array, &FLOATS, 0, 4));
    SHOW(cudaMallocArray(&array, &FLOATS, 1 << 20, 4));
    SHOW(cudaMalloc3DArray(&array, &FLOATS, {4, 0, 4}));
    SHOW(cudaMalloc3DArray(&array, &FLOATS, {4, 4, 5}, cudaArrayCubemap));
    SHOW(cudaMallocArray(&array, &FLOATS, 4, 3, cudaArraySurfaceLoadStore));
    OK(cudaArrayGetInfo(&format, &extent, &flags, array));
    printf("%zu x %zu x %zu of %d, %d, kind %d, flags %u\n", extent.width, extent.height, extent.depth, format.x, format.y, format.f, flags);
    count_into(array, {4, 3, 1});
    cudaSurfaceObject_t surface;
    cudaResourceDesc resource = over(array);
    SHOW(cudaCreateSurfaceObject(&surface, &resource));
    paint<<<1, 2>>>(surface);
    SHOW(cudaDestroySurfaceObject(surface));
    OK(cudaMallocArray(&other, &FLOATS, 4, 3));
    SHOW(cudaMemcpy2DArrayToArray(other, 0, 0, array, 4, 1, 8, 2));
    SHOW(cudaMemcpy2DFromArray(row, 8, other, 0, 0, 8, 2, cudaMemcpyDeviceToHost));
    printf("%g %g %g %g\n", row[0], row[1], row[2], row[3]);
    SHOW(cudaMemcpy2DFromArray(row, 16, array, 4, 0, 16, 1, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy2DFromArray(row, 16, array, 0, 2, 16, 2, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy2DToArray(array, 0, 0, row, 16, 16, 1, cudaMemcpyDeviceToHost));
    resource = over(other);
    SHOW(cudaCreateSurfaceObject(&surface, &resource));
    SHOW(cudaFreeArray(array));
    SHOW(cudaFreeArray(nullptr));
}

SECTION(textures) {
    cudaArray_t array;
    cudaTextureObject_t texture;
    cudaTextureDesc how = {}, kept;
    OK(cudaMallocArray(&array, &FLOATS, 4, 4));
    count_into(array, {4, 4, 1});
    cudaResourceDesc resource = over(array);
    how.filterMode = cudaFilterModeLinear;
    how.addressMode[1] = cudaAddressModeBorder;
    how.borderColor[0] = 50;
    SHOW(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    SHOW_FLOAT(read(texture, PLAIN, 1, 1.5f));
    SHOW_FLOAT(read(texture, PLAIN, 9, 0.5f));
    SHOW_FLOAT(read(texture, PLAIN, 1, 9));
    OK(cudaGetTextureObjectTextureDesc(&kept, texture));
    SHOW(kept.filterMode * 10 + kept.readMode);
    how.readMode = cudaReadModeNormalizedFloat;
    SHOW(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    how = {};

    OK(cudaMalloc3DArray(&array, &FLOATS, {2, 2, 3}, cudaArrayLayered));
    count_into(array, {2, 2, 3});
    resource = over(array);
    OK(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    SHOW_FLOAT(read(texture, LAYERED, 1.5f, 0.5f, 2));
    OK(cudaMalloc3DArray(&array, &FLOATS, {1, 1, 6}, cudaArrayCubemap));
    count_into(array, {1, 1, 6});
    resource = over(array);
    OK(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    SHOW_FLOAT(read(texture, CUBE, 0, -1, 0));

    cudaMipmappedArray_t mipmap;
    OK(cudaMallocMipmappedArray(&mipmap, &FLOATS, {4, 4, 0}, 9));
    for (size_t level = 0; level < 3; level++) {
        OK(cudaGetMipmappedArrayLevel(&array, mipmap, level));
        count_into(array, {4u >> level, 4u >> level, 1}, 100.f * level);
    }
    SHOW(cudaGetMipmappedArrayLevel(&array, mipmap, 3));
    resource.resType = cudaResourceTypeMipmappedArray;
    resource.res.mipmap.mipmap = mipmap;
    how.normalizedCoords = 1;
    how.maxMipmapLevelClamp = 2;
    OK(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    SHOW_FLOAT(read(texture, LEVEL, 0.75f, 0.75f, 1));
    SHOW(cudaDestroyTextureObject(texture));
    SHOW(cudaDestroyTextureObject(0));
    SHOW(cudaFreeMipmappedArray(mipmap));
}

SECTION(textures_over_memory) {
    unsigned char bytes[128], *memory = on_device<unsigned char>(1024);
    for (int i = 0; i < 128; i++) bytes[i] = i;
    OK(cudaMemcpy(memory, bytes, 128, cudaMemcpyHostToDevice));
    cudaTextureObject_t texture;
    cudaTextureDesc how = {};
    cudaResourceDesc resource = {}, kept;
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {memory, cudaCreateChannelDesc<unsigned char>(), 64};
    how.readMode = cudaReadModeNormalizedFloat;
    SHOW(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    SHOW_FLOAT(read(texture, FETCH, 51));
    SHOW_FLOAT(read(texture, FETCH, 64));
    OK(cudaGetTextureObjectResourceDesc(&kept, texture));
    SHOW(kept.res.linear.devPtr == memory && kept.res.linear.sizeInBytes == 64 && kept.res.linear.desc.x == 8);
    resource.res.linear.devPtr = memory + 4;
    SHOW(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    resource.res.linear.devPtr = memory + 256;
    SHOW(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    resource.res.linear = {memory, cudaCreateChannelDesc<int>(), 64};
    SHOW(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    resource.resType = cudaResourceTypePitch2D;
    resource.res.pitch2D = {memory, cudaCreateChannelDesc<unsigned char>(), 8, 4, 32};
    SHOW(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    SHOW_FLOAT(read(texture, PLAIN, 6.5f, 3.5f));
    resource.res.pitch2D.pitchInBytes = 24;
    SHOW(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    resource.res.pitch2D.pitchInBytes = 32;
    how.readMode = cudaReadModeElementType;
    how.filterMode = cudaFilterModeLinear;
    SHOW(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
}
