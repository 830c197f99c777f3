# Float64 arithmetic on direct differences: it has the last word on near ties and makes the sums.

ctypedef fused row_t:
    float
    double
    uint8_t

cdef enum:
    HALF = LANES // 2
    # A cluster's statistics: the sum of w (x - c) in D columns, then these.
    WEIGHT = 0
    COUNT = 1
    ERROR = 2
    EXTRA_COLUMNS = 3


cdef inline doubles load_doubles(const row_t* values) noexcept nogil:
    if row_t is float:
        return doubles_from_floats(values)
    elif row_t is double:
        return (<const doubles*>values)[0]
    else:
        return doubles_from_bytes(values)


cdef inline double total(doubles vector) noexcept nogil:
    cdef double result = 0
    cdef int i
    for i in range(HALF):
        result += (<double*>&vector)[i]
    return result


cdef inline double compare(const row_t* row, const double* centroid, Py_ssize_t width,
                           double* sums, double weight) noexcept nogil:
    """|row - centroid|^2. Unless sums is NULL, it gains weight * (row - centroid)."""
    cdef doubles gap, scale = all_doubles(weight)
    cdef doubles squares[4]
    cdef double rest = 0, last
    cdef Py_ssize_t d = 0, v
    for v in range(4):
        squares[v] = all_doubles(0)
    while d + 4 * HALF <= width:
        for v in range(4):
            gap = load_doubles(row + d) - load_doubles(centroid + d)
            squares[v] = squares[v] + gap * gap
            if sums:
                (<doubles*>(sums + d))[0] = load_doubles(sums + d) + scale * gap
            d += HALF
    while d + HALF <= width:
        gap = load_doubles(row + d) - load_doubles(centroid + d)
        squares[0] = squares[0] + gap * gap
        if sums:
            (<doubles*>(sums + d))[0] = load_doubles(sums + d) + scale * gap
        d += HALF
    for v in range(HALF - 1):
        if d + v < width:
            last = row[d + v] - centroid[d + v]
            rest = add_product(rest, last, last)
            if sums:
                sums[d + v] = add_product(sums[d + v], weight, last)
    return rest + total((squares[0] + squares[1]) + (squares[2] + squares[3]))


cdef inline double squared_distance(const row_t* row, const double* centroid, Py_ssize_t width) noexcept nogil:
    return compare(row, centroid, width, NULL, 0)


cdef inline void add_row(double* statistics, const double* centroids, Py_ssize_t label,
                         const row_t* row, Py_ssize_t width, double weight) noexcept nogil:
    """Count a row into a cluster; a negative weight takes it out again."""
    cdef double* sums = statistics + label * (width + EXTRA_COLUMNS)
    sums[width + ERROR] += weight * compare(row, centroids + label * width, width, sums, weight)
    sums[width + WEIGHT] += weight
    sums[width + COUNT] += (weight > 0) - (weight < 0)


def tally(const row_t[:, ::1] rows, const double[::1] weights, const int32_t[::1] labels,
          const double[:, ::1] centroids, double[:, ::1] statistics):
    """Add every row to the statistics of its cluster."""
    cdef Py_ssize_t i
    cdef bint weighted = weights is not None
    with nogil:
        for i in range(rows.shape[0]):
            add_row(&statistics[0, 0], &centroids[0, 0], labels[i], &rows[i, 0], rows.shape[1],
                    weights[i] if weighted else 1)


def squared_distances(const row_t[:, ::1] rows, const int32_t[::1] labels, const double[:, ::1] centroids):
    """From each row to the centroid that its label names."""
    result = np.empty(rows.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(rows.shape[0]):
            out[i] = squared_distance(&rows[i, 0], &centroids[labels[i], 0], rows.shape[1])
    return result


cdef inline bint all_within(const row_t* values, Py_ssize_t size, row_t limit) noexcept nogil:
    """Without their signs, floats order as their bits do, with NaN last."""
    cdef int32_t bits32, limit32, room32 = 0
    cdef int64_t bits64, limit64, room64 = 0
    cdef Py_ssize_t i
    if row_t is float:
        memcpy(&limit32, &limit, 4)
        for i in range(size):
            memcpy(&bits32, values + i, 4)
            room32 |= limit32 - (bits32 & INT32_MAX)
    elif row_t is double:
        memcpy(&limit64, &limit, 8)
        for i in range(size):
            memcpy(&bits64, values + i, 8)
            room64 |= limit64 - (bits64 & INT64_MAX)
    return room32 >= 0 and room64 >= 0


def first_unusable(const row_t[:, ::1] rows, double limit):
    """The flat position of the first value that is NaN or beyond +-limit, or -1."""
    cdef const row_t* values = &rows[0, 0]
    cdef Py_ssize_t found = -1
    with nogil:
        if not all_within(values, rows.shape[0] * rows.shape[1], <row_t>limit):
            found = 0
            while all_within(values + found, 1, <row_t>limit):
                found += 1
    return found
