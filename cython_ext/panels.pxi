# The inner product: listed rows against a panel of 16 centroids, all on the grid.
#
# The score of row x and centroid c is |c|^2 / 2 - x.c, so that |x - c|^2 = 2 score + |x|^2.

cdef enum:
    PANEL = 16
    PANEL_VECTORS = PANEL // LANES
    TILE = 6 - 3 * (4 // LANES)    # rows whose accumulators fit the registers
    FETCH_STEP = 32                # bytes fetched ahead per turn of the inner loop

PANEL_SIZE = PANEL

# Memory to pull into the cache while the products keep the processor busy.
cdef struct Lookahead:
    const char* next
    const char* end


cdef inline Py_ssize_t panel_length(Py_ssize_t width) noexcept nogil:
    """In int16s: the 16 values of |c|^2 / 2 as int32, then -c, two dimensions at a time."""
    return (2 + round_up(width, 2)) * PANEL


cdef void clear_panel(int16_t* panel) noexcept nogil:
    """An unused place scores worse than any centroid."""
    cdef int lane
    for lane in range(PANEL):
        (<int32_t*>panel)[lane] = INT32_MAX


cdef void place(int16_t* panel, int lane, const int16_t* point, double norm, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t pair
    (<int32_t*>panel)[lane] = <int32_t>(norm / 2)
    panel += 2 * PANEL + 2 * lane
    for pair in range((width + 1) // 2):
        panel[2 * PANEL * pair] = -point[2 * pair]
        panel[2 * PANEL * pair + 1] = -point[2 * pair + 1]


cdef inline void score_tile(const Geometry* g, const int16_t* panel, const int16_t* points,
                            const uint16_t* listed, int height, ints* scores,
                            const char* ahead, Py_ssize_t step) noexcept nogil:
    cdef ints sums[TILE][PANEL_VECTORS]
    cdef const int16_t* rows[TILE]
    cdef Py_ssize_t d = 0
    cdef int r, v
    for r in range(height):
        rows[r] = points + listed[r] * g.stride
        for v in range(PANEL_VECTORS):
            sums[r][v] = (<const ints*>panel)[v]
    while True:
        prefetch(ahead, 0, 2)
        ahead += step
        panel += 2 * PANEL
        for r in range(height):
            for v in range(PANEL_VECTORS):
                sums[r][v] = add_products(sums[r][v], panel + 2 * LANES * v, rows[r] + d)
        d += 2
        if d >= g.width:
            break
    for r in range(height):
        for v in range(PANEL_VECTORS):
            scores[r * PANEL_VECTORS + v] = sums[r][v]


cdef void score(const Geometry* g, const int16_t* panel, const int16_t* points,
                const uint16_t* listed, Py_ssize_t count, ints* scores, Lookahead* ahead) noexcept nogil:
    """16 scores for each listed row."""
    cdef Py_ssize_t j = 0
    while j + TILE <= count:
        if ahead and ahead.next < ahead.end:
            score_tile(g, panel, points, listed + j, TILE, scores + j * PANEL_VECTORS, ahead.next, FETCH_STEP)
            ahead.next += FETCH_STEP * ((g.width + 1) // 2)
        else:
            score_tile(g, panel, points, listed + j, TILE, scores + j * PANEL_VECTORS, <char*>panel, 0)
        j += TILE
    while j + 2 <= count:
        score_tile(g, panel, points, listed + j, 2, scores + j * PANEL_VECTORS, <char*>panel, 0)
        j += 2
    if j < count:
        score_tile(g, panel, points, listed + j, 1, scores + j * PANEL_VECTORS, <char*>panel, 0)
