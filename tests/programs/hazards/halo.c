/* halo FAULT: in each of 12 steps, a rank runs a kernel, exchanges 1,000 numbers with each neighbour in a ring,
 * and all reduce one. FAULT is what rank 1 does: none; slow, by 60 ms in each step; or in the last step skip the
 * reduction, or die before it. After those two, the ranks that are left are killed. */
#include "gpu.h"
#include "mpi_api.h"

enum { STEPS = 12, EDGE = 1000 };

static void fetch(long ms) {
  usleep(ms * 1000); /* fetch */
}

static void exchange(void) {
  static double edges[4][EDGE];
  MPI_Request requests[4];
  MPI_Status statuses[4];
  for (int side = 0; side < 2; side++) {
    MPI_Irecv(edges[side], EDGE, MPI_DOUBLE, side ? next : previous, side, WORLD, requests + side);
    MPI_Isend(edges[2 + side], EDGE, MPI_DOUBLE, side ? previous : next, side, WORLD, requests + 2 + side);
  }
  MPI_Waitall(4, requests, statuses);
}

int main(int count, char **words) {
  /* Launchers end a job when one of its processes dies, so this one stays. */
  int status, dies = IS(words[1], "die"), hangs = dies || IS(words[1], "skip");
  if (hangs && fork()) {
    wait(&status);
    return sleep_ms(WTERMSIG(status) == SIGKILL ? 3500 : 1000), 1;
  }
  start_mpi(), start_cuda();
  for (int step = 1; step <= STEPS; step++) {
    double residual = 1;
    push("step");
    if (rank == 1 && IS(words[1], "slow")) fetch(60);
    CHECK(launch(work, 1, MS, NULL) || cuCtxSynchronize());
    exchange();
    if (hangs && step == STEPS) {
      alarm(dies ? 6 : 3); /* On a busy host, a sample can take 3 s to reach the file. */
      if (rank == 1 && dies) fetch(3000), raise(SIGKILL);
      if (rank == 1) fetch(10000);
    }
    MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, WORLD); /* reduce */
    pop();
  }
  return MPI_Finalize();
}
