// Tests all but sortRows.
#include <stdio.h>

#include "primitives.h"

template <class T> static T *zeros(int count)
{
    T *values;
    cudaMallocManaged(&values, count * sizeof(T));
    for (int i = 0; i < count; i++) values[i] = 0;
    return values;
}

template <class T> static bool testSum()
{
    T *in = zeros<T>(3000), *total = zeros<T>(1);
    for (int i = 0; i < 3000; i++) in[i] = i % 10;
    sum(in, 3000, zeros<T>(8), zeros<unsigned>(1), total);
    cudaDeviceSynchronize();
    return *total == 13500;
}

static bool testScan()
{
    int *data = zeros<int>(64);
    for (int i = 0; i < 64; i++) data[i] = 2;
    scanRows(data, 2);
    cudaDeviceSynchronize();
    bool ok = true;
    for (int i = 0; i < 64; i++) ok = ok && data[i] == 2 * (i % 32 + 1);
    return ok;
}

// The lower triangle is all ones, and so is x.
static bool testMultiply()
{
    const int rows = 40, entries = rows * (rows + 1) / 2;
    int *rowStart = zeros<int>(rows + 1), *column = zeros<int>(entries);
    float *value = zeros<float>(entries), *x = zeros<float>(rows), *y = zeros<float>(rows);
    for (int row = 0, at = 0; row < rows; row++) {
        for (int i = 0; i <= row; i++, at++) column[at] = i, value[at] = 1;
        rowStart[row + 1] = at;
        x[row] = 1;
    }
    multiply(rowStart, column, value, rows, x, y, zeros<int>(1));
    cudaDeviceSynchronize();
    bool ok = true;
    for (int row = 0; row < rows; row++) ok = ok && y[row] == row + 1;
    return ok;
}

static bool testMark()
{
    float *in = zeros<float>(40);
    unsigned *words = zeros<unsigned>(2);
    for (int i = 0; i < 40; i++) in[i] = i % 2;
    markNonzero(in, 40, words);
    cudaDeviceSynchronize();
    return words[0] == 0xaaaaaaaa && words[1] == 0xaa;
}

int main()
{
    bool ok = testSum<int>() && testSum<float>() && testScan() && testMultiply() && testMark();
    cudaDeviceReset();
    puts(ok ? "PASS" : "FAIL");
    return !ok;
}
