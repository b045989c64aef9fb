// With ENGINE defined, a library with PyTorch's function that runs a node of the backward pass. The node throws.
// throwing LIBRARY: prints what it catches.
#include <dlfcn.h>

#include <cstdio>

#ifdef ENGINE
void evaluate(void *, void *, void *, void *, void *) __asm__(
    "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_11InputBufferERKS2_INS0_10ReadyQueueEE");

void evaluate(void *, void *, void *, void *, void *) { throw "out of memory"; }

extern "C" void backward() { evaluate(nullptr, nullptr, nullptr, nullptr, nullptr); }
#else
int main(int, char **words) try {
  ((void (*)())dlsym(dlopen(words[1], RTLD_NOW), "backward"))();
} catch (const char *what) {
  puts(what);
}
#endif
