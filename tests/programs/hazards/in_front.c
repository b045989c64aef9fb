/* Stands in front of one of the driver's functions, as libraries do that share out a GPU. */
#include "gpu.h"

int cuCtxDestroy_v2(void *ending) {
  puts("in front");
  return ((int (*)(void *))dlsym(RTLD_NEXT, "cuCtxDestroy_v2"))(ending);
}
