// Stops a test program at the first CUDA call that fails unexpectedly.
#pragma once
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(wanted, call)                                                     \
  do {                                                                           \
    int status = (int)(call);                                                    \
    if (status != (int)(wanted)) {                                               \
      fprintf(stderr, "%s:%d: %s gave %d\n", __FILE__, __LINE__, #call, status); \
      exit(1);                                                                   \
    }                                                                            \
  } while (0)
#define CHECK(call) EXPECT(0, call)
