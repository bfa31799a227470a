/* PyTorch's backends for attention, and its choice among them. */
#pragma once

#include "runtime/text.h"

struct AttentionArgs;
struct Call;

typedef enum AttentionBackend {
    BACKEND_NONE, /* Tenon's own kernels or composite, which imitate none of them */
    BACKEND_CUDNN,
    BACKEND_FLASH,
    BACKEND_EFFICIENT,
    BACKEND_MATH,
    BACKEND_CPU_FLASH, /* what the setting's `flash` means on a CPU */
} AttentionBackend;

/* The setting `attention` lists the permitted backends. Between plus signs they are tried in the
 * device's usual order, and between `>` signs in the order given. The list is packed into an int,
 * which is 0 for `auto`. */
#define ATTENTION_SETTING_VALUES "auto|cudnn|flash|efficient|math"
tn_status parse_backends(int *packed, const char *text);
Text describe_backends(int packed);

/* The backend that the imitated PyTorch takes, for arguments that have been checked. It fails if
 * the setting permits none that can. */
tn_status choose_backend(AttentionBackend *backend, const struct Call *call,
                         const struct AttentionArgs *args);
