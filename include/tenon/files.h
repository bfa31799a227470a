/* Tensor files (safetensors and .npy) and case files. */
#ifndef TENON_FILES_H
#define TENON_FILES_H

#include <tenon/call.h>

TN_BEGIN_DECLS

/* Named tensors in order, with text metadata: what a file holds. */
typedef struct tn_bundle tn_bundle;

TN_CHECKED tn_status tn_bundle_create(tn_bundle **bundle);
TN_API tn_bundle *tn_bundle_retain(tn_bundle *bundle);
TN_API void tn_bundle_release(tn_bundle *bundle);

/* Opens a safetensors or .npy file, told apart by content; an .npy's one tensor is named "0". It
 * also opens a sharded checkpoint by its model.safetensors.index.json, and a model's folder. The
 * tensors are on the CPU and map the file privately: writing to them leaves it as it is, and it
 * must not be truncated while they live.
 *
 * A tensor of a dtype that Tenon lacks is counted and named, but tn_bundle_tensor gives NULL for
 * it, and the bundle cannot be saved until it is replaced. */
TN_CHECKED tn_status tn_bundle_load(tn_bundle **bundle, const char *path);

/* Writes .npy if `path` ends in ".npy", and safetensors otherwise. The file is replaced atomically,
 * and keeps its permissions. Links are followed, and pipes and devices are written directly. */
TN_CHECKED tn_status tn_bundle_save(const tn_context *context, const tn_bundle *bundle,
                                    const char *path);
/* Writes any other file in the same way. */
TN_CHECKED tn_status tn_save_bytes(const void *data, size_t bytes, const char *path);

TN_API int tn_bundle_count(const tn_bundle *bundle);
/* Looks up a weight. It fails as tn_bundle_require does, so a misspelt name cannot become the NULL
 * that many ops take for "no weight". */
TN_CHECKED tn_status tn_bundle_get(tn_tensor **tensor, const tn_bundle *bundle, const char *name);
/* These return NULL if the bundle has no such entry. */
TN_API const char *tn_bundle_name(const tn_bundle *bundle, int index);
TN_API tn_tensor *tn_bundle_tensor(const tn_bundle *bundle, const char *name);
TN_API const char *tn_bundle_metadata(const tn_bundle *bundle, const char *key);
/* Fails where tn_bundle_tensor gives NULL, with a message that names the file and the tensor:
 * TN_ERROR_DTYPE for a dtype that Tenon lacks, and TN_ERROR_ARGUMENT for an unknown name. */
TN_CHECKED tn_status tn_bundle_require(const tn_bundle *bundle, const char *name);

/* These replace any entry of the same name. */
TN_CHECKED tn_status tn_bundle_set_tensor(tn_bundle *bundle, const char *name,
                                          const tn_tensor *tensor);
TN_CHECKED tn_status tn_bundle_set_metadata(tn_bundle *bundle, const char *key, const char *value);

/* Reads a case file as a call whose tensors lie on `device`, laid out as the case says. The case's
 * flags are set on `context`. The call is not trusted: see tn_call_set_trusted. */
TN_CHECKED tn_status tn_case_load(tn_context *context, tn_call **call, const char *path,
                                  tn_device device);

TN_END_DECLS

#endif
