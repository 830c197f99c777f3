# Weighted greedy k-means++. Each step tries a panel of candidates at once; the grid only rules
# pairs out, so every choice rests on exact distances.

cdef struct Pool:
    const Geometry* grid
    Py_ssize_t count
    const double* rows
    const double* weights
    int16_t* points
    double* norms
    double* nearest       # squared distance to the nearest chosen row
    int32_t* limits       # a candidate with a higher score cannot be nearer
    uint16_t* improved    # bit t: trial t would be nearer


cdef inline double between(const Pool* p, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return squared_distance(p.rows + i * p.grid.width, p.rows + j * p.grid.width, p.grid.width)


cdef void set_nearest(Pool* p, Py_ssize_t i, double distance) noexcept nogil:
    cdef double reach = p.grid.scale * sqrt(distance) + 2 * p.grid.rounding
    p.nearest[i] = distance
    p.limits[i] = <int32_t>min((reach * reach - p.norms[i]) / 2 + 1, INT32_MAX - 1.0)


cdef Py_ssize_t draw(const double* cumulative, Py_ssize_t count, double uniform) noexcept nogil:
    """The first place whose running total exceeds that share of the whole."""
    cdef Py_ssize_t middle, low = 0, high = count - 1
    cdef double target = uniform * cumulative[count - 1]
    while low < high:
        middle = (low + high) // 2
        if cumulative[middle] > target:
            high = middle
        else:
            low = middle + 1
    return low


cdef int best_trial(Pool* p, const Py_ssize_t* trials, int16_t* panel) noexcept nogil:
    """The trial that would lower the weighted error most."""
    cdef ints scores[BATCH * PANEL_VECTORS]
    cdef uint16_t listed[BATCH]
    cdef double gains[PANEL]
    cdef const int32_t* row_scores
    cdef Py_ssize_t start = 0, i, j
    cdef int t, best = 0
    cdef int32_t least
    cdef double gain
    cdef Lookahead nothing = Lookahead(NULL, NULL)
    for t in range(PANEL):
        gains[t] = 0
        place(panel, 2, t, p.points + trials[t] * p.grid.stride, p.norms[trials[t]], p.grid.width)
    for j in range(BATCH):
        listed[j] = j
    while start < p.count:
        score(p.grid, panel, 2, p.points + start * p.grid.stride, listed, min(<Py_ssize_t>BATCH, p.count - start),
              scores, &nothing)
        for i in range(start, min(start + BATCH, p.count)):
            row_scores = <int32_t*>scores + (i - start) * PANEL
            p.improved[i] = 0
            least = INT32_MAX
            for t in range(PANEL):
                least = min(least, row_scores[t])
            for t in range(PANEL if least <= p.limits[i] else 0):
                if row_scores[t] <= p.limits[i]:
                    gain = p.nearest[i] - between(p, i, trials[t])
                    if gain > 0:
                        gains[t] += p.weights[i] * gain
                        p.improved[i] |= 1 << t
        start += BATCH
    for t in range(PANEL):
        # Two rows that gain only each other tie; rounding in the weights must not pick between them.
        if gains[t] > gains[best] * (1 + 1e-9):
            best = t
    return best


def greedy_plus_plus(Grid grid, const double[:, ::1] rows, const double[::1] weights, const double[:, ::1] uniforms):
    """The rows chosen, one for each row of PANEL_SIZE `uniforms`; fewer if no row is left uncovered."""
    cdef Pool p
    cdef list memory = []
    cdef Py_ssize_t i, n_chosen = 0, n = rows.shape[0]
    p.grid, p.count, p.rows, p.weights = &grid.geometry, n, &rows[0, 0], &weights[0]
    p.points = <int16_t*>aligned_zeros(memory, 2 * n * p.grid.stride)
    p.norms = <double*>aligned_zeros(memory, 8 * n)
    p.nearest = <double*>aligned_zeros(memory, 8 * n)
    p.limits = <int32_t*>aligned_zeros(memory, 4 * n)
    p.improved = <uint16_t*>aligned_zeros(memory, 2 * n)
    cdef int16_t* panel = <int16_t*>aligned_zeros(memory, 2 * panel_length(p.grid.width, 2))
    cdef double[::1] cumulative = np.cumsum(weights)
    cdef int64_t[::1] chosen = np.empty(uniforms.shape[0], np.int64)
    cdef Py_ssize_t trials[PANEL]
    cdef double error
    cdef int t
    with nogil:
        chosen[0] = draw(&cumulative[0], n, uniforms[0, 0])
        for i in range(n):
            p.norms[i] = snap(p.grid, &rows[i, 0], p.points + i * p.grid.stride).norm
            set_nearest(&p, i, between(&p, i, chosen[0]))
        n_chosen = 1
        while n_chosen < chosen.shape[0]:
            error = 0
            for i in range(n):
                error += weights[i] * p.nearest[i]
                cumulative[i] = error
            if error == 0:
                break
            for t in range(PANEL):
                trials[t] = draw(&cumulative[0], n, uniforms[n_chosen, t])
            t = best_trial(&p, trials, panel)
            for i in range(n):
                if p.improved[i] >> t & 1:
                    set_nearest(&p, i, between(&p, i, trials[t]))
            chosen[n_chosen] = trials[t]
            n_chosen += 1
    return np.asarray(chosen[:n_chosen])
