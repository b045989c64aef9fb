/* hidden_ranges: 100 windows open and close. One thread sleeps through them in 40 ranges, of which the fourth has a
 * long name, after it has ended one called "over". Another keeps launching inside "outer" and "odd" or "even", as
 * its grid is. */
#include "gpu.h"

static pthread_barrier_t together;
static volatile int done;

static void *sleeper(void *unused) {
  char name[64];
  push("over"), pop();
  for (int depth = 0; depth < 40; depth++) {
    sprintf(name, depth == 3 ? "asleep %d, with a name that is too long to keep" : "asleep %d", depth);
    CHECK(nvtx_push(name) != depth);
  }
  pthread_barrier_wait(&together), pthread_barrier_wait(&together);
  for (int depth = 39; depth >= 0; depth--) CHECK(nvtx_pop() != depth);
  return unused;
}

static void *launcher(void *unused) {
  CHECK(cuCtxSetCurrent(context));
  for (unsigned turn = 0; !done; turn++) {
    CHECK(nvtx_push("outer") != 0 || nvtx_push(turn & 1 ? "odd" : "even") != 1);
    run(work, 2 - turn % 2, 1);
    CHECK(nvtx_pop() != 1 || nvtx_pop() != 0);
  }
  return unused;
}

int main(void) {
  pthread_t threads[2];
  start_cuda();
  push("over"), pop();
  int (*start)(void) = dlsym(RTLD_DEFAULT, "tracer_start"), (*stop)(void) = dlsym(RTLD_DEFAULT, "tracer_stop");
  pthread_barrier_init(&together, NULL, 2);
  CHECK(pthread_create(&threads[0], NULL, sleeper, NULL) || pthread_create(&threads[1], NULL, launcher, NULL));
  pthread_barrier_wait(&together);
  for (int window = 0; window < 100; window++) CHECK(start()), usleep(500), CHECK(stop()), usleep(500);
  done = 1;
  pthread_barrier_wait(&together);
  CHECK(pthread_join(threads[0], NULL) || pthread_join(threads[1], NULL));
}
