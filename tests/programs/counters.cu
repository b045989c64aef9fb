// counters kernels: a stream of known size, two matrix products, a pointer chase and two copies.
// counters power: holds known memory, multiplies matrices for three seconds, and asks NVML itself.
#include <cublas_v2.h>
#include <cuda_fp16.h>
#include <nvml.h>
#include <unistd.h>

#include <chrono>
#include <string>

#include "check.h"

constexpr size_t MIB = 1 << 20, STREAMED = 8192 * MIB, COPIED = 256 * MIB;
constexpr int SIDE = 8192;

__global__ void stream(const float4 *from, float4 *to, size_t count) {
  for (size_t i = blockIdx.x * 256ul + threadIdx.x; i < count; i += gridDim.x * 256ul) to[i] = from[i];
}

__global__ void chase(volatile unsigned *links) {
  for (unsigned step = 0, at = 0; step < 20000; step++) at = links[at] + step * 1024;
}

__global__ void scramble(__half *values, size_t count) {
  for (size_t i = blockIdx.x * 256ul + threadIdx.x; i < count; i += gridDim.x * 256ul)
    values[i] = __float2half(__sinf(i * 2654435761u % 9973));
}

static char *allocate(size_t bytes) {
  char *block;
  CHECK(cudaMalloc(&block, bytes));
  return block;
}

static void multiply(cublasHandle_t blas, char *in, char *out, cudaDataType type) {
  const float one = 1, zero = 0;
  CHECK(cublasGemmEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, SIDE, SIDE, SIDE, &one, in, type, SIDE, in, type, SIDE, &zero, out,
                     type, SIDE, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
}

static void pause_between() {
  CHECK(cudaDeviceSynchronize());
  usleep(20000);
}

static void kernels(cublasHandle_t blas) {
  char *from = allocate(STREAMED), *to = allocate(STREAMED), *pinned;
  CHECK(cudaMallocHost(&pinned, COPIED));
  CHECK(cudaMemset(from, 0, STREAMED));
  pause_between();
  for (int launch = 0; launch < 3; launch++) {
    stream<<<4096, 256>>>((float4 *)from, (float4 *)to, STREAMED / sizeof(float4));
    pause_between();
  }
  for (int launch = 0; launch < 4; launch++) multiply(blas, from, to, CUDA_R_16F);
  pause_between();
  multiply(blas, from, to, CUDA_R_32F);
  pause_between();
  chase<<<1, 32>>>((unsigned *)from);
  pause_between();
  CHECK(cudaMemcpy(to, pinned, COPIED, cudaMemcpyHostToDevice));
  pause_between();
  CHECK(cudaMemcpy(pinned, to, COPIED / 2, cudaMemcpyDeviceToHost));
  printf("streamed_bytes=%zu\nto_gpu_bytes=%zu\nfrom_gpu_bytes=%zu\n", STREAMED, COPIED, COPIED / 2);
}

static unsigned long long millijoules() {
  nvmlDevice_t gpu;
  unsigned long long total;
  CHECK(nvmlInit());
  CHECK(nvmlDeviceGetHandleByIndex(0, &gpu));
  CHECK(nvmlDeviceGetTotalEnergyConsumption(gpu, &total));
  return total;
}

static void power(cublasHandle_t blas, unsigned long long at_start) {
  char *in = allocate(1024 * MIB), *out = allocate(1024 * MIB), *pooled;
  cudaMemPool_t pool;
  unsigned long long keep = ~0ull, reserved;
  CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
  CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));
  CHECK(cudaMallocAsync(&pooled, 512 * MIB, 0));
  CHECK(cudaFreeAsync(pooled, 0));
  CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &reserved));
  scramble<<<1024, 256>>>((__half *)in, SIDE * SIDE);
  int products = 0;
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(3);
  for (; std::chrono::steady_clock::now() < end; products++) {
    multiply(blas, in, out, CUDA_R_16F);
    CHECK(cudaDeviceSynchronize());
  }
  printf("products=%d\nallocated_bytes=%zu\npool_bytes=%llu\nshown_mib=", products, 2048 * MIB, reserved);
  fflush(stdout);
  CHECK(system("nvidia-smi --query-compute-apps=used_memory --format=csv,noheader,nounits"));
  printf("millijoules=%llu\n", millijoules() - at_start);
}

int main(int, char **words) {
  CHECK(cudaFree(nullptr));
  const unsigned long long at_start = millijoules();
  cublasHandle_t blas;
  CHECK(cublasCreate(&blas));
  words[1] == std::string("power") ? power(blas, at_start) : kernels(blas);
}
