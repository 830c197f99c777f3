# The search as Python sees it: any number of rows, block by block, without the GIL.

cdef Py_ssize_t block_capacity(const Book* b, Py_ssize_t n_rows) noexcept nogil:
    cdef Py_ssize_t fitting = min(max(131072 // b.grid.stride, 256), <Py_ssize_t>MAX_BLOCK)
    return round_up(max(min(fitting, n_rows), 1), 32)


def bounds_shape(Codebook codebook, Py_ssize_t n_rows):
    """Of the uint16 bounds that `search` keeps between passes: blocks x (1 + groups) x rows."""
    cdef Py_ssize_t capacity = block_capacity(&codebook.book, n_rows)
    return round_up(n_rows, capacity) // capacity, 1 + codebook.book.n_groups, capacity


def search(Codebook codebook, const row_t[:, ::1] rows, int32_t[::1] labels, *,
           uint16_t[:, :, ::1] bounds=None, bint fresh=True, const int32_t[::1] barred=None,
           const double[::1] weights=None, double[:, ::1] statistics=None, double[::1] distances=None):
    """Set each row's label to its nearest centroid, other than the one in `barred`.

    Unless `fresh`, labels and bounds are those of the last search. `statistics` gains the effect of
    every changed label; the result is the number of rows with weight that it counted. `distances` gets
    the squared distances to the labels' centroids.
    """
    cdef const Book* b = &codebook.book
    cdef Py_ssize_t n_rows = rows.shape[0], width = b.grid.width
    if rows.shape[1] != width or labels.shape[0] != n_rows or not (fresh or bounds is not None):
        raise ValueError("the rows, labels, bounds and codebook do not match")
    cdef list memory = []
    cdef Block* k = <Block*>aligned_zeros(memory, sizeof(Block))
    k.capacity, k.fresh = block_capacity(b, n_rows), fresh
    k.points = <int16_t*>aligned_zeros(memory, 2 * k.capacity * b.grid.stride)
    cdef bint stored = bounds is not None, weighted = weights is not None
    cdef bint counting = statistics is not None, barring = barred is not None, measuring = distances is not None
    if not stored:
        k.upper = <uint16_t*>aligned_zeros(memory, 2 * k.capacity * (1 + b.n_groups))
    cdef Py_ssize_t start = 0, j, r, n_scored, n_changed = 0
    cdef Py_ssize_t n_padded = n_rows - round_up(b.grid.stride - width, width) // width
    cdef double weight
    with nogil:
        while start < n_rows:
            k.count, k.labels = min(k.capacity, n_rows - start), &labels[start]
            if stored:
                k.upper = &bounds[start // k.capacity, 0, 0]
            if barring:
                k.barred = &barred[start]
            k.lower = k.upper + k.capacity
            n_scored = search_block(b, k, &rows[start, 0], n_padded - start)
            for j in range(n_scored if counting else 0):
                r = k.active[j]
                if fresh or k.labels[r] != k.previous[r]:
                    weight = weights[start + r] if weighted else 1
                    n_changed += weight > 0
                    add_row(&statistics[0, 0], b.centroids, k.labels[r], &rows[start + r, 0], width, weight)
                    if not fresh:
                        add_row(&statistics[0, 0], b.centroids, k.previous[r], &rows[start + r, 0], width, -weight)
            for r in range(k.count if measuring else 0):
                distances[start + r] = squared_distance(&rows[start + r, 0], b.centroids + k.labels[r] * width, width)
            start += k.capacity
    return n_changed
