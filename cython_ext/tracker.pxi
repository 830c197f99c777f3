# The arithmetic of gradient tracking around one exchange, fused so that it reads each array once.
# `state` holds three rows: the model before the round, the node's gradient G, and the correction T - G.

def tracked_mass(const float[::1] model, float[:, ::1] state, float rate, float weight):
    """What the node puts into push-sum: its model and T + G_new - G_old, then its weight. Updates G."""
    cdef Py_ssize_t j, size = model.shape[0]
    result = np.empty(2 * size + 2, np.float32)
    cdef float[::1] mass = result
    cdef float gradient, per_rate = 1 / rate
    cdef float* before = &state[0, 0]
    cdef float* own = &state[1, 0]
    cdef float* correction = &state[2, 0]
    with nogil:
        for j in range(size):
            mass[j] = weight * model[j]
        for j in range(size):
            gradient = (before[j] - model[j]) * per_rate - correction[j]
            mass[size + j] = weight * (correction[j] + own[j]) + gradient - own[j]
            own[j] = gradient
    mass[2 * size] = mass[2 * size + 1] = weight
    return result


def adopt_mass(float[::1] model, float[:, ::1] state, const float[::1] mass):
    """Take the model and the correction from the mixed mass."""
    cdef Py_ssize_t j, size = model.shape[0]
    cdef float per_weight = 1 / mass[2 * size]
    cdef float* before = &state[0, 0]
    cdef float* own = &state[1, 0]
    cdef float* correction = &state[2, 0]
    with nogil:
        for j in range(size):
            before[j] = model[j] = mass[j] * per_weight
        for j in range(size):
            correction[j] = mass[size + j] * per_weight - own[j]
