/* Machine files: their contents, their refusal, merging, and the devices that they make. */
#include "tests/checksum.h"
#include "tests/harness.h"
#include "tests/scratch_files.h"
#include "tests/shell.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define SAMPLE SAMPLES_DIRECTORY "/version1.tenon"

enum { HEADER_BYTES = 20 };

static const char *choice_of(const tn_machine *machine, const char *kind, tn_ints dims) {
    static char text[100];
    const tn_choice *choice;
    tn_choice_source source;
    OK(tn_machine_look_up(machine, &choice, &source, kind, dims));
    snprintf(text, sizeof text, "%s, %s", choice ? choice->kernel : "none",
             tn_choice_source_name(source));
    return text;
}

#define FINDS(machine, expected, ...)                                                              \
    ck_assert_str_eq(choice_of(machine, "sample", TN_INTS(__VA_ARGS__)), expected)

/* A writer for the shipped H100, with `change` put before its description, which it overrules. */
static tn_machine_writer *writer_with(const char *change) {
    char description[1000];
    tn_machine *shipped;
    tn_machine_writer *writer;
    OK(tn_machine_load_shipped(&shipped));
    snprintf(description, sizeof description, "%s\n%s", change, tn_machine_description(shipped));
    OK(tn_machine_writer_create(&writer, description));
    tn_machine_release(shipped);
    return writer;
}

static void add(tn_machine_writer *writer, const char *kind, tn_ints leading, tn_stretch stretch,
                tn_choice choice) {
    OK(tn_machine_writer_add_choice(writer, &stretch.choice, &choice));
    OK(tn_machine_writer_add_row(writer, kind, leading, &stretch, 1));
}

static void save(tn_machine_writer *writer, const char *path) {
    OK(tn_machine_writer_save(writer, path));
    tn_machine_writer_release(writer);
}

START_TEST(the_first_version_is_read) {
    tn_machine *machine;
    OK(tn_machine_load(&machine, SAMPLE));
    ck_assert_ptr_nonnull(strstr(tn_machine_description(machine), "model=Sample GPU\n"));
    FINDS(machine, "split, measured", 5, 7, 1);
    FINDS(machine, "split, measured", 5, 7, 9);
    FINDS(machine, "whole, measured", 5, 7, 17);
    FINDS(machine, "whole, predicted", 5, 7, 18);
    FINDS(machine, "whole, measured", 5, 7, 4096);
    FINDS(machine, "atomic, racing", 5, 900, 1);
    FINDS(machine, "strange, unmodelled", 5, 900, 3);
    FINDS(machine, "decoded, predicted", 70000, 2, INT32_MAX);
    /* Two trees outvote the first where d2 / 8, rounded up, is a multiple of 3. */
    FINDS(machine, "whole, predicted", 5, 8, 17);
    FINDS(machine, "whole, predicted", 5, 800, 24);
    FINDS(machine, "split, predicted", 5, 8, 8);
    FINDS(machine, "atomic, racing", 5, 800, 1);
    FINDS(machine, "none, unknown", 5, 7);
    FINDS(machine, "none, unknown", 5, -7, 1);
    FINDS(machine, "none, unknown", 5, 7, INT64_C(1) << 32);
    ck_assert_str_eq(choice_of(machine, "other", TN_INTS(5, 7, 1)), "none, unknown");
    ck_assert_str_eq(choice_of(machine, "single", TN_INTS(3)), "split, measured");
    ck_assert_str_eq(choice_of(machine, "single", TN_INTS(4)), "none, unknown");
    tn_machine_release(machine);
}
END_TEST

START_TEST(a_damaged_file_is_refused) {
    size_t length;
    char *bytes = read_file(SAMPLE, &length);
    tn_machine *machine = NULL;
    for (size_t i = 0; i < length; i++) {
        write_file("short.tenon", bytes, i);
        FAILS(tn_machine_load(&machine, "short.tenon"), TN_ERROR_FORMAT,
              i < 8 ? "not a machine file" : "cut short");
        bytes[i] ^= 2;
        write_file("flipped.tenon", bytes, length);
        FAILS(tn_machine_load(&machine, "flipped.tenon"), TN_ERROR_FORMAT,
              i == 8 ? "of version 3" : "flipped.tenon: ");
        bytes[i] ^= 2;
    }
    write_file("long.tenon", bytes, length + 1);
    FAILS(tn_machine_load(&machine, "long.tenon"), TN_ERROR_FORMAT, "too long");
    ck_assert_int_eq(truncate("long.tenon", 33 << 20), 0);
    FAILS(tn_machine_load(&machine, "long.tenon"), TN_ERROR_FORMAT, "at most 32 MiB");
    FAILS(tn_machine_load(&machine, SAMPLES_DIRECTORY "/tenon.npy"), TN_ERROR_FORMAT,
          "not a machine file");
    FAILS(tn_machine_load(&machine, "."), TN_ERROR_IO, "not a regular file");
    ck_assert_ptr_null(machine);
    tn_bundle *bundle;
    FAILS(tn_bundle_load(&bundle, SAMPLE), TN_ERROR_FORMAT, "sim:FILE");
}
END_TEST

START_TEST(a_body_is_checked_also_if_its_checksum_matches) {
    size_t length;
    char *bytes = read_file(SAMPLE, &length);
    int refused = 0;
    for (size_t i = HEADER_BYTES + strlen(bytes + HEADER_BYTES); i < length; i++) {
        bytes[i] ^= 0x41;
        const uint32_t checksum = crc_of_bytes(0, bytes + HEADER_BYTES, length - HEADER_BYTES);
        memcpy(bytes + HEADER_BYTES - sizeof checksum, &checksum, sizeof checksum);
        write_file("forged.tenon", bytes, length);
        tn_machine *machine;
        const tn_status status = tn_machine_load(&machine, "forged.tenon");
        ck_assert(status == TN_OK ||
                  (status == TN_ERROR_FORMAT && !strstr(tn_last_error(), "checksum")));
        refused += status != TN_OK;
        if (status == TN_OK) {
            choice_of(machine, "sample", TN_INTS(5, 8, 8));
            tn_machine_release(machine);
        }
        bytes[i] ^= 0x41;
    }
    ck_assert_int_gt(refused, 50);
}
END_TEST

START_TEST(a_writer_refuses_what_no_file_can_hold) {
    tn_machine_writer *writer = writer_with(""), *other;
    int number;
    FAILS(tn_machine_writer_create(&other, "model=x\n"), TN_ERROR_ARGUMENT, "'features'");
    FAILS(tn_machine_writer_add_choice(writer, &number, &(tn_choice){"slice=2", "k", TN_FIT_EXACT}),
          TN_ERROR_ARGUMENT, "slices");
    FAILS(tn_machine_writer_add_choice(writer, &number, &(tn_choice){"", "\033", TN_FIT_EXACT}),
          TN_ERROR_ARGUMENT, "printable");
    add(writer, "sample", TN_INTS(1), (tn_stretch){1, 2, 0, TN_MEASURED_ALL},
        (tn_choice){"", "k", TN_FIT_EXACT});
    const tn_stretch stretches[] = {{1, 4, 0, TN_MEASURED_ALL}, {4, 5, 1, TN_MEASURED_ALL}};
    FAILS(tn_machine_writer_add_row(writer, "sample", TN_INTS(1), stretches, 2), TN_ERROR_ARGUMENT,
          "out of order");
    FAILS(tn_machine_writer_add_row(writer, "sample", TN_INTS(1), stretches + 1, 1),
          TN_ERROR_ARGUMENT, "unknown choice");
    FAILS(tn_machine_writer_add_row(writer, "sample", TN_INTS(1, 1), stretches, 1),
          TN_ERROR_ARGUMENT, "2 dims, not 3");
    FAILS(tn_machine_writer_add_row(writer, "sample", TN_INTS(-1), stretches, 1), TN_ERROR_ARGUMENT,
          "-1");
    FAILS(tn_machine_writer_set_predictor(writer, "sample", 2, TN_NO_INTS, TN_INTS(0, 5, -1, 0)),
          TN_ERROR_ARGUMENT, "incomplete");
    FAILS(tn_machine_writer_set_predictor(writer, "sample", 2, TN_INTS(1, 0, 2), TN_INTS(-1, 0)),
          TN_ERROR_ARGUMENT, "operation 0");
    tn_machine_writer_release(writer);
}
END_TEST

START_TEST(merging_keeps_what_is_best_known) {
    tn_machine_writer *first = writer_with(""), *second = writer_with("");
    const tn_choice a = {"", "a", TN_FIT_EXACT}, b = {"slices=2", "b", TN_FIT_EXACT},
                    unfit = {"", "unfit", TN_FIT_NONE};
    add(first, "sample", TN_INTS(1), (tn_stretch){1, 100, 0, TN_MEASURED_ENDS}, a);
    add(second, "sample", TN_INTS(1), (tn_stretch){1, 2, 0, TN_MEASURED_ALL}, unfit);
    add(second, "sample", TN_INTS(1), (tn_stretch){50, 50, 0, TN_MEASURED_ALL}, b);
    add(second, "sample", TN_INTS(1), (tn_stretch){90, 110, 0, TN_MEASURED_NONE}, b);
    save(first, "a.tenon");
    save(second, "b.tenon");
    shell(0, "tenon machine merge a.tenon b.tenon -o a.tenon");
    tn_machine *merged;
    OK(tn_machine_load(&merged, "a.tenon"));
    FINDS(merged, "a, measured", 1, 1);
    FINDS(merged, "unfit, unmodelled", 1, 2);
    FINDS(merged, "a, predicted", 1, 49);
    FINDS(merged, "b, measured", 1, 50);
    FINDS(merged, "b, predicted", 1, 99);
    FINDS(merged, "a, measured", 1, 100);
    FINDS(merged, "none, unknown", 1, 111);
    tn_machine_release(merged);

    shell(0, "tenon machine merge " SAMPLE " " SAMPLE " -o c.tenon && cmp c.tenon " SAMPLE);
    says(0, "tenon machine info c.tenon", "model=Sample GPU");
    says(0, "tenon machine info", "model=NVIDIA H100");
    save(writer_with("cudnn=90000"), "old.tenon");
    says(2, "tenon machine merge a.tenon old.tenon -o c.tenon", "cudnn is '91900' in one");
    says(2, "tenon machine merge a.tenon c.tenon -o c.tenon", "model is");
    shell(0, "cmp c.tenon " SAMPLE);
}
END_TEST

static void *parse_sample(void *device_out) {
    return tn_device_parse(device_out, "sim:" SAMPLE) == TN_OK ? device_out : NULL;
}

START_TEST(a_file_is_a_device) {
    enum { THREADS = 4 };
    pthread_t threads[THREADS];
    tn_device devices[THREADS];
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, parse_sample, &devices[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        void *parsed;
        pthread_join(threads[i], &parsed);
        ck_assert(parsed && devices[i].index == devices[0].index);
    }
    const tn_device_info *info;
    OK(tn_device_describe(&info, devices[0]));
    ck_assert_str_eq(info->name, "sim:" SAMPLE);
    ck_assert_int_eq(info->processors, 60);

    save(writer_with(""), "gpu.tenon");
    OK(tn_device_parse(&devices[1], "sim:gpu.tenon"));
    save(writer_with("processors=114"), "gpu.tenon");
    OK(tn_device_parse(&devices[2], "sim:gpu.tenon"));
    for (int i = 1; i <= 2; i++) {
        OK(tn_device_describe(&info, devices[i]));
        ck_assert_int_eq(info->processors, i == 1 ? 132 : 114);
    }
    FAILS(tn_device_parse(devices, "sim:absent.tenon"), TN_ERROR_IO, "absent.tenon: cannot open");
    FAILS(tn_device_parse(devices, "sim:h101"), TN_ERROR_DEVICE, "sim:FILE");
}
END_TEST

START_TEST(labels_hold_for_the_files_gpu_and_versions) {
    static const char *const cases[][2] = {
        {"", "bits: verified"},
        {"processors=114", "not an H100"},
        {"pytorch=2.12.0", "the machine file's PyTorch"},
    };
    save(writer_with(cases[_i][0]), "gpu.tenon");
    says(0, "tenon run sum input=[1,2] --device sim:gpu.tenon", cases[_i][1]);
}
END_TEST

START_TEST(a_missing_shipped_file_is_an_error) {
    says(2,
         "cp \"$(dirname \"$TENON_COMMAND\")\"/libtenon.so.1 . && "
         "export LD_LIBRARY_PATH=$PWD && tenon machine info",
         "/tenon-machines/h100.tenon: cannot open it");
}
END_TEST

void add_machines_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, enter_scratch_directory, NULL);
    tcase_add_test(tests, the_first_version_is_read);
    tcase_add_test(tests, a_damaged_file_is_refused);
    tcase_add_test(tests, a_body_is_checked_also_if_its_checksum_matches);
    tcase_add_test(tests, a_writer_refuses_what_no_file_can_hold);
    tcase_add_test(tests, merging_keeps_what_is_best_known);
    tcase_add_test(tests, a_file_is_a_device);
    tcase_add_loop_test(tests, labels_hold_for_the_files_gpu_and_versions, 0, 3);
    tcase_add_test(tests, a_missing_shipped_file_is_an_error);
}
