"""Launches the kernels of on_hip.cl as DPC++ would. Its arguments are HIP and their code object."""

import ctypes
import sys
from ctypes import addressof, byref, c_uint64, c_void_p

hip = ctypes.CDLL(sys.argv[1])
module = c_void_p()


def launch(name, groups, group, first_argument):
    function, value = c_void_p(), c_uint64(first_argument)
    arguments = (c_void_p * 1)(addressof(value))
    assert hip.hipModuleGetFunction(byref(function), module, name) == 0
    assert hip.hipModuleLaunchKernel(function, *groups, *group, 0, None, arguments, None) == 0


assert hip.hipInit(0) == hip.hipModuleLoad(byref(module), sys.argv[2].encode()) == 0
launch(b"_ZTS6Grid2D", (1, 16, 1), (32, 4, 1), 0)
launch(b"_ZTSN4sycl3_V16detail19__pf_kernel_wrapperI5PrimeEE", (33, 1, 1), (32, 1, 1), 1031)
assert hip.hipDeviceSynchronize() == 0
