// Links the library and records two windows of five phases. Phase n launches a grid of n blocks,
// directly and from a graph that was instantiated before any window.
#include <cuda_runtime.h>
#include <unistd.h>

#include "check.h"
#include "tracer.h"

__global__ void direct() {}
__global__ void from_graph() {}

int main() {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t exec;
  void *held;
  CHECK(cudaMalloc(&held, 1 << 20));
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  from_graph<<<1, 1, 0, stream>>>();
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiateWithFlags(&exec, graph, 0));

  for (int phase = 1; phase <= 5; phase++) {
    const bool recorded = phase % 2 == 0;
    if (recorded) CHECK(tracer_start());
    for (int i = 0; i < 10; i++) direct<<<phase, 1, 0, stream>>>();
    CHECK(cudaGraphLaunch(exec, stream));
    if (recorded) CHECK(tracer_stop());
    CHECK(cudaStreamSynchronize(stream));
    usleep(150000);
  }
  CHECK(tracer_flush());
}
