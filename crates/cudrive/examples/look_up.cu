__global__ void look_up(const float* table, const int* indices, float* found, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) found[i] = table[indices[i]];
}
