"""Prints cuDNN's description of the first GPU: the JSON with which it plans without a device."""

import ctypes
import sys
from typing import Any

import torch  # It has loaded the cuDNN of its wheels.

# From cudnn_graph.h.
DEVICEPROP_DESCRIPTOR, ATTR_DEVICE_ID, ATTR_JSON_REPRESENTATION = 38, 2700, 2702
TYPE_INT32, TYPE_CHAR = 23, 24


def main() -> None:
    version = torch.backends.cudnn.version()
    torch.zeros(1, device="cuda")  # For a context.
    cudnn = ctypes.CDLL("libcudnn.so.9")
    descriptor, size = ctypes.c_void_p(), ctypes.c_int64()

    def call(name: str, *arguments: Any) -> None:
        status = cudnn[f"cudnnBackend{name}"](*arguments)
        if status != 0:
            sys.exit(f"cudnnBackend{name} of cuDNN {version} gave {status}. It takes 9.8 or newer.")

    call("CreateDescriptor", DEVICEPROP_DESCRIPTOR, ctypes.byref(descriptor))
    first = ctypes.byref(ctypes.c_int32(0))
    call("SetAttribute", descriptor, ATTR_DEVICE_ID, TYPE_INT32, ctypes.c_int64(1), first)
    call("Finalize", descriptor)
    json = (descriptor, ATTR_JSON_REPRESENTATION, TYPE_CHAR)
    call("GetAttribute", *json, ctypes.c_int64(0), ctypes.byref(size), None)
    text = ctypes.create_string_buffer(size.value + 1)
    call("GetAttribute", *json, size, ctypes.byref(size), text)
    print(text.value.decode())
    print(f"from cuDNN {version}", file=sys.stderr)


if __name__ == "__main__":
    main()
