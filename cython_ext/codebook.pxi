# Centroids packed for the search. Nearby centroids share a group of panels, and a row keeps one
# lower bound per group (Yinyang K-means). A centroid's place in that order is its slot.

cdef struct Book:
    Geometry grid
    Py_ssize_t n_centroids, n_groups, group_size
    int32_t index_mask      # the low bits of a score that carry the centroid's place in its group
    float rounding          # how far rounding a row and a centroid can change their distance
    double* centroids
    float* on_grid          # in grid units, but neither rounded nor projected
    int16_t* panels
    int32_t* label_of       # by slot
    int32_t* slot_of        # by label
    float* overshoot        # by slot
    uint16_t* drift         # by label: how far the last update moved it
    uint16_t* group_drift


cdef class Codebook:
    """`order` lists the labels by slot; `group_size` is a multiple of PANEL_SIZE."""
    cdef Book book
    cdef list memory
    cdef int16_t* point

    def __init__(self, Grid grid, const double[:, ::1] centroids, const int64_t[::1] order, Py_ssize_t group_size):
        cdef Book* b = &self.book
        cdef Py_ssize_t slot, n = order.shape[0], n_slots = round_up(n, group_size)
        self.memory = [grid]
        b.grid = grid.geometry
        b.n_centroids, b.group_size, b.n_groups = n, group_size, n_slots // group_size
        b.index_mask = (1 << int(group_size - 1).bit_length()) - 1
        b.centroids = <double*>aligned_zeros(self.memory, 8 * n * b.grid.width)
        b.on_grid = <float*>aligned_zeros(self.memory, 4 * n * b.grid.stride)
        b.panels = <int16_t*>aligned_zeros(self.memory, 2 * panel_length(b.grid.width) * (n // PANEL + 1))
        b.label_of = <int32_t*>aligned_zeros(self.memory, 4 * n_slots)
        b.slot_of = <int32_t*>aligned_zeros(self.memory, 4 * n)
        b.overshoot = <float*>aligned_zeros(self.memory, 4 * n_slots)
        b.drift = <uint16_t*>aligned_zeros(self.memory, 2 * n)
        b.group_drift = <uint16_t*>aligned_zeros(self.memory, 2 * b.n_groups)
        self.point = <int16_t*>aligned_zeros(self.memory, 2 * b.grid.stride)
        clear_panel(panel_of(b, n - 1))
        for slot in range(n):
            b.label_of[slot] = order[slot]
            b.slot_of[order[slot]] = slot
        self.move_to(centroids)

    @property
    def n_groups(self):
        return self.book.n_groups

    def move_to(self, const double[:, ::1] centroids):
        """Take new centroids. Stored bounds stay valid if each is searched once before the next move."""
        cdef Book* b = &self.book
        cdef Py_ssize_t label, slot, d, width = b.grid.width
        cdef double moved, rounding = 0
        cdef const double* centroid
        cdef Snapped snapped
        if centroids.shape[0] != b.n_centroids or centroids.shape[1] != width:
            raise ValueError("the centroids do not have the codebook's shape")
        with nogil:
            memset(b.group_drift, 0, 2 * b.n_groups)
            for slot in range(b.n_centroids):
                label = b.label_of[slot]
                centroid = &centroids[label, 0]
                moved = sqrt(squared_distance(centroid, b.centroids + label * width, width)) * b.grid.scale
                b.drift[label] = at_least(moved) if moved else 0
                b.group_drift[slot // b.group_size] = max(b.group_drift[slot // b.group_size], b.drift[label])
                for d in range(width):
                    b.centroids[label * width + d] = centroid[d]
                    b.on_grid[label * b.grid.stride + d] = <float>((centroid[d] - b.grid.centre[d]) * b.grid.scale)
                snapped = snap(&b.grid, centroid, self.point)
                place(panel_of(b, slot), slot % PANEL, self.point, snapped.norm, width)
                b.overshoot[slot] = snapped.overshoot * 1.001
                rounding = max(rounding, snapped.rounding)
            b.rounding = b.grid.rounding + rounding


cdef inline int16_t* panel_of(const Book* b, Py_ssize_t slot) noexcept nogil:
    return b.panels + slot // PANEL * panel_length(b.grid.width)


cdef inline Py_ssize_t group_of(const Book* b, Py_ssize_t label) noexcept nogil:
    return <uint32_t>b.slot_of[label] // <uint32_t>b.group_size


cdef inline Py_ssize_t group_end(const Book* b, Py_ssize_t group) noexcept nogil:
    return min((group + 1) * b.group_size, b.n_centroids)
