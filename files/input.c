#include "files/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void unmap(void *owner) {
    const Storage *file = owner;
    munmap(file->data, (size_t)file->bytes);
}

static tn_status map_descriptor(Storage **file, int descriptor) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0)
        return FAIL(TN_ERROR_IO, "cannot read it: %s", strerror(errno));
    if (!S_ISREG(facts.st_mode)) return FAIL(TN_ERROR_IO, "it is not a regular file");
    if (facts.st_size == 0) return FAIL(TN_ERROR_FORMAT, "the file is empty");
    void *data = mmap(NULL, (size_t)facts.st_size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
    if (data == MAP_FAILED)
        return FAIL(errno == ENOMEM ? TN_ERROR_MEMORY : TN_ERROR_IO,
                    "cannot map it into memory: %s", strerror(errno));
    const tn_status status = storage_wrap(file, tn_cpu(), data, facts.st_size);
    if (status != TN_OK) {
        munmap(data, (size_t)facts.st_size);
        return status;
    }
    (*file)->deleter = unmap;
    (*file)->owner = *file;
    return TN_OK;
}

tn_status file_map(Storage **file, const char *path) {
    const int descriptor =
        open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not block us */
    if (descriptor < 0) return FAIL(TN_ERROR_IO, "cannot open it: %s", strerror(errno));
    const tn_status status = map_descriptor(file, descriptor);
    close(descriptor);
    return status;
}

bool file_starts_with(const Storage *file, const char *magic) {
    return (size_t)file->bytes >= strlen(magic) && memcmp(file->data, magic, strlen(magic)) == 0;
}

uint64_t file_number(const Storage *file, int64_t position, int size) {
    uint64_t number = 0;
    memcpy(&number, file->data + position, (size_t)size);
    return number;
}

tn_status file_tensor(tn_tensor **tensor, Storage *file, const StoredArray *array) {
    const int64_t size = dtype_size(array->dtype), bytes = shape_numel(&array->shape) * size;
    if (array->position > file->bytes || bytes > file->bytes - array->position)
        return FAIL(TN_ERROR_FORMAT,
                    "the file is cut short: %" PRId64 " bytes of data should start at byte %" PRId64
                    " of its %" PRId64,
                    bytes, array->position, file->bytes);
    DimOrder order = row_major(array->shape.rank);
    for (int d = 0; array->column_major && d < array->shape.rank; d++)
        order.dims[d] = (uint8_t)d;

    if (array->position % size == 0 && !array->big_endian) {
        View view = {.storage = file,
                     .offset = array->position / size,
                     .dtype = array->dtype,
                     .shape = array->shape};
        dense_strides(view.strides, &view.shape, order);
        return tensor_from_view(tensor, &view);
    }
    TRY(tensor_allocate(tensor, NULL, &array->shape, order, array->dtype, tn_cpu()));
    char *copy = tn_tensor_data(*tensor);
    const char *stored = file->data + array->position;
    if (array->big_endian)
        for (int64_t i = 0; i < bytes; i++)
            copy[i] = stored[i ^ (size - 1)];
    else
        memcpy(copy, stored, (size_t)bytes);
    return TN_OK;
}
