/* Machine files and their writers, as capsules. python/tenon/_machines.py gives them classes. */
#include "python/extension/core.h"

static const char machine_name[] = "tenon.machine", writer_name[] = "tenon.machine_writer";

static void release_machine(PyObject *capsule) {
    tn_machine_release(PyCapsule_GetPointer(capsule, machine_name));
}

static void release_writer(PyObject *capsule) {
    tn_machine_writer_release(PyCapsule_GetPointer(capsule, writer_name));
}

/* These three are converters for the format "O&". */
static int to_machine(PyObject *capsule, tn_machine **machine) {
    *machine = PyCapsule_GetPointer(capsule, machine_name);
    return *machine != NULL;
}

static int to_writer(PyObject *capsule, tn_machine_writer **writer) {
    *writer = PyCapsule_GetPointer(capsule, writer_name);
    return *writer != NULL;
}

static int to_ints(PyObject *bytes, tn_ints *ints) {
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(bytes, &data, &size) < 0) return 0;
    *ints = (tn_ints){(const int64_t *)data, (int)(size / (Py_ssize_t)sizeof(int64_t))};
    return 1;
}

static PyObject *none_if(tn_status status) {
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *load(PyObject *module, PyObject *path) {
    const char *name = path == Py_None ? "" : PyBytes_AsString(path);
    tn_machine *machine;
    if (!name || !succeeded(path == Py_None ? tn_machine_load_shipped(&machine)
                                            : tn_machine_load(&machine, name)))
        return NULL;
    PyObject *capsule = PyCapsule_New(machine, machine_name, release_machine);
    if (!capsule) tn_machine_release(machine);
    return capsule ? Py_BuildValue("Ns", capsule, tn_machine_description(machine)) : NULL;
}

static PyObject *tuple_of_choice(const tn_choice *choice) {
    return choice ? Py_BuildValue("ssi", choice->plan, choice->kernel, (int)choice->fit)
                  : Py_NewRef(Py_None);
}

static PyObject *choice_at(PyObject *module, PyObject *args) {
    tn_machine *machine;
    int index;
    if (!PyArg_ParseTuple(args, "O&i", to_machine, &machine, &index)) return NULL;
    return tuple_of_choice(tn_machine_choice_at(machine, index));
}

static PyObject *table_at(PyObject *module, PyObject *args) {
    tn_machine *machine;
    int index;
    if (!PyArg_ParseTuple(args, "O&i", to_machine, &machine, &index)) return NULL;
    const tn_table_info *table = tn_machine_table_at(machine, index);
    if (!table) return Py_NewRef(Py_None);
    return Py_BuildValue("siLLL", table->kind, table->dim_count, (long long)table->rows,
                         (long long)table->stretches, (long long)table->tree_nodes);
}

static PyObject *look_up(PyObject *module, PyObject *args) {
    tn_machine *machine;
    const char *kind;
    tn_ints dims;
    const tn_choice *choice;
    tn_choice_source source;
    if (!PyArg_ParseTuple(args, "O&sO&", to_machine, &machine, &kind, to_ints, &dims) ||
        !succeeded(tn_machine_look_up(machine, &choice, &source, kind, dims)))
        return NULL;
    return Py_BuildValue("Ns", tuple_of_choice(choice), tn_choice_source_name(source));
}

static PyObject *create_writer(PyObject *module, PyObject *args) {
    const char *description;
    tn_machine_writer *writer;
    if (!PyArg_ParseTuple(args, "s", &description) ||
        !succeeded(tn_machine_writer_create(&writer, description)))
        return NULL;
    PyObject *capsule = PyCapsule_New(writer, writer_name, release_writer);
    if (!capsule) tn_machine_writer_release(writer);
    return capsule;
}

static PyObject *add_choice(PyObject *module, PyObject *args) {
    tn_machine_writer *writer;
    tn_choice choice;
    int fit, number;
    if (!PyArg_ParseTuple(args, "O&ssi", to_writer, &writer, &choice.plan, &choice.kernel, &fit))
        return NULL;
    choice.fit = (tn_plan_fit)fit;
    const tn_status status = tn_machine_writer_add_choice(writer, &number, &choice);
    return succeeded(status) ? PyLong_FromLong(number) : NULL;
}

static PyObject *add_row(PyObject *module, PyObject *args) {
    tn_machine_writer *writer;
    const char *kind, *stretches;
    tn_ints leading;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "O&sO&y#", to_writer, &writer, &kind, to_ints, &leading, &stretches,
                          &size))
        return NULL;
    return none_if(tn_machine_writer_add_row(writer, kind, leading, (const tn_stretch *)stretches,
                                             (int)((size_t)size / sizeof(tn_stretch))));
}

static PyObject *set_predictor(PyObject *module, PyObject *args) {
    tn_machine_writer *writer;
    const char *kind;
    int dim_count;
    tn_ints operations, nodes;
    if (!PyArg_ParseTuple(args, "O&siO&O&", to_writer, &writer, &kind, &dim_count, to_ints,
                          &operations, to_ints, &nodes))
        return NULL;
    return none_if(tn_machine_writer_set_predictor(writer, kind, dim_count, operations, nodes));
}

static PyObject *add_machine(PyObject *module, PyObject *args) {
    tn_machine_writer *writer;
    tn_machine *machine;
    if (!PyArg_ParseTuple(args, "O&O&", to_writer, &writer, to_machine, &machine)) return NULL;
    return none_if(tn_machine_writer_add_machine(writer, machine));
}

static PyObject *save(PyObject *module, PyObject *args) {
    tn_machine_writer *writer;
    const char *path;
    if (!PyArg_ParseTuple(args, "O&y", to_writer, &writer, &path)) return NULL;
    return none_if(tn_machine_writer_save(writer, path));
}

static PyMethodDef functions[] = {
    {"machine_load", load, METH_O, NULL},
    {"machine_choice_at", choice_at, METH_VARARGS, NULL},
    {"machine_table_at", table_at, METH_VARARGS, NULL},
    {"machine_look_up", look_up, METH_VARARGS, NULL},
    {"writer_create", create_writer, METH_VARARGS, NULL},
    {"writer_add_choice", add_choice, METH_VARARGS, NULL},
    {"writer_add_row", add_row, METH_VARARGS, NULL},
    {"writer_set_predictor", set_predictor, METH_VARARGS, NULL},
    {"writer_add_machine", add_machine, METH_VARARGS, NULL},
    {"writer_save", save, METH_VARARGS, NULL},
    {0},
};

bool add_machines(PyObject *module) {
    return PyModule_AddFunctions(module, functions) == 0;
}
