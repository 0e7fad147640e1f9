#define KERNEL extern "C" __global__ void

__device__ int own;

KERNEL tell(int* x, int** table) { *table = x; }
KERNEL tellOwn(int** table) { *table = &own; }

KERNEL set(int* const* table, int index, int value) { table[threadIdx.x][index] = value; }
KERNEL get(int* const* table, int* values) { values[threadIdx.x] = *table[threadIdx.x]; }
KERNEL clear(int* x) { *x = 0; }
