// Loops before and after one change. Usage: programs NAME before|after ... Each prints its median step.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <vector>

static const int COUNT = 1 << 22;
static float *values, *others;

__device__ void iterate(float *data, int turns) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  float value = data[index];
  for (int turn = 0; turn < turns; turn++) value = value * 0.999f + 0.5f;
  data[index] = value;
}

__global__ void solve(float *data, int turns) { iterate(data, turns); }
__global__ void smooth(float *data, int turns) { iterate(data, turns); }
__global__ void monitor(float *data, int turns) { iterate(data, turns); }

__attribute__((noinline)) static void prepare(int turns) {
  volatile double value = 1;
  for (int turn = 0; turn < turns; turn++) value = value * 0.999 + 0.5;
}

int main(int count, char **words) {
  bool after;
  int part, blocks = COUNT / 256;
  cudaMalloc(&values, 4 * COUNT), cudaMalloc(&others, 4 * COUNT);
  cudaStream_t first, second;
  cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  cudaEvent_t done;
  cudaEventCreateWithFlags(&done, cudaEventDisableTiming);
  std::vector<float> pageable(COUNT);
  float *pinned;
  cudaMallocHost(&pinned, 4 * COUNT);
  cudaGraphExec_t graph = nullptr;
  auto small = [&](int turns) {
    for (int turn = 0; turn < 200; turn++) {
      solve<<<8, 256, 0, first>>>(values, turns);
      smooth<<<8, 256, 0, first>>>(values, 10);
    }
    monitor<<<1, 32, 0, first>>>(values, 10);
  };

  std::map<std::string, std::function<void()>> steps;
  steps["kernel"] = [&] {
    solve<<<blocks, 256, 0, first>>>(values, 30000 / part);
    smooth<<<blocks, 256, 0, first>>>(values, 10000);
  };
  steps["side-stream"] = [&] {
    monitor<<<1, 32, 0, second>>>(others, 600000 / part);
    cudaEventRecord(done, second);
    solve<<<blocks, 256, 0, first>>>(values, 30000);
    cudaStreamWaitEvent(first, done);
    smooth<<<blocks, 256, 0, first>>>(values, 5000);
  };
  steps["short-kernel"] = [&] { small(100 / part); };
  steps["syncs"] = [&] {
    for (int turn = 0; turn < 100; turn++) {
      solve<<<blocks, 256, 0, first>>>(values, 100);
      if (!after) cudaDeviceSynchronize();
    }
    smooth<<<blocks, 256, 0, first>>>(values, 1000);
  };
  steps["graph"] = [&] {
    if (after && !graph) {
      cudaGraph_t captured;
      cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
      small(10);
      cudaStreamEndCapture(first, &captured);
      cudaGraphInstantiate(&graph, captured, 0);
    }
    after ? (void)cudaGraphLaunch(graph, first) : small(10);
  };
  steps["host"] = [&] {
    prepare(2000000 / part);
    solve<<<blocks, 256, 0, first>>>(values, 20000);
    smooth<<<blocks, 256, 0, first>>>(values, 10000);
  };
  steps["hidden-host"] = [&] {
    solve<<<blocks, 256, 0, first>>>(values, 50000);
    smooth<<<blocks, 256, 0, first>>>(values, 10000);
    prepare(1000000 / part);
  };
  steps["copy"] = [&] {
    if (after) {
      cudaMemcpyAsync(others, pinned, 4 * COUNT, cudaMemcpyHostToDevice, second);
    } else {
      cudaMemcpy(values, pageable.data(), 4 * COUNT, cudaMemcpyHostToDevice);
    }
    solve<<<blocks, 256, 0, first>>>(values, 20000);
    smooth<<<blocks, 256, 0, first>>>(values, 10000);
    if (after) cudaStreamSynchronize(second), std::swap(values, others);
  };

  for (int word = 1; word + 1 < count; word += 2) {
    after = std::string(words[word + 1]) == "after", part = after ? 2 : 1;
    std::vector<long> times;
    for (int step = 0; step < 40; step++) {
      auto start = std::chrono::steady_clock::now();
      steps.at(words[word])();
      cudaStreamSynchronize(first);
      times.push_back(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count());
    }
    std::sort(times.begin(), times.end());
    printf("%s %s %ld\n", words[word], words[word + 1], times[times.size() / 2]);
  }
  return cudaGetLastError();
}
