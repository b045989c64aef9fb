/* For programs that start and stop tracing themselves. Link with -ltracer.
 *
 * A program that links the library records GPU work, calls and NVTX ranges only between
 * tracer_start and tracer_stop. Under LD_PRELOAD or `tracer run` it records from the beginning,
 * unless TRACER_START=api. Contexts and memory are followed throughout.
 *
 * Any thread may call these, before or after CUDA starts. An int is 0, or -1 if tracing has
 * failed, in which case one line on stderr has said why. */
#ifndef TRACER_H
#define TRACER_H

#ifdef __cplusplus
extern "C" {
#endif

/* Starts or resumes recording. Does nothing while recording. */
int tracer_start(void);

/* Pauses recording. Work that is already launched is still recorded when it finishes. */
int tracer_stop(void);

/* Writes what has finished to the file, waiting at most 5 seconds. It does not wait for the GPU:
 * synchronise first. */
int tracer_flush(void);

/* As nvtxRangePushA and nvtxRangePop, for programs without NVTX. */
void tracer_push(const char *name);
void tracer_pop(void);

#ifdef __cplusplus
}
#endif

#endif
