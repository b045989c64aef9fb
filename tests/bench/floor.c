// The floor: the least that a CUPTI client can do and still see GPU work. It takes kernel, copy and
// memset records, counts them and throws them away. With FLOOR_CALLBACKS set, it also subscribes an
// empty function to the launch calls of the runtime and the driver.
#include <cupti.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 20, CALLBACK_IDS = 2048 };

static atomic_long seen;

static void requested(uint8_t **buffer, size_t *size, size_t *max_records) {
  *buffer = malloc(BUFFER_BYTES);
  *size = BUFFER_BYTES;
  *max_records = 0;
}

static void completed(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid) {
  long count = 0;
  for (CUpti_Activity *record = NULL; cuptiActivityGetNextRecord(buffer, valid, &record) == CUPTI_SUCCESS;) count++;
  seen += count;
  free(buffer);
}

static void empty(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {}

static void exiting(void) {
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  printf("captured=%ld\n", (long)seen);
}

int InitializeInjection(void) {
  if (getenv("FLOOR_CALLBACKS")) {
    CUpti_SubscriberHandle subscriber;
    if (cuptiSubscribe(&subscriber, empty, NULL) != CUPTI_SUCCESS) abort();
    for (int domain = CUPTI_CB_DOMAIN_DRIVER_API; domain <= CUPTI_CB_DOMAIN_RUNTIME_API; domain++)
      for (int id = 1; id < CALLBACK_IDS; id++) {
        const char *name = NULL;
        if (cuptiGetCallbackName(domain, id, &name) == CUPTI_SUCCESS && name && strstr(name, "Launch"))
          cuptiEnableCallback(1, subscriber, domain, id);
      }
  }
  cuptiActivityRegisterCallbacks(requested, completed);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET);
  atexit(exiting);
  return 1;
}
