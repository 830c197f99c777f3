# The search as Python sees it: any number of rows, block by block, without the GIL.

cdef void decide(const Book* b, Block* k, const row_t* rows, Py_ssize_t n_active, Py_ssize_t n_padded) noexcept nogil:
    """Steps 2 to 5."""
    cdef Py_ssize_t j
    tighten(b, k, rows, n_active, n_padded)
    # The next block will need about as many of its rows; fetching them all pays only if that is most.
    k.ahead.next = <const char*>(rows + k.count * b.grid.width)
    k.ahead.end = k.ahead.next + (2 * n_active > k.count) * k.count * b.grid.width * sizeof(row_t)
    n_active = list_doubted(k, k.least, 0, k.active)
    score_doubted(b, k)
    crown(b, k, n_active)
    find_least(b, k, NULL)
    for j in range(list_doubted(k, k.least, 0, k.listed)):
        settle(b, k, rows + k.listed[j] * b.grid.width, k.listed[j])


cdef Py_ssize_t search_block(const Book* b, Block* k, const row_t* rows, Py_ssize_t n_padded, bint fresh) noexcept nogil:
    """Bring the labels up to date. `listed` gets the rows whose label changed; returns their number."""
    k.fresh = fresh
    cdef Py_ssize_t r, count = k.count, n_active = loosen(b, k)
    cdef const int32_t* labels = k.labels
    if not n_active:
        return 0
    memcpy(k.previous, labels, 4 * count)
    if b.is_swept and not k.barred:
        while n_active and k.active[n_active - 1] >= n_padded:
            n_active -= 1
        if n_active:
            sweep(b, k, rows, n_active)
        k.fresh = False
        memcpy(k.least, k.lower, 2 * count)
        n_active = list_doubted(k, k.least, 0, k.active)
    if n_active:
        decide(b, k, rows, n_active, n_padded)
    for r in range(count):
        k.flags[r] = (labels[r] != k.previous[r]) | fresh
    return list_flagged(k, k.listed)


cdef Py_ssize_t block_capacity(const Book* b, Py_ssize_t n_rows) noexcept nogil:
    cdef Py_ssize_t fitting = min(max(131072 // b.grid.stride, 256), MAX_BLOCK // 2)
    if b.is_swept:  # it keeps no points, and the start of each block waits for memory
        fitting *= 2
    return round_up(max(min(fitting, n_rows), 1), 64)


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
    k.capacity = block_capacity(b, n_rows)
    k.points = <int16_t*>aligned_zeros(memory, 2 * k.capacity * b.grid.stride)
    cdef bint stored = bounds is not None, weighted = weights is not None
    cdef bint counting = statistics is not None, barring = barred is not None, measuring = distances is not None
    if not stored:
        k.upper = <uint16_t*>aligned_zeros(memory, 2 * k.capacity * (1 + b.n_groups))
    cdef Py_ssize_t start = 0, j, r, n_listed, n_changed = 0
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
            n_listed = search_block(b, k, &rows[start, 0], n_padded - start, fresh)
            for j in range(n_listed if counting else 0):
                r = k.listed[j]
                weight = weights[start + r] if weighted else 1
                n_changed += weight > 0
                add_row(&statistics[0, 0], b.centroids, k.labels[r], &rows[start + r, 0], width, weight)
                if not fresh:
                    add_row(&statistics[0, 0], b.centroids, k.previous[r], &rows[start + r, 0], width, -weight)
            for r in range(k.count if measuring else 0):
                distances[start + r] = squared_distance(&rows[start + r, 0], b.centroids + k.labels[r] * width, width)
            start += k.capacity
    return n_changed
