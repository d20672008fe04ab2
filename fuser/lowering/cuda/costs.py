"""What the CUDA schedulers are tuned to. The figures follow from the limits in NVIDIA's
programming guide; none has been fitted to a measured time."""

# A multiprocessor has 65,536 registers and holds 2,048 threads.
MOST_THREADS = 512  # of a block; more would cap a thread at 64 registers
MOST_THREADS_ALONE = 1024  # where each has one vector, and so needs few
HELD_BYTES = 128  # of a row in one thread's registers: half of its share at full occupancy
PEELED_TERMS = 24  # that wait for their anchor; with more, and a row's ends, only one block fits
MOST_LIVE_BYTES = 160  # in its registers at a barrier, if two of the largest blocks are to fit
SMALL_BLOCK = 128  # threads; small blocks keep the last wave short
LARGE_BLOCK = 256  # threads, where a block must span two axes
CORES_A_LONE_ROW = 4  # with this many for each row, latency counts and bandwidth does not
BLOCKS_PER_CORE = 8  # large blocks that fill a multiprocessor
THREADS_PER_CORE_WITH_PARTIALS = 768  # that fit when each also holds partial sums

# Bandwidth times latency is about 64 KiB for each multiprocessor.
BYTES_IN_FLIGHT = 64  # for each thread, with half of the threads resident
UNROLL = 4  # 16-byte loads that put that much in flight

# Under batch invariance, where no choice may look at the number of rows.
ALWAYS_SPLIT_ROW = 1 << 19  # elements; the partial results of a longer row add under 1%
ASSUMED_VECTORS = 512  # across the columns of an outer reduction

RUN_BYTES = 64  # the least that neighbouring threads read together: two sectors
SHORT_RUN_BYTES = 256  # a row in runs shorter than this is better reduced down its columns
EXCHANGE_BYTES = 2048  # of shared memory, left free for reductions across warps
COLUMN_EXCHANGE_BYTES = 16 * 1024  # the same, where each thread has a vector of sums
SCAN_BLOCK = (8, 32)  # threads with vectors, across and down the columns of a scan
JOIN_BLOCK = (8, 32)  # threads across and down partial sums: a sector wide

# With 16-byte vectors a warp of this block stores runs of 128 bytes and loads runs of 64.
TRANSPOSE_BLOCK = (8, 16)  # threads along the outputs' contiguous axis and along the inputs'
TRANSPOSE_TILE = 8  # the most elements on a side of one thread's tile
SHORTEST_TRANSPOSED_AXIS = 16  # a shorter one would leave most threads idle

L2_GROUPS = (2, 4, 8)  # rows of a product's tiles whose blocks run together and share the cache

# A product is split along K into this many blocks for each multiprocessor, as long as its operands
# are this many times the traffic of its partial sums. A second block only adds loads in flight.
SPLIT_BLOCKS = ((1, 8), (2, 16))
STEPS_OF_A_LAUNCH = 12  # along K, that a split must save: four trips to memory, with 3 in flight

# Weighted rows, such as attention for one query.
CHUNK_BYTES = 16 * 1024  # of shared memory, for the scores and weights of a chunk
CHUNKS_PER_CORE = 16  # a few waves, so that the last is a small part
ELEMENTS_IN_FLIGHT = 8  # for each thread; its sums leave room for few threads
MOST_SUMS = 64  # in a thread's registers
CHUNK_JOIN_BLOCK = (8, 16)  # threads across the columns and down the chunks
