// Four kernels, each built to stall on the one line that ends in a comment with its name.
// With -DKERNELS_ONLY there is no host code, and NVRTC can compile it.
enum { THREADS = 256, TURNS = 256 };

__device__ __forceinline__ unsigned follow(const unsigned *next, unsigned at) {
  return __ldg(next + at) * 3 + 1;  // scattered
}

extern "C" __global__ void scattered(const unsigned *next, unsigned *out, unsigned mask) {
  unsigned own = blockIdx.x * THREADS + threadIdx.x, at = own;
#pragma unroll 1
  for (int turn = 0; turn < TURNS; turn++) at = follow(next, at & mask);  // caller
  out[own] = at;
}

extern "C" __global__ void conflicting(unsigned *out) {
  __shared__ volatile unsigned banks[32 * 32];
  for (int word = threadIdx.x; word < 32 * 32; word += THREADS) banks[word] = word;
  __syncthreads();
  unsigned at = threadIdx.x;
#pragma unroll 1
  for (int turn = 0; turn < TURNS; turn++) {
    at = banks[at % 32 * 32] / 32 + 1;  // conflicting
  }
  out[blockIdx.x * THREADS + threadIdx.x] = at;
}

// The first warp of each block has all the work.
extern "C" __global__ void waiting(float *out) {
  float value = threadIdx.x;
#pragma unroll 1
  for (int turn = 0; turn < TURNS; turn++) {
    for (int more = 0; more < (threadIdx.x < 32 ? 512 : 0); more++) value = value * value + 0.1f;
    value += __syncthreads_count(value > 1);  // waiting
  }
  out[blockIdx.x * THREADS + threadIdx.x] = value;
}

template <typename Real> __global__ void dividing(Real *out, Real by) {
  Real value = threadIdx.x + 1;
#pragma unroll 1
  for (int turn = 0; turn < TURNS; turn++) {
    value = by / (by / (by / (by / value + 1) + 1) + 1);  // dividing
  }
  out[blockIdx.x * THREADS + threadIdx.x] = value;
}
template __global__ void dividing(double *, double);

#ifndef KERNELS_ONLY
#include <cstdlib>
#include <vector>

// stalls [ROUNDS]: launches each kernel that often, two on one stream and two in a graph on another.
int main(int count, char **words) {
  const unsigned blocks = 1024, mask = (1 << 26) - 1;
  std::vector<unsigned> random(mask + 1);
  for (unsigned &word : random) word = rand();
  unsigned *next;
  void *out[2];
  cudaMalloc(&next, random.size() * sizeof *next);
  cudaMemcpy(next, random.data(), random.size() * sizeof *next, cudaMemcpyHostToDevice);
  cudaStream_t streams[2];
  for (int side = 0; side < 2; side++) {
    cudaMalloc(&out[side], blocks * THREADS * sizeof(double));
    cudaStreamCreate(&streams[side]);
  }
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  cudaStreamBeginCapture(streams[1], cudaStreamCaptureModeGlobal);
  waiting<<<blocks, THREADS, 0, streams[1]>>>((float *)out[1]);
  dividing<<<blocks, THREADS, 0, streams[1]>>>((double *)out[1], 3.0);
  cudaStreamEndCapture(streams[1], &graph);
  cudaGraphInstantiate(&exec, graph);
  for (int round = 0; round < (count > 1 ? atoi(words[1]) : 100); round++) {
    scattered<<<blocks, THREADS, 0, streams[0]>>>(next, (unsigned *)out[0], mask);
    conflicting<<<blocks, THREADS, 0, streams[0]>>>((unsigned *)out[0]);
    cudaGraphLaunch(exec, streams[1]);
    if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  }
  for (void *block : {(void *)next, out[0], out[1]}) cudaFree(block);
}
#endif
