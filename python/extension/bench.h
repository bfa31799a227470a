/* What the files that bind the benchmark harness share. */
#pragma once

#include "python/extension/core.h"

#include "tools/harness/harness.h"
#include "tools/harness/row.h"

extern PyType_Spec harness_spec;

/* Unless `is_done`, raises the harness's message, or keeps the exception that stopped it. */
bool harness_did(const Harness *harness, bool is_done);
/* The task that calls a Python function with no arguments. */
bool call_python(Harness *harness, const void *function);
/* `form` is "json", "text", "csv" or "html". */
PyObject *render_run(const Run *run, const char *form);

PyObject *core_bench_command(PyObject *module, PyObject *args);
