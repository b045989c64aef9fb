// Eight threads launch through the runtime while the main thread calls exit(7).
#include <cstdlib>
#include <thread>

__global__ void empty() {}

int main() {
  cudaFree(nullptr);
  for (int thread = 0; thread < 8; thread++) {
    std::thread([] {
      cudaStream_t stream;
      cudaStreamCreate(&stream);
      for (;;) empty<<<1, 1, 0, stream>>>();
    }).detach();
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(60));
  exit(7);
}
