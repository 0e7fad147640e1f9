// A program that launches one kernel, and ignores every error.
__global__ void nothing() {}

int main() {
    nothing<<<1, 1>>>();
    cudaDeviceSynchronize();
}
