/* replays: for two seconds, launches a graph of four `work` and one `last`, of 0.1 ms each, and waits for it. */
#include "gpu.h"

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

int main(void) {
  start_cuda();
  void *stream = new_stream();
  begin_capture(stream);
  for (int node = 0; node < 5; node++) CHECK(launch(node < 4 ? work : last, 1, MS / 10, stream));
  void *exec = instantiate(end_capture(stream));
  long replays = 0;
  for (double end = seconds() + 2; seconds() < end; replays++)
    CHECK(cuGraphLaunch(exec, stream) || cuStreamSynchronize(stream));
  printf("replays=%ld\n", replays);
}
