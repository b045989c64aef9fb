// gate [PLANT]: 12 steps of 40 kernels, half bound by arithmetic and half by memory. PLANT adds one
// sync, copy, launch, allocation, leak or context to one step, or makes kernel 7 do 5 % more (slow).
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>

#include <string>
#include <utility>

#include "check.h"

constexpr int FLOATS = 8 << 20;
static std::string plant;
static float *data;

template <int N> __global__ void compute(float *out, int rounds) {
  float value = threadIdx.x;
  for (int round = 0; round < rounds; round++) value = value * 0.999f + N;
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

template <int N> __global__ void stream(float *values) {
  values[blockIdx.x * blockDim.x + threadIdx.x] += N;
}

template <int N> static void layer() {
  int rounds = 1000 * (N + 1) * (N == 7 && plant == "slow" ? 105 : 100) / 100;
  compute<N><<<1024, 256>>>(data, rounds);
  stream<N><<<FLOATS / 256 / 20 * (N + 1), 256>>>(data);
}

template <int... N> static void layers(std::integer_sequence<int, N...>) { (layer<N>(), ...); }

static void do_the_plant(float *host) {
  void *block;
  CUcontext context;
  if (plant == "sync") CHECK(cudaStreamSynchronize(0));
  if (plant == "copy") CHECK(cudaMemcpyAsync(host, data, 4, cudaMemcpyDeviceToHost));
  if (plant == "launch") compute<3><<<1024, 256>>>(data, 4000);
  if (plant == "allocation" || plant == "leak") CHECK(cudaMalloc(&block, 4096));
  if (plant == "allocation") CHECK(cudaFree(block));
  if (plant == "context") CHECK(cuCtxCreate(&context, nullptr, 0, 0));
  if (plant == "context") CHECK(cuCtxDestroy(context));
}

int main(int count, char **words) {
  plant = count > 1 ? words[1] : "";
  float *host;
  CHECK(cudaMalloc(&data, FLOATS * sizeof(float)));
  CHECK(cudaMallocHost(&host, FLOATS * sizeof(float)));
  for (int step = 0; step < 12; step++) {
    nvtxRangePushA(("step " + std::to_string(step)).c_str());
    CHECK(cudaMemcpyAsync(data, host, 4 << 20, cudaMemcpyHostToDevice));
    layers(std::make_integer_sequence<int, 20>());
    if (step == 2) do_the_plant(host);
    CHECK(cudaDeviceSynchronize());
    nvtxRangePop();
  }
  CHECK(cudaFreeHost(host));
  CHECK(cudaFree(data));
}
