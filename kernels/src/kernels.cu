// Written with clang's built-ins, so that compiling needs none of NVIDIA's headers.
#define KERNEL __attribute__((global)) void

// Runs for a time that is known without a tracer.
KERNEL delay(unsigned long long nanoseconds) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  } while (now - start < nanoseconds);
}

KERNEL vector_add(const float *a, const float *b, float *sum, unsigned count) {
  unsigned i = __nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x() + __nvvm_read_ptx_sreg_tid_x();
  if (i < count) sum[i] = a[i] + b[i];
}

KERNEL empty() {}
