# The arithmetic on K x D between two passes, fused so that it reads each array once.

def recentre(double[:, ::1] statistics, const double[:, ::1] old, const double[:, ::1] new):
    """Restate the statistics about centroids that have moved."""
    cdef Py_ssize_t k, width = old.shape[1]
    cdef double* sums
    cdef double weight, along
    with nogil:
        for k in range(old.shape[0]):
            sums, weight = &statistics[k, 0], statistics[k, width + WEIGHT]
            # With m the move: w |x - c - m|^2 = w |x - c|^2 - 2 m . w (x - c) + w |m|^2
            along = dot_with_gap(sums, &new[k, 0], &old[k, 0], width)
            sums[width + ERROR] += weight * compare(&new[k, 0], &old[k, 0], width, sums, -weight) - 2 * along


cdef inline double dot_with_gap(const double* a, const double* b, const double* c, Py_ssize_t length) noexcept nogil:
    """a . (b - c)"""
    cdef doubles sums = all_doubles(0), more = all_doubles(0)
    cdef double rest = 0
    cdef Py_ssize_t d
    for d in range(length // HALF):
        sums, more = more, sums + (<const doubles*>a)[d] * ((<const doubles*>b)[d] - (<const doubles*>c)[d])
    for d in range(length // HALF * HALF, length):
        rest += a[d] * (b[d] - c[d])
    return rest + total(sums + more)


def move_to_means(const double[:, ::1] centroids, const double[:, ::1] statistics, const double[:, ::1] if_empty,
                  double[:, ::1] out):
    cdef Py_ssize_t k, d, width = centroids.shape[1]
    cdef double weight
    with nogil:
        for k in range(centroids.shape[0]):
            weight = statistics[k, width + WEIGHT]
            if statistics[k, width + COUNT] > 0.5 and weight > 0:
                for d in range(width):
                    out[k, d] = centroids[k, d] + statistics[k, d] / weight
            else:
                memcpy(&out[k, 0], &if_empty[k, 0], width * sizeof(double))


def squared_gap(const double[:, ::1] a, const double[:, ::1] b):
    cdef double result
    with nogil:
        result = squared_distance(&a[0, 0], &b[0, 0], a.shape[0] * a.shape[1])
    return result
