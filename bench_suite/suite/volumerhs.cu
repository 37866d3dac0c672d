// Arrays are [element][field][k][j][i]. A block takes one element, and a thread one of its nodes.
constexpr int POINTS = 5, NODES = POINTS * POINTS * POINTS;
enum { DENSITY, MOMENTUM, ENERGY = MOMENTUM + 3, FIELDS };
// METRIC + 3 * r + c is the derivative of reference direction r by coordinate c.
enum { METRIC, MASS = METRIC + 9, INVERSE_MASS, X, Y, HEIGHT, GEOMETRY_FIELDS };

template <int fields, typename T>
__device__ T& at(T* array, int field) {
    return array[((long long)blockIdx.x * fields + field) * NODES + threadIdx.x];
}

// Turns values from [0, 1) into a gas whose density, pressure and mass matrix are all positive.
extern "C" __global__ void make_physical(float* state, float* geometry, float gravity) {
    float density = at<FIELDS>(state, DENSITY) += 1;
    // The kinetic energy is below 1.5.
    at<FIELDS>(state, ENERGY) += 4 + density * gravity * at<GEOMETRY_FIELDS>(geometry, HEIGHT);
    float mass = at<GEOMETRY_FIELDS>(geometry, MASS) += 1;
    at<GEOMETRY_FIELDS>(geometry, INVERSE_MASS) = 1 / mass;
}

extern "C" __global__ void __launch_bounds__(NODES) volume_term(
    float* __restrict__ rhs,
    const float* __restrict__ state,
    const float* __restrict__ geometry,
    const float* __restrict__ derivative,
    float gravity,
    float heat_ratio
) {
    __shared__ float d[POINTS * POINTS];
    __shared__ float flux[3][FIELDS][NODES];  // along each reference direction, times the mass
    const int node = threadIdx.x;
    if (node < POINTS * POINTS) d[node] = derivative[node];

    const float density = at<FIELDS>(state, DENSITY), energy = at<FIELDS>(state, ENERGY);
    const float inverse_density = 1 / density;
    float momentum[3], kinetic = 0;
    for (int c = 0; c < 3; c++) {
        momentum[c] = at<FIELDS>(state, MOMENTUM + c);
        kinetic += 0.5f * inverse_density * momentum[c] * momentum[c];
    }
    const float potential = density * gravity * at<GEOMETRY_FIELDS>(geometry, HEIGHT);
    const float pressure = (heat_ratio - 1) * (energy - kinetic - potential);

    const float mass = at<GEOMETRY_FIELDS>(geometry, MASS);
    for (int r = 0; r < 3; r++) {
        float normal[3], velocity = 0;
        for (int c = 0; c < 3; c++) {
            normal[c] = mass * at<GEOMETRY_FIELDS>(geometry, METRIC + 3 * r + c);
            velocity += normal[c] * momentum[c] * inverse_density;
        }
        flux[r][DENSITY][node] = velocity * density;
        for (int c = 0; c < 3; c++) {
            flux[r][MOMENTUM + c][node] = velocity * momentum[c] + normal[c] * pressure;
        }
        flux[r][ENERGY][node] = velocity * (energy + pressure);
    }
    __syncthreads();

    // The weak form: the transposed derivative, along the three lines of nodes through this one.
    float sums[FIELDS] = {};
#pragma unroll
    for (int r = 0; r < 3; r++) {
        const int stride = r == 0 ? 1 : r == 1 ? POINTS : POINTS * POINTS;
        const int place = node / stride % POINTS, first = node - place * stride;
        for (int n = 0; n < POINTS; n++) {
            for (int field = 0; field < FIELDS; field++) {
                sums[field] += d[n * POINTS + place] * flux[r][field][first + n * stride];
            }
        }
    }
    const float inverse_mass = at<GEOMETRY_FIELDS>(geometry, INVERSE_MASS);
    for (int field = 0; field < FIELDS; field++) {
        const float weight = field == MOMENTUM + 2 ? density * gravity : 0;
        at<FIELDS>(rhs, field) = inverse_mass * sums[field] - weight;
    }
}
