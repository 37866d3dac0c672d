"""The default GPU probe: a round trip through the first visible card's memory.

A script that needs only the standard library and NVIDIA's driver.
"""

import ctypes
import sys

SIZE = 2**20


def main() -> None:
    driver = ctypes.CDLL("libcuda.so.1")

    def call(function: str, *arguments: object) -> None:
        if status := getattr(driver, function)(*arguments):
            name = ctypes.c_char_p()
            driver.cuGetErrorName(status, ctypes.byref(name))
            sys.exit(f"{function}: {(name.value or b'error').decode()} ({status})")

    device, context, memory = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_uint64()
    size, copy = ctypes.c_size_t(SIZE), ctypes.create_string_buffer(SIZE)
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuMemAlloc_v2", ctypes.byref(memory), size)
    call("cuMemsetD8_v2", memory, ctypes.c_ubyte(0xA5), size)
    call("cuMemcpyDtoH_v2", copy, memory, size)
    if copy.raw != b"\xa5" * SIZE:
        sys.exit("the card's memory did not hold what was written to it")


if __name__ == "__main__":
    main()
