/* tenon machine */
#include "tools/options.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int count_choices(const tn_machine *machine, tn_plan_fit fit) {
    const tn_choice *choice;
    int count = 0;
    for (int i = 0; (choice = tn_machine_choice_at(machine, i)); i++)
        count += choice->fit == fit;
    return count;
}

static void print_machine(const char *path) {
    tn_machine *machine;
    check(path ? tn_machine_load(&machine, path) : tn_machine_load_shipped(&machine));
    printf("%s\n", tn_machine_description(machine));
    printf("Kernels: %d with an exact plan, %d with an unconfirmed one, %d that race, and %d that "
           "no plan fits\n\n",
           count_choices(machine, TN_FIT_EXACT), count_choices(machine, TN_FIT_UNCONFIRMED),
           count_choices(machine, TN_FIT_RACING), count_choices(machine, TN_FIT_NONE));
    printf("%8s %10s %10s  %s\n", "rows", "stretches", "tree nodes", "kind");
    const tn_table_info *table;
    for (int i = 0; (table = tn_machine_table_at(machine, i)); i++)
        printf("%8" PRId64 " %10" PRId64 " %10" PRId64 "  %s\n", table->rows, table->stretches,
               table->tree_nodes, table->kind);
    tn_machine_release(machine);
}

static void merge(const char *const *paths, int count, const char *output) {
    tn_machine_writer *writer = NULL;
    for (int i = 0; i < count; i++) {
        tn_machine *machine;
        check(tn_machine_load(&machine, paths[i]));
        if (!writer) check(tn_machine_writer_create(&writer, tn_machine_description(machine)));
        if (tn_machine_writer_add_machine(writer, machine) != TN_OK)
            die("%s: %s", printable(paths[i]).chars, tn_last_error());
        tn_machine_release(machine);
    }
    check(tn_machine_writer_save(writer, output));
    tn_machine_writer_release(writer);
}

int command_machine(const Options *options) {
    const int count = options->word_count;
    const char *const *words = options->words;
    if (count >= 1 && count <= 2 && strcmp(words[0], "info") == 0 && !options->output)
        print_machine(count == 2 ? words[1] : NULL);
    else if (count >= 2 && strcmp(words[0], "merge") == 0 && options->output)
        merge(words + 1, count - 1, options->output);
    else
        die("expected tenon machine info [FILE], or tenon machine merge FILE... -o FILE");
    return EXIT_SUCCESS;
}
