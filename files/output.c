#include "files/output.h"

#include "runtime/dtype.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static tn_status cannot_write(void) {
    return FAIL(TN_ERROR_IO, "cannot write it: %s", strerror(errno));
}

/* The draft lies in the target's directory, since renaming is atomic only within a file system. */
static int create_draft(Output *output) {
    static atomic_uint serial;
    const char *slash = strrchr(output->target, '/');
    const int directory_length = slash ? (int)(slash + 1 - output->target) : 0;
    for (;;) {
        snprintf(output->draft, sizeof output->draft, "%.*s.tenon-%d-%u.tmp", directory_length,
                 output->target, (int)getpid(), serial++);
        const int descriptor = open(output->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor >= 0 || errno != EEXIST) return descriptor;
    }
}

tn_status output_open(Output *output, const char *path) {
    enum { ROOM_FOR_DRAFT_NAME = 64 };
    if (!realpath(path, output->target)) /* writes through a link, not over it */
        snprintf(output->target, sizeof output->target, "%s", path);
    if (strlen(output->target) + ROOM_FOR_DRAFT_NAME > sizeof output->target)
        return FAIL(TN_ERROR_IO, "the path is too long");

    struct stat existing;
    const bool exists = stat(output->target, &existing) == 0;
    if (exists && access(output->target, W_OK) != 0) return cannot_write();
    output->draft[0] = '\0';
    output->descriptor = exists && !S_ISREG(existing.st_mode) ? open(path, O_WRONLY | O_CLOEXEC)
                                                              : create_draft(output);
    if (output->descriptor < 0) return cannot_write();
    if (exists && output->draft[0]) fchmod(output->descriptor, existing.st_mode & 0777);
    return TN_OK;
}

tn_status output_write(Output *output, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t written = write(output->descriptor, (const char *)data + done, bytes - done);
        if (written < 0 && errno != EINTR) return cannot_write();
        if (written > 0) done += (size_t)written;
    }
    return TN_OK;
}

tn_status output_write_tensor(Output *output, const tn_context *context, const tn_tensor *tensor) {
    tn_tensor *dense = NULL, *host = NULL;
    tn_status status = tn_contiguous(context, &dense, tensor, TN_CONTIGUOUS);
    if (status == TN_OK) status = tn_to_device(context, &host, dense, tn_cpu());
    if (status == TN_OK)
        status = output_write(output, tn_tensor_data(host),
                              (size_t)(tn_tensor_numel(host) * dtype_size(tn_tensor_dtype(host))));
    tn_tensor_release(dense);
    tn_tensor_release(host);
    return status;
}

tn_status output_close(Output *output, tn_status status) {
    const bool drafted = output->draft[0];
    if (status == TN_OK && drafted && fsync(output->descriptor) != 0) status = cannot_write();
    if (close(output->descriptor) != 0 && status == TN_OK) status = cannot_write();
    if (status == TN_OK && drafted && rename(output->draft, output->target) != 0)
        status = cannot_write();
    if (status != TN_OK && drafted) unlink(output->draft);
    return status;
}
