# Products of sparse rows and a few dense float64 columns.

cdef enum:
    STRIP = 8  # columns at a time: a cache line
    AHEAD = 24


cdef inline double dot_doubles(const double* a, const double* b, Py_ssize_t length) noexcept nogil:
    cdef doubles sums = all_doubles(0), more = all_doubles(0)
    cdef double rest = 0
    cdef Py_ssize_t d
    for d in range(length // HALF):
        sums, more = more, sums + (<const doubles*>a)[d] * (<const doubles*>b)[d]
    for d in range(length // HALF * HALF, length):
        rest += a[d] * b[d]
    return rest + total(sums + more)


cdef inline void add_doubles(double* target, double factor, const double* source, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t d
    for d in range(length // HALF):
        (<doubles*>target)[d] = (<doubles*>target)[d] + all_doubles(factor) * (<const doubles*>source)[d]
    for d in range(length // HALF * HALF, length):
        target[d] += factor * source[d]


def sparse_times(const index_t[::1] starts, const index_t[::1] columns, const real_t[::1] values,
                 const double[:, :, ::1] block, double[:, ::1] out):
    """out = A block, which comes strip by strip."""
    cdef Py_ssize_t i, j, v, strip, last = columns.shape[0] - 1
    cdef doubles sums[STRIP]
    cdef const double* source
    with nogil:
        for strip in range(block.shape[0]):
            source = &block[strip, 0, 0]
            for i in range(starts.shape[0] - 1):
                for v in range(STRIP // HALF):
                    sums[v] = all_doubles(0)
                for j in range(starts[i], starts[i + 1]):
                    prefetch(source + <Py_ssize_t>columns[min(j + AHEAD, last)] * STRIP, 0, 3)
                    for v in range(STRIP // HALF):
                        sums[v] = sums[v] + all_doubles(values[j]) * load_doubles(
                            source + <Py_ssize_t>columns[j] * STRIP + v * HALF)
                for v in range(min(<Py_ssize_t>STRIP, out.shape[1] - strip * STRIP)):
                    out[i, strip * STRIP + v] = (<double*>sums)[v]


def sparse_transposed_times(const index_t[::1] starts, const index_t[::1] columns, const real_t[::1] values,
                            const double[:, ::1] block, double[:, ::1] out):
    """out += A' block"""
    cdef Py_ssize_t i, j, width = block.shape[1], last = columns.shape[0] - 1
    with nogil:
        for i in range(starts.shape[0] - 1):
            for j in range(starts[i], starts[i + 1]):
                if width == STRIP:
                    prefetch(&out[columns[min(j + AHEAD, last)], 0], 1, 3)
                    add_doubles(&out[columns[j], 0], values[j], &block[i, 0], STRIP)
                else:
                    add_doubles(&out[columns[j], 0], values[j], &block[i, 0], width)


def rating_gradients(const index_t[::1] starts, const index_t[::1] columns, const double[::1] targets,
                     const double[:, ::1] own, const double[:, ::1] others):
    """For each row i, the sum over its entries j of (own_i . others_j - target) others_j; and the squared error.

    Without targets, that is the Hessian's product with `own`.
    """
    cdef Py_ssize_t i, j, width = own.shape[1]
    result = np.zeros((own.shape[0], width))
    cdef double[:, ::1] out = result
    cdef bint has_targets = targets is not None
    cdef double error, squares = 0
    with nogil:
        for i in range(starts.shape[0] - 1):
            for j in range(starts[i], starts[i + 1]):
                error = dot_doubles(&own[i, 0], &others[columns[j], 0], width) - (targets[j] if has_targets else 0)
                squares += error * error
                add_doubles(&out[i, 0], error, &others[columns[j], 0], width)
    return result, squares
