#include "tests/scratch_files.h"

#include "tests/harness.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

static char directory[64];

void enter_scratch_directory(void) {
    snprintf(directory, sizeof directory, "%s/tenon-test-XXXXXX", P_tmpdir);
    ck_assert(mkdtemp(directory) && chdir(directory) == 0);
}

static int visit_files(bool remove_them) {
    int count = 0;
    DIR *listing = opendir(directory);
    if (!listing) abort();
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
        if (remove_them) unlinkat(dirfd(listing), entry->d_name, 0);
        count++;
    }
    closedir(listing);
    return count;
}

int count_scratch_files(void) {
    return visit_files(false);
}

void remove_scratch_files(void) {
    if (!directory[0]) return;
    visit_files(true);
    ck_assert(chdir("/") == 0 && rmdir(directory) == 0);
    directory[0] = '\0';
}

static void write_parts(const char *path, const void *prefix, size_t prefix_length,
                        const char *header, const void *data, size_t length) {
    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    fwrite(prefix, 1, prefix_length, file);
    fputs(header, file);
    fwrite(data, 1, length, file);
    ck_assert_int_eq(fclose(file), 0);
}

void write_file(const char *path, const void *bytes, size_t length) {
    write_parts(path, "", 0, "", bytes, length);
}

char *read_file(const char *path, size_t *length) {
    enum { CAPACITY = 1 << 16 };
    FILE *file = fopen(path, "rb");
    ck_assert_ptr_nonnull(file);
    char *bytes = zeroed(CAPACITY, 1);
    *length = fread(bytes, 1, CAPACITY, file);
    fclose(file);
    return bytes;
}

/* Headers are written with ` for " so that they read well in C. */
void write_safetensors(const char *path, const char *header, const void *data, size_t length) {
    const uint64_t header_length = strlen(header);
    char *json = memcpy(zeroed((int64_t)header_length, 1), header, header_length);
    for (char *at = json; (at = strchr(at, '`'));)
        *at = '"';
    write_parts(path, &header_length, sizeof header_length, json, data, length);
}

void write_npy(const char *path, int version, const char *header, const void *data, size_t length) {
    const unsigned char prefix[12] = {
        0x93, 'N', 'U', 'M', 'P', 'Y', (unsigned char)version, 0, (unsigned char)strlen(header)};
    write_parts(path, prefix, version == 1 ? 10 : 12, header, data, length);
}
