// audit RULE hit|miss: does what the rule is about, or something close to it that is fine.
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>
#include <signal.h>
#include <unistd.h>

#include <map>
#include <string>
#include <thread>
#include <vector>

#include "check.h"
#include "delay.cuh"

constexpr size_t MIB = 1 << 20;
static const char *PTX = ".version 6.0\n.target sm_52\n.address_size 64\n.entry jitted() { ret; }\n";

__global__ void tick() {}

static CUcontext create() {
  CUcontext context;
  CHECK(cuInit(0));
  CHECK(cuCtxCreate(&context, nullptr, 0, 0));
  return context;
}

static void work(int count = 1) {
  while (count--) tick<<<1, 1>>>();
  CHECK(cudaDeviceSynchronize());
}

__attribute__((noinline)) static char *allocate(size_t bytes) {
  char *block;
  CHECK(cudaMalloc(&block, bytes));
  return block;
}

static void context_never_destroyed(bool hit) {
  CUcontext context = create();
  work();
  if (!hit) CHECK(cuCtxDestroy(context));
}

static void context_unused(bool hit) {
  CUcontext used = create();
  work();
  size_t before, after, total;
  CHECK(cuMemGetInfo(&before, &total));
  CUcontext spare = create();
  CHECK(cuMemGetInfo(&after, &total));
  printf("context_bytes=%zu\n", before - after);
  if (!hit) work();
  CHECK(cuCtxDestroy(spare));
  CHECK(cuCtxDestroy(used));
}

static void contexts_take_turns(bool hit) {
  CUcontext contexts[] = {create(), create()};
  for (int turn = 0; turn < 40; turn++) {
    CHECK(cuCtxSetCurrent(contexts[hit ? turn % 2 : turn / 20]));
    delay<<<1, 1>>>(1000000);
    CHECK(cudaStreamSynchronize(0));
  }
  for (CUcontext context : contexts) CHECK(cuCtxDestroy(context));
}

static void context_recreated(bool hit) {
  for (int round = 0; round < (hit ? 4 : 2); round++) {
    work();
    CHECK(cudaDeviceReset());
  }
}

static void context_left_pushed(bool hit) {
  CUcontext context = create();
  std::thread([=] {
    CHECK(cuCtxPushCurrent(context));
    work();
    if (!hit) CHECK(cuCtxPopCurrent(nullptr));
  }).join();
  CHECK(cuCtxDestroy(context));
}

static void no_current_context(bool hit) {
  CUcontext context = create();
  work();
  std::thread([=] {
    if (!hit) CHECK(cuCtxSetCurrent(context));
    cuCtxSynchronize();
  }).join();
  CHECK(cuCtxDestroy(context));
}

static void use_after_context_destroyed(bool hit) {
  CUcontext survivor = create();
  work();
  CUcontext owner = create();
  CUevent event;
  CUmodule module;
  CUfunction function;
  CHECK(cuEventCreate(&event, 0));
  CHECK(cuModuleLoadData(&module, PTX));
  CHECK(cuModuleGetFunction(&function, module, "jitted"));
  CUdeviceptr block = (CUdeviceptr)allocate(MIB);
  if (hit) CHECK(cuCtxDestroy(owner));
  cuMemsetD8(block + 16, 0, 16);
  cuEventRecord(event, nullptr);
  cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
  // A dead stream is left out, since the driver crashes on one.
  if (!hit) CHECK(cuCtxSynchronize());
  if (!hit) CHECK(cuCtxDestroy(owner));
  CHECK(cuCtxDestroy(survivor));
}

// Handlers run last to first, and CUDA registers its own as it starts.
static void call_after_shutdown(bool hit) {
  auto saves_results = [] { cudaDeviceSynchronize(); };
  if (hit) atexit(saves_results);
  work();
  if (!hit) atexit(saves_results);
}

static void memory_never_freed(bool hit) {
  char *blocks[3];
  for (char *&block : blocks) block = allocate(MIB);
  CHECK(cudaFree(allocate(8 * MIB)));
  work();
  for (char *block : blocks)
    if (!hit) CHECK(cudaFree(block));
}

static void memory_growth(bool hit) {
  std::vector<char *> kept;
  for (int step = 0; step < 20; step++) {
    nvtxRangePushA(("step " + std::to_string(step)).c_str());
    if (hit || step < 4) kept.push_back(allocate(2 * MIB));
    work();
    nvtxRangePop();
  }
  for (char *block : kept) CHECK(cudaFree(block));
}

static void allocation_failed(bool hit) {
  char *held = allocate(64 * MIB), *more = nullptr;
  cudaMalloc(&more, hit ? MIB * MIB : MIB);
  CHECK(cudaFree(more));
  CHECK(cudaFree(held));
}

static void double_free(bool hit) {
  char *block = allocate(MIB);
  CHECK(cudaFree(block));
  // The driver gives the same address again.
  cudaFree(hit ? block : allocate(MIB));
}

static void foreign_free(bool hit) {
  char *block = allocate(MIB);
  cudaFree(hit ? block + 256 : nullptr);
  CHECK(cudaFree(block));
}

static void allocation_in_loop(bool hit) {
  for (int round = 0; round < 60; round++) {
    void *block = nullptr;
    if (hit) block = allocate(MIB);
    else CHECK(cudaMallocAsync(&block, MIB, 0));
    tick<<<1, 1>>>();
    CHECK(hit ? cudaFree(block) : cudaFreeAsync(block, 0));
  }
  work();
}

static void pageable_async_copy(bool hit) {
  char *device = allocate(16 * MIB), *host = (char *)calloc(16, MIB);
  if (!hit) CHECK(cudaHostRegister(host, 16 * MIB, 0));
  for (int round = 0; round < 8; round++) {
    CHECK(cudaMemcpyAsync(device, host, 16 * MIB, cudaMemcpyHostToDevice));
    tick<<<1, 1>>>();
  }
  work();
  if (!hit) CHECK(cudaHostUnregister(host));
  CHECK(cudaFree(device));
}

static void tiny_copies(bool hit) {
  static char host[64 << 10];
  char *device = allocate(sizeof host);
  for (int round = 0; round < 300; round++)
    CHECK(cudaMemcpy(device, host, hit ? 64 : sizeof host, cudaMemcpyHostToDevice));
  CHECK(cudaFree(device));
}

static void needless_sync(bool hit) {
  for (int round = 0; round < 120; round++) work(hit ? 1 : 4);
}

static void launch_bound(bool hit) {
  work();
  for (int round = 0; round < 3000; round++) {
    if (hit) tick<<<1, 1>>>();
    else delay<<<1, 1>>>(30000);
  }
  CHECK(cudaDeviceSynchronize());
}

static void late_jit(bool hit) {
  setenv("CUDA_CACHE_DISABLE", "1", 1);
  work();
  for (int step = 0; step < 12; step++) {
    nvtxRangePushA("step");
    CUmodule module;
    if (step == (hit ? 10 : 0)) CHECK(cuModuleLoadData(&module, PTX));
    work(10);
    nvtxRangePop();
  }
}

static void failed_call(bool hit) {
  work();
  tick<<<1, hit ? 4096 : 1>>>();
  delay<<<1, 1>>>(200000);
  while (cudaStreamQuery(0) == cudaErrorNotReady) usleep(50);
}

static void outcome_unknown(bool hit) {
  delay<<<1, 1>>>(0);
  work();
  delay<<<1, 1>>>(hit ? 10000000000 : 700000000);
  tick<<<1, 1>>>();
  std::thread([] { usleep(1700000), raise(SIGKILL); }).detach();
  CHECK(cudaDeviceSynchronize());
  pause();
}

__global__ void fill(char *block) { block[blockIdx.x * blockDim.x + threadIdx.x]++; }

static void page_faults(bool hit) {
  char *block;
  CHECK(cudaMallocManaged(&block, 8 * MIB));
  for (size_t i = 0; i < 8 * MIB; i++) block[i] = 1;
  if (!hit) CHECK(cudaMemPrefetchAsync(block, 8 * MIB, {cudaMemLocationTypeDevice, 0}, 0));
  for (int launch = 0; launch < 3; launch++) fill<<<8 * MIB / 256, 256>>>(block);
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaFree(block));
}

#define RULE(name) {#name, name}

int main(int, char **words) {
  std::map<std::string, void (*)(bool)> rules = {
      RULE(context_never_destroyed), RULE(context_unused), RULE(contexts_take_turns),
      RULE(context_recreated), RULE(context_left_pushed), RULE(no_current_context),
      RULE(use_after_context_destroyed), RULE(call_after_shutdown), RULE(memory_never_freed),
      RULE(memory_growth), RULE(allocation_failed), RULE(double_free), RULE(foreign_free),
      RULE(allocation_in_loop), RULE(pageable_async_copy), RULE(tiny_copies), RULE(needless_sync),
      RULE(launch_bound), RULE(late_jit), RULE(failed_call), RULE(outcome_unknown),
      RULE(page_faults)};
  std::string rule = words[1];
  for (char &letter : rule) letter = letter == '-' ? '_' : letter;
  rules.at(rule)(words[2] == std::string("hit"));
}
