"""Loads Level Zero long after start-up and for itself alone, as Python's packages do.

It launches from_python 20 times: 40 us, 512 work-items in groups of 64. The argument is the
function with which it starts the loader.
"""

import ctypes
import struct
import sys
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p

SYNCHRONOUS = 1
GPU_DRIVERS = 1

loader = ctypes.CDLL("libze_loader.so.1", mode=ctypes.RTLD_LOCAL)


def call(name, *arguments):
    result = getattr(loader, name)(*arguments)
    assert result == 0, f"{name}: {result:#x}"


def make(name, *arguments, after=()):
    handle = c_void_p()
    call(name, *arguments, byref(handle), *after)
    return handle


def description(kind, layout="", *fields):
    return struct.pack(f"IP{layout}", kind, 0, *fields) + bytes(64)


if sys.argv[1] == "zeInit":
    call("zeInit", 0)
    driver = make("zeDriverGet", byref(c_uint32(1)))
else:
    wanted = description(0x20021, "I", GPU_DRIVERS)
    driver = make("zeInitDrivers", byref(c_uint32(1)), after=[wanted])
device = make("zeDeviceGet", driver, byref(c_uint32(1)))
context = make("zeContextCreate", driver, description(0xD))
module = make("zeModuleCreate", context, device, description(0x1B), after=[None])
name = ctypes.create_string_buffer(b"from_python")
kernel = make("zeKernelCreate", module, description(0x1D, "IP", 0, ctypes.addressof(name)))
queue = description(0xE, "IIII", 0, 0, 0, SYNCHRONOUS)
commands = make("zeCommandListCreateImmediate", context, device, queue)
call("zeKernelSetGroupSize", kernel, 64, 1, 1)
call("zeKernelSetArgumentValue", kernel, 1, c_size_t(8), byref(c_uint64(40_000)))
for _ in range(20):
    groups = struct.pack("III", 8, 1, 1)
    call("zeCommandListAppendLaunchKernel", commands, kernel, groups, None, 0, None)
print("done")
