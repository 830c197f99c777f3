# One source for every instruction set; setup.py compiles it once for each .pyx that includes it.

include "vectors.pxi"
include "exact.pxi"
include "grid.pxi"
include "panels.pxi"
include "codebook.pxi"
include "block.pxi"
include "search.pxi"
include "greedy.pxi"
include "columns.pxi"
include "sgd.pxi"
include "tracker.pxi"
