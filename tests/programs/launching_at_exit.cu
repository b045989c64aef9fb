// Eight threads launch through the runtime while the main thread calls exit(7). With an argument, it opens
// and closes a capture window first.
#include <dlfcn.h>

#include <cstdlib>
#include <thread>

__global__ void empty() {}

int main(int count, char **) {
  cudaFree(nullptr);
  for (int thread = 0; thread < 8; thread++) {
    std::thread([] {
      cudaStream_t stream;
      cudaStreamCreate(&stream);
      for (;;) empty<<<1, 1, 0, stream>>>();
    }).detach();
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(60));
  for (const char *name : {"tracer_start", "tracer_stop"})
    if (count > 1) ((int (*)())dlsym(RTLD_DEFAULT, name))(), std::this_thread::sleep_for(std::chrono::milliseconds(5));
  exit(7);
}
