struct Triple {
    const float *a, *b;
    float* out;
};

__device__ void add_element(int size, Triple triple) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < size) triple.out[i] = triple.a[i] + triple.b[i];
}

extern "C" __global__ void add_reference(int size, const float* a, const float* b, float* out) {
    add_element(size, {a, b, out});
}

// Each row of the grid picks its own triple from the arguments at run time.
template <typename... Triples>
__device__ void add_slices(int size, Triples... arguments) {
    const Triple triples[] = {arguments...};
    add_element(size, triples[blockIdx.y]);
}

#define PARAMETERS(n) const float *a##n, const float *b##n, float *out##n
#define TRIPLE(n) Triple{a##n, b##n, out##n}

extern "C" __global__ void add_slices_1(int size, PARAMETERS(0)) {
    add_slices(size, TRIPLE(0));
}

extern "C" __global__ void add_slices_2(int size, PARAMETERS(0), PARAMETERS(1)) {
    add_slices(size, TRIPLE(0), TRIPLE(1));
}

extern "C" __global__ void add_slices_3(int size, PARAMETERS(0), PARAMETERS(1), PARAMETERS(2)) {
    add_slices(size, TRIPLE(0), TRIPLE(1), TRIPLE(2));
}

// A block for each column; a column is contiguous.
extern "C" __global__ void add_row_vector(int rows, const float* a, const float* row, float* out) {
    int column = blockIdx.x;
    float addend = row[column];
    for (int i = threadIdx.x; i < rows; i += blockDim.x) {
        out[column * rows + i] = a[column * rows + i] + addend;
    }
}
