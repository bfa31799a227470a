/* Sums a million numbers that are spread over the ranks. `mpirun -n N sharded` prints the same
 * digits for every N. */
#include <stdio.h>
#include <tenon/distributed.h>

int main(int count, char **arguments) {
    int rank, ranks;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    const int64_t rows = 1000000;
    tn_context *context = NULL;
    tn_group *group = NULL;
    tn_tensor *whole = NULL, *shard = NULL, *sum = NULL;
    double value = 0;
    const bool failed =
        tn_context_create(&context) || tn_context_set(context, "profile", "portable") ||
        tn_group_create(&group, MPI_COMM_WORLD) ||
        tn_normal(context, &whole, TN_INTS(rows), 0, 1, 7, TN_FLOAT32, tn_cpu()) ||
        tn_slice(&shard, whole, 0, rows * rank / ranks, rows * (rank + 1) / ranks, 1) ||
        tn_sharded_sum(context, &sum, group, shard, TN_NO_INTS, false, TN_NO_DTYPE) ||
        tn_to_host(context, &value, sizeof value, sum, TN_FLOAT64);
    if (failed) {
        fprintf(stderr, "rank %d: %s\n", rank, tn_last_error());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (rank == 0) printf("%.9g\n", value);

    tn_tensor_release(sum);
    tn_tensor_release(shard);
    tn_tensor_release(whole);
    tn_group_release(group);
    tn_context_release(context);
    return MPI_Finalize();
}
