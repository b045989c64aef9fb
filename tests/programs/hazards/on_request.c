/* on_request PLUGIN [reset|pool|old|new|capturing]: reaches the driver in every way, and allocates 1 to 5 bytes in those. It then
 * replays a graph of five kernels 10 times, 7 times in a window, and 5 times after it. Three threads allocate and
 * free 4096 bytes while the window opens. The last word adds what the driver's wrappers cannot follow in full,
 * or opens the window while the graph is captured. */
#include "runtime.h"

int cuDevicePrimaryCtxRelease_v2(int);

static _Atomic long churned;
static volatile int done;

static void *churn(void *unused) {
  void *block;
  for (; !done; churned++) CHECK(cudaMalloc(&block, 4096) || cudaFree(block) || usleep(20));
  return unused;
}

static void *from_driver(const char *name) { return dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name); }

static void *look_up(const char *name, int version) {
  int (*get)(const char *, void **, int, uint64_t, void *) = from_driver("cuGetProcAddress_v2");
  void *function;
  CHECK(get(name, &function, version, 0, NULL));
  return function;
}

static void allocate_in_every_way(const char *plugin) {
  uint64_t block;
  int (*allocate)(uint64_t *, size_t) = from_driver("cuMemAlloc_v2");
  CHECK(cuMemAlloc_v2(&block, 2) || allocate(&block, 3)); /* linked */
  allocate = look_up("cuMemAlloc", 12000);
  CHECK(allocate(&block, 4));
  ((void (*)(size_t))dlsym(dlopen(plugin, RTLD_NOW), "enter"))(5);
}

static void replay(void *exec, void *stream, int times) {
  while (times--) CHECK(cudaGraphLaunch(exec, stream) || cudaStreamSynchronize(stream));
}

static void call_tracer(const char *name) { CHECK(((int (*)(void))dlsym(RTLD_DEFAULT, name))()); }

int main(int count, char **words) {
  void *block, *other;
  pthread_t threads[3];
  const char *extra = count > 2 ? words[2] : "";
  CHECK(cudaMalloc(&block, 1));
  start_cuda();
  CHECK(cuDevicePrimaryCtxRelease_v2(0));
  allocate_in_every_way(words[1]);
  CHECK(cuCtxCreate_v2(&other, 0, 0) || cudaMalloc(&block, 6) || cuCtxDestroy_v2(other) || cuCtxSetCurrent(context));

  void *stream = new_stream();
  if (IS(extra, "pool")) CHECK(cudaMallocFromPoolAsync(&block, 7, new_pool(ON_DEVICE, 0), stream));
  if (IS(extra, "old")) look_up("cuMemAlloc", 2000);
  // Libraries look up first versions that they never call. Only the simulator has the other.
  from_driver("cuMemAlloc"), from_driver(IS(extra, "new") ? "cuMemAlloc_v9" : "cuCtxPushCurrent");
  begin_capture(stream);
  for (int node = 0; node < 5; node++) CHECK(launch(node < 4 ? work : last, 1, MS / 10, stream));
  new_stream();
  if (IS(extra, "capturing")) call_tracer("tracer_start");
  void *exec = instantiate(end_capture(stream));
  replay(exec, stream, 10);
  if (IS(extra, "reset")) return cuDevicePrimaryCtxReset_v2(0);

  for (int index = 0; index < 3; index++) CHECK(pthread_create(&threads[index], NULL, churn, NULL));
  while (churned < 30) usleep(100);
  call_tracer("tracer_start");
  replay(exec, stream, 7);
  call_tracer("tracer_stop");
  replay(exec, stream, 5);
  done = 1;
  for (int index = 0; index < 3; index++) CHECK(pthread_join(threads[index], NULL));
  printf("churned=%ld\n", churned);
}
