/* on_hip.cl - kernels with the symbols and the first argument that DPC++ gives them. */
kernel void _ZTS6Grid2D(ulong unused)
{
}

kernel void _ZTSN4sycl3_V16detail19__pf_kernel_wrapperI5PrimeEE(ulong range)
{
}
