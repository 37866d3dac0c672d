// Philox-2x32-10. It keeps no state, so each thread makes its own element from its index.
__device__ unsigned philox(unsigned counter, unsigned key) {
    unsigned other = 0;
    for (int round = 0; round < 10; round++, key += 0x9E3779B9u) {
        unsigned long long product = 0xD256D193ull * counter;
        counter = (unsigned)(product >> 32) ^ key ^ other;
        other = (unsigned)product;
    }
    return counter;
}

extern "C" __global__ void random_float32(float* out, unsigned size, unsigned seed) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    // 24 bits fit a float exactly, so nothing rounds up to 1.
    if (i < size) out[i] = (philox(i, seed) >> 8) * (1.0f / (1 << 24));
}

extern "C" __global__ void random_int64(long long* out, unsigned size, unsigned seed) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < size) out[i] = (long long)(philox(i, seed) % 21) - 10;
}

extern "C" __global__ void random_bool(bool* out, unsigned size, unsigned seed) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < size) out[i] = philox(i, seed) & 1;
}
