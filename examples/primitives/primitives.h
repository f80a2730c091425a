// Parallel primitives, in the style of 2012. All pointers are to device memory.
#ifndef PRIMITIVES_H
#define PRIMITIVES_H

// *total = the sum of in[0..n). `partial` has room for 8 values, and *ticket is 0.
template <class T> void sum(const T *in, int n, T *partial, unsigned *ticket, T *total);

// The running sums of each row of 32 values.
void scanRows(int *data, int rows);

// Sorts each row of 32 values.
void sortRows(int *data, int rows);

// y = A x, for a matrix in compressed rows. *nextRow is 0.
void multiply(const int *rowStart, const int *column, const float *value, int rows, const float *x, float *y,
              int *nextRow);

// One bit for each value that is not zero.
void markNonzero(const float *in, int n, unsigned *words);

#endif
