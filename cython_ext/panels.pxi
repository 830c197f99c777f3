# The inner product: listed rows against a panel of centroids, all on the grid.
#
# The score of row x and centroid c is |c|^2 / 2 - x.c, so that |x - c|^2 = 2 score + |x|^2.
#
# A panel gives 16 scores a row, and each turn of the inner loop takes `span` dimensions of each of
# its centroids. It holds 16 centroids with a span of 2, 8 with 4, or 4 with 8: the same speed per
# centroid, and a smaller panel is more often ruled out whole. A lane with no centroid scores INT32_MAX.
#
# Loading a row's values costs as much as multiplying them, so each load should serve two vectors. Where a
# turn is only one vector, two turns are woven together: see `entry_of`.

cdef enum:
    PANEL = 16
    PANEL_VECTORS = PANEL // LANES
    TURN = 2 * PANEL               # int16s of a panel per turn
    WOVEN = 1 + LANES // PANEL     # turns taken at once
    TILE = 6 - 3 * (4 // LANES)    # rows whose accumulators fit the registers
    FETCH_STEP = 16                # bytes fetched ahead per turn

PANEL_SIZE = PANEL

# Memory to pull into the cache while the products keep the processor busy.
cdef struct Lookahead:
    const char* next
    const char* end


cdef inline Py_ssize_t panel_length(Py_ssize_t width, int span) noexcept nogil:
    """In int16s: each lane's |c|^2 / 2 as an int32, then -c, turn by turn."""
    return TURN * (1 + round_up(width, WOVEN * span) // span)


cdef inline Py_ssize_t entry_of(int member, Py_ssize_t turn, int span) noexcept nogil:
    """Where in a panel a centroid's values for that turn begin.

    Woven, two centroids share two runs of each vector, which meet the row's first and second turn. Each
    centroid has its own run in the first vector, and the other's in the second.
    """
    cdef int odd = WOVEN - 1
    return TURN * (1 + (turn ^ (member & odd))) + span * ((member & ~odd) + (turn & odd))


cdef inline int lane_of(int member, int span) noexcept nogil:
    """Where a centroid's score ends up: the lanes that share it are summed within runs of four."""
    return member * span // 8 * 4 + member % (8 // span)


cdef void clear_panel(int16_t* panel) noexcept nogil:
    cdef int lane
    for lane in range(PANEL):
        (<int32_t*>panel)[lane] = INT32_MAX


cdef void place(int16_t* panel, int span, int member, const int16_t* point, double norm, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t turn, d
    (<int32_t*>panel)[lane_of(member, span)] = <int32_t>(norm / 2)
    for turn in range((width + span - 1) // span):
        for d in range(span):
            panel[entry_of(member, turn, span) + d] = -point[span * turn + d]


cdef inline ints finished(ints sums, ints half_norms, int span) noexcept nogil:
    if span > 2:
        sums = evens(sums, sums) + odds(sums, sums)
        if span > 4:
            sums = evens(sums, sums) + odds(sums, sums)
        sums = sums & ~equal(half_norms, all_ints(INT32_MAX))
    return half_norms + sums


# The accumulators stay in registers only if span and height are constants. Cython compiles a copy
# of a function for each of these types, whose size then stands for the number.
ctypedef fused span_sized:
    int16_t
    int32_t
    int64_t

ctypedef fused height_sized:
    uint8_t
    uint16_t
    uint64_t    # a whole tile


cdef inline void score_tile(span_sized _span, height_sized _height, const Geometry* g, const int16_t* panel,
                            const int16_t* points, const uint16_t* listed, ints* scores,
                            const char* ahead, Py_ssize_t step) noexcept nogil:
    cdef int span = sizeof(span_sized), height = min(<int>sizeof(height_sized), <int>TILE)
    cdef ints sums[TILE][WOVEN * PANEL_VECTORS]
    cdef const int16_t* rows[TILE]
    cdef const ints* turn = <const ints*>(panel + TURN)
    cdef Py_ssize_t d = 0
    cdef int r, v
    for r in range(height):
        rows[r] = points + listed[r] * g.stride
        for v in range(WOVEN * PANEL_VECTORS):
            sums[r][v] = all_ints(0)
    while True:
        prefetch(ahead, 0, 2)
        ahead += WOVEN * step
        for r in range(height):
            for v in range(WOVEN * PANEL_VECTORS):
                sums[r][v] = add_products(sums[r][v], turn[v], repeated(rows[r] + d, WOVEN * span))
        turn += WOVEN * PANEL_VECTORS
        d += WOVEN * span
        if d >= g.width:
            break
    for r in range(height):
        if WOVEN > 1:
            sums[r][0] = sums[r][0] + swapped(sums[r][1], span)
        for v in range(PANEL_VECTORS):
            scores[r * PANEL_VECTORS + v] = finished(sums[r][v], (<const ints*>panel)[v], span)


cdef void score_rows(span_sized _span, const Geometry* g, const int16_t* panel, const int16_t* points,
                     const uint16_t* listed, Py_ssize_t count, ints* scores, Lookahead* ahead) noexcept nogil:
    cdef int span = sizeof(span_sized)
    cdef Py_ssize_t j = 0, step
    while j + TILE <= count:
        step = FETCH_STEP if ahead.next < ahead.end else 0
        score_tile(_span, <uint64_t>0, g, panel, points, listed + j, scores + j * PANEL_VECTORS,
                   ahead.next if step else <const char*>panel, step)
        ahead.next += step * ((g.width + span - 1) // span)
        j += TILE
    while j + 2 <= count:
        score_tile(_span, <uint16_t>0, g, panel, points, listed + j, scores + j * PANEL_VECTORS, <const char*>panel, 0)
        j += 2
    if j < count:
        score_tile(_span, <uint8_t>0, g, panel, points, listed + j, scores + j * PANEL_VECTORS, <const char*>panel, 0)


cdef inline void score(const Geometry* g, const int16_t* panel, int span, const int16_t* points,
                       const uint16_t* listed, Py_ssize_t count, ints* scores, Lookahead* ahead) noexcept nogil:
    """16 scores for each listed row."""
    if span == 2:
        score_rows(<int16_t>0, g, panel, points, listed, count, scores, ahead)
    elif span == 4:
        score_rows(<int32_t>0, g, panel, points, listed, count, scores, ahead)
    else:
        score_rows(<int64_t>0, g, panel, points, listed, count, scores, ahead)
