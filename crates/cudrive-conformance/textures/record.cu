// Prints what a GPU reads from textures of each kind. The argument is the number of reads of each.
//
// A line that starts with `#` describes a texture, and each later one has a read's operands and its results.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "read.cu"

#define CHECK(call) \
    if (cudaError_t error = (call)) { fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error)); if (cudaGetLastError(), cudaDeviceSynchronize()) exit(1); return; }

// Texels are floats from a hash, floats that tell their level, or four bytes from a hash.
enum Content { HASH, LEVELS, BYTES };

struct Texture {
    int geometry, form, width, height = 0, depth = 0, layers = 0, levels = 1, pitch = 0, content = HASH;
    int linear = 0, normalized = 1, edge = cudaAddressModeClamp, srgb = 0, seamless = 0, blends_levels = 0, anisotropy = 0;
    float bias = 0, min_level = 0, max_level = 16;
};

int count;

unsigned mix(unsigned x) {
    x = (x ^ x >> 16) * 0x45d9f3b;
    x = (x ^ x >> 16) * 0x45d9f3b;
    return x ^ x >> 16;
}

std::vector<unsigned> texels(const Texture& t, int level, size_t length) {
    std::vector<unsigned> all(length);
    for (size_t i = 0; i < length; i++) {
        float number = t.content == LEVELS ? 256 * level : mix(level << 20 | i) % 4096;
        all[i] = t.content == BYTES ? mix(level << 20 | i) : *(unsigned*)&number;
    }
    return all;
}

Read operands(const Texture& t, unsigned& seed) {
    auto between = [&](float low, float high) { return low + (high - low) * (mix(++seed) % 4096) / 4096; };
    auto whole = [&](int low, int high) { return float(low + int(mix(++seed) % (high - low + 1))); };
    const bool is_cube = t.geometry >= CUBE, is_surface = t.form >= SURFACE_CLAMP;
    const int layers = is_cube && is_surface ? 6 * std::max(t.layers, 1) : t.layers;
    Read r = {whole(-1, layers)};
    float* at = &r.x;
    const int size[] = {t.width, std::max(t.height, 1), std::max(t.depth, 1)};
    for (int axis = 0; axis < 3; axis++) {
        if (is_surface || t.form == INTEGER || t.geometry == BUFFER) at[axis] = whole(-1, size[axis]);
        else if (is_cube) at[axis] = whole(0, 5) ? between(-1, 1) : whole(-1, 1);
        else at[axis] = between(-0.25, 1.25) * (t.normalized ? 1 : size[axis]);
    }
    if (t.form == LEVEL) r.level = between(-1, t.levels);
    if (t.form == INTEGER || t.form == SIZE) r.level = whole(0, 1) ? 0 : whole(-1, t.levels);
    if (t.form == GRADIENT) {
        // Each third read has gradients along the axes, and each third only one gradient.
        const float scale = 1.f / (1 << int(whole(0, 4))), kind = whole(0, 2);
        for (int axis = 0; axis < 3; axis++) {
            r.along_x[axis] = kind == 0 && axis != 0 ? 0 : between(-0.5, 0.5) * scale;
            r.along_y[axis] = kind == 1 || (kind == 0 && axis != 1) ? 0 : between(-0.5, 0.5) * scale;
        }
    }
    return r;
}

void record(const char* name, Texture t) {
    const bool is_cube = t.geometry >= CUBE, is_surface = t.form >= SURFACE_CLAMP;
    cudaResourceDesc resource = {};
    const auto format = t.content == BYTES ? cudaCreateChannelDesc<uchar4>() : cudaCreateChannelDesc<float>();
    if (t.geometry == BUFFER || t.pitch) {
        const auto data = texels(t, 0, t.pitch ? t.pitch / 4 * t.height : t.width);
        void* buffer;
        CHECK(cudaMalloc(&buffer, 4 * data.size()));
        CHECK(cudaMemcpy(buffer, data.data(), 4 * data.size(), cudaMemcpyHostToDevice));
        resource.resType = t.pitch ? cudaResourceTypePitch2D : cudaResourceTypeLinear;
        if (t.pitch) resource.res.pitch2D = {buffer, format, size_t(t.width), size_t(t.height), size_t(t.pitch)};
        else resource.res.linear = {buffer, format, 4 * data.size()};
    } else {
        const int slices = is_cube ? 6 * std::max(t.layers, 1) : t.layers;
        const unsigned flags = (t.layers ? cudaArrayLayered : 0) | (is_cube ? cudaArrayCubemap : 0) |
                               (is_surface ? cudaArraySurfaceLoadStore : 0);
        const auto extent = make_cudaExtent(t.width, t.height, slices ? slices : t.depth);
        resource.resType = t.levels > 1 ? cudaResourceTypeMipmappedArray : cudaResourceTypeArray;
        CHECK(t.levels > 1 ? cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &format, extent, t.levels, flags)
                           : cudaMalloc3DArray(&resource.res.array.array, &format, extent, flags));
        for (int level = 0; level < t.levels; level++) {
            cudaMemcpy3DParms copy = {};
            copy.dstArray = resource.res.array.array;
            if (t.levels > 1) CHECK(cudaGetMipmappedArrayLevel(&copy.dstArray, resource.res.mipmap.mipmap, level));
            auto shrunk = [&](int size) { return std::max(size >> level, 1); };
            copy.extent = make_cudaExtent(shrunk(t.width), shrunk(t.height), slices ? slices : shrunk(t.depth));
            auto data = texels(t, level, copy.extent.width * copy.extent.height * copy.extent.depth);
            copy.srcPtr = make_cudaPitchedPtr(data.data(), 4 * copy.extent.width, copy.extent.width, copy.extent.height);
            copy.kind = cudaMemcpyHostToDevice;
            CHECK(cudaMemcpy3D(&copy));
        }
    }
    cudaTextureDesc sampler = {};
    std::fill_n(sampler.addressMode, 3, cudaTextureAddressMode(t.edge));
    sampler.filterMode = cudaTextureFilterMode(t.linear);
    sampler.readMode = cudaTextureReadMode(t.content == BYTES);
    sampler.sRGB = t.srgb;
    sampler.normalizedCoords = t.normalized;
    sampler.maxAnisotropy = t.anisotropy;
    sampler.mipmapFilterMode = cudaTextureFilterMode(t.blends_levels);
    sampler.mipmapLevelBias = t.bias;
    sampler.minMipmapLevelClamp = t.min_level;
    sampler.maxMipmapLevelClamp = t.max_level;
    sampler.seamlessCubemap = t.seamless;
    unsigned long long object;
    CHECK(is_surface ? cudaCreateSurfaceObject(&object, &resource)
                     : cudaCreateTextureObject(&object, &resource, &sampler, nullptr));

    static Read* reads;
    static float4* out;
    if (!reads) CHECK(cudaMallocManaged(&reads, count * sizeof *reads));
    if (!out) CHECK(cudaMallocManaged(&out, count * sizeof *out));
    unsigned seed = 0;
    for (const char* letter = name; *letter; letter++) seed = mix(seed + *letter + 256 * t.geometry);
    std::generate_n(reads, count, [&] { return operands(t, seed); });
    read_all<<<1, count>>>(out, reads, object, t.geometry, t.form);
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
    printf("# %s", name);
    for (const int* field = &t.geometry; field <= &t.anisotropy; field++) printf(" %d", *field);
    printf(" %g %g %g\n", t.bias, t.min_level, t.max_level);
    for (int i = 0; i < count; i++) {
        for (int k = 0; k < (t.form == GRADIENT ? 11 : 5); k++) printf("%.9g ", (&reads[i].layer)[k]);
        printf("= %.9g %.9g %.9g %.9g\n", out[i].x, out[i].y, out[i].z, out[i].w);
    }
}

// Records the texture `t` with some of its fields changed.
#define WITH(name, ...) { Texture u = t; __VA_ARGS__; record(name, u); }

int main(int, char** arguments) {
    count = atoi(arguments[1]);
    const Texture shapes[] = {{D1, PLAIN, 37}, {D2, PLAIN, 32, 20}, {D3, PLAIN, 16, 12, 9}, {A1D, PLAIN, 32, 0, 0, 3},
                              {A2D, PLAIN, 21, 16, 0, 3}, {CUBE, PLAIN, 16, 16}, {ACUBE, PLAIN, 12, 12, 0, 2}};
    for (Texture t : shapes) {
        const bool is_cube = t.geometry >= CUBE, is_new = t.geometry >= A1D;
        if (is_new) {
            WITH("point");
            WITH("linear", u.linear = 1);
            WITH("linear-wrap", u.linear = 1, u.edge = cudaAddressModeWrap);
            WITH("linear-border", u.linear = 1, u.edge = cudaAddressModeBorder);
            WITH("unnormalised", u.linear = 1, u.normalized = 0);
            WITH("size", u.form = SIZE);
            WITH("surface-clamp", u.form = SURFACE_CLAMP);
            if (!is_cube) WITH("surface-zero", u.form = SURFACE_ZERO);
            if (t.height) WITH("gather", u.form = GATHER);
        }
        if (is_cube) {
            WITH("point-wrap", u.edge = cudaAddressModeWrap);
            WITH("seamless-point", u.seamless = 1);
            WITH("seamless", u.linear = u.seamless = 1);
            WITH("seamless-small", u.linear = u.seamless = 1, u.width = u.height = 2);
            WITH("seamless-gather", u.form = GATHER, u.linear = u.seamless = 1, u.width = u.height = 2);
        }
        t.levels = 4;
        WITH("levels-size", u.form = SIZE);
        if (t.geometry == D2 || t.geometry == A2D) WITH("levels-integer", u.form = INTEGER);
        if (t.geometry == D2) {
            WITH("levels-plain", u.bias = 1.25, u.blends_levels = 1, u.content = LEVELS);
            WITH("levels-plain-least", u.min_level = 1.25, u.blends_levels = 1, u.content = LEVELS);
            WITH("levels-gather", u.form = GATHER, u.min_level = 1);
        }
        t.form = LEVEL;
        WITH("level-point");
        WITH("level-linear", u.linear = 1);
        WITH("level-blend", u.blends_levels = 1);
        WITH("level-trilinear", u.linear = u.blends_levels = 1);
        if (t.geometry == D2) {
            WITH("level-bytes", u.linear = u.blends_levels = 1, u.content = BYTES);
            WITH("level-unnormalised", u.normalized = 0);
            WITH("level-no-range", u.max_level = 0);
            WITH("level-of-one", u.levels = 1, u.linear = u.blends_levels = 1);
            t.content = LEVELS;
            WITH("level-weights", u.blends_levels = 1);
            WITH("level-bias", u.blends_levels = 1, u.bias = 0.3f, u.min_level = 0.7f, u.max_level = 2.4f);
            WITH("level-bias-point", u.bias = -0.3f, u.min_level = 0.7f, u.max_level = 2.4f);
            WITH("level-crossed", u.blends_levels = 1, u.min_level = 2, u.max_level = 1);
        }
        t.form = GRADIENT, t.content = LEVELS, t.blends_levels = 1;
        WITH("gradient");
        if (t.geometry == D2) {
            WITH("gradient-linear", u.linear = 1);
            WITH("gradient-bias", u.bias = 0.5);
        }
    }
    Texture t = {BUFFER, PLAIN, 19};
    t.normalized = 0;
    WITH("buffer");
    WITH("buffer-bytes", u.content = BYTES);
    WITH("buffer-size", u.form = SIZE);
    WITH("buffer-srgb", u.content = BYTES, u.srgb = 1, u.width = 999);
    t = {D2, PLAIN, 19, 7};
    WITH("srgb", u.content = BYTES, u.srgb = 1, u.width = 99);
    WITH("srgb-linear", u.content = BYTES, u.srgb = u.linear = 1);
    WITH("one-row", u.geometry = D1, u.height = u.linear = 1);
    WITH("one-row-border", u.geometry = D1, u.height = u.linear = 1, u.edge = cudaAddressModeBorder);
    t.pitch = 128;
    WITH("pitched", u.normalized = 0);
    WITH("pitched-linear", u.linear = 1, u.edge = cudaAddressModeMirror);
    WITH("pitched-size", u.form = SIZE);
}
