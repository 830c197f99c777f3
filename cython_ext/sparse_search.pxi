# K-means on sparse rows, in float64. A row may hold each column only once.

cdef enum:
    BAND = 16  # centroids at a time, laid out by column

cdef double CANCELLED = 1e-6  # of |x|^2: a smaller distance has lost too many digits in the expanded form


cdef inline double careful_distance(const index_t* columns, const real_t* values, Py_ssize_t count,
                                    const double* centroid, double norm) noexcept nogil:
    """By differences where the row has entries. What is within rounding of 0 is 0."""
    cdef double entry, inside = 0, outside = norm
    cdef Py_ssize_t j
    for j in range(count):
        entry = centroid[columns[j]]
        inside += (values[j] - entry) * (values[j] - entry)
        outside -= entry * entry
    return inside * (inside > 1e-28 * norm) + outside * (outside > 1e-13 * norm)


cdef void fill_band(const double* centroids, Py_ssize_t count, Py_ssize_t width, double* band, double* norms) noexcept nogil:
    cdef Py_ssize_t start = 0, c, d
    for c in range(count):
        norms[c] = 0
    while start < width:  # a stretch of the band at a time, which stays in the first cache
        for c in range(count):
            for d in range(start, min(start + 128, width)):
                band[d * BAND + c] = centroids[c * width + d]
            norms[c] += dot_doubles(centroids + c * width + start, centroids + c * width + start, min(128, width - start))
        start += 128


def sparse_search(const index_t[::1] starts, const index_t[::1] columns, const real_t[::1] values,
                  const double[:, ::1] centroids, int32_t first_label, int32_t[::1] labels, double[::1] distances,
                  const int32_t[::1] barred=None):
    """Give each row the nearest of these centroids, if that is nearer than `distances` says."""
    cdef list memory = []
    cdef Py_ssize_t i, j, c, v, first = 0, count, width = centroids.shape[1], last = columns.shape[0] - 1
    cdef double* band = <double*>aligned_zeros(memory, width * BAND * sizeof(double))
    cdef doubles sums[BAND]
    cdef double norms[BAND]
    cdef double found[BAND]
    cdef const double* upcoming
    cdef double length, least
    cdef bint barring = barred is not None
    with nogil:
        while first < centroids.shape[0]:
            count = min(<Py_ssize_t>BAND, centroids.shape[0] - first)
            for c in range(count, BAND):
                norms[c] = INFINITY
            fill_band(&centroids[first, 0], count, width, band, norms)
            for i in range(starts.shape[0] - 1):
                length = 0
                for v in range(BAND // HALF):
                    sums[v] = all_doubles(0)
                for j in range(starts[i], starts[i + 1]):
                    upcoming = band + <Py_ssize_t>columns[min(j + AHEAD, last)] * BAND
                    prefetch(upcoming, 0, 3)
                    prefetch(upcoming + 8, 0, 3)
                    length += <double>values[j] * values[j]
                    for v in range(BAND // HALF):
                        sums[v] = sums[v] + all_doubles(values[j]) * (<doubles*>(band + <Py_ssize_t>columns[j] * BAND))[v]
                for v in range(BAND // HALF):
                    (<doubles*>found)[v] = (<doubles*>norms)[v] - all_doubles(2) * sums[v] + all_doubles(length)
                if barring and 0 <= barred[i] - first_label - first < count:
                    found[barred[i] - first_label - first] = INFINITY
                least = INFINITY
                for c in range(BAND):
                    least = min(least, found[c])
                if least < CANCELLED * length:
                    least = INFINITY
                    for c in range(count):
                        if found[c] < CANCELLED * length:
                            found[c] = careful_distance(&columns[starts[i]], &values[starts[i]], starts[i + 1] - starts[i],
                                                        &centroids[first + c, 0], norms[c])
                        least = min(least, found[c])
                if least < distances[i]:
                    c = 0
                    while found[c] != least:
                        c += 1
                    labels[i], distances[i] = first_label + first + c, least
            first += BAND


def sparse_add(const index_t[::1] starts, const index_t[::1] columns, const real_t[::1] values,
               const double[::1] weights, const int32_t[::1] labels, int32_t first_label, double[:, ::1] sums):
    """Add each row to the sums of its cluster, if that is among these."""
    cdef Py_ssize_t i, j
    cdef bint weighted = weights is not None
    cdef double weight
    cdef double* own
    with nogil:
        for i in range(labels.shape[0]):
            if 0 <= labels[i] - first_label < sums.shape[0]:
                own, weight = &sums[labels[i] - first_label, 0], weights[i] if weighted else 1
                for j in range(starts[i], starts[i + 1]):
                    own[columns[j]] += weight * values[j]
