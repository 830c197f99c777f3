# K-means on sparse rows, in float64. A row may hold each column only once.

cdef enum:
    LINE = 8          # doubles in a cache line
    BAND = 3 * LINE   # centroids at a time

BAND_SIZE = BAND

cdef double CANCELLED = 1e-6  # of |x|^2: a smaller distance has lost too many digits in the expanded form


@cython.final
cdef class Band:
    """Up to BAND_SIZE centroids, laid out by column."""
    cdef double* entries
    cdef double norms[BAND]
    cdef Py_ssize_t first_label, count, stride
    cdef object memory

    def __init__(self, const double[:, ::1] centroids, Py_ssize_t first_label):
        cdef Py_ssize_t start = 0, c, d, length, width = centroids.shape[1], count = centroids.shape[0]
        cdef Py_ssize_t stride = round_up(count, LINE)
        cdef double[::1] memory = np.empty(width * stride + LINE)
        cdef double* entries = <double*>round_up(<Py_ssize_t>&memory[0], 64)
        cdef const double* stretch
        if count > BAND:
            raise ValueError("too many centroids for a band")
        self.memory, self.entries, self.first_label, self.count, self.stride = memory, entries, first_label, count, stride
        with nogil:
            for c in range(BAND):
                self.norms[c] = 0
            while start < width:  # a stretch at a time, which stays in the first cache
                length = min(64, width - start)
                memset(entries + start * stride, 0, length * stride * sizeof(double))
                for c in range(count):
                    stretch = &centroids[c, start]
                    for d in range(length):
                        entries[(start + d) * stride + c] = stretch[d]
                    self.norms[c] += dot_doubles(stretch, stretch, length)
                start += 64


cdef inline double careful_distance(const index_t* columns, const real_t* values, Py_ssize_t count,
                                    const double* centroid, Py_ssize_t stride, double norm) noexcept nogil:
    """By differences where the row has entries. What is within rounding of 0 is 0."""
    cdef double entry, inside = 0, outside = norm
    cdef Py_ssize_t j
    for j in range(count):
        entry = centroid[columns[j] * stride]
        inside += (values[j] - entry) * (values[j] - entry)
        outside -= entry * entry
    return inside * (inside > 1e-28 * norm) + outside * (outside > 1e-13 * norm)


cdef inline double expanded_distances(const index_t* columns, const real_t* values, Py_ssize_t count, Py_ssize_t n_left,
                                      const double* entries, const double* norms, Py_ssize_t stride,
                                      double* found) noexcept nogil:
    """|c|^2 - 2 x.c + |x|^2 for a band; returns |x|^2. The sums stay in registers if `stride` is a constant."""
    cdef doubles sums[BAND]
    cdef double length = 0
    cdef Py_ssize_t j, v
    for v in range(BAND // HALF):
        sums[v] = all_doubles(0)
    for j in range(count):
        for v in range(stride // LINE):
            prefetch(entries + columns[min(j + AHEAD, n_left - 1)] * stride + v * LINE, 0, 3)
        length += <double>values[j] * values[j]
        for v in range(stride // HALF):
            sums[v] = sums[v] + all_doubles(values[j]) * (<const doubles*>(entries + columns[j] * stride))[v]
    for v in range(BAND // HALF):
        (<doubles*>found)[v] = (<const doubles*>norms)[v] - all_doubles(2) * sums[v] + all_doubles(length)
    return length


def sparse_search(const index_t[::1] starts, const index_t[::1] columns, const real_t[::1] values, Band band,
                  int32_t[::1] labels, double[::1] distances, const int32_t[::1] barred=None):
    """Give each row the nearest of these centroids, if that is nearer than `distances` says."""
    cdef Py_ssize_t i, c, count, n_left
    cdef double found[BAND]
    cdef const index_t* own_columns
    cdef const real_t* own_values
    cdef double length, least
    cdef bint barring = barred is not None
    with nogil:
        for i in range(starts.shape[0] - 1):
            own_columns, own_values = &columns[starts[i]], &values[starts[i]]
            count, n_left = starts[i + 1] - starts[i], columns.shape[0] - starts[i]
            if band.stride == LINE:
                length = expanded_distances(own_columns, own_values, count, n_left, band.entries, band.norms, LINE, found)
            elif band.stride == 2 * LINE:
                length = expanded_distances(own_columns, own_values, count, n_left, band.entries, band.norms, 2 * LINE, found)
            else:
                length = expanded_distances(own_columns, own_values, count, n_left, band.entries, band.norms, BAND, found)
            if barring and 0 <= barred[i] - band.first_label < band.count:
                found[barred[i] - band.first_label] = INFINITY
            least = INFINITY
            for c in range(band.count):
                if found[c] < CANCELLED * length:
                    found[c] = careful_distance(own_columns, own_values, count, band.entries + c, band.stride, band.norms[c])
                least = min(least, found[c])
            if least < distances[i]:
                c = 0
                while found[c] != least:
                    c += 1
                labels[i], distances[i] = band.first_label + c, least


def repeats_a_column(const index_t[::1] starts, const index_t[::1] columns, Py_ssize_t width):
    """Whether any row does: far quicker to learn than by sorting them."""
    cdef int64_t[::1] seen_in = np.zeros(width, np.int64)
    cdef Py_ssize_t i, j
    cdef bint repeated = False
    with nogil:
        for i in range(1, starts.shape[0]):
            for j in range(starts[i - 1], starts[i]):
                repeated |= seen_in[columns[j]] == i
                seen_in[columns[j]] = i
    return repeated


def sparse_add(const index_t[::1] starts, const index_t[::1] columns, const real_t[::1] values,
               const double[::1] weights, const int64_t[::1] members, const int64_t[::1] firsts,
               const double[:, ::1] centroids, double[:, ::1] statistics, bint anew):
    """Add the rows members[firsts[k]:firsts[k + 1]] to cluster k, while its sums are in the cache.

    `anew` first sets those to minus the cluster's weight times its centroid.
    """
    cdef Py_ssize_t k, at, i, j, width = centroids.shape[1]
    cdef bint weighted = weights is not None
    cdef double weight
    cdef double* sums
    with nogil:
        for k in range(centroids.shape[0]):
            sums, weight = &statistics[k, 0], statistics[k, width + WEIGHT]
            for j in range(width if anew else 0):
                sums[j] = -weight * centroids[k, j]
            for at in range(firsts[k], firsts[k + 1]):
                i = members[at]
                weight = weights[i] if weighted else 1
                for j in range(starts[i], starts[i + 1]):
                    sums[columns[j]] += weight * values[j]
