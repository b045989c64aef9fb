// Leaves the GPU idle for one reason after another, and prints how long each took by its own clock.
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <chrono>

#include "check.h"
#include "delay.cuh"

constexpr unsigned long long MS = 1000000;

// It only has the name of NCCL's.
__global__ void ncclDevKernel_AllReduce_Sum_f32_RING_LL(unsigned long long nanoseconds) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < nanoseconds);
}

template <class Body> static void timed(const char *name, Body body) {
  auto began = std::chrono::steady_clock::now();
  body();
  printf("%s_ns=%ld\n", name, (long)(std::chrono::steady_clock::now() - began).count());
}

int main() {
  int devices;
  CHECK(cudaGetDeviceCount(&devices));
  timed("context", [] { CHECK(cudaFree(nullptr)); });
  cudaStream_t a, b;
  cudaEvent_t event;
  CHECK(cudaStreamCreateWithFlags(&a, cudaStreamNonBlocking));
  CHECK(cudaStreamCreateWithFlags(&b, cudaStreamNonBlocking));
  CHECK(cudaEventCreate(&event));
  delay<<<1, 1, 0, a>>>(0);
  ncclDevKernel_AllReduce_Sum_f32_RING_LL<<<1, 1, 0, b>>>(0);
  CHECK(cudaDeviceSynchronize());

  void *host, *device;
  timed("allocation", [&] {
    CHECK(cudaMallocHost(&host, 256 << 20));
    CHECK(cudaMalloc(&device, 256 << 20));
  });
  CHECK(cudaMemcpyAsync(device, host, 256 << 20, cudaMemcpyHostToDevice, a));

  // 40 ms of kernels, and 60 ms of communication of which 40 are beside them.
  for (int step = 0; step < 2; step++) {
    nvtxRangePushA(step ? "step 2" : "step 1");
    CHECK(cudaDeviceSynchronize());
    ncclDevKernel_AllReduce_Sum_f32_RING_LL<<<1, 1, 0, b>>>(30 * MS);
    delay<<<1, 1, 0, a>>>(20 * MS);
    nvtxRangePop();
  }
  CHECK(cudaDeviceSynchronize());

  timed("late", [] { usleep(80000); });
  delay<<<1, 1, 0, a>>>(0);

  // A host function holds up one stream for 50 ms, and another waits for that.
  CHECK(cudaLaunchHostFunc(a, [](void *) { usleep(50000); }, nullptr));
  CHECK(cudaEventRecord(event, a));
  CHECK(cudaStreamWaitEvent(b, event));
  delay<<<1, 1, 0, b>>>(0);
  CHECK(cudaDeviceSynchronize());

  // The thread waits for such a function before it launches.
  CHECK(cudaLaunchHostFunc(a, [](void *) { usleep(30000); }, nullptr));
  timed("synchronisation", [&] { CHECK(cudaStreamSynchronize(a)); });
  delay<<<1, 1, 0, b>>>(0);
  CHECK(cudaFreeHost(host));
  CHECK(cudaFree(device));
}
