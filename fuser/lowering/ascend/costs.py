"""What the Ascend schedulers are tuned to. Sizes follow Huawei's guide to best practices for
Ascend C, and cycles are estimates; none has been fitted to a measured time."""

COPY_START_CYCLES = 100
INSTRUCTION_START_CYCLES = 20
BYTES_PER_CYCLE = 19  # one core's share of the chip's bandwidth

EFFICIENT_COPY_BYTES = 16 * 1024  # from here on, a copy runs at full bandwidth
RUN_BYTES = 128  # adjacent bytes that are worth a row of a copy
COLUMN_STEP = 256  # elements; cores then meet on 512-byte boundaries
STRIP_STEP = 8  # elements; a coarser step would leave cores idle where each has few columns

LEAST_WORK = 2048  # elements that are worth starting a core for
LEAST_SHARE = 4096  # elements of a row or a plane that are worth giving to each core
LEAST_PLANE = 1024  # elements, for a tile to lie within one plane
LEAST_PLANE_OF_ROWS = 3072  # and for a tile of whole rows, which can else take several planes
LEAST_PLANE_ROWS = 8  # for each core
HELD_ELEMENTS = 32768  # that the buffer keeps beside the tiles, roughly
ROWS_FOR_A_TREE = 16  # a tile with fewer rows is reduced in short instructions
TILES_OF_A_HELD_ROW = 4  # copies go on during the middle passes only for as many as the queues hold
BUSY_PASSES = 10  # of elementwise ops; with its reductions, a row then outlasts its copies
LEAST_LONE_ROW = 1536  # elements, for a tile of one row to hide the start of its instructions
LEAST_TURNED_ROWS = 1024  # short rows that are worth transposing
MOST_PLANES = 4  # a longer small axis is better a tile's rows than written out

# With batch invariance, the tiles along a reduced axis have these sizes in any batch.
FIXED_COLUMNS = 4096  # half of it beside a held row
FIXED_ROWS = 32

PARTIALS_STRIP = 128  # columns of partial results for one core to add up

LEAST_PRODUCT_TILE = (32, 64)  # rows and columns, when tiles shrink so that more cores have one

# Weighted rows, such as attention for one query.
CHUNK_BYTES = 32 * 1024  # of the scores and weights of a chunk
CHUNK_STEP = 64  # elements
CHUNKS_PER_CORE = 8  # so that rows which end early leave the cores about even
WIDEST_ELEMENT = 1024  # columns of a tile
WIDEST_PIECE = 128  # of an element that is too wide for the buffer
CHUNK_JOIN_TILE = (32, 128)  # chunks and columns
