/* The input is a machine file. It also runs with its size and checksum put right, since hardly any
 * mutation would otherwise reach the decoder. */
#include "tests/checksum.h"
#include "tests/fuzz/support.h"

#include <string.h>

enum { HEADER_BYTES = 20, MOST_BYTES = 4096 };

static void look_up_calls(const tn_machine *machine, const tn_table_info *table) {
    static const int64_t values[] = {0, 1, 5, 7, 17, 100, 4097, INT32_MAX};
    enum { VALUES = sizeof values / sizeof *values };
    for (int call = 0; call < VALUES * VALUES; call++) {
        int64_t dims[TN_MAX_LIBRARY_DIMS];
        for (int d = 0; d < table->dim_count; d++)
            dims[d] = values[(d == table->dim_count - 1 ? call : call / VALUES + d) % VALUES];
        const tn_choice *choice;
        tn_choice_source source;
        expect(tn_machine_look_up(machine, &choice, &source, table->kind,
                                  (tn_ints){dims, table->dim_count}) == TN_OK &&
                   !choice == (source == TN_CHOICE_UNKNOWN),
               "a choice wherever it has a source");
    }
}

static void rewrite(const tn_machine *machine) {
    tn_machine_writer *writer = NULL;
    tn_machine *copy = NULL;
    const char *path = file_holding("", 0);
    expect(tn_machine_writer_create(&writer, tn_machine_description(machine)) == TN_OK &&
               tn_machine_writer_add_machine(writer, machine) == TN_OK &&
               tn_machine_writer_save(writer, path) == TN_OK &&
               tn_machine_load(&copy, path) == TN_OK,
           "a file that was read to be written and read again");
    tn_machine_release(copy);
    tn_machine_writer_release(writer);
}

static void load_and_use(const uint8_t *data, size_t size) {
    tn_machine *machine = NULL;
    check_message(tn_machine_load(&machine, file_holding(data, size)));
    const tn_table_info *table;
    for (int i = 0; (table = tn_machine_table_at(machine, i)); i++)
        look_up_calls(machine, table);
    if (machine) rewrite(machine);
    tn_machine_release(machine);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    load_and_use(data, size);
    if (size < HEADER_BYTES || size > MOST_BYTES) return 0;
    uint8_t sealed[MOST_BYTES];
    const size_t body = size - HEADER_BYTES;
    const uint32_t seal[] = {(uint32_t)body, crc_of_bytes(0, data + HEADER_BYTES, body)};
    memcpy(sealed, data, size);
    memcpy(sealed + HEADER_BYTES - sizeof seal, seal, sizeof seal);
    load_and_use(sealed, size);
    return 0;
}
