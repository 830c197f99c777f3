# Reading many short runs of a file without the GIL.

from posix.unistd cimport pread


def read_runs(int descriptor, const int64_t[::1] offsets, const int64_t[::1] lengths, const int64_t[::1] targets,
              uint8_t[::1] out):
    """All in bytes. Tells whether the file had them."""
    cdef Py_ssize_t i, done, count = 1
    with nogil:
        for i in range(offsets.shape[0]):
            done = 0
            while done < lengths[i] and count > 0:
                count = pread(descriptor, &out[targets[i] + done], lengths[i] - done, offsets[i] + done)
                done += count
    return count > 0
