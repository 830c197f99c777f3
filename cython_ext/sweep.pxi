# The search against a small codebook. Each lane holds a row, so a row's best scores build up in place:
# nothing is summed or compared across lanes, which is most of what a panel costs when K x D is small.

cdef enum:
    SWEPT_VECTORS = 4
    SWEPT = SWEPT_VECTORS * LANES    # rows at a time


cdef inline void snap_across(const Geometry* g, const row_t** rows, const row_t** upcoming, ints* columns) noexcept nogil:
    """Snap LANES rows. columns[p * SWEPT_VECTORS] gets dimensions 2p and 2p + 1 of them all."""
    cdef ints pairs[HALF]
    cdef ints dealt[HALF]
    cdef Py_ssize_t d = 0
    cdef int level, i
    while d < g.width:
        for i in range(LANES):
            fetch_vector(upcoming[i] + d)
        for i in range(HALF):
            pairs[i] = packed(rounded(in_grid_units(g, rows[2 * i], d)), rounded(in_grid_units(g, rows[2 * i + 1], d)))
        for level in range(1, LEVELS):
            for i in range(HALF // 2):
                dealt[i] = first_halves(pairs[2 * i], pairs[2 * i + 1], level)
                dealt[i + HALF // 2] = second_halves(pairs[2 * i], pairs[2 * i + 1], level)
            for i in range(HALF):
                pairs[i] = dealt[i]
        for i in range(HALF):
            columns[i * SWEPT_VECTORS] = pairs[i]
        columns += HALF * SWEPT_VECTORS
        d += LANES
    for i in range(LANES):  # whole vectors are read, so a row may reach into one more cache line
        prefetch(upcoming[i] + d - 1, 0, 3)


cdef inline void norms_across(const ints* columns, Py_ssize_t n_pairs, ints* norms) noexcept nogil:
    """Negative for a row whose norm overflows."""
    cdef ints sums[SWEPT_VECTORS]
    cdef ints seen[SWEPT_VECTORS]
    cdef Py_ssize_t p, v
    for v in range(SWEPT_VECTORS):
        sums[v] = seen[v] = all_ints(0)
    for p in range(n_pairs):
        for v in range(SWEPT_VECTORS):
            sums[v] = add_products(sums[v], columns[p * SWEPT_VECTORS + v], columns[p * SWEPT_VECTORS + v])
            seen[v] = seen[v] | sums[v]
    for v in range(SWEPT_VECTORS):
        norms[v] = sums[v] | (seen[v] & all_ints(~INT32_MAX))


cdef inline void score_two_across(const int32_t* entries, const ints* columns, Py_ssize_t n_pairs, int lane,
                                  ints* lowest, ints* next_lowest) noexcept nogil:
    """Score the centroids in this lane of a panel and the next, and keep each row's two least, stamped."""
    cdef ints sums[2][SWEPT_VECTORS]
    cdef ints stamped
    cdef Py_ssize_t p = 0
    cdef int c, v
    for c in range(2):
        for v in range(SWEPT_VECTORS):
            sums[c][v] = all_ints(entries[lane + c])
    while True:
        for c in range(2):
            for v in range(SWEPT_VECTORS):
                sums[c][v] = add_products(sums[c][v], columns[v], all_ints(entries[lane + (entry_of(c, p, 2) >> 1)]))
        columns += SWEPT_VECTORS
        p += 1
        if p == n_pairs:
            break
    for c in range(2):
        for v in range(SWEPT_VECTORS):
            stamped = (sums[c][v] & all_ints(-PANEL)) | all_ints(lane + c)
            next_lowest[v] = smaller(next_lowest[v], larger(lowest[v], stamped))
            lowest[v] = smaller(lowest[v], stamped)


cdef inline void two_best_across(const Book* b, const ints* columns, Py_ssize_t n_pairs,
                                 ints* first, ints* second, ints* slots) noexcept nogil:
    """Each row's two least scores, to within PANEL, and the slot of the least."""
    cdef ints low[SWEPT_VECTORS]
    cdef ints high[SWEPT_VECTORS]
    cdef ints stays
    cdef const int16_t* panel = b.panels
    cdef Py_ssize_t slot = 0, count = b.n_centroids, length = panel_length(b.grid.width, 2)
    cdef int lane, v
    for v in range(SWEPT_VECTORS):
        first[v] = low[v] = high[v] = all_ints(INT32_MAX)
        slots[v] = all_ints(0)
    while slot < count:
        for lane in range(0, min(<Py_ssize_t>PANEL, count - slot), 2):
            score_two_across(<const int32_t*>panel, columns, n_pairs, lane, low, high)
        for v in range(SWEPT_VECTORS):
            stays = equal(low[v], first[v])
            slots[v] = (slots[v] & stays) | (((low[v] & all_ints(PANEL - 1)) + all_ints(slot)) & ~stays)
            first[v] = low[v]
        slot += PANEL
        panel += length
    for v in range(SWEPT_VECTORS):
        second[v] = high[v]


cdef inline float grid_distance(int32_t score, int32_t norm, int32_t slack) noexcept nogil:
    """Summed in whole numbers, where nothing cancels. An empty lane gives more than any distance."""
    cdef int32_t half_norm = (norm >> 1) + slack, most = INT32_MAX - (half_norm if half_norm > 0 else 0)
    return root(2 * <float>((score if score < most else most) + half_norm))


cdef void sweep(const Book* b, Block* k, const row_t* rows, Py_ssize_t n_active) noexcept nogil:
    """Label and bound the first active rows anew. One that is off the grid stays as it was, in doubt."""
    cdef Geometry grid = b.grid
    cdef const row_t* starts[2 * SWEPT]
    cdef int32_t norms[SWEPT]
    cdef int32_t first[SWEPT]
    cdef int32_t second[SWEPT]
    cdef int32_t slots[SWEPT]
    cdef uint16_t uppers[SWEPT]
    cdef uint16_t lowers[SWEPT]
    cdef ints* columns = <ints*>k.points
    cdef Py_ssize_t start = 0, j, r, n_pairs = (grid.width + 1) // 2
    cdef float rounding = b.rounding + <float>0.02  # and float32's, in the root
    cdef uint32_t inside = <uint32_t>grid.inside
    cdef int32_t norm
    for j in range(n_active, n_active + 2 * SWEPT):
        k.active[j] = k.active[n_active - 1]
    while start < n_active:
        for j in range(2 * SWEPT):
            starts[j] = rows + <uint64_t>k.active[start + j] * <uint32_t>grid.width
        for j in range(SWEPT_VECTORS):
            snap_across(&grid, starts + j * LANES, starts + SWEPT + j * LANES, columns + j)
        norms_across(columns, n_pairs, <ints*>norms)
        two_best_across(b, columns, n_pairs, <ints*>first, <ints*>second, <ints*>slots)
        for j in range(SWEPT):
            norm = norms[j] if <uint32_t>norms[j] <= inside else 0
            uppers[j] = at_least(grid_distance(first[j], norm, PANEL + 1) + rounding)
            lowers[j] = at_most(grid_distance(second[j], norm, -PANEL) - rounding)
        for j in range(min(<Py_ssize_t>SWEPT, n_active - start)):
            if <uint32_t>norms[j] <= inside and b.overshoot[slots[j]] == 0:
                r = k.active[start + j]
                k.labels[r], k.upper[r], k.lower[r] = b.label_of[slots[j]], uppers[j], lowers[j]
        start += SWEPT
