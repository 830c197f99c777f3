# The int16 grid on which distances are screened.
#
# A point x becomes q = round(scale * (x - centre)). Products of such points are exact, and twice as
# fast as float32's. Rounding moves a point by at most sqrt(D) / 2, so a grid distance brackets the
# true one. A point beyond RADIUS is projected onto that ball, which never lengthens a distance:
# lower bounds still hold, and only its upper bound is lost. All bounds are uint16, in grid units.

cdef enum:
    RADIUS = 32000    # |c|^2 / 2 - x.c stays below 1.5 RADIUS^2, within int32
    UNBOUNDED = 65535

cdef struct Geometry:
    Py_ssize_t width      # D
    Py_ssize_t stride     # D rounded up to whole vectors
    double scale
    double* centre
    double* scales        # `scale` in the first D places, then zeros that blank what is read past a row
    float* centre32
    float* scales32
    float rounding        # how far rounding can move a point
    float epsilon         # relative error of a float32 sum of D squares
    float inside          # a row with at most this squared norm lies within the ball


cdef class Grid:
    """`centre` and `scale` must be exact in float32 unless the rows are float64."""
    cdef Geometry geometry
    cdef list memory

    def __init__(self, const double[::1] centre, double scale):
        cdef Geometry* g = &self.geometry
        cdef Py_ssize_t d
        self.memory = []
        g.width = centre.shape[0]
        g.stride = round_up(g.width, max(<int>LANES, 8))
        g.scale = scale
        g.centre = <double*>aligned_zeros(self.memory, 24 * g.stride)
        g.scales = g.centre + g.stride
        g.centre32 = <float*>(g.scales + g.stride)
        g.scales32 = g.centre32 + g.stride
        for d in range(g.width):
            g.centre[d], g.scales[d] = centre[d], scale
            g.centre32[d], g.scales32[d] = <float>centre[d], <float>scale
        g.rounding = 0.5 * sqrt(g.width) + 0.05
        g.epsilon = (g.stride // LANES + 16) * 2.0 ** -23
        g.inside = (RADIUS - g.rounding) ** 2 * (1 - g.epsilon)


GRID_RADIUS = RADIUS


cdef inline uint16_t at_most(float units) noexcept nogil:
    """A lower bound as stored."""
    units = units if units > 0 else 0
    return <uint16_t><int32_t>(units if units < <float>UNBOUNDED else <float>UNBOUNDED)


cdef inline uint16_t at_least(float units) noexcept nogil:
    """An upper bound as stored."""
    return at_most(units + <float>1.02)


cdef inline float root(float square) noexcept nogil:
    return sqrtf(square if square > 0 else 0)


cdef inline floats in_grid_units(const Geometry* g, const row_t* row, Py_ssize_t d) noexcept nogil:
    cdef floats values
    if row_t is double:
        return narrowed(
            (load_doubles(row + d) - load_doubles(g.centre + d)) * load_doubles(g.scales + d),
            (load_doubles(row + d + HALF) - load_doubles(g.centre + d + HALF)) * load_doubles(g.scales + d + HALF))
    else:
        if row_t is float:
            values = (<const floats*>(row + d))[0]
        else:
            values = to_floats(ints_from_bytes(row + d))
        return (values - (<floats*>(g.centre32 + d))[0]) * (<floats*>(g.scales32 + d))[0]


cdef inline void fetch_vector(const row_t* values) noexcept nogil:
    """Start to pull LANES values into the cache."""
    prefetch(values, 0, 3)
    if LANES * sizeof(row_t) > 64:
        prefetch(values + HALF, 0, 3)


cdef inline void snap_vector(const Geometry* g, const row_t* row, const float* centroid, Py_ssize_t d,
                             int16_t* point, floats* norm, floats* distance) noexcept nogil:
    cdef floats exact = in_grid_units(g, row, d)
    cdef floats gap = exact - (<const floats*>(centroid + d))[0]
    cdef ints snapped = rounded(exact)
    cdef floats whole = to_floats(snapped)
    store_shorts(point + d, snapped)
    distance[0] = distance[0] + gap * gap
    norm[0] = norm[0] + whole * whole


cdef inline void snap_inside(const Geometry* g, const row_t* row, const row_t* upcoming, const float* centroid,
                             int16_t* point, floats* norm, floats* distance) noexcept nogil:
    """Snap a row that is presumed inside the ball, reading `stride` values; and fetch an upcoming one.

    The lanes of norm add up to |point|^2, those of distance to |row - centroid|^2 in grid units.
    """
    # Two sums of each, since an addition waits for the one before.
    cdef floats norm_a = all_floats(0), norm_b = norm_a, distance_a = norm_a, distance_b = norm_a
    cdef Py_ssize_t d = 0
    while d + LANES < g.stride:
        fetch_vector(upcoming + d)
        if LANES * sizeof(row_t) > 32:
            fetch_vector(upcoming + d + LANES)
        snap_vector(g, row, centroid, d, point, &norm_a, &distance_a)
        snap_vector(g, row, centroid, d + LANES, point, &norm_b, &distance_b)
        d += 2 * LANES
    prefetch(upcoming + g.width - 1, 0, 3)
    if d < g.stride:
        fetch_vector(upcoming + d)
        snap_vector(g, row, centroid, d, point, &norm_a, &distance_a)
    norm[0] = norm_a + norm_b
    distance[0] = distance_a + distance_b


cdef struct Snapped:
    double norm         # |point|^2
    double rounding     # how far rounding moved it
    double overshoot    # how far projection moved it


cdef Snapped snap(const Geometry* g, const row_t* row, int16_t* point) noexcept nogil:
    """Snap any row."""
    cdef double exact, whole, norm = 0, moved = 0, scale = g.scale
    cdef double length = sqrt(squared_distance(row, g.centre, g.width))
    cdef Py_ssize_t d
    cdef Snapped result
    result.overshoot = 0
    if length * scale > RADIUS:
        result.overshoot = length * scale - RADIUS
        scale = RADIUS / length
    for d in range(g.width):
        exact = (row[d] - g.centre[d]) * scale
        whole = rint(exact)
        point[d] = <int16_t>whole
        norm += whole * whole
        moved += (exact - whole) * (exact - whole)
    result.norm, result.rounding = norm, sqrt(moved)
    return result
