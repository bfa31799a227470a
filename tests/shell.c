#include "tests/shell.h"

#include "tests/harness.h"

#include <stdio.h>
#include <sys/wait.h>

enum { OUTPUT_CAPACITY = 1 << 16 };

const char *shell(int status, const char *script) {
    ck_assert_msg(getenv("TENON_COMMAND"), "set TENON_COMMAND to the tenon executable's full path");
    char line[1024];
    snprintf(line, sizeof line, "tenon() { \"$TENON_COMMAND\" \"$@\"; }; exec 2>&1; %s", script);
    FILE *pipe = popen(line, "r");
    ck_assert_ptr_nonnull(pipe);
    char *output = zeroed(OUTPUT_CAPACITY + 1, 1);
    output[fread(output, 1, OUTPUT_CAPACITY, pipe)] = '\0';
    const int ending = pclose(pipe);
    ck_assert_msg(WIFEXITED(ending) && WEXITSTATUS(ending) == status, "%s\n%.1000s", script,
                  output);
    return output;
}

void says(int status, const char *script, const char *words) {
    const char *output = shell(status, script);
    ck_assert_msg(strstr(output, words), "%s\n%.1000s", script, output);
}

bool has_nvcc(void) {
    return *shell(0, "command -v \"${CUDACXX:-nvcc}\" || true") != '\0';
}
