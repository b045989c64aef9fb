// Links the library, and starts it as a driver would that is too old for any libcupti.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "tracer.h"

int cuDriverGetVersion(int *version) {
  *version = 10020;
  return 0;
}

static void use_the_api(const char *when) {
  int started = tracer_start(), flushed = tracer_flush(), stopped = tracer_stop();
  printf("%s=%d,%d,%d\n", when, started, flushed, stopped);
}

int main(void) {
  printf("start=%s\n", getenv("TRACER_START"));
  use_the_api("before");
  int (*initialize)(void) = dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection");
  initialize();
  use_the_api("after");
}
