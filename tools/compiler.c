#include "tools/compiler.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* POSIX leaves this for the program to declare. */
extern char **environ; // NOLINT(readability-redundant-declaration)

enum { LARGEST_FILE = 1 << 30 };

typedef struct Path {
    char chars[PATH_MAX];
} Path;

/* Compilers end a line at a carriage return too. */
static Contents with_newlines(Contents contents) {
    for (size_t i = 0; i < contents.length; i++)
        if (contents.chars[i] == '\r' && contents.chars[i + 1] != '\n') contents.chars[i] = '\n';
    return contents;
}

static Contents read_all(int file, size_t size, const char **problem) {
    Contents contents = {allocate((int64_t)size + 1, 1), 0};
    ssize_t got = 0;
    while (contents.length < size &&
           (got = read(file, contents.chars + contents.length, size - contents.length)) > 0)
        contents.length += (size_t)got;
    if (got >= 0) return with_newlines(contents);
    *problem = strerror(errno);
    free(contents.chars);
    return (Contents){0};
}

/* Opening a pipe or a device could block or have side effects, so the file's type is checked
 * first. */
Contents read_contents(const char *path, const char **problem) {
    struct stat status;
    *problem = stat(path, &status) != 0        ? strerror(errno)
               : !S_ISREG(status.st_mode)      ? "Not a regular file"
               : status.st_size > LARGEST_FILE ? strerror(EFBIG)
                                               : NULL;
    if (*problem) return (Contents){0};
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        *problem = strerror(errno);
        return (Contents){0};
    }
    const Contents contents = read_all(file, (size_t)status.st_size, problem);
    close(file);
    return contents;
}

static const char *variable_or(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

const char *c_compiler(void) {
    return variable_or("CC", "cc");
}

const char *cuda_compiler(void) {
    return variable_or("CUDACXX", "nvcc");
}

static Path path_in(const char *directory, const char *name) {
    Path path;
    if (snprintf(path.chars, sizeof path.chars, "%s/%s", directory, name) >= PATH_MAX)
        die("the temporary directory's name is too long");
    return path;
}

static Path make_directory(void) {
    const char *parent = variable_or("TMPDIR", P_tmpdir);
    Path directory = path_in(parent, "tenon-XXXXXX");
    if (!mkdtemp(directory.chars))
        die("cannot make a directory in %s: %s", parent, strerror(errno));
    return directory;
}

/* Removes every file in the directory, since some options make a compiler write extra ones. */
static void remove_directory(const Path *directory) {
    DIR *listing = opendir(directory->chars);
    if (!listing) return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
    rmdir(directory->chars);
}

static Compilation run_program(const char **arguments, const Path *messages) {
    posix_spawn_file_actions_t streams;
    if (posix_spawn_file_actions_init(&streams) ||
        posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0) ||
        posix_spawn_file_actions_addopen(&streams, STDERR_FILENO, messages->chars,
                                         O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR) ||
        posix_spawn_file_actions_adddup2(&streams, STDERR_FILENO, STDOUT_FILENO))
        return (Compilation){.start_error = ENOMEM};
    pid_t child;
    const int error =
        posix_spawnp(&child, arguments[0], &streams, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&streams);
    int ending;
    if (error || waitpid(child, &ending, 0) != child) return (Compilation){.start_error = error};
    /* POSIX lets posix_spawn succeed, and the child then exit with 127, if it cannot be started. */
    const bool is_absent = WIFEXITED(ending) && WEXITSTATUS(ending) == 127;
    return (Compilation){is_absent ? ENOENT : 0, .succeeded = ending == 0};
}

static Compilation compile_in(const Path *directory, const char *const *command,
                              const char *source) {
    const Path output = path_in(directory->chars, "output"),
               messages = path_in(directory->chars, "messages");
    int count = 0;
    while (command[count])
        count++;
    const char *const ending[] = {"-o", output.chars, source, NULL};
    const char **arguments = allocate(count + COUNT_OF(ending), sizeof *arguments);
    memcpy(arguments, command, (size_t)count * sizeof *arguments);
    memcpy(arguments + count, ending, sizeof ending);

    Compilation compilation = run_program(arguments, &messages);
    const char *problem;
    compilation.output = read_contents(output.chars, &problem);
    compilation.messages = read_contents(messages.chars, &problem);
    compilation.succeeded &= compilation.output.chars && compilation.messages.chars;
    free(arguments);
    remove_directory(directory);
    return compilation;
}

Compilation compile(const char *const *command) {
    const Path directory = make_directory();
    return compile_in(&directory, command, NULL);
}

Compilation compile_text(const char *const *command, const char *name, const char *text) {
    const Path directory = make_directory(), source = path_in(directory.chars, name);
    FILE *file = fopen(source.chars, "w");
    if (!file || fputs(text, file) < 0 || fclose(file) != 0) {
        const int error = errno;
        remove_directory(&directory);
        die("cannot write %s: %s", source.chars, strerror(error));
    }
    return compile_in(&directory, command, source.chars);
}

void compilation_release(Compilation *compilation) {
    free(compilation->output.chars);
    free(compilation->messages.chars);
}
