// The expected values are those that NVIDIA's cuRAND 10.4 gave for the same calls, from its host generators.
#include <curand.h>

#include <cassert>
#include <cmath>

const int LEN = 6;

struct Expected {
    curandRngType_t kind;
    // The last value of each call.
    unsigned bits;
    double uniform, uniform_double, normal, log_normal_double;
};

const Expected all[] = {
    {CURAND_RNG_PSEUDO_XORWOW, 3831664602, 0.135917082, 0.48343298276756413, -0.292895, 1.41195991113},
    {CURAND_RNG_PSEUDO_MRG32K3A, 4162281810, 0.179907233, 0.4040189465600904, 1.068029, 2.5394534072},
    {CURAND_RNG_PSEUDO_PHILOX4_32_10, 1232198738, 0.690294445, 0.33337246923928937, -0.4534156, 1.57973542442},
    {CURAND_RNG_QUASI_SOBOL32, 288929792, 0.317271709, 0.6922717096749693, 4.148267, 3.32059220331},
};

template <class T> T last(const void* values) {
    T value;
    assert(!cudaMemcpy(&value, (const T*)values + LEN - 1, sizeof value, cudaMemcpyDefault));
    return value;
}

void check(const Expected& expected, curandGenerator_t generator, void* out) {
    if (expected.kind == CURAND_RNG_QUASI_SOBOL32) assert(!curandSetQuasiRandomGeneratorDimensions(generator, 3));
    else assert(!curandSetPseudoRandomGeneratorSeed(generator, 0x123456789abc));
    // The calls pass the last of the threads, and go on with the first.
    assert(!curandSetGeneratorOffset(generator, 81920 * 16 - 8));
    assert(!curandGenerate(generator, (unsigned*)out, LEN) && last<unsigned>(out) == expected.bits);
    assert(!curandGenerateUniform(generator, (float*)out, LEN) && last<float>(out) == (float)expected.uniform);
    assert(!curandGenerateUniformDouble(generator, (double*)out, LEN) && last<double>(out) == expected.uniform_double);
    assert(!curandGenerateNormal(generator, (float*)out, LEN, 1, 2) && fabs(last<float>(out) - expected.normal) < 1e-5);
    assert(!curandGenerateLogNormalDouble(generator, (double*)out, LEN, 0.5, 0.25));
    assert(fabs(last<double>(out) - expected.log_normal_double) < 1e-9);
    assert(curandGenerateLongLong(generator, (unsigned long long*)out, LEN) == CURAND_STATUS_TYPE_ERROR);
    assert(!curandDestroyGenerator(generator) && curandDestroyGenerator(generator) == CURAND_STATUS_NOT_INITIALIZED);
}

int main() {
    double on_host[LEN];
    void* on_device;
    curandGenerator_t generator;
    assert(!cudaMalloc(&on_device, sizeof on_host));
    for (const Expected& expected : all) {
        assert(!curandCreateGenerator(&generator, expected.kind));
        check(expected, generator, on_device);
        assert(!curandCreateGeneratorHost(&generator, expected.kind));
        check(expected, generator, on_host);
    }

    assert(!curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT));
    assert(!curandGeneratePoisson(generator, (unsigned*)on_device, LEN, 1e6) && fabs(last<unsigned>(on_device) - 1e6) < 6e3);
    assert(curandGenerateNormal(generator, (float*)on_device, 3, 0, 1) == CURAND_STATUS_LENGTH_NOT_MULTIPLE);
    assert(curandGenerateUniformDouble(generator, (double*)on_device, LEN + 1) == CURAND_STATUS_LAUNCH_FAILURE);
    assert(curandGenerateUniformDouble(generator, on_host, LEN) == CURAND_STATUS_LAUNCH_FAILURE);
}
