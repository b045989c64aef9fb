// A static object's destructor stops a thread that launches through the runtime, and waits for it.
#include <atomic>
#include <cstdio>
#include <thread>

__global__ void empty() {}

struct Worker {
  std::atomic<bool> stops{false};
  std::thread thread;
  ~Worker() {
    stops = true;
    thread.join();
    puts("joined=1");
  }
} worker;

int main() {
  cudaFree(nullptr);
  worker.thread = std::thread([] {
    while (!worker.stops) empty<<<1, 1>>>();
  });
  std::this_thread::sleep_for(std::chrono::milliseconds(60));
  return 7;
}
