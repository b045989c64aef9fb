/* Loads two plug-ins, each with its own stand-in for MPI, as Python's extensions can have. It is built as the
 * program, and with -DANSWER as such a plug-in. Like those of MUMPS and LAMMPS, they have no PMPI_ functions. */
#include "gpu.h"

typedef int Sendrecv(void *, long, long, long, long, void *, long, long, long, long, long, long);
Sendrecv MPI_Sendrecv, MPI_Sendrecv_c __attribute__((weak));

#ifdef ANSWER
int MPI_Sendrecv(void *a, long b, long c, long d, long e, void *f, long g, long h, long i, long j, long k, long l) {
  return !a && !f && b == 1 && c == 2 && d == 3 && e == 4 && g == 5 && h == 6 && i + j + k + l == 34 ? ANSWER : 0;
}

void PyInit_call(void) {
  /* As mpi4py does it. */
  Sendrecv *large = MPI_Sendrecv_c ? MPI_Sendrecv_c : MPI_Sendrecv;
  printf("%d ", MPI_Sendrecv(NULL, 1, 2, 3, 4, NULL, 5, 6, 7, 8, 9, 10));
  printf("%d ", large(NULL, 1, 2, 3, 4, NULL, 5, 6, 7, 8, 9, 10));
}
#else
int main(int count, char **words) {
  const char *name = getenv("ENTRY") ?: "PyInit_call";
  for (int word = 1; word < count; word++) {
    void *plug_in = dlopen(words[word], RTLD_NOW);
    void (*call)(void) = dlsym(plug_in, name);
    if (call) call();
  }
}
#endif
