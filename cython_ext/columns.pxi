# Per-column statistics, and rows read as (x - mean) / scale without keeping a scaled copy.

def add_moments(const row_t[:, ::1] rows, const double[::1] origin, double[::1] sums, double[::1] squares):
    """Add each column's sum of x - origin, and of its square."""
    cdef Py_ssize_t i, d, width = rows.shape[1], whole = width // HALF * HALF
    cdef doubles gap
    cdef double last
    with nogil:
        for i in range(rows.shape[0]):
            d = 0
            while d < whole:
                gap = load_doubles(&rows[i, d]) - load_doubles(&origin[d])
                (<doubles*>&sums[d])[0] = load_doubles(&sums[d]) + gap
                (<doubles*>&squares[d])[0] = load_doubles(&squares[d]) + gap * gap
                d += HALF
            for d in range(whole, width):
                last = rows[i, d] - origin[d]
                sums[d] += last
                squares[d] += last * last


cdef inline void scale_row(const row_t* row, const row_t* upcoming, const double* mean, const double* factor,
                           Py_ssize_t width, float* out) noexcept nogil:
    """In float64, so that a large offset costs no accuracy."""
    cdef Py_ssize_t d = 0
    while d + LANES <= width:
        prefetch(upcoming + d, 0, 2)
        (<floats*>(out + d))[0] = narrowed(
            (load_doubles(row + d) - load_doubles(mean + d)) * load_doubles(factor + d),
            (load_doubles(row + d + HALF) - load_doubles(mean + d + HALF)) * load_doubles(factor + d + HALF))
        d += LANES
    prefetch(upcoming + width - 1, 0, 2)
    while d < width:
        out[d] = <float>((row[d] - mean[d]) * factor[d])
        d += 1


@cython.final
cdef class ScaledRows:
    cdef const uint8_t[:, ::1] data
    cdef const double[::1] mean, factor
    cdef readonly Py_ssize_t width
    cdef Py_ssize_t itemsize

    def __init__(self, rows, mean, factor):
        self.data, self.width, self.itemsize = rows.view(np.uint8), rows.shape[1], rows.itemsize
        self.mean, self.factor = mean, factor

    cdef inline void load(self, const int64_t* order, Py_ssize_t n_left, float* out) noexcept nogil:
        """Row order[0]. Shuffled rows are far apart, so a later one is fetched meanwhile."""
        cdef const uint8_t* row = &self.data[order[0], 0]
        cdef const uint8_t* upcoming = &self.data[order[min(n_left - 1, 2 if self.width > 64 else 8)], 0]
        if self.itemsize == 4:
            scale_row(<const float*>row, <const float*>upcoming, &self.mean[0], &self.factor[0], self.width, out)
        elif self.itemsize == 8:
            scale_row(<const double*>row, <const double*>upcoming, &self.mean[0], &self.factor[0], self.width, out)
        else:
            scale_row(row, upcoming, &self.mean[0], &self.factor[0], self.width, out)

    def __getitem__(self, const int64_t[::1] order):
        batch = np.empty((order.shape[0], self.width), np.float32)
        cdef float[:, ::1] out = batch
        cdef Py_ssize_t i
        with nogil:
            for i in range(order.shape[0]):
                self.load(&order[i], order.shape[0] - i, &out[i, 0])
        return batch


ctypedef fused real_t:
    float
    double

ctypedef fused index_t:
    int32_t
    int64_t


def sparse_moments(const index_t[::1] starts, const index_t[::1] columns, const real_t[::1] values,
                   const double[::1] origin):
    """For each column's nonzero entries: their count, their sum of x - origin, and that of its square."""
    result = np.zeros((origin.shape[0], 4))
    cdef double[:, ::1] sums = result
    cdef double* column
    cdef double gap
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(starts.shape[0] - 1):
            for j in range(starts[i], starts[i + 1]):  # an entry may be stored in several parts
                sums[columns[j], 3] += values[j]
            for j in range(starts[i], starts[i + 1]):
                column = &sums[columns[j], 0]
                if column[3] != 0:
                    gap = column[3] - origin[columns[j]]
                    column[0] += 1
                    column[1] += gap
                    column[2] += gap * gap
                    column[3] = 0
    return result[:, :3].T
