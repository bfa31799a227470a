/* The signature of an ATen call: all that decides how a block runs it, apart from shapes and the
 * values of its tensors and numbers. */
#include "python/extension/pytorch.h"
#include "python/extension/quick_route.h"

enum { MOST_WORDS = 128 };

typedef struct Signature {
    int count;
    uint64_t words[MOST_WORDS];
} Signature;

/* An argument's first word. */
typedef enum Kind { TENSOR, INTEGER, REAL, ZERO, LIST, OTHER } Kind;

static bool append(Signature *signature, uint64_t word) {
    if (signature->count == MOST_WORDS) return false;
    signature->words[signature->count++] = word;
    return true;
}

static bool append_tensor(Signature *signature, PyObject *tensor) {
    DLTensor described;
    if (!is_base_torch_tensor(tensor) || !describe_torch_tensor(&described, tensor)) return false;
    const uint8_t traits[sizeof(uint64_t)] = {
        described.code, described.bits, (uint8_t)described.ndim, (uint8_t)described.device_type,
        (uint8_t)described.device_id};
    uint64_t word;
    memcpy(&word, traits, sizeof word);
    return append(signature, TENSOR) && append(signature, word);
}

/* Dtypes, devices, layouts, words and bools have hashes that tell them apart. */
static bool append_hash(Signature *signature, PyObject *value) {
    const Py_hash_t hash = PyObject_Hash(value);
    if (hash == -1) PyErr_Clear();
    return hash != -1 && append(signature, OTHER) && append(signature, (uintptr_t)Py_TYPE(value)) &&
           append(signature, (uint64_t)hash);
}

static bool append_item(Signature *signature, PyObject *value) {
    if (PyFloat_CheckExact(value))
        return append(signature, PyFloat_AsDouble(value) == 0 ? ZERO : REAL);
    if (PyLong_CheckExact(value)) {
        int overflow;
        PyLong_AsLongLongAndOverflow(value, &overflow);
        return !overflow && append(signature, INTEGER);
    }
    return is_torch_tensor(value) ? append_tensor(signature, value) : append_hash(signature, value);
}

static bool append_argument(Signature *signature, PyObject *value) {
    if (!PyList_Check(value)) return append_item(signature, value);
    const Py_ssize_t count = PyList_Size(value);
    bool fine = append(signature, LIST) && append(signature, (uint64_t)count);
    for (Py_ssize_t i = 0; fine && i < count; i++)
        fine = append_item(signature, PyList_GetItem(value, i));
    return fine;
}

PyObject *signature_of(PyObject *function, PyObject *args, PyObject *keywords) {
    Signature signature;
    signature.count = 0;
    const Py_ssize_t positional = PyTuple_Size(args);
    bool fine = append(&signature, (uintptr_t)function) && append(&signature, (uint64_t)positional);
    for (Py_ssize_t i = 0; fine && i < positional; i++)
        fine = append_argument(&signature, PyTuple_GetItem(args, i));
    PyObject *key, *value;
    for (Py_ssize_t at = 0; fine && PyDict_Next(keywords, &at, &key, &value);)
        fine = append_hash(&signature, key) && append_argument(&signature, value);
    if (!fine) Py_RETURN_NONE;
    return PyBytes_FromStringAndSize((const char *)signature.words,
                                     signature.count * (Py_ssize_t)sizeof *signature.words);
}

PyObject *core_signature(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    return check_aten_call(args, count) ? signature_of(args[0], args[1], args[2]) : NULL;
}
