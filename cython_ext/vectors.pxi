# vectors.h, declared as numbers so that Cython passes + - * & | through to the compiler.

cimport cython
from libc.math cimport INFINITY, ceil, rint, sqrt, sqrtf
from libc.stdint cimport INT32_MAX, INT64_MAX, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np


cdef extern from "vectors.h" nogil:
    enum: LANES
    ctypedef int ints
    ctypedef float floats
    ctypedef double doubles

    ints all_ints(int32_t)
    floats all_floats(float)
    doubles all_doubles(double)
    double add_product(double, double, double)
    ints equal(ints, ints)
    ints smaller(ints, ints)
    ints larger(ints, ints)
    ints rounded(floats)
    ints packed(ints, ints)
    floats to_floats(ints)
    ints repeated(const int16_t*, int)
    ints swapped(ints, int)
    ints add_products(ints, ints, ints)
    ints ints_from_bytes(const uint8_t*)
    doubles doubles_from_floats(const float*)
    doubles doubles_from_bytes(const uint8_t*)
    floats narrowed(doubles, doubles)
    void store_shorts(int16_t*, ints)
    ints evens(ints, ints)
    ints odds(ints, ints)
    ints even_quads(ints, ints)
    ints odd_quads(ints, ints)
    ints bits_of(floats)
    floats from_bits(ints)
    void prefetch "__builtin_prefetch"(const void*, int, int)


cdef inline ints first_halves(ints a, ints b, int level) noexcept nogil:
    return evens(a, b) if level < 2 else even_quads(a, b)


cdef inline ints second_halves(ints a, ints b, int level) noexcept nogil:
    return odds(a, b) if level < 2 else odd_quads(a, b)


cdef enum:
    LEVELS = 2 + LANES // 8


cdef inline floats lane_sums(const floats* vectors) noexcept nogil:
    """Lane i of the result is the sum of vectors[i]: far cheaper than LANES separate sums."""
    cdef floats sums[LANES]
    cdef ints a, b
    cdef int level, i
    for i in range(LANES):
        sums[i] = vectors[i]
    for level in range(LEVELS):
        for i in range(LANES >> (level + 1)):
            a = bits_of(sums[2 * i])
            b = bits_of(sums[2 * i + 1])
            sums[i] = from_bits(first_halves(a, b, level)) + from_bits(second_halves(a, b, level))
    return sums[0]


cdef inline void lane_minima(const ints* lowest, const ints* next_lowest, ints* first, ints* second) noexcept nogil:
    """Lane i of first and second: the two least values among lowest[i] and next_lowest[i]."""
    cdef ints low[LANES]
    cdef ints high[LANES]
    cdef ints a, b
    cdef int level, i
    for i in range(LANES):
        low[i] = lowest[i]
        high[i] = next_lowest[i]
    for level in range(LEVELS):
        for i in range(LANES >> (level + 1)):
            a = first_halves(low[2 * i], low[2 * i + 1], level)
            b = second_halves(low[2 * i], low[2 * i + 1], level)
            low[i] = smaller(a, b)
            high[i] = smaller(larger(a, b), smaller(first_halves(high[2 * i], high[2 * i + 1], level),
                                                    second_halves(high[2 * i], high[2 * i + 1], level)))
    first[0] = low[0]
    second[0] = high[0]


cdef void* aligned_zeros(list owner, Py_ssize_t n_bytes) except NULL:
    """Zeroed memory on a cache line, alive as long as `owner`."""
    cdef uint8_t[::1] memory = np.zeros(n_bytes + 64, np.uint8)
    owner.append(memory)
    return <void*>((<size_t>&memory[0] + 63) & ~<size_t>63)


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t multiple) noexcept nogil:
    return (n + multiple - 1) // multiple * multiple
