# Centroids packed for the search. Nearby centroids share a group of panels, and a row keeps one
# lower bound per group (Yinyang K-means). A centroid's slot is its lane, counted over all panels.

cdef enum:
    WIDEST_SWEPT = 128  # wider rows crowd each other out of the first cache

SWEPT_WIDTH = WIDEST_SWEPT

cdef struct Book:
    Geometry grid
    Py_ssize_t n_centroids, n_slots, n_groups, group_slots
    int span
    bint is_swept           # see sweep.pxi
    int32_t index_mask      # the low bits of a score that carry the centroid's place in its group
    float rounding          # how far rounding a row and a centroid can change their distance
    double* centroids
    float* on_grid          # in grid units, but neither rounded nor projected
    int16_t* panels
    int32_t* label_of       # by slot; -1 for an empty one
    int32_t* slot_of        # by label
    float* overshoot        # by slot
    uint16_t* drift         # by label: how far the last update moved it
    uint16_t* group_drift


cdef class Codebook:
    """Each run of `group_size` labels in `order` is a group. That is 4, 8 or a multiple of 16."""
    cdef Book book
    cdef list memory
    cdef int16_t* point

    def __init__(self, Grid grid, const double[:, ::1] centroids, const int64_t[::1] order, Py_ssize_t group_size):
        cdef Book* b = &self.book
        cdef Py_ssize_t i, slot, n = order.shape[0], per_panel = min(group_size, <Py_ssize_t>PANEL)
        self.memory = [grid]
        b.grid = grid.geometry
        b.n_centroids, b.n_groups, b.span = n, round_up(n, group_size) // group_size, TURN // per_panel
        b.n_slots, b.group_slots = round_up(n, per_panel) // per_panel * PANEL, group_size // per_panel * PANEL
        b.is_swept = b.n_groups == 1 and b.span == 2 and b.grid.width <= WIDEST_SWEPT
        b.index_mask = (1 << int(b.group_slots - 1).bit_length()) - 1
        b.centroids = <double*>aligned_zeros(self.memory, 8 * n * b.grid.width)
        b.on_grid = <float*>aligned_zeros(self.memory, 4 * n * b.grid.stride)
        b.panels = <int16_t*>aligned_zeros(self.memory, 2 * panel_length(b.grid.width, b.span) * b.n_slots // PANEL)
        b.label_of = <int32_t*>aligned_zeros(self.memory, 4 * b.n_slots)
        b.slot_of = <int32_t*>aligned_zeros(self.memory, 4 * n)
        b.overshoot = <float*>aligned_zeros(self.memory, 4 * b.n_slots)
        b.drift = <uint16_t*>aligned_zeros(self.memory, 2 * n)
        b.group_drift = <uint16_t*>aligned_zeros(self.memory, 2 * b.n_groups)
        self.point = <int16_t*>aligned_zeros(self.memory, 2 * b.grid.stride)
        memset(b.label_of, 0xFF, 4 * b.n_slots)
        for i in range(n):
            slot = i // per_panel * PANEL + lane_of(i % per_panel, b.span)
            b.label_of[slot], b.slot_of[order[i]] = order[i], slot
            if slot % PANEL == 0:
                clear_panel(panel_of(b, slot))
        self.move_to(centroids)

    @property
    def n_groups(self):
        return self.book.n_groups

    def move_to(self, const double[:, ::1] centroids):
        """Take new centroids. Stored bounds stay valid if each is searched once before the next move."""
        cdef Book* b = &self.book
        cdef Py_ssize_t label, slot, member, d, width = b.grid.width
        cdef double moved, rounding = 0
        cdef const double* centroid
        cdef Snapped snapped
        if centroids.shape[0] != b.n_centroids or centroids.shape[1] != width:
            raise ValueError("the centroids do not have the codebook's shape")
        with nogil:
            memset(b.group_drift, 0, 2 * b.n_groups)
            for slot in range(b.n_slots):
                label = b.label_of[slot]
                if label < 0:
                    continue
                centroid = &centroids[label, 0]
                moved = sqrt(squared_distance(centroid, b.centroids + label * width, width)) * b.grid.scale
                b.drift[label] = at_least(moved) if moved else 0
                b.group_drift[slot // b.group_slots] = max(b.group_drift[slot // b.group_slots], b.drift[label])
                for d in range(width):
                    b.centroids[label * width + d] = centroid[d]
                    b.on_grid[label * b.grid.stride + d] = <float>((centroid[d] - b.grid.centre[d]) * b.grid.scale)
                snapped = snap(&b.grid, centroid, self.point)
                member = slot % PANEL // 4 * (8 // b.span) + slot % 4
                place(panel_of(b, slot), b.span, member, self.point, snapped.norm, width)
                b.overshoot[slot] = snapped.overshoot * 1.001
                rounding = max(rounding, snapped.rounding)
            b.rounding = b.grid.rounding + rounding


cdef inline int16_t* panel_of(const Book* b, Py_ssize_t slot) noexcept nogil:
    return b.panels + slot // PANEL * panel_length(b.grid.width, b.span)


cdef inline Py_ssize_t group_of(const Book* b, Py_ssize_t label) noexcept nogil:
    return <uint32_t>b.slot_of[label] // <uint32_t>b.group_slots


cdef inline Py_ssize_t group_end(const Book* b, Py_ssize_t group) noexcept nogil:
    return min((group + 1) * b.group_slots, b.n_slots)
