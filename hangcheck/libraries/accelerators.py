"""The drivers of GPUs and TPUs. `graph/inferences/devices.py` is the rule that uses these facts.

By default CUDA spins while it waits for a device (cudaDeviceScheduleAuto), and so does HIP. NCCL's
proxy thread yields in a loop for as long as an operation is open (`ncclProxyProgress`).
"""

from hangcheck.scene.library import Library


class Cuda(Library):
    name, native, threads = "CUDA", "/libcuda.so", "a thread of CUDA"
    traits = {
        "driver thread": ("^cuda", "^NCCL", "^pt_nccl"),
        "device call": (r"(cu|cuda)\w*(Synchronize|Memcpy)\w*", r"nccl[A-Z]\w+"),
        "awaits device": (
            *(f"{name}.synchronize" for name in ("cupy", "numba.cuda", "pycuda", "warp")),
            "cupy.get",
            "cupy.asnumpy",
            "cupy.item",
            "numba.cuda.copy_to_host",
        ),
        "uses device": ("cupy", "triton"),
        "host work": ("triton.compiler", "triton.backends", "cupy.cuda.compiler"),
        "collective symbol": ("^nccl(?:CommInit|All|Group)",),
    }


class Rocm(Library):
    name, native = "ROCm", "/libamdhip64"
    traits = {"driver thread": ("^NCCL",), "device call": (r"hip\w*(Synchronize|Memcpy)\w*",)}


class Tpu(Library):
    name, native = "libtpu", "/libtpu"
    traits = {
        "driver thread": ("(?i)tpu",),
        "awaits device": tuple(
            f"torch_xla.{name}" for name in ("sync", "mark_step", "wait_device_ops", "rendezvous")
        ),
    }
