/*
 * mpi_names.h - the names under which MPI libraries offer their calls, in C and in Fortran.
 *
 * The standard has every call defined a second time with a P in front, for profilers. That twin
 * tells an MPI library from a program with an mpi_helper() or a serial stand-in for MPI.
 */
#pragma once

#include <stdbool.h>

/*
 * The call that a symbol stands for, in lower case and for g_free(), or NULL: "allreduce" for
 * MPI_Allreduce, PMPI_Allreduce_c, mpi_allreduce_f08_ and so on.
 */
char *mpi_call_of(const char *symbol, bool *is_twin);

/* Whether, among its aliases, this is the one that C or gfortran would link a program to. */
bool mpi_is_usual_alias(const char *symbol);

/* Points into name, past the P of a twin. */
const char *mpi_public_name(const char *name);
