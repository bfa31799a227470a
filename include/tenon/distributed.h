/* Ops across processes, over MPI for tensors on the host and NCCL for those on GPUs. They are in a
 * library of their own, tenon_distributed.
 *
 * Every rank of a group makes the same calls in the same order, from one thread at a time. A call
 * returns when its exchanges are complete. If ranks disagree about it, or it fails on one of them,
 * it fails on all. Results are treated as in ops.h; autocast does not apply. */
#ifndef TENON_DISTRIBUTED_H
#define TENON_DISTRIBUTED_H

#include <mpi.h>
#include <tenon/nn.h>

TN_BEGIN_DECLS

typedef struct tn_group tn_group;

/* Creates a group from the ranks of an intracommunicator, without disturbing that communicator's
 * own messages. Release the group on every rank, before MPI_Finalize. */
TN_CHECKED tn_status tn_group_create(tn_group **group, MPI_Comm communicator);
TN_API void tn_group_release(tn_group *group);

typedef enum tn_reducer { TN_REDUCE_SUM = 0, TN_REDUCE_MAX = 1, TN_REDUCE_MIN = 2 } tn_reducer;

/* Combines tensors of one shape element by element, keeping their dtype. */
TN_CHECKED tn_status tn_all_reduce(const tn_context *context, tn_tensor **out, tn_group *group,
                                   const tn_tensor *input, tn_reducer reducer);
/* Overwrites each rank's `tensor` with the root's. */
TN_CHECKED tn_status tn_broadcast(const tn_context *context, tn_tensor *tensor, tn_group *group,
                                  int root);

/* A shard is a range of rows (dim 0) of a full tensor, which is the ranks' shards concatenated in
 * order. Shards may differ in size, or be empty. Under the portable profile, the results below have
 * the bits that one process would get from the full tensor. */

/* Gives every rank the full tensor. */
TN_CHECKED tn_status tn_all_gather(const tn_context *context, tn_tensor **out, tn_group *group,
                                   const tn_tensor *shard);

/* If dim 0 is reduced, every rank gets the whole result. Otherwise each rank gets its own rows of
 * the result. */
TN_CHECKED tn_status tn_sharded_sum(const tn_context *context, tn_tensor **out, tn_group *group,
                                    const tn_tensor *shard, tn_ints dim, bool keepdim,
                                    tn_dtype dtype);
TN_CHECKED tn_status tn_sharded_mean(const tn_context *context, tn_tensor **out, tn_group *group,
                                     const tn_tensor *shard, tn_ints dim, bool keepdim,
                                     tn_dtype dtype);
TN_CHECKED tn_status tn_sharded_var(const tn_context *context, tn_tensor **out, tn_group *group,
                                    const tn_tensor *shard, tn_ints dim, double correction,
                                    bool keepdim);

/* tn_native_batch_norm in training mode, with the full tensor's statistics. `out` is a shard. The
 * saved statistics are left out where their pointers are NULL. */
TN_CHECKED tn_status tn_sync_batch_norm(const tn_context *context, tn_tensor **out,
                                        tn_tensor **save_mean, tn_tensor **save_invstd,
                                        tn_group *group, const tn_tensor *shard,
                                        const tn_tensor *weight, const tn_tensor *bias,
                                        tn_tensor *running_mean, tn_tensor *running_var,
                                        double momentum, double eps);
/* `grad_input` is a shard. The other two gradients are over the full tensor, and need no further
 * all-reduce. */
TN_CHECKED tn_status tn_sync_batch_norm_backward(const tn_context *context, tn_tensor **grad_input,
                                                 tn_tensor **grad_weight, tn_tensor **grad_bias,
                                                 tn_group *group, const tn_tensor *grad_out,
                                                 const tn_tensor *shard, const tn_tensor *weight,
                                                 const tn_tensor *save_mean,
                                                 const tn_tensor *save_invstd);

TN_END_DECLS

#endif
