/* Opens machine files, and owns their memory. A file is read and not mapped, so that what has been
 * checked cannot change afterwards. */
#include "runtime/machine_file/contents.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct Allocation {
    struct Allocation *next;
    max_align_t memory[];
} Allocation;

void *machine_allocate(tn_machine *machine, size_t count, size_t size) {
    Allocation *allocation = calloc(1, sizeof *allocation + count * size);
    if (!allocation) return NULL;
    allocation->next = machine->allocations;
    machine->allocations = allocation;
    return allocation->memory;
}

tn_machine *tn_machine_retain(tn_machine *machine) {
    if (machine) ref_acquire(&machine->references);
    return machine;
}

void tn_machine_release(tn_machine *machine) {
    if (!machine || !ref_drop(&machine->references)) return;
    while (machine->allocations) {
        Allocation *allocation = machine->allocations;
        machine->allocations = allocation->next;
        free(allocation);
    }
    free(machine);
}

/* zlib's CRC-32, eight bytes at a time (Kounavis and Berry's slicing-by-8). */
uint32_t crc32_of(const uint8_t *bytes, size_t count) {
    uint32_t tables[8][256], crc = UINT32_MAX;
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int bit = 0; bit < 64; bit++) {
            remainder = remainder >> 1 ^ (remainder & 1 ? 0xedb88320 : 0);
            tables[bit / 8][byte] = remainder;
        }
    }
    for (; count >= 8; count -= 8, bytes += 8) {
        uint64_t word;
        memcpy(&word, bytes, sizeof word);
        word ^= crc;
        crc = 0;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            crc ^= tables[7 - i][word >> 8 * i & 0xff];
    }
    for (size_t i = 0; i < count; i++)
        crc = crc >> 8 ^ tables[0][(crc ^ bytes[i]) & 0xff];
    return ~crc;
}

/* The header holds zeros past the end of a short file. */
static tn_status check_header(const MachineHeader *header, size_t file_bytes) {
    const size_t expected = sizeof *header + header->body_bytes;
    if (memcmp(header->magic, MACHINE_MAGIC, sizeof header->magic) != 0)
        return FAIL(TN_ERROR_FORMAT, "this is not a machine file; tenon.calibrate writes those");
    if (file_bytes < sizeof *header) return FAIL(TN_ERROR_FORMAT, "the file is cut short");
    if (header->version != MACHINE_FORMAT_VERSION)
        return FAIL(TN_ERROR_FORMAT,
                    "it is a machine file of version %u, and this Tenon reads version %d",
                    header->version, MACHINE_FORMAT_VERSION);
    if (file_bytes > MAX_MACHINE_BYTES)
        return FAIL(TN_ERROR_FORMAT, "a machine file has at most %d MiB", MAX_MACHINE_BYTES >> 20);
    if (file_bytes != expected)
        return FAIL(TN_ERROR_FORMAT, "the file is %s: it has %zu bytes, and should have %zu",
                    file_bytes < expected ? "cut short" : "too long", file_bytes, expected);
    return TN_OK;
}

static tn_status read_bytes(int descriptor, void *bytes, size_t count) {
    for (size_t done = 0; done < count;) {
        const ssize_t got = read(descriptor, (char *)bytes + done, count - done);
        if (got == 0) return FAIL(TN_ERROR_FORMAT, "the file is cut short");
        if (got < 0 && errno != EINTR)
            return FAIL(TN_ERROR_IO, "cannot read it: %s", strerror(errno));
        if (got > 0) done += (size_t)got;
    }
    return TN_OK;
}

static tn_status read_header(MachineHeader *header, int descriptor) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode))
        return FAIL(TN_ERROR_IO, "it is not a regular file");
    *header = (MachineHeader){0};
    TRY(read_bytes(descriptor, header, (size_t)min_i64(facts.st_size, sizeof *header)));
    return check_header(header, (size_t)facts.st_size);
}

static tn_status open_file(int *descriptor, const char *path) {
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not block us */
    return *descriptor < 0 ? FAIL(TN_ERROR_IO, "cannot open it: %s", strerror(errno)) : TN_OK;
}

tn_status read_machine_header(MachineHeader *header, const char *path) {
    int descriptor;
    TRY(blame(open_file(&descriptor, path), path));
    const tn_status status = read_header(header, descriptor);
    close(descriptor);
    return blame(status, path);
}

static tn_status read_body(tn_machine *machine, const uint8_t *body) {
    if (crc32_of(body, machine->header.body_bytes) != machine->header.checksum)
        return FAIL(TN_ERROR_FORMAT, "the file is damaged: its checksum does not match");
    return decode_machine(machine, body);
}

static tn_status read_file(tn_machine *machine, int descriptor) {
    TRY(read_header(&machine->header, descriptor));
    uint8_t *body = machine_allocate(machine, machine->header.body_bytes, 1);
    if (!body) return OUT_OF_MEMORY();
    TRY(read_bytes(descriptor, body, machine->header.body_bytes));
    return read_body(machine, body);
}

static tn_machine *empty_machine(void) {
    tn_machine *machine = malloc(sizeof *machine);
    if (machine) *machine = (tn_machine){.references = 1};
    return machine;
}

static tn_status hand_over(tn_machine **result, tn_machine *machine, tn_status status) {
    if (status == TN_OK)
        *result = machine;
    else
        tn_machine_release(machine);
    return status;
}

tn_status tn_machine_load(tn_machine **machine, const char *path) {
    TRY(REQUIRE(machine));
    TRY(REQUIRE(path));
    int descriptor;
    TRY(blame(open_file(&descriptor, path), path));
    tn_machine *loaded = empty_machine();
    const tn_status status = loaded ? read_file(loaded, descriptor) : OUT_OF_MEMORY();
    close(descriptor);
    return hand_over(machine, loaded, blame(status, path));
}

tn_status machine_from_memory(tn_machine **machine, const uint8_t *bytes, size_t count) {
    MachineHeader header = {0};
    memcpy(&header, bytes, count < sizeof header ? count : sizeof header);
    TRY(check_header(&header, count));
    tn_machine *loaded = empty_machine();
    if (!loaded) return OUT_OF_MEMORY();
    loaded->header = header;
    return hand_over(machine, loaded, read_body(loaded, bytes + sizeof header));
}

const char *tn_machine_description(const tn_machine *machine) {
    return machine ? machine->description.text : NULL;
}

const tn_choice *tn_machine_choice_at(const tn_machine *machine, int index) {
    return machine && index >= 0 && index < machine->choice_count ? &machine->choices[index].info
                                                                  : NULL;
}

const tn_table_info *tn_machine_table_at(const tn_machine *machine, int index) {
    return machine && index >= 0 && index < machine->table_count ? &machine->tables[index].info
                                                                 : NULL;
}
