# The slides' updates of a walking Y, whose vectors are the rows of `y`. They use up `rows`.
# Given `x`, a row's factors are kept between visits and `rate` is the step as printed. Without it they
# are fitted anew at each visit, and the step is scaled so that no row can throw Y off.

def rank_k_update(double[:, ::1] y, double[:, ::1] rows, double[:, ::1] x, double rate):
    """Algorithm 2."""
    cdef Py_ssize_t i, l, k = y.shape[0], width = y.shape[1]
    cdef bint as_printed = x is not None
    cdef double[::1] fitted = np.empty(k)
    cdef double* error
    cdef double* own
    cdef double step = rate, before
    with nogil:
        for i in range(rows.shape[0]):
            error, own = &rows[i, 0], &x[i, 0] if as_printed else &fitted[0]
            if not as_printed:
                step = rate / (1 + rate * dot_doubles(error, error, width))
                for l in range(k):
                    own[l] = dot_doubles(error, &y[l, 0], width)
            for l in range(k):
                add_doubles(error, -own[l], &y[l, 0], width)  # err = a - x Y'
            for l in range(k):
                before = own[l]
                if as_printed:
                    own[l] += step * dot_doubles(error, &y[l, 0], width)  # x += rate err Y
                add_doubles(&y[l, 0], step * before, error, width)  # Y += rate err' x


def deflating_update(double[:, ::1] y, double[:, ::1] rows, double[:, ::1] x, double rate, double[::1] energy):
    """Algorithm 3. `energy` follows each vector's mean x^2, by which its step is scaled."""
    cdef Py_ssize_t i, l, d, width = y.shape[1]
    cdef bint as_printed = x is not None
    cdef double* row
    cdef double* vector
    cdef double along, squared_length, own, step = rate, unit = 1, entry
    with nogil:
        for i in range(rows.shape[0]):
            row = &rows[i, 0]
            for l in range(y.shape[0]):
                vector = &y[l, 0]
                along, squared_length = dot_doubles(row, vector, width), dot_doubles(vector, vector, width)
                if as_printed:
                    own = x[i, l]
                    x[i, l] += step * (along - own * squared_length)  # x += rate err y
                else:
                    unit = 1 / sqrt(squared_length)
                    own = along * unit
                    step = rate / (energy[l] + rate * own * own + 1e-14)
                    energy[l] += 0.005 * (own * own - energy[l])
                for d in range(width):
                    entry = unit * vector[d]
                    vector[d] = entry + step * own * (row[d] - own * entry)  # y += rate err' x
                    row[d] -= own * (vector[d] if as_printed else entry)


def ratings_update(double[:, ::1] y, double[:, ::1] x, const int64_t[::1] users, const index_t[::1] starts,
                   const index_t[::1] items, const double[::1] ratings, const double[::1] penalties,
                   const double[::1] item_shares, double rate):
    """Algorithm 2 on the known entries alone. Here `y` has a row per item; last in each row is its bias.

    A row's penalty is spread over its ratings.
    """
    cdef Py_ssize_t u, j, l, k = y.shape[1] - 1
    cdef double* user
    cdef double* item
    cdef double error, user_share, item_share, before
    with nogil:
        for u in range(users.shape[0]):
            user, user_share = &x[users[u], 0], 1.0 / max(starts[users[u] + 1] - starts[users[u]], 1)
            for j in range(starts[users[u]], starts[users[u] + 1]):
                item, item_share = &y[items[j], 0], item_shares[items[j]]
                error = ratings[j] - user[k] - item[k] - dot_doubles(user, item, k)
                for l in range(k + 1):
                    before = user[l]
                    user[l] += rate * error * (item[l] if l < k else 1)
                    user[l] /= 1 + rate * penalties[l] * user_share
                    item[l] += rate * error * (before if l < k else 1)
                    item[l] /= 1 + rate * penalties[l] * item_share
