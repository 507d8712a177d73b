/* A code object of its own, for hipModuleLoad() and for plain HSA. */
kernel void from_module(void)
{
}

kernel void also_from_module(void)
{
}
