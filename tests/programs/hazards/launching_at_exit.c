/* Eight threads launch while the main thread calls exit(7). With an argument, it opens a capture window first. */
#include "gpu.h"

static void *launches(void *unused) {
  cuCtxSetCurrent(context);
  void *stream = NULL;
  for (cuStreamCreate(&stream, 1);; usleep(20)) launch(work, 1, 0, stream);
  return NULL;
}

int main(int count, char **words) {
  start_cuda();
  run(work, 2, 1);
  for (int thread = 0; thread < 8; thread++) spawn(launches);
  sleep_ms(20);
  if (count > 1) alarm(20), CHECK(((int (*)(void))dlsym(RTLD_DEFAULT, "tracer_start"))());
  exit(7);
}
