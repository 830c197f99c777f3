# Stochastic gradient descent on a linear model, a row at a time and all classes at once:
#     w <- w - rate * (alpha * w + slope * x + correction)
# The weights are held as shrinkage * w, so that the alpha term costs one product.

from libc.math cimport expf, fabsf, log1pf, logf

cpdef enum:
    LOGISTIC, SVM, PERCEPTRON

cdef enum:
    PADDING = 16  # the most lanes of any build: ranks with different processors share one layout
    CORRECTION_STEPS = 16

cdef float NEGLIGIBLE_SLOPE = 1e-7


@cython.final
cdef class StepSize:
    """The rate after `time` of a node's `duration` rows: falling to 0, and at most 1 / (ceiling * time)."""

    cdef double first, fall, ceiling

    def __init__(self, double first, double duration, double ceiling=0):
        self.first, self.fall, self.ceiling = first, first / duration, ceiling

    cdef inline double after(self, double time) noexcept nogil:
        cdef double rate = self.first - self.fall * time
        return rate if rate * self.ceiling * (time + 1) <= 1 else 1 / (self.ceiling * (time + 1))

    def at(self, double time):
        return self.after(time)


cdef inline float to_slopes(float* scores, Py_ssize_t n_scores, Py_ssize_t label, int loss) noexcept nogil:
    """The loss of these scores, each of which is replaced by the loss's derivative."""
    cdef float sign, margin, tail, highest, total = 0, wanted = loss == SVM
    cdef Py_ssize_t c, rival = label == 0
    if n_scores == 1:
        sign = 2 * label - 1
        margin = sign * scores[0]
        if loss == LOGISTIC:
            tail = expf(-fabsf(margin))
            scores[0] = -sign * (tail if margin > 0 else 1) / (1 + tail)
            return log1pf(tail) + max(-margin, 0)
        scores[0] = -sign * (margin <= wanted)
        return max(wanted - margin, 0)
    if loss == PERCEPTRON:  # each class against the rest
        for c in range(n_scores):
            total += to_slopes(scores + c, 1, c == label, loss)
        return total
    for c in range(n_scores):
        if c != label and scores[c] > scores[rival]:
            rival = c
    margin = scores[label] - scores[rival]
    if loss == LOGISTIC:
        highest = max(scores[label], scores[rival])
        for c in range(n_scores):
            scores[c] = expf(max(scores[c] - highest, <float>-30))
            total += scores[c]
        for c in range(n_scores):
            scores[c] /= total
        scores[label] -= 1
        return logf(total) + max(-margin, 0)
    memset(scores, 0, n_scores * sizeof(float))
    scores[rival] = margin <= wanted
    scores[label] = -scores[rival]
    return max(wanted - margin, 0)


cdef inline float dot(const float* a, const float* b, Py_ssize_t length) noexcept nogil:
    cdef floats sums[4]
    cdef float result = 0
    cdef Py_ssize_t d = 0, v
    for v in range(4):
        sums[v] = all_floats(0)
    while d + 4 * LANES <= length:
        for v in range(4):
            sums[v] = sums[v] + (<const floats*>(a + d))[v] * (<const floats*>(b + d))[v]
        d += 4 * LANES
    while d < length:
        sums[0] = sums[0] + (<const floats*>(a + d))[0] * (<const floats*>(b + d))[0]
        d += LANES
    sums[0] = (sums[0] + sums[1]) + (sums[2] + sums[3])
    for v in range(LANES // 2):
        result += (<float*>sums)[v] + (<float*>sums)[v + LANES // 2]
    return result


cdef inline void add_multiple(float* target, float factor, const float* source, Py_ssize_t length) noexcept nogil:
    """Whole vectors: up to LANES - 1 entries beyond `length` are touched too."""
    cdef Py_ssize_t v
    for v in range((length + LANES - 1) // LANES):
        (<floats*>target)[v] = (<floats*>target)[v] + all_floats(factor) * (<const floats*>source)[v]


cdef class LinearDescent:
    """What the dense and the sparse layout share. The true weights are shrinkage * (w + owed * correction)."""

    cdef const int32_t[::1] labels
    cdef StepSize step_size
    cdef Py_ssize_t n_scores, settle_every
    cdef readonly Py_ssize_t size
    cdef int loss
    cdef double alpha, shrinkage, owed
    cdef float* scores
    cdef list memory

    def __init__(self, labels, Py_ssize_t n_scores, int loss, double alpha, StepSize step_size):
        self.labels, self.n_scores, self.loss, self.alpha, self.step_size = labels, n_scores, loss, alpha, step_size
        self.memory = []
        self.scores = <float*>aligned_zeros(self.memory, (n_scores + PADDING) * sizeof(float))

    cdef void score(self, const float* w, const float* correction, const int64_t* order,
                    Py_ssize_t n_left) noexcept nogil:
        pass

    cdef void move(self, float* w, Py_ssize_t row, float step) noexcept nogil:
        pass

    cdef void settle(self, float* w, const float* correction) noexcept nogil:
        cdef float shrinkage = self.shrinkage, owed = self.owed * self.shrinkage
        cdef Py_ssize_t j
        if correction:
            for j in range(self.size):
                w[j] = shrinkage * w[j] + owed * correction[j]
        elif shrinkage != 1:
            for j in range(self.size):
                w[j] *= shrinkage
        self.shrinkage, self.owed = 1, 0

    def descend(self, float[::1] parameters, const int64_t[::1] order, double time, double span,
                const float[::1] correction=None):
        """A step on each of these rows, which share `span` of time and the correction. Gives the summed loss."""
        cdef Py_ssize_t i, c, n_rows = order.shape[0], unsettled = 0
        cdef const float* shared = NULL if correction is None else &correction[0]
        cdef float* w = &parameters[0]
        cdef double rate, loss = 0
        self.shrinkage, self.owed = 1, 0
        with nogil:
            for i in range(n_rows):
                self.score(w, shared, &order[i], n_rows - i)
                for c in range(self.n_scores):
                    self.scores[c] *= <float>self.shrinkage
                loss += to_slopes(self.scores, self.n_scores, self.labels[order[i]], self.loss)
                rate = self.step_size.after(time + span * i / n_rows)
                self.shrinkage *= 1 - rate * self.alpha
                if self.shrinkage < 1e-3:
                    self.settle(w, shared)
                self.move(w, order[i], -rate / self.shrinkage)
                self.owed -= rate / self.shrinkage / n_rows
                unsettled += 1
                if shared and unsettled == self.settle_every:
                    self.settle(w, shared)
                    unsettled = 0
            self.settle(w, shared)
        return loss


@cython.final
cdef class DenseDescent(LinearDescent):
    """A class's weights lie together, then its bias, then padding."""

    cdef ScaledRows rows
    cdef Py_ssize_t stride
    cdef float* row

    def __init__(self, ScaledRows rows, *shared):
        LinearDescent.__init__(self, *shared)
        self.rows, self.stride = rows, round_up(rows.width + 1, PADDING)
        self.size = self.stride * self.n_scores
        # Scoring the correction too would double the work, so it is added every few steps.
        self.settle_every = CORRECTION_STEPS
        self.row = <float*>aligned_zeros(self.memory, self.stride * sizeof(float))
        self.row[rows.width] = 1

    cdef void score(self, const float* w, const float* correction, const int64_t* order,
                    Py_ssize_t n_left) noexcept nogil:
        cdef Py_ssize_t c
        self.rows.load(order, n_left, self.row)
        for c in range(self.n_scores):
            self.scores[c] = dot(w + c * self.stride, self.row, self.stride)

    cdef void move(self, float* w, Py_ssize_t row, float step) noexcept nogil:
        cdef Py_ssize_t c
        for c in range(self.n_scores):
            if not fabsf(self.scores[c]) < NEGLIGIBLE_SLOPE:
                add_multiple(w + c * self.stride, step * self.scores[c], self.row, self.stride)

    def by_feature(self, parameters):
        return parameters[:self.size].reshape(self.n_scores, -1)[:, :self.rows.width + 1].T.ravel()


@cython.final
cdef class SparseDescent(LinearDescent):
    """A feature's weights lie together; the biases come last, then padding."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] columns
    cdef const float[::1] values
    cdef Py_ssize_t biases

    def __init__(self, rows, *shared):
        LinearDescent.__init__(self, *shared)
        self.starts, self.columns = rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False)
        self.values, self.biases = rows.data, rows.shape[1] * self.n_scores
        self.size = round_up(self.biases + self.n_scores + PADDING, PADDING)
        self.settle_every = -1

    cdef inline void add_scores(self, const float* w, Py_ssize_t row, float factor) noexcept nogil:
        cdef Py_ssize_t j, c = 0, n = self.n_scores
        cdef const int32_t* columns = &self.columns[0]
        cdef const float* values = &self.values[0]
        cdef floats sums, more
        cdef float total = w[self.biases]
        if n == 1:
            for j in range(self.starts[row], self.starts[row + 1]):
                total += values[j] * w[columns[j]]
            self.scores[0] += factor * total
        while n > 1 and c < n:
            sums, more = (<const floats*>(w + self.biases + c))[0], all_floats(0)
            for j in range(self.starts[row], self.starts[row + 1]):
                sums, more = more, sums + all_floats(values[j]) * (<const floats*>(w + columns[j] * n + c))[0]
            (<floats*>(self.scores + c))[0] = (<floats*>(self.scores + c))[0] + all_floats(factor) * (sums + more)
            c += LANES

    cdef void score(self, const float* w, const float* correction, const int64_t* order,
                    Py_ssize_t n_left) noexcept nogil:
        cdef Py_ssize_t j, upcoming = order[min(n_left - 1, 2)]
        prefetch(&self.starts[order[min(n_left - 1, 6)]], 0, 3)
        prefetch(&self.labels[upcoming], 0, 3)
        for j in range(self.starts[upcoming], self.starts[upcoming + 1], 16):
            prefetch(&self.columns[j], 0, 3)
            prefetch(&self.values[j], 0, 3)
        memset(self.scores, 0, self.n_scores * sizeof(float))
        self.add_scores(w, order[0], 1)
        if correction:
            self.add_scores(correction, order[0], self.owed)
        # The spare lanes overlap the next feature's weights, which must not move.
        (<floats*>(self.scores + self.n_scores))[0] = all_floats(0)

    cdef void move(self, float* w, Py_ssize_t row, float step) noexcept nogil:
        cdef Py_ssize_t j, n = self.n_scores
        cdef const int32_t* columns = &self.columns[0]
        cdef const float* values = &self.values[0]
        for j in range(n):
            if not fabsf(self.scores[j]) < NEGLIGIBLE_SLOPE:
                break
        else:
            return
        add_multiple(w + self.biases, step, self.scores, n)
        if n == 1:
            step *= self.scores[0]
            for j in range(self.starts[row], self.starts[row + 1]):
                w[columns[j]] += step * values[j]
        else:
            for j in range(self.starts[row], self.starts[row + 1]):
                add_multiple(w + columns[j] * n, step * values[j], self.scores, n)

    def by_feature(self, parameters):
        return parameters[:self.biases + self.n_scores].copy()


def take_step(float[::1] parameters, const float[::1] gradient, float rate, float decay,
              const float[::1] correction, float share, float longest):
    """The same step for any model, given its gradient. The corrected gradient is cut to length `longest`."""
    cdef Py_ssize_t j, v, size = gradient.shape[0]
    cdef float* w = &parameters[0]
    cdef const float* g = &gradient[0]
    cdef const float* c = g if correction is None else &correction[0]
    cdef float kept = 1 - rate * decay, squared_length = 0
    cdef floats corrected
    cdef floats squares[2]
    share = 0 if correction is None else share
    with nogil:
        if longest < INFINITY:
            squares[0] = squares[1] = all_floats(0)
            for j in range(size // (2 * LANES)):
                for v in range(2):
                    corrected = (<const floats*>g)[2 * j + v] + all_floats(share) * (<const floats*>c)[2 * j + v]
                    squares[v] = squares[v] + corrected * corrected
            for j in range(2 * LANES):
                squared_length += (<float*>squares)[j]
            for j in range(size - size % (2 * LANES), size):
                squared_length += (g[j] + share * c[j]) ** 2
            rate *= min(1, longest / sqrtf(squared_length))
        for j in range(size):
            w[j] = kept * w[j] - rate * (g[j] + share * c[j])
