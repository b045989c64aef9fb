/* stalled_disk COUNT [forever]: the disk takes nothing while that many kernels run. */
#include "gpu.h"
#include <sys/resource.h>
#include <sys/syscall.h>

static _Atomic int stalled;

ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
  while (stalled) sleep_ms(10);
  return syscall(SYS_pwrite64, file, bytes, size, offset);
}

static long peak_kib(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

int main(int count, char **words) {
  start_cuda();
  run(work, 1, 1000);
  sleep_ms(1000);
  stalled = 1;
  for (int half = 0; half < 2; half++) {
    for (long left = atol(words[1]) / 2; left > 0; left -= 1000) run(work, 1, 1000);
    printf("peak_kib_%d=%ld\n", half, peak_kib());
  }
  stalled = count > 2;
  return 7;
}
