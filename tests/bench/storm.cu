// storm THREADS LAUNCHES: launches an empty kernel through the runtime API, LAUNCHES times on each
// thread's own stream. It prints the same fields as the `storm` sample, which uses the driver API.
#include <cuda_runtime.h>

#include <barrier>
#include <chrono>
#include <thread>
#include <vector>

#include "../programs/check.h"

constexpr int WARM_UP = 1000;

__global__ void empty() {}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  const int threads = atoi(argv[1]), launches = atoi(argv[2]);
  CHECK(cudaFree(nullptr));
  std::barrier together(threads + 1);
  std::vector<std::thread> workers;
  for (int t = 0; t < threads; t++)
    workers.emplace_back([&] {
      cudaStream_t stream;
      CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
      for (int count : {WARM_UP, launches}) {
        for (int i = 0; i < count; i++) empty<<<1, 1, 0, stream>>>();
        CHECK(cudaStreamSynchronize(stream));
        together.arrive_and_wait();
      }
    });
  together.arrive_and_wait();
  const auto start = std::chrono::steady_clock::now();
  together.arrive_and_wait();
  const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
  for (auto &worker : workers) worker.join();
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  printf("kernels=%ld\nns_per_launch=%.1f\nexit_unix_ns=%lld\n", (long)threads * (WARM_UP + launches),
         took.count() / threads / launches, (long long)std::chrono::nanoseconds(now).count());
}
