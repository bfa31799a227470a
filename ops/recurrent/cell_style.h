/* Whose arithmetic a recurrent cell has. */
#pragma once

typedef enum CellStyle {
    CELL_PLAIN,
    /* cuDNN's kernel for one step, after cuBLAS's matmuls. Its sigmoid is approximate. */
    CELL_CUDNN,
    /* cuDNN's kernel for all the steps of a narrow layer. Its tanh is approximate too, and it
     * multiplies the hidden state itself, in a chain of FMAs. */
    CELL_CUDNN_PERSISTENT,
} CellStyle;
