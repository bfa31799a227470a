/* Detects the format of a file or folder, and opens it. */
#include "files/bundle.h"
#include "files/formats.h"
#include "runtime/machine_file/contents.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Formats that users may mistake for ones that this library reads. */
static const struct {
    const char *magic, *advice;
} other_formats[] = {
    {"PK\x03\x04", "this is a zip archive, such as a .pt, .bin or .npz file; open it in Python "
                   "with torch.load or "
                   "numpy.load, and write it with safetensors' save_file or numpy.save"},
    {"\x80\x02\x8a\x0a", "this is a .pt file of the old kind; open it in Python with torch.load, "
                         "and write it with safetensors' save_file"},
    {MACHINE_MAGIC,
     "this is a machine file, which holds no tensors; use it as the device sim:FILE"},
    {"\x1f\x8b\x08", "this is compressed with gzip; unpack it first"},
    {"version https://git-lfs", "this is a Git LFS pointer; fetch the file with git lfs pull"},
};

static tn_status read_by_content(tn_bundle *bundle, Storage *file, bool is_shard) {
    if (file_starts_with(file, NPY_MAGIC)) return npy_read(bundle, file);
    if (is_safetensors(file)) return safetensors_read(bundle, file);
    if (!is_shard && is_shard_index(file)) return shard_index_read(bundle, file);
    for (int i = 0; i < COUNT_OF(other_formats); i++)
        if (file_starts_with(file, other_formats[i].magic))
            return FAIL(TN_ERROR_FORMAT, "%s", other_formats[i].advice);
    return FAIL(TN_ERROR_FORMAT, "this is neither a safetensors nor a .npy file");
}

tn_status load_file(tn_bundle **bundle, const char *path, bool is_shard) {
    Storage *file;
    TRY(blame(file_map(&file, path), path));
    tn_bundle *loaded = NULL;
    tn_status status = tn_bundle_create(&loaded);
    if (status == TN_OK) {
        loaded->path = strdup(path);
        status = loaded->path ? read_by_content(loaded, file, is_shard) : OUT_OF_MEMORY();
    }
    storage_release(file);
    if (status == TN_OK)
        *bundle = loaded;
    else
        tn_bundle_release(loaded);
    return blame(status, path);
}

/* The names are those that Hugging Face's transformers looks for, in its order. */
static tn_status load_folder(tn_bundle **bundle, const char *folder) {
    static const char *const names[] = {"model.safetensors", "model.safetensors.index.json",
                                        "pytorch_model.bin", "pytorch_model.bin.index.json"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        char path[PATH_MAX];
        const int length = snprintf(path, sizeof path, "%s/%s", folder, names[i]);
        if (length < PATH_MAX && access(path, F_OK) == 0) return load_file(bundle, path, false);
    }
    return FAIL(TN_ERROR_IO, "%.400s: it is not a regular file, nor a folder with %s or %s", folder,
                names[0], names[1]);
}

tn_status tn_bundle_load(tn_bundle **bundle, const char *path) {
    TRY(REQUIRE(bundle));
    TRY(REQUIRE(path));
    struct stat facts;
    const bool is_folder = stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
    return is_folder ? load_folder(bundle, path) : load_file(bundle, path, false);
}
