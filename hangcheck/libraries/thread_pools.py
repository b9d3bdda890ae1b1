"""Native runtimes of which little is known, except that they have threads of their own."""

from hangcheck.scene.library import Library
from hangcheck.scene.remedies import Remedy


class OpenMp(Library):
    name, threads = "OpenMP", "a thread of OpenMP"
    native = "omp.so|/libgomp|/libiomp|/libomp"
    traits = {
        "symbol": ("gomp_", "GOMP_", "__kmp"),
        "team symbol": (r"^gomp_\w*barrier_wait", r"^__kmp_\w*(?:join|fork)_barrier"),
        "rests in": ("/libgomp",),  # LLVM's and Intel's start their threads anew in a child.
    }
    remedies = (
        Remedy(
            "one OpenMP thread",
            "OMP_NUM_THREADS=1",
            ("fork-after-init", "unknown"),
            variables=(("OMP_NUM_THREADS", "1"),),
        ),
    )


class OpenBlas(Library):
    """OpenBLAS stops its threads at a fork, and numpy always loads it, so it claims none."""

    name, native = "OpenBLAS", "openblas"
    traits = {"symbol": ("blas_",)}


class Arrow(Library):
    name, native, threads = "Arrow", "/libarrow", "a thread of Arrow"
    modules = ("pyarrow",)


class MxNet(Library):
    name, native, threads = "MXNet", "libmxnet", "a thread of MXNet"
    modules = ("mxnet",)


class Tbb(Library):
    name, native, threads = "TBB", "/libtbb", "a thread of TBB"


class TensorFlow(Library):
    name, native, threads = "TensorFlow", "libtensorflow", "a thread of TensorFlow"
    modules = ("tensorflow",)


class Polars(Library):
    name, native, threads = "polars", "polars", "a thread of polars"
    modules = ("polars",)


class Tokenizers(Library):
    name, native, threads = "tokenizers", "/tokenizers/", "a thread of tokenizers"
    modules = ("tokenizers",)
