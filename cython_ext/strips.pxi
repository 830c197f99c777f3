# Products of dense rows of any type and a few float64 columns. BLAS would need a float64 copy of the
# rows, and then spend longer on packing it than on so few columns.

cdef enum:
    SLAB_ROWS = 12  # both are multiples of any TILE
    SLAB_COLUMNS = 288

STRIP_COLUMNS, SLAB_HEIGHT = STRIP, SLAB_ROWS


cdef inline void add_tile(const double* slab, Py_ssize_t across, Py_ssize_t along, Py_ssize_t length,
                          const double* block, double* out, Py_ssize_t width) noexcept nogil:
    """out[t, :STRIP] += the sum over j of slab[t * across + j * along] * block[j, :STRIP]"""
    cdef doubles sums[TILE][STRIP]
    cdef doubles entry
    cdef Py_ssize_t j, t, v
    for t in range(TILE):
        for v in range(STRIP // HALF):
            sums[t][v] = (<doubles*>(out + t * width))[v]
    for j in range(length):
        for t in range(TILE):
            entry = all_doubles(slab[t * across + j * along])
            for v in range(STRIP // HALF):
                sums[t][v] = sums[t][v] + entry * (<const doubles*>(block + j * STRIP))[v]
    for t in range(TILE):
        for v in range(STRIP // HALF):
            (<doubles*>(out + t * width))[v] = sums[t][v]


cdef inline void fill_slab_row(double* target, const row_t* row, const row_t* upcoming, const double* shift,
                                bint squared, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t d = 0, v
    cdef doubles values
    while d + STRIP <= length:
        prefetch(upcoming + d, 0, 2)
        for v in range(STRIP // HALF):
            values = load_doubles(row + d)
            (<doubles*>(target + d))[0] = (values * values if squared else values) - load_doubles(shift + d)
            d += HALF
    while d < length:
        target[d] = row[d] * (<double>row[d] if squared else 1) - shift[d]
        d += 1
    memset(target + length, 0, (round_up(length, TILE) - length) * sizeof(double))


def dense_product(const row_t[:, :] rows, const double[::1] shift, bint squared, bint transposed,
                  const double[:, :, ::1] block, double[:, ::1] out):
    """out = A block, or out += A' block, where A is rows - shift or rows^2 - shift.

    Each row is contiguous. The block comes strip by strip. For A', `out` has whole strips and slabs.
    """
    cdef double slab[SLAB_ROWS * SLAB_COLUMNS]
    cdef Py_ssize_t top = 0, left, i, j, strip, height, length
    cdef Py_ssize_t n_rows = rows.shape[0], n_columns = rows.shape[1], width = block.shape[0] * STRIP
    cdef list memory = []
    cdef double* sums = <double*>aligned_zeros(memory, SLAB_ROWS * width * sizeof(double))
    cdef bint last
    with nogil:
        while top < n_rows:
            height, left = min(<Py_ssize_t>SLAB_ROWS, n_rows - top), 0
            if height < SLAB_ROWS:
                memset(slab, 0, sizeof(slab))
            while left < n_columns:
                length = min(<Py_ssize_t>SLAB_COLUMNS, n_columns - left)
                last = left + length == n_columns
                for i in range(height):
                    fill_slab_row(slab + i * SLAB_COLUMNS, &rows[top + i, left],
                                   &rows[top + i + SLAB_ROWS, 0] if last else &rows[top + i, left + length],
                                   &shift[left], squared, length)
                for strip in range(width // STRIP):
                    if transposed:
                        for i in range((length + TILE - 1) // TILE):
                            add_tile(slab + i * TILE, 1, SLAB_COLUMNS, height, &block[strip, top, 0],
                                     &out[left + i * TILE, strip * STRIP], width)
                    else:
                        for i in range(SLAB_ROWS // TILE):
                            add_tile(slab + i * TILE * SLAB_COLUMNS, SLAB_COLUMNS, 1, length,
                                     &block[strip, left, 0], sums + i * TILE * width + strip * STRIP, width)
                left += length
            if not transposed:
                for j in range(out.shape[1]):
                    for i in range(height):
                        out[top + i, j] = sums[i * width + j]
                memset(sums, 0, SLAB_ROWS * width * sizeof(double))
            top += height
