/* tenon bench */
#include "tools/bench/measure.h"
#include "tools/harness/report.h"
#include "tools/harness/saved_run.h"

#include <inttypes.h>
#include <stdlib.h>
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

/* A run while it is measured. */
typedef struct Progress {
    Request request;
    const Peer *peer;
    Harness harness;
    Run run;
    int64_t count; /* of benchmarks */
    bool is_complete;
} Progress;

static void show_progress(const Progress *progress, const Benchmark *benchmark, int64_t index) {
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "\033[K%" PRId64 " of %" PRId64 ": %.50s\r", index + 1, progress->count,
                printable(benchmark->subject->name).chars);
}

static void clear_progress(void) {
    if (isatty(STDERR_FILENO)) fputs("\033[K", stderr);
}

/* A row that is refused does not cost the others. It is an error if its op was asked for by name.
 */
static void leave_out(Progress *progress, const Label *refusal) {
    clear_progress();
    if (progress->count == 1) die("%s", refusal->chars);
    fprintf(stderr, "tenon: a row is left out: %s\n", printable(refusal->chars).chars);
    progress->is_complete &= progress->request.takes_every_op;
}

/* One call on each of the devices, which take turns. */
static void run_heat(Progress *progress, int heat) {
    const int devices = progress->request.devices.count;
    Entrant *entrants = allocate(devices, sizeof *entrants);
    Contender *contenders = allocate(devices, sizeof *contenders);
    Run *run = &progress->run;
    int count = 0;
    for (int i = 0; i < devices; i++) {
        const int64_t index = (int64_t)heat * devices + i;
        const Benchmark benchmark = benchmark_at(&progress->request, index);
        show_progress(progress, &benchmark, index);
        Row *row = &run->rows[run->count];
        Label refusal = {""};
        if (!enter(&progress->harness, &entrants[i], row, &refusal, &benchmark, progress->peer)) {
            leave_out(progress, &refusal);
            continue;
        }
        if (benchmark.peer) add_note(run, progress->peer->note);
        row->heat = heat;
        run->count++;
        contenders[count++] = entrants[i].contender;
    }
    insist(&progress->harness, race(&progress->harness, contenders, count));
    for (int i = devices - 1; i >= 0; i--)
        withdraw(&entrants[i], progress->peer);
    free(contenders);
    free(entrants);
}

static Run measure_run(const Options *options, const Peer *peer, bool *is_complete) {
    Progress progress = {read_request(options), peer, .run = new_run(), .is_complete = true};
    const Request *request = &progress.request;
    for (int i = 0; !peer && i < request->devices.count; i++)
        if (benchmark_at(request, i).peer)
            die("%s needs the tenon command of the Python package, installed beside PyTorch",
                request->devices.items[i]);
    progress.harness = (Harness){request->seconds, .cold = request->cold};
    progress.count = count_benchmarks(request);
    progress.run.rows = allocate(progress.count, sizeof(Row));
    for (int heat = 0; heat < progress.count / request->devices.count; heat++)
        run_heat(&progress, heat);
    clear_progress();
    release_harness(&progress.harness);
    free_request(&progress.request);
    if (progress.run.count == 0) die("no row could be measured");
    *is_complete = progress.is_complete;
    return progress.run;
}

static Run open_run(const char *path) {
    Run run;
    Label error;
    if (!load_run(&run, &error, path)) die("%s", error.chars);
    return run;
}

static void print_json(FILE *file, const void *run) {
    if (!write_run(file, run)) die("out of memory");
}

static void print_page(FILE *file, const void *run) {
    write_run_page(file, run);
}

int bench_beside(const Peer *peer, const Options *options) {
    if (options->json && options->csv) die("--json and --csv cannot both be printed; try -o");
    const char *saved = saved_run_to_show(options);
    const Run baseline = options->baseline ? open_run(options->baseline) : (Run){0};
    bool is_complete = true, any_wrong = false;
    Run run = saved ? open_run(saved) : measure_run(options, peer, &is_complete);
    derive_fields(&run, options->baseline ? &baseline : NULL);

    if (options->json)
        print_json(stdout, &run);
    else
        (options->csv ? write_csv : write_table)(stdout, &run);
    if (options->output) save_text(options->output, print_json, &run);
    if (options->html) save_text(options->html, print_page, &run);
    for (int r = 0; r < run.count; r++)
        any_wrong |= run.rows[r].wrong;
    free(run.rows);
    free(baseline.rows);
    if (!is_complete) return EXIT_TROUBLE;
    return any_wrong ? EXIT_DIFFERENT : EXIT_SUCCESS;
}

int command_bench(const Options *options) {
    return bench_beside(NULL, options);
}
