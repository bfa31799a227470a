/* A scope owns temporary tensors, and releases them together. */
#ifndef TENON_SCOPE_H
#define TENON_SCOPE_H

#include <tenon/tensor.h>

TN_BEGIN_DECLS

/* One thread at a time may use a scope. */
typedef struct tn_scope tn_scope;

TN_CHECKED tn_status tn_scope_create(tn_scope **scope);

/* Returns a pointer that holds NULL, to pass wherever a function stores a tensor. The scope owns
 * what is stored there; to keep that for longer, retain it. The pointer is valid until the scope is
 * cleared. If memory runs out this returns NULL, which functions refuse for a result. */
TN_API tn_tensor **tn_scope_slot(tn_scope *scope);

/* Releases the scope's tensors, the newest first. The scope can then be used again. */
TN_API void tn_scope_clear(tn_scope *scope);

/* Clears the scope, and frees it. */
TN_API void tn_scope_release(tn_scope *scope);

TN_END_DECLS

#endif
