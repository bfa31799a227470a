#include "files/output.h"

#include "runtime/dtype.h"
#include "runtime/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <tenon/files.h>
#include <unistd.h>

static tn_status cannot_write(void) {
    return FAIL(TN_ERROR_IO, "cannot write it: %s", strerror(errno));
}

int directory_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* Follows links to the name that they end in, which need not exist yet. */
static tn_status find_target(OutputFile *output, const char *path) {
    enum { ROOM_FOR_DRAFT_NAME = 64, MAX_LINKS = 40 };
    char link[PATH_MAX];
    for (int links = 0, kept = 0; links <= MAX_LINKS; links++) {
        if ((size_t)kept + strlen(path) + ROOM_FOR_DRAFT_NAME > sizeof output->target)
            return FAIL(TN_ERROR_IO, "the path is too long");
        memcpy(output->target + kept, path, strlen(path) + 1);
        const ssize_t length = readlink(output->target, link, sizeof link - 1);
        if (length < 0) return TN_OK;
        link[length] = '\0';
        kept = link[0] == '/' ? 0 : directory_length(output->target);
        path = link;
    }
    errno = ELOOP;
    return cannot_write();
}

/* The draft is created in the target's directory, since a rename is atomic only within a file
 * system. */
static int create_draft(OutputFile *output, mode_t mode) {
    static atomic_uint serial;
    for (;;) {
        snprintf(output->draft, sizeof output->draft, "%.*s.tenon-%d-%u.tmp",
                 directory_length(output->target), output->target, (int)getpid(), serial++);
        const int descriptor = open(output->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (descriptor >= 0 || errno != EEXIST) return descriptor;
    }
}

/* Copies the old file's owner, group and mode, as far as the user and the file system allow. Only
 * root can change the owner. If the group cannot be kept, the new group does not get its rights. */
static void inherit_permissions(const OutputFile *output, const struct stat *existing) {
    const bool has_group = fchown(output->descriptor, existing->st_uid, existing->st_gid) == 0 ||
                           fchown(output->descriptor, (uid_t)-1, existing->st_gid) == 0;
    system_copy_acl(output->descriptor, output->target);
    const mode_t mode = existing->st_mode & 0777,
                 as_others = (mode_t)((mode & 0707) | (mode & 07) << 3);
    fchmod(output->descriptor, has_group ? mode : as_others);
}

static bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static int open_existing(OutputFile *output, const char *path, const struct stat *existing) {
    /* Standard output may be redirected to a file, whose other contents would be lost if the file
     * were replaced. */
    struct stat other;
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        if (fstat(stream, &other) == 0 && same_file(existing, &other))
            return fcntl(stream, F_DUPFD_CLOEXEC, 0);
    /* A link in /proc can lead to a file that has no name. */
    const bool has_name = stat(output->target, &other) == 0 && same_file(existing, &other);
    if (!S_ISREG(existing->st_mode) || !has_name)
        return open(path, O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC);
    return access(output->target, W_OK) == 0 ? create_draft(output, 0600) : -1;
}

tn_status output_open(OutputFile *output, const char *path) {
    TRY(find_target(output, path));
    output->draft[0] = '\0';
    struct stat existing;
    const bool exists = stat(path, &existing) == 0;
    output->descriptor =
        exists ? open_existing(output, path, &existing) : create_draft(output, 0666);
    if (output->descriptor < 0) return cannot_write();
    if (exists && output->draft[0]) inherit_permissions(output, &existing);
    return TN_OK;
}

tn_status output_write(OutputFile *output, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t written = write(output->descriptor, (const char *)data + done, bytes - done);
        if (written < 0 && errno != EINTR) return cannot_write();
        if (written > 0) done += (size_t)written;
    }
    return TN_OK;
}

tn_status output_write_tensor(OutputFile *output, const tn_context *context,
                              const tn_tensor *tensor) {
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

tn_status output_close(OutputFile *output, tn_status status) {
    const bool drafted = output->draft[0];
    if (status == TN_OK && drafted && fsync(output->descriptor) != 0) status = cannot_write();
    if (close(output->descriptor) != 0 && status == TN_OK) status = cannot_write();
    if (status == TN_OK && drafted && rename(output->draft, output->target) != 0)
        status = cannot_write();
    if (status != TN_OK && drafted) unlink(output->draft);
    return status;
}

tn_status tn_save_bytes(const void *data, size_t bytes, const char *path) {
    TRY(REQUIRE(path));
    if (bytes > 0) TRY(REQUIRE(data));
    OutputFile output;
    TRY(blame(output_open(&output, path), path));
    return blame(output_close(&output, output_write(&output, data, bytes)), path);
}
