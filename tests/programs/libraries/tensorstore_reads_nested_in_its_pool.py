import os

import numpy as np
import tensorstore as ts

CURED = "CURED" in os.environ
limit = {"data_copy_concurrency": {"limit": 2}}
outer = ts.Context(limit)
inner = ts.Context(limit) if CURED else outer
layout = {"shape": [64, 64], "chunk_layout": ts.ChunkLayout(chunk_shape=[16, 16]), "dtype": "int32"}
source = ts.open({"driver": "zarr3", "kvstore": "memory://"}, create=True, context=inner, **layout)
source = source.result()
source.write(np.ones((64, 64), np.int32)).result()


def double(domain, out, _):
    out[...] = 2 * source[domain].read().result()


print(ts.virtual_chunked(double, context=outer, **layout).read().result().sum())
