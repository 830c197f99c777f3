# Reading runs of a file without the GIL.

from posix.unistd cimport pread


cdef bint read_fully(int descriptor, void* out, Py_ssize_t length, int64_t offset) noexcept nogil:
    cdef Py_ssize_t done = 0, count
    while done < length:
        count = pread(descriptor, <char*>out + done, length - done, offset + done)
        if count <= 0:
            return False
        done += count
    return True


def read_runs(int descriptor, const int64_t[::1] offsets, const int64_t[::1] lengths, const int64_t[::1] targets,
              uint8_t[::1] out):
    """All in bytes. Tells whether the file had them."""
    cdef Py_ssize_t i
    cdef bint whole = True
    with nogil:
        for i in range(offsets.shape[0]):
            whole = whole and read_fully(descriptor, &out[targets[i]], lengths[i], offsets[i])
    return whole


def read_usable(int descriptor, int64_t offset, row_t[:, ::1] out, double limit):
    """Tells whether the file had the rows, all within +-limit. Each stretch is checked while in the cache."""
    cdef row_t* values = &out[0, 0]
    cdef Py_ssize_t start = 0, count, size = out.shape[0] * out.shape[1]
    cdef bint usable = True
    with nogil:
        while usable and start < size:
            count = min(size - start, <Py_ssize_t>(262144 // sizeof(row_t)))
            usable = (read_fully(descriptor, values + start, count * sizeof(row_t), offset + start * sizeof(row_t))
                      and all_within(values + start, count, <row_t>limit))
            start += count
    return usable
