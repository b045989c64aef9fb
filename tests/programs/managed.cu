// Managed memory with known traffic: one block moves by faults, one by prefetches, one thrashes.
#include <cstdint>
#include <cstring>

#include "check.h"

constexpr size_t MIB = 1 << 20, FAULTED = 8 * MIB, PREFETCHED = 16 * MIB, SHARED = 4096;

__global__ void increment(char *block, size_t bytes) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < bytes; i += gridDim.x * blockDim.x) block[i]++;
}

static char *filled(const char *name, size_t bytes) {
  char *block;
  CHECK(cudaMallocManaged(&block, bytes));
  memset(block, 1, bytes);
  printf("%s=%ju\n%s_bytes=%zu\n", name, (uintmax_t)(uintptr_t)block, name, bytes);
  return block;
}

static void on_the_gpu(char *block, size_t bytes) {
  increment<<<128, 256>>>(block, bytes);
  CHECK(cudaDeviceSynchronize());
}

int main() {
  char *faulted = filled("faulted", FAULTED), *prefetched = filled("prefetched", PREFETCHED);
  on_the_gpu(faulted, FAULTED);
  for (size_t i = 0; i < FAULTED; i++)
    if (faulted[i] != 2) return 1;

  CHECK(cudaMemPrefetchAsync(prefetched, PREFETCHED, {cudaMemLocationTypeDevice, 0}, 0));
  on_the_gpu(prefetched, PREFETCHED);
  CHECK(cudaMemPrefetchAsync(prefetched, PREFETCHED / 2, {cudaMemLocationTypeHost, 0}, 0));
  CHECK(cudaDeviceSynchronize());

  char *shared = filled("shared", SHARED);
  for (int turn = 0; turn < 40; turn++) on_the_gpu(shared, SHARED), shared[0]++;
  for (char *block : {faulted, prefetched, shared}) CHECK(cudaFree(block));
}
