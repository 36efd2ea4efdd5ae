/* What module.c and answers.c share. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>

#include "edgecnn.h"

PyObject *raise_status(edgecnn_status status);
int to_input(PyObject *tuple, edgecnn_input *in);
int to_output(PyObject *tuple, edgecnn_output *out);

extern PyMethodDef answer_methods[];
