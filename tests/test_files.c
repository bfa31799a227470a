#include "tests/harness.h"
#include "tests/scratch_files.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const float six[] = {1, 2, 3, 4, 5, 6};

static tn_tensor *load(const char *path, const char *name) {
    tn_bundle *bundle;
    OK(tn_bundle_load(&bundle, path));
    tn_tensor *tensor = *slot() = tn_tensor_retain(tn_bundle_tensor(bundle, name));
    tn_bundle_release(bundle);
    ck_assert_ptr_nonnull(tensor);
    return tensor;
}

static tn_status save(const char *path, const tn_tensor *tensor) {
    tn_bundle *bundle;
    OK(tn_bundle_create(&bundle));
    OK(tn_bundle_set_tensor(bundle, "0", tensor));
    const tn_status status = tn_bundle_save(context, bundle, path);
    tn_bundle_release(bundle);
    return status;
}

START_TEST(safetensors_keep_every_dtype_name_and_note) {
    tn_bundle *written, *read;
    OK(tn_bundle_create(&written));
    for (int i = ALL_DTYPES - 1; i >= 0; i--)
        OK(tn_bundle_set_tensor(written, tn_dtype_name(dtypes[i]),
                                random_tensor(TN_INTS(3, 5), dtypes[i], REVERSED, 0, 100)));
    OK(tn_bundle_set_tensor(written, "é \"empty\"", guarded(TN_INTS(0, 2), TN_FLOAT32, DENSE)));
    OK(tn_bundle_set_tensor(written, "number", number(2.5)));
    OK(tn_bundle_set_metadata(written, "note", "line\nbreak"));
    OK(tn_bundle_save(context, written, "a file é.safetensors"));

    OK(tn_bundle_load(&read, "a file é.safetensors"));
    ck_assert_int_eq(tn_bundle_count(read), tn_bundle_count(written));
    for (int i = 0; i < tn_bundle_count(read); i++) {
        const char *name = tn_bundle_name(written, i);
        ck_assert_str_eq(tn_bundle_name(read, i), name);
        ck_assert(same_bits(tn_bundle_tensor(read, name), tn_bundle_tensor(written, name)));
    }
    ck_assert_str_eq(tn_bundle_metadata(read, "note"), "line\nbreak");
    tn_bundle_release(written);
    tn_bundle_release(read);
}
END_TEST

START_TEST(npy_keeps_every_dtype_that_numpy_has) {
    const tn_tensor *x =
        random_tensor(_i % 2 ? TN_INTS(7) : TN_INTS(2, 3, 4), dtypes[_i], GAPPED, 0, 100);
    if (dtypes[_i] == TN_BFLOAT16) {
        FAILS(save("x.npy", x), TN_ERROR_DTYPE, "use .safetensors");
        ck_assert_int_eq(count_scratch_files(), 0);
    } else {
        OK(save("x.npy", x));
        ck_assert(same_bits(load("x.npy", "0"), x));
    }
}
END_TEST

START_TEST(npy_reads_every_version_order_and_byte_order) {
    write_npy("x.npy", _i, "{'descr': '<f4', 'fortran_order': True, 'shape': (2L, 3L), }\n", six,
              sizeof six);
    HOLDS(load("x.npy", "0"), 1, 3, 5, 2, 4, 6);
    write_npy("y.npy", _i, "{\"shape\":(),\"fortran_order\":False,\"descr\":\">i4\"}\n", "\0\0\1\2",
              4);
    HOLDS(load("y.npy", "0"), 258);
}
END_TEST

START_TEST(writing_to_a_loaded_tensor_leaves_the_file) {
    OK(save("x.npy", VECTOR(TN_FLOAT32, 1, 2)));
    OK(tn_copy(context, load("x.npy", "0"), number(0)));
    HOLDS(load("x.npy", "0"), 1, 2);
}
END_TEST

START_TEST(saving_writes_through_links_and_keeps_permissions) {
    OK(save("real.npy", VECTOR(TN_FLOAT32, 1)));
    ck_assert(chmod("real.npy", 0600) == 0 && symlink("real.npy", "link.npy") == 0);
    OK(save("link.npy", VECTOR(TN_FLOAT32, 2)));
    HOLDS(load("real.npy", "0"), 2);
    struct stat facts;
    ck_assert(stat("real.npy", &facts) == 0 && (facts.st_mode & 0777) == 0600);
    FAILS(save("absent/x.npy", number(1)), TN_ERROR_IO, "absent/x.npy: cannot write it");
}
END_TEST

START_TEST(saving_replaces_no_link_and_no_pipe) {
    struct stat facts;
    size_t length;
    ck_assert(symlink("new", "near") == 0 && symlink("./near", "far") == 0);
    OK(tn_save_bytes("text", 4, "far"));
    ck_assert_str_eq(read_file("new", &length), "text");
    ck_assert(lstat("far", &facts) == 0 && S_ISLNK(facts.st_mode));
    ck_assert(symlink("loop", "loop") == 0);
    FAILS(tn_save_bytes("text", 4, "loop"), TN_ERROR_IO, "symbolic links");

    ck_assert(mkfifo("pipe", 0600) == 0);
    const int reader = open("pipe", O_RDONLY | O_NONBLOCK);
    char piped[8] = "";
    OK(tn_save_bytes("text", 4, "pipe"));
    ck_assert(read(reader, piped, sizeof piped) == 4 && close(reader) == 0);
    ck_assert_str_eq(piped, "text");
    ck_assert_int_eq(count_scratch_files(), 5);
}
END_TEST

static void write_with_fp8(const char *path) {
    write_safetensors(path,
                      "{`odd`:{`dtype`:`F8_E8M0`,`shape`:[4],`data_offsets`:[0,4]},"
                      "`w`:{`dtype`:`F32`,`shape`:[5],`data_offsets`:[4,24]}}",
                      six, sizeof six);
}

START_TEST(a_dtype_that_we_lack_blocks_only_its_tensor) {
    write_with_fp8("x");
    HOLDS(load("x", "w"), 2, 3, 4, 5, 6);
    const char *reason = "x: tensor 'odd' is F8_E8M0";
    tn_bundle *bundle;
    tn_call *call;
    OK(tn_bundle_load(&bundle, "x"));
    ck_assert_int_eq(tn_bundle_count(bundle), 2);
    FAILS(tn_bundle_require(bundle, "odd"), TN_ERROR_DTYPE, reason);
    FAILS(tn_bundle_require(bundle, "even"), TN_ERROR_ARGUMENT, "x has no tensor named 'even'");
    tn_tensor **found = slot();
    FAILS(tn_bundle_get(found, bundle, "ww"), TN_ERROR_ARGUMENT, "'ww'; the nearest is 'w'");
    OK(tn_bundle_get(found, bundle, "w"));
    ck_assert_ptr_eq(*found, tn_bundle_tensor(bundle, "w"));
    FAILS(tn_bundle_save(context, bundle, "x"), TN_ERROR_DTYPE, reason);
    FAILS(tn_case_load(context, &call, "x", device), TN_ERROR_DTYPE, reason);
    OK(tn_bundle_set_tensor(bundle, "odd", number(1)));
    OK(tn_bundle_save(context, bundle, "x"));
    tn_bundle_release(bundle);
}
END_TEST

static void write_index(const char *weight_map) {
    char text[200];
    const int length = snprintf(text, sizeof text, "{\"weight_map\": %s}", weight_map);
    write_file("model.safetensors.index.json", text, (size_t)length);
}

START_TEST(a_sharded_checkpoint_opens_by_its_index_or_folder) {
    OK(save("first", VECTOR(TN_FLOAT32, 7)));
    write_with_fp8("second");
    write_index("{\"0\": \"first\", \"w\": \"second\"}");
    HOLDS(load("model.safetensors.index.json", "0"), 7);
    HOLDS(load(".", "w"), 2, 3, 4, 5, 6);

    static const char *const damaged[][2] = {
        {"{\"w\": \"first\"}", "first has no tensor named 'w'"},
        {"{\"w\": \"third\"}", "third: cannot open it"},
        {"{\"w\": \"../second\"}", "does not lie beside the index"},
        {"{\"w\": \"model.safetensors.index.json\"}", "neither a safetensors nor"},
        {"{\"w\": 2}", "not a string"},
        {"null", "no 'weight_map'"},
    };
    for (int i = 0; i < COUNT_OF(damaged); i++) {
        tn_bundle *bundle;
        write_index(damaged[i][0]);
        ck_assert(tn_bundle_load(&bundle, ".") != TN_OK);
        ck_assert_msg(strstr(tn_last_error(), damaged[i][1]), "%s", tn_last_error());
    }
}
END_TEST

START_TEST(a_writer_that_is_killed_leaves_the_old_file_whole) {
    OK(save("x.npy", VECTOR(TN_FLOAT32, 1, 2)));
    const tn_tensor *large = guarded(TN_INTS(1000), TN_FLOAT64, DENSE);
    const pid_t child = fork();
    if (child == 0) { /* the system kills it at its 4096th byte */
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, 4096});
        signal(SIGXFSZ, SIG_DFL);
        tn_bundle *bundle;
        _exit(tn_bundle_create(&bundle) || tn_bundle_set_tensor(bundle, "0", large) ||
              tn_bundle_save(NULL, bundle, "x.npy"));
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
              WTERMSIG(status) == SIGXFSZ);
    HOLDS(load("x.npy", "0"), 1, 2);
}
END_TEST

START_TEST(the_extension_decides_what_is_written) {
    size_t length;
    OK(save("X.NPY", number(1)));
    ck_assert_mem_eq(read_file("X.NPY", &length), "\x93NUMPY", 6);
    FAILS(save("x.pt", number(1)), TN_ERROR_ARGUMENT, "only .safetensors and .npy");
}
END_TEST

/* tests/samples holds files that others wrote, which every later version must read. */
#define SAMPLE(name) SAMPLES_DIRECTORY "/" name

START_TEST(the_sample_files_open) {
    static const char *const arrays[] = {SAMPLE("version1.npy"), SAMPLE("version2.npy"),
                                         SAMPLE("version3.npy"), SAMPLE("fortran.npy"),
                                         SAMPLE("big_endian.npy")};
    for (int i = 0; i < COUNT_OF(arrays); i++)
        HOLDS(load(arrays[i], "0"), 1, 2, 3, 4, 5, 6);
    for (int i = 0; i < ALL_DTYPES; i++) {
        const double *values =
            dtypes[i] == TN_BOOL ? (double[]){1, 0, 1, 0, 1, 1} : (double[]){1, 2, 3, 4, 5, 6};
        ck_assert(same_bits(load(SAMPLE("torch.safetensors"), tn_dtype_name(dtypes[i])),
                            tensor_of(TN_INTS(2, 3), dtypes[i], values)));
    }
    HOLDS(load(SAMPLE("tenon.safetensors"), "0"), 6, 15);
    HOLDS(load(SAMPLE("tenon.npy"), "0"), 6, 15);

    tn_call *call;
    tn_tensor **y = slot();
    OK(tn_case_load(context, &call, SAMPLE("case1.safetensors"), device));
    OK(tn_call_run(context, y, call));
    tn_call_release(call);
    HOLDS(*y, 3, 6);
    SAME_INTS(tn_tensor_shape(*y), 2, 1);
}
END_TEST

START_TEST(a_file_cut_anywhere_is_refused) {
    const char *path = _i ? "x.npy" : "x.safetensors";
    OK(save(path, VECTOR(TN_FLOAT32, 1, 2, 3)));
    size_t length;
    const char *whole = read_file(path, &length);
    for (size_t cut = 0; cut < length; cut++) {
        tn_bundle *bundle;
        write_file(path, whole, cut);
        FAILS(tn_bundle_load(&bundle, path), TN_ERROR_FORMAT, path);
    }
}
END_TEST

static const struct {
    const char *header, *complaint;
} damaged_headers[] = {
    {"{`x`:", "not valid JSON"},
    {"{`x`:3}", "x: 'dtype' is missing"},
    {"{`x`:{`dtype`:`C64`,`shape`:[3],`data_offsets`:[24,0]}}", "not a range"},
    {"{`x`:{`dtype`:`C64`,`shape`:[4],`data_offsets`:[0,32]}}", "cut short"},
    {"{`x`:{`dtype`:`F32`,`shape`:[-6],`data_offsets`:[0,24]}}", "negative"},
    {"{`x`:{`dtype`:`F32`,`shape`:[4611686018427387904,4],`data_offsets`:[0,0]}}", "too large"},
    {"{`x`:{`dtype`:`F32`,`shape`:[5],`data_offsets`:[0,24]}}", "do not span"},
    {"{`x`:{`dtype`:`F32`,`shape`:[6],`data_offsets`:[4,28]}}", "cut short"},
    {"{`x`:{`dtype`:`F32`,`shape`:[5],`data_offsets`:[0,20]}}", "belong to no tensor"},
    {"{`x`:{`dtype`:`F32`,`shape`:[6],`data_offsets`:[0,24]},`y`:{`dtype`:`F32`,`shape`:[1],`data_"
     "offsets`:[0,4]}}",
     "overlaps"},
    {"{`x`:{`dtype`:`F32`,`shape`:[3],`data_offsets`:[0,12]},"
     "`y`:{`dtype`:`F32`,`shape`:[3],`data_offsets`:[8,20]}}",
     "overlaps at offset 8"},
    {"{},{}", "not a JSON object"},
    {"{`\\u009b2J \\u202e é`:3}", "??2J ??? é"},
    {"{`__metadata__`:{`op`:1}}", "not a string"},
    {"{`\\u001b[2J`:3}", "?[2J"},
};

START_TEST(a_damaged_header_is_explained) {
    tn_bundle *bundle = NULL;
    write_safetensors("x", damaged_headers[_i].header, six, sizeof six);
    ck_assert(tn_bundle_load(&bundle, "x") != TN_OK && !bundle);
    ck_assert_msg(strstr(tn_last_error(), damaged_headers[_i].complaint), "%s", tn_last_error());
}
END_TEST

START_TEST(other_things_than_tensor_files_are_explained) {
    tn_bundle *bundle;
    write_file("pointer", "version https://git-lfs.github.com/spec/v1", 42);
    write_npy("bytes.npy", 1, "{'descr': '\xff\xc3', 'fortran_order': False, 'shape': (), }\n", "",
              0);
    write_npy("objects.npy", 1, "{'descr': '|O', 'fortran_order': False, 'shape': (1,), }\n", six,
              8);
    FAILS(tn_bundle_load(&bundle, SAMPLE("archive.pt")), TN_ERROR_FORMAT, "torch.load");
    FAILS(tn_bundle_load(&bundle, SAMPLE("pickle.pt")), TN_ERROR_FORMAT, "torch.load");
    FAILS(tn_bundle_load(&bundle, SAMPLE("archive.npz")), TN_ERROR_FORMAT, "numpy.load");
    FAILS(tn_bundle_load(&bundle, SAMPLE("records.npy")), TN_ERROR_DTYPE, "array of records");
    FAILS(tn_bundle_load(&bundle, "pointer"), TN_ERROR_FORMAT, "git lfs pull");
    FAILS(tn_bundle_load(&bundle, "bytes.npy"), TN_ERROR_DTYPE, "type '?\?'");
    FAILS(tn_bundle_load(&bundle, "objects.npy"), TN_ERROR_DTYPE, "'|O'");
    FAILS(tn_bundle_load(&bundle, "absent"), TN_ERROR_IO, "absent: cannot open it");
    FAILS(tn_bundle_load(&bundle, "."), TN_ERROR_IO, "not a regular file");
}
END_TEST

/* A case whose input is [[1, 2, 3], [4, 5, 6]]. */
static tn_status load_case(tn_call **call, const char *metadata) {
    char header[512];
    snprintf(header, sizeof header,
             "{`__metadata__`:{%s},`input`:{`dtype`:`F32`,`shape`:[2,3],`data_offsets`:[0,24]}}",
             metadata);
    write_safetensors("case", header, six, sizeof six);
    return tn_case_load(context, call, "case", device);
}

START_TEST(a_case_gives_its_call_layout_and_flags) {
    tn_call *call;
    OK(load_case(&call, "`tenon_case`:`1`,`op`:`vector_norm`,`source`:`anywhere`,"
                        "`args`:`{\\`ord\\`: -Infinity, \\`dim\\`: [1], \\`dtype\\`: null}`,"
                        "`flags`:`{\\`matmul_tf32\\`: true}`,"
                        "`layout`:`{\\`input\\`: {\\`strides\\`: [1, 4], \\`offset\\`: 3}}`"));
    const tn_tensor *input = tn_call_tensor(call, "input");
    SAME_INTS(tn_tensor_strides(input), 1, 4);
    ck_assert_uint_eq((uintptr_t)tn_tensor_data(input) % 64, 3 * sizeof(float));
    tn_tensor **y = slot();
    OK(tn_call_run(context, y, call));
    tn_call_release(call);
    HOLDS(*y, 1, 4);
    char tf32[8];
    OK(tn_context_get(context, tf32, sizeof tf32, "matmul_tf32"));
    ck_assert_str_eq(tf32, "true");
}
END_TEST

static const struct {
    const char *metadata, *complaint;
} damaged_cases[] = {
    {"`op`:`sum`", "not a case file"},
    {"`tenon_case`:`2`,`op`:`sum`", "format '2'"},
    {"`tenon_case`:`1`", "no 'op'"},
    {"`tenon_case`:`1`,`op`:`mma`", "unknown argument 'input'"},
    {"`tenon_case`:`1`,`op`:`sum`,`args`:`[]`", "args is not a JSON object"},
    {"`tenon_case`:`1`,`op`:`sum`,`args`:`{\\`input\\`: null}`", "both a tensor and"},
    {"`tenon_case`:`1`,`op`:`sum`,`flags`:`{\\`cudnn\\`: false, \\`threads\\`: 999}`",
     "unknown flag"},
    {"`tenon_case`:`1`,`op`:`sum`,`layout`:`{\\`other\\`: {}}`", "no tensor of the case"},
    {"`tenon_case`:`1`,`op`:`sum`,`layout`:`{\\`input\\`: {\\`strides\\`: [1]}}`", "do not match"},
    {"`tenon_case`:`1`,`op`:`sum`,`layout`:`{\\`input\\`: {\\`strides\\`: [1, 1000000000]}}`",
     "element_allowance"},
};

START_TEST(a_damaged_case_is_explained_and_sets_no_flag) {
    tn_call *call = NULL;
    ck_assert(load_case(&call, damaged_cases[_i].metadata) != TN_OK && !call);
    ck_assert_msg(strstr(tn_last_error(), damaged_cases[_i].complaint), "%s", tn_last_error());
    char cudnn[8];
    OK(tn_context_get(context, cudnn, sizeof cudnn, "cudnn"));
    ck_assert_str_eq(cudnn, "true");
}
END_TEST

void add_files_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, enter_scratch_directory, NULL);
    tcase_add_test(tests, safetensors_keep_every_dtype_name_and_note);
    tcase_add_loop_test(tests, npy_keeps_every_dtype_that_numpy_has, 0, ALL_DTYPES);
    tcase_add_loop_test(tests, npy_reads_every_version_order_and_byte_order, 1, 4);
    tcase_add_test(tests, writing_to_a_loaded_tensor_leaves_the_file);
    tcase_add_test(tests, saving_writes_through_links_and_keeps_permissions);
    tcase_add_test(tests, saving_replaces_no_link_and_no_pipe);
    tcase_add_test(tests, a_dtype_that_we_lack_blocks_only_its_tensor);
    tcase_add_test(tests, a_sharded_checkpoint_opens_by_its_index_or_folder);
    tcase_add_test(tests, a_writer_that_is_killed_leaves_the_old_file_whole);
    tcase_add_test(tests, the_extension_decides_what_is_written);
    tcase_add_test(tests, the_sample_files_open);
    tcase_add_loop_test(tests, a_file_cut_anywhere_is_refused, 0, 2);
    tcase_add_loop_test(tests, a_damaged_header_is_explained, 0, COUNT_OF(damaged_headers));
    tcase_add_test(tests, other_things_than_tensor_files_are_explained);
    tcase_add_test(tests, a_case_gives_its_call_layout_and_flags);
    tcase_add_loop_test(tests, a_damaged_case_is_explained_and_sets_no_flag, 0,
                        COUNT_OF(damaged_cases));
}
