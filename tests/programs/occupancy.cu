// Launches kernels in a sweep of shapes, and prints what the driver's calculator says of each.
// A launch's grid is its number, from 1.
#include "check.h"

// Keeps LIVE values in registers, and has SHARED bytes of static shared memory.
template <int LIVE, int SHARED>
__global__ void shaped(float *data) {
  if (!data) return;
  __shared__ volatile char shared[SHARED];
  float values[LIVE];
#pragma unroll
  for (int i = 0; i < LIVE; i++) values[i] = data[i * 1024 + threadIdx.x];
  for (int round = 0; round < data[0]; round++)
#pragma unroll
    for (int i = 0; i < LIVE; i++) values[i] = values[i] * values[(i + 1) % LIVE] + 1;
  shared[threadIdx.x % SHARED] = 1;
#pragma unroll
  for (int i = 0; i < LIVE; i++) data[i * 1024 + threadIdx.x] = values[i] + shared[i % SHARED];
}

static int launches;

static void sweep(void (*kernel)(float *)) {
  CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 40000));
  for (dim3 block : {dim3(1), dim3(33), dim3(96), dim3(16, 10), dim3(256), dim3(8, 8, 6), dim3(700), dim3(1024)})
    for (int dynamic : {0, 6250, 13500, 40000}) {
      int blocks;
      CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, block.x * block.y * block.z, dynamic));
      if (blocks == 0) continue;
      kernel<<<++launches, block, dynamic>>>(nullptr);
      CHECK(cudaGetLastError());
      printf("%s%d|%d", launches == 1 ? "blocks=" : ",", launches, blocks);
    }
}

int main() {
  for (auto kernel : {shaped<1, 1>, shaped<28, 1000>, shaped<44, 1>, shaped<72, 20000>, shaped<150, 1>}) sweep(kernel);
  for (int percent : {0, 30, 70}) {
    CHECK(cudaFuncSetAttribute(shaped<2, 1>, cudaFuncAttributePreferredSharedMemoryCarveout, percent));
    sweep(shaped<2, 1>);
  }
  for (auto preference : {cudaFuncCachePreferL1, cudaFuncCachePreferEqual}) {
    CHECK(cudaFuncSetCacheConfig(shaped<3, 1>, preference));
    sweep(shaped<3, 1>);
  }
  CHECK(cudaDeviceSynchronize());
  int threads;
  CHECK(cudaDeviceGetAttribute(&threads, cudaDevAttrMaxThreadsPerMultiProcessor, 0));
  printf("\nwarps_per_sm=%d\n", threads / 32);
}
