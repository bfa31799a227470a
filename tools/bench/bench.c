/* tenon bench */
#include "tools/bench/measure.h"
#include "tools/bench/report.h"
#include "tools/bench/saved_run.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static bool names_a_saved_run(const char *word) {
    const char *dot = strrchr(word, '.');
    return dot && strcasecmp(dot, ".json") == 0;
}

/* NULL if the command line asks for a new one. */
static const char *saved_run_to_show(const Options *options) {
    for (int i = 0; i < options->word_count; i++) {
        if (!names_a_saved_run(options->words[i])) continue;
        if (options->word_count > 1)
            die("a saved run stands alone; to compare two, give the older with --baseline");
        if (options->device || options->dtype || options->layout || options->shape_count ||
            options->setting_count || options->plan || options->cache || options->time ||
            options->reference)
            die("a saved run is not measured again, so it takes only --baseline, --json, --csv, "
                "--html and -o");
        return options->words[i];
    }
    return NULL;
}

static Run empty_run(int64_t capacity) {
    Run run = {printable(tn_version()), .rows = allocate(capacity, sizeof(Row))};
    struct tm now;
    strftime(run.date.chars, sizeof run.date.chars, "%Y-%m-%dT%H:%M:%SZ",
             gmtime_r(&(time_t){time(NULL)}, &now));
    return run;
}

/* A row that is refused does not cost the others. It is an error if its op was asked for by name.
 */
static Run measure_run(const Options *options, bool *is_complete) {
    Request request = read_request(options);
    Ceilings ceilings = {request.seconds, NULL};
    const int64_t count = count_benchmarks(&request);
    const bool shows_progress = isatty(STDERR_FILENO);
    Run run = empty_run(count);
    for (int64_t i = 0; i < count; i++) {
        const Benchmark benchmark = benchmark_at(&request, i);
        if (shows_progress)
            fprintf(stderr, "%" PRId64 " of %" PRId64 ": %.50s\r", i + 1, count,
                    printable(benchmark.subject).chars);
        Label refusal = {""};
        const bool measured = measure(&run.rows[run.count], &refusal, &ceilings, &benchmark);
        if (shows_progress) fputs("\033[K", stderr);
        run.count += measured;
        if (measured) continue;
        if (count == 1) die("%s", refusal.chars);
        fprintf(stderr, "tenon: a row is left out: %s\n", printable(refusal.chars).chars);
        *is_complete &= request.takes_every_op;
    }
    forget_ceilings(&ceilings);
    free_request(&request);
    if (run.count == 0) die("no row could be measured");
    return run;
}

int command_bench(const Options *options) {
    if (options->json && options->csv) die("--json and --csv cannot both be printed; try -o");
    const char *saved = saved_run_to_show(options);
    const Run baseline = options->baseline ? load_run(options->baseline) : (Run){0};
    bool is_complete = true, any_wrong = false;
    Run run = saved ? load_run(saved) : measure_run(options, &is_complete);
    derive_fields(&run, options->baseline ? &baseline : NULL);

    (options->json ? write_run : options->csv ? write_csv : write_table)(stdout, &run);
    if (options->output) save_text(options->output, write_run, &run);
    if (options->html) save_text(options->html, write_page, &run);
    for (int r = 0; r < run.count; r++)
        any_wrong |= run.rows[r].wrong;
    free(run.rows);
    free(baseline.rows);
    if (!is_complete) return EXIT_TROUBLE;
    return any_wrong ? EXIT_DIFFERENT : EXIT_SUCCESS;
}
