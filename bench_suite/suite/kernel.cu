extern "C" __global__ void do_nothing() {}

extern "C" __global__ void stay_busy(long long cycles) {
    long long start = clock64();
    while (clock64() - start < cycles) {}
}

extern "C" __global__ void copy_unchecked(float* out, const float* in) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = in[i];
}

extern "C" __global__ void copy_checked(float* out, const float* in, int out_size, int in_size) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < 0 || i >= in_size) __trap();
    float value = in[i];
    if (i >= out_size) __trap();
    out[i] = value;
}
