# The search for the nearest centroid, on one block of rows that fits the cache.
#
# Between passes each row keeps, in grid units:
#   upper     >= the distance to the centroid of its label
#   lower[g]  <= the distance to every other centroid of group g
# Its label is certain when every lower bound exceeds the upper one. The steps below are ever dearer
# ways of getting there, and each takes only the rows that are still in doubt.

cdef enum:
    MAX_BLOCK = 2048
    BATCH = 48    # rows scored at a time: a multiple of TILE and of LANES

cdef struct Block:
    Py_ssize_t count, capacity
    bint fresh                  # no labels or bounds yet
    int32_t* labels
    const int32_t* barred       # NULL, or per row a label that it may not take
    uint16_t* upper
    uint16_t* lower             # n_groups x capacity
    int16_t* points             # capacity x stride
    Lookahead ahead             # the next block's rows
    uint16_t least[MAX_BLOCK]   # the least lower bound
    uint8_t flags[MAX_BLOCK]
    float norm_low[MAX_BLOCK]
    float norm_high[MAX_BLOCK]
    int64_t winner[MAX_BLOCK]   # best score so far, then its group's runner-up bound and the group
    int32_t previous[MAX_BLOCK]
    uint16_t active[MAX_BLOCK + 128]  # with room to look ahead
    uint16_t listed[MAX_BLOCK + BATCH]


cdef uint64_t SET_BITS[256][2]    # the positions of a byte's set bits, as eight uint16
cdef uint8_t N_SET_BITS[256]
for _byte in range(256):
    for _bit in range(8):
        if _byte >> _bit & 1:
            (<uint16_t*>SET_BITS[_byte])[N_SET_BITS[_byte]] = _bit
            N_SET_BITS[_byte] += 1


cdef Py_ssize_t list_flagged(Block* k, uint16_t* listed) noexcept nogil:
    """List the rows whose flag is set, eight at a time and without branches."""
    cdef Py_ssize_t r, n = 0, count = k.count
    cdef uint64_t flags, base = 0
    cdef uint64_t positions[2]
    for r in range(count, round_up(count, 8)):
        k.flags[r] = 0
    for r in range((count + 7) // 8):
        memcpy(&flags, k.flags + 8 * r, 8)
        flags = flags * 0x0102040810204080ULL >> 56    # gathers the eight flags into one byte
        positions[0] = SET_BITS[flags][0] + base
        positions[1] = SET_BITS[flags][1] + base
        memcpy(listed + n, positions, 16)
        n += N_SET_BITS[flags]
        base += 0x0008000800080008ULL
    return n


cdef Py_ssize_t list_doubted(Block* k, const uint16_t* lower, uint16_t margin, uint16_t* listed) noexcept nogil:
    """List the rows in doubt that have lower - margin <= upper."""
    cdef Py_ssize_t r, count = k.count
    cdef const uint16_t* upper = k.upper
    cdef uint16_t bound
    for r in range(count):
        bound = lower[r] if lower[r] > margin else margin
        bound -= margin
        k.flags[r] = (bound <= upper[r]) & (k.least[r] <= upper[r])
    return list_flagged(k, listed)


cdef void find_least(const Book* b, Block* k, const uint16_t* drifts) noexcept nogil:
    """Set `least`, first lowering each group's bounds by its drift, if given."""
    cdef Py_ssize_t group, r, count = k.count
    cdef uint16_t drift, bound
    cdef uint16_t* lower
    memset(k.least, 0xFF, 2 * count)
    for group in range(b.n_groups):
        lower = k.lower + group * k.capacity
        drift = drifts[group] if drifts else 0
        if drift:
            for r in range(count):
                bound = lower[r] if lower[r] > drift else drift
                lower[r] = bound - drift
        for r in range(count):
            k.least[r] = lower[r] if lower[r] < k.least[r] else k.least[r]


cdef Py_ssize_t loosen(const Book* b, Block* k) noexcept nogil:
    """Step 1: widen the bounds by how far the centroids moved. Rows that stay certain are not read."""
    cdef Py_ssize_t r, count = k.count
    cdef uint16_t room
    cdef uint16_t* upper = k.upper
    if k.fresh:
        memset(k.labels, 0, 4 * count)
        memset(upper, 0xFF, 2 * count)
        memset(k.lower, 0, 2 * k.capacity * b.n_groups)
    for r in range(count):
        k.least[r] = b.drift[k.labels[r]]
    for r in range(count):
        room = ~upper[r]
        upper[r] += k.least[r] if k.least[r] < room else room
    find_least(b, k, b.group_drift)
    return list_doubted(k, k.least, 0, k.active)


cdef void tighten(const Book* b, Block* k, const row_t* rows, Py_ssize_t n_active, Py_ssize_t n_padded) noexcept nogil:
    """Step 2: snap the active rows to the grid and measure the distance to their own centroid.

    The first n_padded rows have enough memory after them to be read in whole vectors.
    """
    cdef Geometry grid = b.grid
    cdef floats norm_lanes[BATCH]
    cdef floats distance_lanes[BATCH]
    cdef float norms[BATCH]
    cdef float distances[BATCH]
    cdef uint16_t uppers[BATCH]
    cdef float slack = 2 * b.index_mask + 2
    cdef Py_ssize_t start = 0, count, j, r
    cdef const uint16_t* listed
    cdef Snapped snapped
    cdef const row_t* upcoming
    cdef Py_ssize_t lead = 1 + 3000 // max(<Py_ssize_t>(grid.width * sizeof(row_t)), 128)    # rows
    while start < n_active:
        listed, count = k.active + start, min(<Py_ssize_t>BATCH, n_active - start)
        for j in range(count):
            r = listed[j]
            upcoming = rows + k.active[min(start + j + lead, n_active - 1)] * grid.width
            if r < n_padded:
                snap_inside(&grid, rows + r * grid.width, upcoming, b.on_grid + k.labels[r] * grid.stride,
                            k.points + r * grid.stride, &norm_lanes[j], &distance_lanes[j])
            else:
                norm_lanes[j] = distance_lanes[j] = all_floats(INFINITY)
        for j in range(count, round_up(count, LANES)):
            norm_lanes[j] = distance_lanes[j] = all_floats(0)
        for j in range((count + LANES - 1) // LANES):
            (<floats*>norms)[j] = lane_sums(norm_lanes + j * LANES)
            (<floats*>distances)[j] = lane_sums(distance_lanes + j * LANES)
        for j in range(round_up(count, LANES)):
            uppers[j] = at_least(sqrtf(distances[j]) * (1 + grid.epsilon))
        for j in range(count):
            r = listed[j]
            k.norm_high[r] = norms[j] * (1 + grid.epsilon) + slack
            if not norms[j] <= grid.inside:
                snapped = snap(&b.grid, rows + r * grid.width, k.points + r * grid.stride)
                norms[j] = snapped.norm
                k.norm_high[r] = INFINITY if snapped.overshoot else norms[j] * (1 + grid.epsilon) + slack
                uppers[j] = at_least(grid.scale * sqrt(squared_distance(
                    rows + r * grid.width, b.centroids + k.labels[r] * grid.width, grid.width)))
            k.norm_low[r] = norms[j] * (1 - grid.epsilon) - slack
            k.winner[r] = INT64_MAX
            if not k.fresh:
                k.upper[r] = uppers[j]
        start += BATCH


cdef inline uint16_t lower_bound(int32_t score, float norm_low, float rounding) noexcept nogil:
    return at_most(root(2 * <float>score + norm_low) - rounding)


cdef int32_t LANE_NUMBERS[PANEL]
LANE_NUMBERS[:] = range(PANEL)


cdef inline void keep_two_best(const ints* scores, Py_ssize_t count, int32_t offset, int32_t index_mask,
                               bint first_panel, ints* lowest, ints* next_lowest) noexcept nogil:
    """Stamp each score with its place in the group, and keep the two least of each lane."""
    cdef ints low, high, stamped, keep = all_ints(~index_mask)
    cdef ints places[PANEL_VECTORS]
    cdef Py_ssize_t j, v
    for v in range(PANEL_VECTORS):
        places[v] = (<ints*>LANE_NUMBERS)[v] + all_ints(offset)
    for j in range(count):
        low = high = all_ints(INT32_MAX)
        if not first_panel:
            low = lowest[j]
            high = next_lowest[j]
        for v in range(PANEL_VECTORS):
            stamped = (scores[j * PANEL_VECTORS + v] & keep) | places[v]
            if first_panel and v == 0:
                low = stamped
            else:
                high = smaller(high, larger(low, stamped))
                low = smaller(low, stamped)
        lowest[j] = low
        next_lowest[j] = high


cdef void score_group(const Book* b, Block* k, Py_ssize_t group, const uint16_t* listed, Py_ssize_t count) noexcept nogil:
    """Step 3: bound the distances from up to BATCH rows to a group, and note each row's best score."""
    cdef ints scores[BATCH * PANEL_VECTORS]
    cdef ints lowest[BATCH]
    cdef ints next_lowest[BATCH]
    cdef int32_t first[BATCH]
    cdef int32_t second[BATCH]
    cdef float norms[BATCH]
    cdef uint16_t bounds[BATCH]
    cdef int64_t entries[BATCH]
    cdef uint16_t* lower = k.lower + group * k.capacity
    cdef Py_ssize_t j, r, lane, start = group * b.group_slots, slot = start, padded = round_up(count, LANES)
    cdef float rounding = b.rounding
    while slot < group_end(b, group):
        score(&b.grid, panel_of(b, slot), b.span, k.points, listed, count, scores, &k.ahead)
        if k.barred:
            for j in range(count):
                lane = b.slot_of[k.barred[listed[j]]] - slot
                if 0 <= lane < PANEL:
                    (<int32_t*>scores)[j * PANEL + lane] = INT32_MAX
        if slot == start:
            keep_two_best(scores, count, 0, b.index_mask, True, lowest, next_lowest)
        else:
            keep_two_best(scores, count, slot - start, b.index_mask, False, lowest, next_lowest)
        slot += PANEL
    for j in range(count):
        norms[j] = k.norm_low[listed[j]]
    for j in range(count, padded):
        norms[j] = 0
        lowest[j] = next_lowest[j] = all_ints(0)
    for j in range(padded // LANES):
        lane_minima(lowest + j * LANES, next_lowest + j * LANES, <ints*>first + j, <ints*>second + j)
    for j in range(round_up(count, 16)):
        bounds[j] = lower_bound(first[j], norms[j], rounding)
        entries[j] = <int64_t>first[j] * 0x100000000LL + (
            <uint32_t>lower_bound(second[j], norms[j], rounding) << 16 | <uint32_t>group)
    for j in range(count):
        r = listed[j]
        lower[r] = bounds[j]
        k.winner[r] = entries[j] if entries[j] < k.winner[r] else k.winner[r]


cdef void score_doubted(const Book* b, Block* k) noexcept nogil:
    cdef Py_ssize_t group, start, count
    cdef uint16_t margin
    for group in range(b.n_groups):
        # A small group costs far less than reading a row, so also renew bounds that are about to fail.
        margin = min(2 * b.group_drift[group], RADIUS // 100) if b.span == 8 else 0
        count = list_doubted(k, k.lower + group * k.capacity, margin, k.listed)
        start = 0
        while start < count:
            score_group(b, k, group, k.listed + start, min(<Py_ssize_t>BATCH, count - start))
            start += BATCH


cdef inline void relabel(const Book* b, Block* k, Py_ssize_t r, int32_t label, uint16_t upper) noexcept nogil:
    """The old centroid becomes one of its group's others. `upper` is tight, so it also bounds from below."""
    cdef uint16_t* lower = k.lower + group_of(b, k.labels[r]) * k.capacity + r
    lower[0] = min(lower[0], at_most(k.upper[r] * (1 - 2 * b.grid.epsilon) - <float>1.1))
    k.labels[r], k.upper[r] = label, upper


cdef void crown(const Book* b, Block* k, Py_ssize_t n_active) noexcept nogil:
    """Step 4: give each scored row the centroid with the best score, if that beats its own."""
    cdef Py_ssize_t j, r, group, slot, n_challenged = 0
    cdef int64_t entry
    cdef int32_t best
    cdef uint16_t upper
    cdef uint16_t* lower
    cdef bint confirmed
    for j in range(n_active):
        r = k.active[j]
        entry = k.winner[r]
        group = entry & 0xFFFF
        confirmed = (group * b.group_slots + (entry >> 32 & b.index_mask) == b.slot_of[k.labels[r]]) & (not k.fresh)
        lower = k.lower + group * k.capacity + r
        lower[0] ^= (lower[0] ^ <uint16_t>(entry >> 16)) & -<uint16_t>confirmed
        k.listed[n_challenged] = r
        n_challenged += not confirmed
    for j in range(n_challenged):
        r = k.listed[j]
        entry = k.winner[r]
        best, group = entry >> 32, entry & 0xFFFF
        slot = group * b.group_slots + (best & b.index_mask)
        upper = at_least(root(2 * <float>best + k.norm_high[r]) + b.rounding + b.overshoot[slot])
        if k.fresh or upper < k.upper[r]:
            k.lower[group * k.capacity + r] = <uint16_t>(entry >> 16)
            if k.fresh:
                k.labels[r], k.upper[r] = b.label_of[slot], upper
            else:
                relabel(b, k, r, b.label_of[slot], upper)


cdef void settle(const Book* b, Block* k, const row_t* row, uint16_t r) noexcept nogil:
    """Step 5: decide a near tie by exact distances. An exact tie goes to the lowest label."""
    cdef ints scores[PANEL_VECTORS]
    cdef uint16_t bounds[PANEL]
    cdef Py_ssize_t group, slot, lane, width = b.grid.width
    cdef int32_t label
    cdef uint16_t* lower
    cdef uint16_t bound
    cdef double distance, runner_up, nearest = squared_distance(row, b.centroids + k.labels[r] * width, width)
    k.upper[r] = at_least(b.grid.scale * sqrt(nearest))
    for group in range(b.n_groups):
        lower = k.lower + group * k.capacity + r
        if lower[0] > k.upper[r]:
            continue
        lower[0] = bound = UNBOUNDED
        runner_up = INFINITY
        slot = group * b.group_slots
        while slot < group_end(b, group):
            score(&b.grid, panel_of(b, slot), b.span, k.points, &r, 1, scores, &k.ahead)
            for lane in range(PANEL):
                bounds[lane] = lower_bound((<int32_t*>scores)[lane], k.norm_low[r], b.rounding)
            for lane in range(PANEL):
                if bounds[lane] <= k.upper[r]:
                    label = b.label_of[slot + lane]
                    if label < 0 or label == k.labels[r] or (k.barred and label == k.barred[r]):
                        continue
                    distance = squared_distance(row, b.centroids + label * width, width)
                    if distance < nearest or (distance == nearest and label < k.labels[r]):
                        nearest = distance
                        relabel(b, k, r, label, at_least(b.grid.scale * sqrt(distance)))
                    else:
                        runner_up = min(runner_up, distance)
                else:
                    bound = min(bound, bounds[lane])
            slot += PANEL
        lower[0] = min(lower[0], bound, at_most(b.grid.scale * sqrt(runner_up) - 0.01))
