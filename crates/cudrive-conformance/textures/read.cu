// One read of a layered, cube or mipmapped texture, or of one over a buffer, for each thread.

enum Geometry { BUFFER, D1, D2, D3, A1D, A2D, CUBE, ACUBE };
enum Form { PLAIN, LEVEL, GRADIENT, GATHER, INTEGER, SIZE, SURFACE_CLAMP, SURFACE_ZERO };

struct Read {
    float layer, x, y, z, level, along_x[3], along_y[3];
};

#define FOUR(v) "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)

__device__ float4 alone(float value) { return make_float4(value, 0, 0, 0); }

__device__ float4 read_one(unsigned long long t, int geometry, int form, Read r) {
    const int layer = r.layer, i = r.x, j = r.y, level = r.level;
    const float x = r.x, y = r.y, z = r.z, *a = r.along_x, *b = r.along_y;
    const float2 a2 = {a[0], a[1]}, b2 = {b[0], b[1]};
    const float4 a3 = {a[0], a[1], a[2], 0}, b3 = {b[0], b[1], b[2], 0};
    float4 v = {0, 0, 0, 0};
    switch (8 * form + geometry) {
        case 8 * PLAIN + BUFFER: return tex1Dfetch<float4>(t, i);
        case 8 * PLAIN + D1: return tex1D<float4>(t, x);
        case 8 * PLAIN + D2: return tex2D<float4>(t, x, y);
        case 8 * PLAIN + D3: return tex3D<float4>(t, x, y, z);
        case 8 * PLAIN + A1D: return tex1DLayered<float4>(t, x, layer);
        case 8 * PLAIN + A2D: return tex2DLayered<float4>(t, x, y, layer);
        case 8 * PLAIN + CUBE: return texCubemap<float4>(t, x, y, z);
        case 8 * PLAIN + ACUBE: return texCubemapLayered<float4>(t, x, y, z, layer);
        case 8 * LEVEL + D1: return tex1DLod<float4>(t, x, r.level);
        case 8 * LEVEL + D2: return tex2DLod<float4>(t, x, y, r.level);
        case 8 * LEVEL + D3: return tex3DLod<float4>(t, x, y, z, r.level);
        case 8 * LEVEL + A1D: return tex1DLayeredLod<float4>(t, x, layer, r.level);
        case 8 * LEVEL + A2D: return tex2DLayeredLod<float4>(t, x, y, layer, r.level);
        case 8 * LEVEL + CUBE: return texCubemapLod<float4>(t, x, y, z, r.level);
        case 8 * LEVEL + ACUBE: return texCubemapLayeredLod<float4>(t, x, y, z, layer, r.level);
        case 8 * GRADIENT + D1: return tex1DGrad<float4>(t, x, a[0], b[0]);
        case 8 * GRADIENT + D2: return tex2DGrad<float4>(t, x, y, a2, b2);
        case 8 * GRADIENT + D3: return tex3DGrad<float4>(t, x, y, z, a3, b3);
        case 8 * GRADIENT + A1D: return tex1DLayeredGrad<float4>(t, x, layer, a[0], b[0]);
        case 8 * GRADIENT + A2D: return tex2DLayeredGrad<float4>(t, x, y, layer, a2, b2);
        case 8 * GRADIENT + CUBE: return texCubemapGrad<float4>(t, x, y, z, a3, b3);
        case 8 * GRADIENT + ACUBE: return texCubemapLayeredGrad<float4>(t, x, y, z, layer, a3, b3);
        case 8 * GATHER + D2: return tex2Dgather<float4>(t, x, y, 0);
        case 8 * GATHER + A2D:
            asm("tld4.r.a2d.v4.f32.f32 {%0, %1, %2, %3}, [%4, {%5, %6, %7, %7}];"
                : FOUR(v) : "l"(t), "r"(layer), "f"(x), "f"(y));
            return v;
        case 8 * GATHER + CUBE:
            asm("tld4.r.cube.v4.f32.f32 {%0, %1, %2, %3}, [%4, {%5, %6, %7, %7}];"
                : FOUR(v) : "l"(t), "f"(x), "f"(y), "f"(z));
            return v;
        case 8 * GATHER + ACUBE:
            asm("tld4.r.acube.v4.f32.f32 {%0, %1, %2, %3}, [%4, {%5, %6, %7, %8}];"
                : FOUR(v) : "l"(t), "r"(layer), "f"(x), "f"(y), "f"(z));
            return v;
        case 8 * INTEGER + D2:
            asm("tex.level.2d.v4.f32.s32 {%0, %1, %2, %3}, [%4, {%5, %6}], %7;"
                : FOUR(v) : "l"(t), "r"(i), "r"(j), "r"(level));
            return v;
        case 8 * INTEGER + A2D:
            asm("tex.level.a2d.v4.f32.s32 {%0, %1, %2, %3}, [%4, {%5, %6, %7, %7}], %8;"
                : FOUR(v) : "l"(t), "r"(layer), "r"(i), "r"(j), "r"(level));
            return v;
        case 8 * SURFACE_CLAMP + A1D: return alone(surf1DLayeredread<float>(t, 4 * i, layer, cudaBoundaryModeClamp));
        case 8 * SURFACE_CLAMP + A2D: return alone(surf2DLayeredread<float>(t, 4 * i, j, layer, cudaBoundaryModeClamp));
        case 8 * SURFACE_CLAMP + CUBE: return alone(surfCubemapread<float>(t, 4 * i, j, layer, cudaBoundaryModeClamp));
        case 8 * SURFACE_CLAMP + ACUBE:
            return alone(surfCubemapLayeredread<float>(t, 4 * i, j, layer, cudaBoundaryModeClamp));
        case 8 * SURFACE_ZERO + A1D: return alone(surf1DLayeredread<float>(t, 4 * i, layer, cudaBoundaryModeZero));
        case 8 * SURFACE_ZERO + A2D: return alone(surf2DLayeredread<float>(t, 4 * i, j, layer, cudaBoundaryModeZero));
    }
    int width, height, depth;
    asm("txq.level.width.b32 %0, [%1], %2;" : "=r"(width) : "l"(t), "r"(level));
    asm("txq.level.height.b32 %0, [%1], %2;" : "=r"(height) : "l"(t), "r"(level));
    asm("txq.level.depth.b32 %0, [%1], %2;" : "=r"(depth) : "l"(t), "r"(level));
    return make_float4(width, height, depth, 0);
}

extern "C" __global__ void read_all(float4* out, const Read* reads, unsigned long long object, int geometry, int form) {
    out[threadIdx.x] = read_one(object, geometry, form, reads[threadIdx.x]);
}
