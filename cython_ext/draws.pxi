# What seeding does for each row beside the search. With few centroids, numpy's many passes would cost as much.

cdef inline uint64_t scramble(uint64_t number, uint64_t stream) noexcept nogil:
    """SplitMix64's mixer."""
    cdef uint64_t bits = number * 0x9E3779B97F4A7C15ULL + stream
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL
    return (bits ^ bits >> 27) * 0x94D049BB133111EBULL


def scrambled(numbers, uint64_t stream):
    """64 bits that look random, for each number."""
    result = numbers.astype(np.uint64)
    cdef uint64_t[::1] bits = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(bits.shape[0]):
            bits[i] = scramble(bits[i], stream)
    return result


def uniforms(const int64_t[::1] numbers, uint64_t stream):
    """For each number, a draw strictly between 0 and 1."""
    result = np.empty(numbers.shape[0])
    cdef double[::1] draws = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(draws.shape[0]):
            draws[i] = (<int64_t>(scramble(numbers[i], stream) >> 12) + 0.5) * 2.0 ** -52
    return result


def keep_nearer(int32_t[::1] nearest, double[::1] distances, const int32_t[::1] labels, const double[::1] found,
                int32_t offset):
    """Where a label's distance is less than the one so far, take it and label + offset."""
    cdef Py_ssize_t i
    cdef bint nearer
    with nogil:
        for i in range(nearest.shape[0]):
            nearer = found[i] < distances[i]
            nearest[i] += nearer * (labels[i] + offset - nearest[i])
            distances[i] = min(distances[i], found[i])
